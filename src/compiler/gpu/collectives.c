// collectives.c: an exchange through local memory serves up to 16 work-items with one barrier.
#include "compiler/gpu/collectives.h"

#include "compiler/kernel/instructions.h"

enum { MAX_RADIX = 16, LOCAL_BUDGET = 16 << 10 };

// Which of `radix` work-items, `stride` apart, this one is.
static tfcl_expr digit_of(tfcl_kernel_builder *k, int radix, int stride) {
  return MOD(DIV(tfcl_k_item(k), stride), radix);
}

// Publishes `x`, and returns where the first of those work-items has put its own. Exchanges take
// fresh memory while there is some, which saves a second barrier.
static tfcl_expr exchange(tfcl_kernel_builder *k, tfcl_expr x, int radix, int stride) {
  int64_t count = k->group_size * x->width,
          end = tfcl_round_up(k->local_used, 64) + count * tfcl_dtype_size(x->dtype);
  if (k->local_used > k->local_kept &&
      end > tfcl_min_i64(k->local_kept + LOCAL_BUDGET, k->target->local_bytes))
    tfcl_reuse_local_memory(k);
  LET(shared, tfcl_k_local(k, x->dtype, count));
  tfcl_expr item = tfcl_k_item(k), team = DIV(item, (int64_t)radix * stride);
  STORE(shared, MUL(item, x->width), x);
  BARRIER();
  return OFFSET(shared, MUL(INDEX(team, (int64_t)radix * stride, MOD(item, stride)), x->width));
}

static tfcl_expr shuffle_word(tfcl_kernel_builder *k, tfcl_expr word, int distance) {
  k->paths |= 1U << TFCL_SHUFFLES;
  if (k->target->emulate_paths)
    return LOAD(exchange(k, word, 2, distance), MUL(SUB(1, digit_of(k, 2, distance)), distance), 1);
  return tfcl_k_node(
      k, (struct tfcl_k_node){TFCL_K_SHUFFLE, TFCL_I32, 1, .imm = distance,
                              .callee = &tfcl_shuffle_of(k->target)->intrinsic, TFCL_K_IN(word)});
}

static tfcl_expr shuffle(tfcl_kernel_builder *k, tfcl_expr x, int distance) {
  int size = tfcl_dtype_size(x->dtype);
  if (size < 4) return CONVERT(shuffle_word(k, CONVERT(x, TFCL_I32), distance), x->dtype);
  if (size == 4)
    return tfcl_k_bitcast(k, shuffle_word(k, tfcl_k_bitcast(k, x, TFCL_I32), distance), x->dtype);
  tfcl_expr bits = tfcl_k_bitcast(k, x, TFCL_U64), half = tfcl_k_number(k, TFCL_U64, 32);
  tfcl_expr low = CONVERT(shuffle(k, CONVERT(bits, TFCL_U32), distance), TFCL_U64);
  tfcl_expr high = CONVERT(shuffle(k, CONVERT(OP(SHR, bits, half), TFCL_U32), distance), TFCL_U64);
  return tfcl_k_bitcast(k, OP(OR, OP(SHL, high, half), low), x->dtype);
}

static tfcl_expr combine_tree(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr shared, int width,
                              int first, int count, int stride) {
  if (count == 1) return LOAD(shared, (int64_t)first * stride * width, width);
  tfcl_expr left = combine_tree(k, op, shared, width, first, count / 2, stride);
  return tfcl_k_binary(k, op, left,
                       combine_tree(k, op, shared, width, first + count / 2, count / 2, stride));
}

tfcl_expr tfcl_all_reduce(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, int lanes,
                          int stride) {
  bool shuffles =
      x->width == 1 && tfcl_shuffle_of(k->target) && k->group_size >= k->target->shuffle_width;
  for (int radix; lanes > 1; lanes /= radix, stride *= radix) {
    bool by_shuffle = shuffles && stride < k->target->shuffle_width;
    radix = by_shuffle ? 2 : (int)tfcl_min_i64(lanes, MAX_RADIX / (x->width > 1 ? 2 : 1));
    x = by_shuffle ? tfcl_k_binary(k, op, x, shuffle(k, x, stride))
                   : combine_tree(k, op, exchange(k, x, radix, stride), x->width, 0, radix, stride);
  }
  return x;
}

tfcl_expr tfcl_exclusive_scan(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, int lanes,
                              tfcl_expr *total) {
  tfcl_expr identity = tfcl_k_identity(k, op, x->dtype, 1), before = identity;
  for (int radix, stride = 1; lanes > 1; lanes /= radix, stride *= radix) {
    radix = (int)tfcl_min_i64(lanes, MAX_RADIX);
    tfcl_expr shared = exchange(k, x, radix, stride), earlier = identity;
    x = LOAD(shared, 0, 1);
    for (int i = 1; i < radix; i++) {
      earlier = SELECT(OP(EQ, digit_of(k, radix, stride), i), x, earlier);
      x = tfcl_k_binary(k, op, x, LOAD(shared, (int64_t)i * stride, 1));
    }
    before = tfcl_k_binary(k, op, earlier, before);
  }
  *total = x;
  return before;
}
