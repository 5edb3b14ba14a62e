// register_tile.c: each step broadcasts an element of each row, and multiplies it by each vector.
#include "compiler/cpu/register_tile.h"

#include "compiler/kernel/instructions.h"

tfcl_tile_operand tfcl_evenly_spaced(tfcl_kernel_builder *k, tfcl_expr start, tfcl_expr step,
                                     tfcl_expr spacing) {
  tfcl_tile_operand operand = {start, step};
  for (int i = 0; i < TFCL_MAX_TILE_ROWS; i++) operand.offsets[i] = MUL(spacing, i);
  return operand;
}

static int64_t place_of(const tfcl_register_tile *t, int i) {
  return i / t->vectors * t->stride + (int64_t)(i % t->vectors) * t->width;
}

void tfcl_begin_tile(tfcl_kernel_builder *k, tfcl_register_tile *t, tfcl_expr resumes) {
  for (int i = 0; i < t->rows * t->vectors; i++)
    t->sums[i] =
        tfcl_k_variable(k, "sum", tfcl_k_splat(k, tfcl_k_number(k, t->memory->dtype, 0), t->width));
  IF (resumes)
    for (int i = 0; i < t->rows * t->vectors; i++)
      SET(t->sums[i], LOAD(t->memory, place_of(t, i), t->width));
}

void tfcl_multiply_tile(tfcl_kernel_builder *k, const tfcl_register_tile *t, tfcl_tile_operand lhs,
                        tfcl_tile_operand rhs, tfcl_expr length) {
  FOR_UNROLLED (step, 0, length, 1, 2) {
    LET(a, OFFSET(lhs.start, MUL(step, lhs.step)));
    LET(b, OFFSET(rhs.start, MUL(step, rhs.step)));
    tfcl_expr vectors[TFCL_MAX_TILE_SUMS];
    for (int v = 0; v < t->vectors; v++) vectors[v] = LOAD(b, rhs.offsets[v], t->width);
    for (int r = 0, i = 0; r < t->rows; r++) {
      tfcl_expr element = LOAD(a, lhs.offsets[r], 1);
      for (int v = 0; v < t->vectors; v++, i++)
        SET(t->sums[i], tfcl_k_packed_fma(k, t->packed, element, vectors[v], GET(t->sums[i])));
    }
  }
}

void tfcl_store_tile(tfcl_kernel_builder *k, const tfcl_register_tile *t) {
  for (int i = 0; i < t->rows * t->vectors; i++) STORE(t->memory, place_of(t, i), GET(t->sums[i]));
}
