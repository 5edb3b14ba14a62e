// philox.c: the rounds of the generator, on vectors of blocks.
#include "compiler/codegen/philox.h"

enum { ROUNDS = 10 };

static tfcl_expr u64(tfcl_kernel_builder *k, int64_t value) {
  return tfcl_k_const(k, TFCL_U64, (tfcl_scalar){.i = value});
}

static tfcl_expr high_half(tfcl_kernel_builder *k, tfcl_expr x) { return OP(SHR, x, u64(k, 32)); }

// Each word sits in the low half of a uint64, where one multiplication gives both halves.
void tfcl_philox_blocks(tfcl_kernel_builder *k, tfcl_expr key, const tfcl_expr counter[2],
                        tfcl_expr offset, tfcl_expr words[4]) {
  tfcl_expr low = OP(ADD, counter[0], offset);
  tfcl_expr high = OP(ADD, CONVERT(OP(LT, low, counter[0]), TFCL_U64), counter[1]);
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

tfcl_expr tfcl_block_in_lane(tfcl_kernel_builder *k, const tfcl_expr words[4], int lane) {
  tfcl_expr block[4];
  for (int i = 0; i < 4; i++) block[i] = tfcl_k_extract(k, words[i], lane, 1);
  return tfcl_k_pack(k, block, 4);
}
