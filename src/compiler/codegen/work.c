// work.c: counts by the loops that each instruction of a nest depends on.
#include "compiler/codegen/work.h"

#include "ir/winograd.h"

int64_t tfcl_estimate_cost(const tfcl_nest *nest, tfcl_value first) {
  enum { ELEMENTS_PER_NS = 2, FMAS_PER_NS = 40, UNKNOWN = INT32_MAX };
  if (first->op == TFCL_KERNEL) return UNKNOWN;
  if (tfcl_is_unfusible(first))
    return tfcl_size(first) + tfcl_size(first->in[tfcl_operands(first) - 1]);
  tfcl_value x = nest->reduction;
  if (!x) return tfcl_size(tfcl_computed_part(first)) / ELEMENTS_PER_NS;
  return tfcl_size(x) * tfcl_split_size(nest) / (x->op == TFCL_DOT ? FMAS_PER_NS : ELEMENTS_PER_NS);
}

// Over the loops in the bit mask.
static int64_t iterations_of(const tfcl_nest *nest, uint32_t loops) {
  double count = 1;
  for (int l = 0; l < nest->loop_count; l++)
    if (tfcl_has_bit(loops, l) && nest->loops[l].kind != TFCL_LOOP_MERGED)
      count *= (double)nest->loops[l].extent;
  return count < 1e18 ? (int64_t)count : INT64_C(1000000000000000000);
}

// How many elements of an operand the kernel reads or writes, if it touches none twice.
static int64_t elements_touched(const tfcl_nest *nest, tfcl_value first, int operand) {
  int64_t size = tfcl_size(nest->nodes[nest->operands.at[operand]]), read = 0, written = 0;
  if (first->op == TFCL_SCATTER) return tfcl_min_i64(size, tfcl_size(first->in[2]));
  if (tfcl_is_unfusible(first)) return size;
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[i];
    if (load->live && load->kind == TFCL_DO_LOAD && load->imm == operand)
      read = tfcl_min_i64(size, read + iterations_of(nest, load->loops));
  }
  for (int i = 0; i < nest->stores.count; i++)
    if (nest->stores.at[i].operand == operand)
      written = iterations_of(nest, nest->instrs.at[nest->stores.at[i].index].loops);
  bool prepacked = first->op == TFCL_DOT && first->reduction.panel &&
                   tfcl_skip_reshape(first->in[1])->id == nest->operands.at[operand];
  return prepacked ? size : read + written;
}

void tfcl_count_work(const tfcl_nest *nest, tfcl_value first, tfcl_launch *launch) {
  for (int i = 0; i < nest->operands.count; i++)
    launch->bytes += elements_touched(nest, first, i) *
                     tfcl_dtype_size(nest->nodes[nest->operands.at[i]]->dtype);
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *instr = &nest->instrs.at[i];
    if (!instr->live || !tfcl_dtype_in(instr->dtype, TFCL_FLOATS)) continue;
    if (instr->kind == TFCL_DO_APPLY) launch->flops += iterations_of(nest, instr->loops);
    if (instr->kind == TFCL_DO_ACCUMULATE)
      launch->flops += iterations_of(nest, ~tfcl_loops_of(nest, TFCL_LOOP_SPLIT)) *
                       (first->op == TFCL_DOT ? 2 * tfcl_max_i64(first->reduction.packed, 1) : 1);
  }
  if (first->op != TFCL_WINOGRAD_CONV) return;
  const tfcl_shape *image = &first->in[0]->shape;
  tfcl_shape tiles = tfcl_winograd_shape(
      &first->winograd, first->shape.rank > 4 ? &first->in[1]->shape : &first->shape);
  launch->flops = 2 * tfcl_elements(&tiles) * image->dims[image->rank - 1];
}
