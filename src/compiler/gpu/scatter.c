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
    STORE(OPERAND(1), MUL(index, width), LOAD(OPERAND(0), MUL(index, width), width));
}

static tfcl_expr term_of(tfcl_emitter *e, tfcl_expr update, tfcl_expr column, int width) {
  tfcl_iteration at = {.width = 1};
  tfcl_place(e, &at, TFCL_LOOP_PARALLEL, update, 1);
  tfcl_place(e, &at, TFCL_LOOP_N, column, width);
  return tfcl_evaluate(e, &at, e->nest->stores.at->value);
}

static tfcl_expr is_first(tfcl_emitter *e, tfcl_duplicates duplicates, tfcl_expr update,
                          tfcl_expr row) {
  tfcl_kernel_builder *k = e->k;
  if (duplicates == TFCL_NO_DUPLICATES) return NULL;
  VARIABLE(first, tfcl_k_number(k, TFCL_BOOL, true));
  FOR (earlier, duplicates == TFCL_ADJACENT_DUPLICATES ? MAX(SUB(update, 1), 0) : INT(0), update, 1)
    SET(first, AND(OP(NE, tfcl_scatter_row(e, earlier), row), GET(first)));
  return GET(first);
}

static void apply_updates(tfcl_emitter *e, tfcl_value x, tfcl_expr first, tfcl_expr row,
                          tfcl_expr column, int width) {
  tfcl_kernel_builder *k = e->k;
  tfcl_duplicates duplicates = x->reduction.duplicates;
  tfcl_expr place = INDEX(CONVERT(row, k->index_type), SIZE(x->shape.dims[1]), column);
  // With static shapes one update's loop is folded away, and so can have no break.
  bool alone = duplicates == TFCL_NO_DUPLICATES || (k->static_shapes && tfcl_size(x->in[1]) == 1);
  VARIABLE(total, LOAD(OPERAND(1), place, width));
  FOR (update, first, alone ? ADD(first, 1) : SIZE(tfcl_size(x->in[1])), 1) {
    tfcl_expr matches = OP(EQ, tfcl_scatter_row(e, update), row);
    if (duplicates == TFCL_ADJACENT_DUPLICATES && !alone) BREAK_IF(NOT(matches));
    IF (duplicates == TFCL_ANY_DUPLICATES ? matches : NULL) {
      tfcl_expr term = term_of(e, update, column, width);
      SET(total, tfcl_k_binary(k, x->reduction.combiner, GET(total), term));
    }
  }
  STORE(OPERAND(1), place, GET(total));
}

void tfcl_schedule_gpu_scatter(tfcl_emitter *e, tfcl_value x) {
  tfcl_kernel_builder *k = e->k;
  bool atomic = tfcl_scatters_atomically(x);
  int width = atomic ? 1 : choose_width(k, x, tfcl_inner_extent(e->nest, TFCL_LOOP_N));
  tfcl_expr vectors = SIZE(x->shape.dims[1] / width);
  FOR_EACH (index, tfcl_size(x->in[2]) / width, 1) {
    LET(update, DIV(index, vectors));
    LET(row, tfcl_scatter_row(e, update));
    LET(column, MUL(MOD(index, vectors), width));
    IF (OP(LT, CONVERT(row, TFCL_U64), CONVERT(SIZE(x->shape.dims[0]), TFCL_U64))) {
      if (atomic)
        tfcl_k_node(k,
                    (struct tfcl_k_node){
                        TFCL_K_ATOMIC_ADD, x->dtype, 1,
                        TFCL_K_IN(OPERAND(1), INDEX(CONVERT(row, k->index_type), vectors, column),
                                  term_of(e, update, column, 1))});
      else
        IF (is_first(e, x->reduction.duplicates, update, row))
          apply_updates(e, x, update, row, column, width);
    }
  }
}
