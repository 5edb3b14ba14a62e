// random.c: the Philox4x32-10 stream. Each counter gives a block of four words.
#include "compiler/codegen/unfusible.h"

enum { CPU_LANES = 8, VECTORS_PER_TASK = 256, ROUNDS = 10 };

static tfcl_expr u64(tfcl_kernel_builder *k, int64_t value) {
  return tfcl_k_const(k, TFCL_U64, (tfcl_scalar){.i = value});
}

static tfcl_expr high_half(tfcl_kernel_builder *k, tfcl_expr x) { return OP(SHR, x, u64(k, 32)); }

// Each word sits in the low half of a uint64, where one multiplication gives both halves.
static void philox(tfcl_kernel_builder *k, tfcl_expr key, tfcl_expr low, tfcl_expr high,
                   tfcl_expr words[4]) {
  tfcl_expr a = low, b = high_half(k, low), c = high, d = high_half(k, high);
  for (int64_t round = 0; round < ROUNDS; round++) {
    tfcl_expr k0 = OP(ADD, key, u64(k, round * 0x9E3779B9));
    tfcl_expr k1 = OP(ADD, high_half(k, key), u64(k, round * 0xBB67AE85));
    tfcl_expr p = OP(MUL, OP(AND, a, u64(k, UINT32_MAX)), u64(k, 0xD2511F53));
    tfcl_expr q = OP(MUL, OP(AND, c, u64(k, UINT32_MAX)), u64(k, 0xCD9E8D57));
    a = OP(XOR, OP(XOR, high_half(k, q), b), k0), b = q;
    c = OP(XOR, OP(XOR, high_half(k, p), d), k1), d = p;
  }
  words[0] = a, words[1] = b, words[2] = c, words[3] = d;
  for (int i = 0; i < 4; i++) words[i] = CONVERT(words[i], TFCL_U32);
}

// How far the counter of each lane's block is from the first.
static tfcl_expr counter_offset(tfcl_kernel_builder *k, tfcl_value x, tfcl_expr block) {
  if (!x->spacing) return CONVERT(block, TFCL_U64);
  int64_t row = x->shape.dims[1] / 4;
  tfcl_expr row_start = OP(MUL, CONVERT(DIV(block, row), TFCL_U64), u64(k, x->spacing));
  return OP(ADD, row_start, CONVERT(MOD(block, row), TFCL_U64));
}

static void store_blocks(tfcl_kernel_builder *k, const tfcl_expr words[4], tfcl_expr to) {
  for (int lane = 0; lane < words[0]->width; lane++) {
    tfcl_expr block[4];
    for (int i = 0; i < 4; i++) block[i] = tfcl_k_extract(k, words[i], lane, 1);
    STORE(to, 4L * lane, tfcl_k_pack(k, block, 4));
  }
}

void tfcl_schedule_random(tfcl_kernel_builder *k, tfcl_value x) {
  int lanes = tfcl_on_cpu(k->target) ? CPU_LANES : 1, at_once = 4 * lanes;
  FOR_EACH (index, tfcl_ceil_div(tfcl_size(x), at_once), VECTORS_PER_TASK) {
    tfcl_expr first = LOAD(OPERAND(1), 0, 1), words[4];
    tfcl_expr low =
        OP(ADD, first, counter_offset(k, x, INDEX(index, lanes, tfcl_k_ramp(k, lanes))));
    tfcl_expr high = OP(ADD, CONVERT(OP(LT, low, first), TFCL_U64), LOAD(OPERAND(1), 1, 1));
    philox(k, LOAD(OPERAND(0), 0, 1), low, high, words);
    LET(remaining, SUB(SIZE(tfcl_size(x)), MUL(index, at_once)));
    LET(out, OFFSET(OPERAND(2), MUL(index, at_once)));
    IF (LESS(at_once - 1, remaining)) store_blocks(k, words, out);
    IF (LESS(remaining, at_once)) {
      tfcl_expr last = tfcl_k_private(k, TFCL_U32, at_once);
      store_blocks(k, words, last);
      // A GPU keeps a private array in registers only if its indices are constants.
      FOR_UNROLLED (i, 0, at_once, 1, lanes > 1 ? TFCL_SCALAR_LOOP : TFCL_FULL_UNROLL)
        IF (LESS(i, remaining)) STORE(out, i, LOAD(last, i, 1));
    }
  }
}
