// bitonic_sort.c: each work-group sorts one run in local memory, padded to a block.
#include "compiler/codegen/unfusible.h"
#include "compiler/gpu/gpu.h"

enum { SMALL_BLOCK = 256, LARGE_BLOCK = 2048 };

int64_t tfcl_bitonic_sort_capacity(const tfcl_target *target) {
  return tfcl_min_i64(
      LARGE_BLOCK, tfcl_power_of_two_from(target->local_bytes / (int64_t)sizeof(uint64_t) + 1) / 2);
}

// Orders the pairs that differ in the bit `distance`. With `mirrored` they differ in all lower bits
// too, which merges two ascending halves.
static void compare_and_swap(tfcl_kernel_builder *k, tfcl_expr entries, int64_t block,
                             tfcl_expr distance, tfcl_expr mirrored) {
  tfcl_expr below = SUB(distance, 1);
  FOR (first, 0, block / 2, k->group_size) {
    tfcl_expr pair = ADD(first, tfcl_k_item(k));
    LET(low, SUB(MUL(pair, 2), OP(AND, pair, below)));
    LET(high, OP(XOR, low, SELECT(mirrored, ADD(distance, below), distance)));
    tfcl_expr a = LOAD(entries, low, 1), b = LOAD(entries, high, 1);
    STORE(entries, low, MIN(a, b));
    STORE(entries, high, MAX(a, b));
  }
  BARRIER();
}

void tfcl_schedule_bitonic_sort(tfcl_kernel_builder *k, tfcl_value x) {
  int64_t block = tfcl_min_i64(x->sort.run <= SMALL_BLOCK ? SMALL_BLOCK : LARGE_BLOCK,
                               tfcl_bitonic_sort_capacity(k->target));
  int64_t items = tfcl_min_i64(block / 2, k->target->max_group_size);
  tfcl_sort_run run = tfcl_locate_run(k, x, tfcl_k_launch(k, tfcl_run_count(x), items));
  LET(entries, tfcl_k_local(k, TFCL_U64, block));
  FOR (first, 0, block, items) {
    tfcl_expr i = ADD(first, tfcl_k_item(k)), inside = LESS(i, run.length);
    STORE(entries, i,
          SELECT(inside, tfcl_k_load(k, OPERAND(0), ADD(run.start, i), 1, inside),
                 tfcl_k_identity(k, TFCL_MIN, TFCL_U64, 1)));
  }
  BARRIER();
  FOR_UNROLLED (stage, 0, __builtin_ctzll(block), 1, TFCL_NO_UNROLL)
    FOR_UNROLLED (step, 0, ADD(stage, 1), 1, TFCL_NO_UNROLL)
      compare_and_swap(k, entries, block, OP(SHL, 1, SUB(stage, step)), LESS(step, 1));
  FOR (i, tfcl_k_item(k), run.length, items)
    STORE(OPERAND(1), ADD(run.start, i), LOAD(entries, i, 1));
}
