// random.c: a kernel that only makes random bits. It fills a vector with blocks, whereas a kernel
// that uses the bits has only as many blocks at once as its vector has room for words.
#include "compiler/codegen/philox.h"
#include "compiler/cpu/cpu.h"

enum { LANES = 8, AT_ONCE = 4 * LANES, VECTORS_PER_TASK = 256 };

// How far the counter of each lane's block is from the first.
static tfcl_expr counter_offset(tfcl_kernel_builder *k, tfcl_value x, tfcl_expr block) {
  if (!x->random.spacing) return CONVERT(block, TFCL_U64);
  int64_t row = x->shape.dims[1] / 4;
  tfcl_expr row_start = OP(MUL, CONVERT(DIV(block, row), TFCL_U64),
                           tfcl_k_const(k, TFCL_U64, (tfcl_scalar){.i = x->random.spacing}));
  return OP(ADD, row_start, CONVERT(MOD(block, row), TFCL_U64));
}

static void store_blocks(tfcl_kernel_builder *k, const tfcl_expr words[4], tfcl_expr to) {
  for (int lane = 0; lane < LANES; lane++) STORE(to, 4L * lane, tfcl_block_in_lane(k, words, lane));
}

void tfcl_schedule_random(tfcl_kernel_builder *k, tfcl_value x) {
  FOR_EACH (index, tfcl_ceil_div(tfcl_size(x), AT_ONCE), VECTORS_PER_TASK) {
    tfcl_expr counter[] = {LOAD(OPERAND(1), 0, 1), LOAD(OPERAND(1), 1, 1)}, words[4];
    tfcl_expr offset = counter_offset(k, x, INDEX(index, LANES, tfcl_k_ramp(k, LANES)));
    tfcl_philox_blocks(k, LOAD(OPERAND(0), 0, 1), counter, offset, words);
    LET(remaining, SUB(SIZE(tfcl_size(x)), MUL(index, AT_ONCE)));
    LET(out, OFFSET(OPERAND(2), MUL(index, AT_ONCE)));
    IF (LESS(AT_ONCE - 1, remaining)) store_blocks(k, words, out);
    IF (LESS(remaining, AT_ONCE)) {
      tfcl_expr last = tfcl_k_private(k, TFCL_U32, AT_ONCE);
      store_blocks(k, words, last);
      FOR_UNROLLED (i, 0, AT_ONCE, 1, TFCL_SCALAR_LOOP)
        IF (LESS(i, remaining)) STORE(out, i, LOAD(last, i, 1));
    }
  }
}
