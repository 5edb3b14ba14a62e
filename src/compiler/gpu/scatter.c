// scatter.c: a work-item takes one vector of one update. If that is the first update of its row, it
// applies all of that row's in order, so there is no race. How far it must look for the others
// depends on what is known of the indices: see rewrite/scatters.c.
#include "compiler/gpu/gpu.h"

static int choose_width(tfcl_kernel_builder *k, tfcl_value x, int64_t extent) {
  return tfcl_vector_width(k, extent, tfcl_dtype_size(x->dtype) > 2 ? 4 : 8);
}

void tfcl_schedule_scatter_copy(tfcl_kernel_builder *k, tfcl_value x) {
  int width = choose_width(k, x, tfcl_size(x));
  FOR_EACH (index, tfcl_size(x) / width, 1)
    STORE(OPERAND(3), MUL(index, width), LOAD(OPERAND(0), MUL(index, width), width));
}

static tfcl_expr is_first(tfcl_kernel_builder *k, tfcl_duplicates duplicates, tfcl_expr update,
                          tfcl_expr row) {
  if (duplicates == TFCL_NO_DUPLICATES) return NULL;
  VARIABLE(first, tfcl_k_number(k, TFCL_BOOL, true));
  FOR (earlier, duplicates == TFCL_ADJACENT_DUPLICATES ? MAX(SUB(update, 1), 0) : INT(0), update, 1)
    SET(first, AND(OP(NE, LOAD(OPERAND(1), earlier, 1), row), GET(first)));
  return GET(first);
}

static void apply_updates(tfcl_kernel_builder *k, tfcl_value x, tfcl_expr first, tfcl_expr row,
                          tfcl_expr column, int width) {
  tfcl_duplicates duplicates = x->reduction.duplicates;
  tfcl_expr columns = SIZE(x->shape.dims[1]),
            place = INDEX(CONVERT(row, TFCL_I32), columns, column);
  VARIABLE(total, LOAD(OPERAND(3), place, width));
  FOR (update, first, duplicates == TFCL_NO_DUPLICATES ? ADD(first, 1) : SIZE(tfcl_size(x->in[1])),
       1) {
    tfcl_expr matches = OP(EQ, LOAD(OPERAND(1), update, 1), row);
    if (duplicates == TFCL_ADJACENT_DUPLICATES) BREAK_IF(NOT(matches));
    IF (duplicates == TFCL_ANY_DUPLICATES ? matches : NULL) {
      tfcl_expr term = LOAD(OPERAND(2), INDEX(update, columns, column), width);
      SET(total, tfcl_k_binary(k, x->reduction.combiner, GET(total), term));
    }
  }
  STORE(OPERAND(3), place, GET(total));
}

void tfcl_schedule_gpu_scatter(tfcl_kernel_builder *k, tfcl_value x) {
  bool atomic = tfcl_scatters_atomically(x);
  int width = atomic ? 1 : choose_width(k, x, x->shape.dims[1]);
  tfcl_expr vectors = SIZE(x->shape.dims[1] / width);
  FOR_EACH (index, tfcl_size(x->in[2]) / width, 1) {
    LET(update, DIV(index, vectors));
    LET(row, LOAD(OPERAND(1), update, 1));
    LET(column, MUL(MOD(index, vectors), width));
    IF (OP(LT, CONVERT(row, TFCL_U64), CONVERT(SIZE(x->shape.dims[0]), TFCL_U64))) {
      if (atomic)
        tfcl_k_node(k, (struct tfcl_k_node){
                           TFCL_K_ATOMIC_ADD, x->dtype, 1,
                           TFCL_K_IN(OPERAND(3), INDEX(CONVERT(row, TFCL_I32), vectors, column),
                                     LOAD(OPERAND(2), index, 1))});
      else
        IF (is_first(k, x->reduction.duplicates, update, row))
          apply_updates(k, x, update, row, column, width);
    }
  }
}
