// test_attention.c: fused attention against the interpreter, which runs the plain graph.
#include <math.h>
#include <string.h>

#include "harness.h"

typedef enum { UNMASKED, CAUSAL, PADDED, LEFT_PADDED, WINDOW } mask_kind;

typedef struct {
  mask_kind mask;
  bool bias, dropout, grouped, backward, capped;
  bool zeroes_masked;  // As Keras's Softmax layer does.
  tfcl_dtype half;     // Or 0.
  double fill;
  int64_t queries, keys, depth;
} variant;

static tfcl_value swapped(tfcl_builder *b, tfcl_value x) { return tfcl_move_axis(b, x, 2, 3); }

static tfcl_value rounded(tfcl_builder *b, const variant *v, tfcl_value x) {
  return v->half ? tfcl_convert(b, tfcl_convert(b, x, v->half), TFCL_F32) : x;
}

// [1, heads, length, depth], from a tensor that has the heads inside the length.
static tfcl_value heads_of(test *t, const variant *v, int64_t heads, int64_t length, bool shared) {
  tfcl_value x = input(t, v->half ? v->half : TFCL_F32,
                       TFCL_SHAPE(1, length, shared ? 1 : heads, v->depth), -1, 1);
  x = tfcl_broadcast(t->b, x, TFCL_SHAPE(1, length, heads, v->depth));
  return tfcl_convert(t->b, tfcl_move_axis(t->b, x, 2, 1), TFCL_F32);
}

static tfcl_value mask_of(test *t, const variant *v, tfcl_shape shape) {
  tfcl_builder *b = t->b;
  tfcl_shape matrix = TFCL_SHAPE(v->queries, v->keys);
  tfcl_value i = tfcl_iota(b, TFCL_I32, matrix, 0), j = tfcl_iota(b, TFCL_I32, matrix, 1);
  tfcl_value mask = tfcl_le(b, j, i);
  if (v->mask == WINDOW) mask = tfcl_and(b, mask, tfcl_lt(b, i, tfcl_plus(b, j, 20)));
  if (v->mask == PADDED || v->mask == LEFT_PADDED) {
    bool *real = TFCL_NEW(&t->arena, bool, v->keys);
    for (int k = 0; k < v->keys; k++) real[k] = v->mask == PADDED ? k < 50 : k >= 50;
    tfcl_value padding = given(t, TFCL_BOOL, TFCL_SHAPE(v->keys), real);
    mask = v->mask == PADDED ? padding : tfcl_and(b, mask, padding);
  }
  return tfcl_broadcast(b, mask, shape);
}

static tfcl_value dropout_mask(test *t, tfcl_shape shape) {
  tfcl_value bits =
      tfcl_random(t->b, input(t, TFCL_U64, TFCL_SHAPE(1), 0, 1e9),
                  input(t, TFCL_U64, TFCL_SHAPE(2), 0, 1e9), TFCL_SHAPE(tfcl_elements(&shape)), 0);
  return tfcl_lt(t->b, tfcl_integer(t->b, TFCL_U32, 1 << 30), tfcl_reshape(t->b, bits, shape));
}

// Returns the probabilities.
static tfcl_value build(test *t, variant v) {
  tfcl_builder *b = t->b;
  int64_t side = tfcl_on_cpu(&t->device->target) ? 512 : 128;
  int64_t heads = v.grouped || (side < 512 && !is_simulated(t)) ? 2 : 1;
  v.queries += side, v.keys += side,
      v.depth = v.depth                          ? v.depth
                : is_simulated(t) || side == 512 ? 4
                                                 : 16;
  tfcl_value q = heads_of(t, &v, heads, v.queries, false);
  tfcl_value k = heads_of(t, &v, heads, v.keys, v.grouped);
  tfcl_value values = heads_of(t, &v, heads, v.keys, v.grouped), zero = tfcl_number(b, q, 0);
  tfcl_value scores = tfcl_dot(b, q, swapped(b, k), 2, 1);
  if (v.capped) scores = tfcl_unary(b, TFCL_TANH, scores);
  if (v.bias) scores = tfcl_add(b, scores, F32(t, v.queries, v.keys));
  tfcl_value mask = v.mask ? mask_of(t, &v, scores->shape) : NULL;
  tfcl_value keep = v.dropout ? dropout_mask(t, scores->shape) : NULL;
  if (mask) scores = tfcl_select(b, mask, scores, tfcl_number(b, q, v.fill ? v.fill : -1e9));
  tfcl_value p = OP(t, "Softmax", NULL, scores), used = rounded(b, &v, p);
  if (v.zeroes_masked) used = tfcl_select(b, mask, used, zero);
  if (keep) used = tfcl_select(b, keep, tfcl_mul(b, used, tfcl_number(b, q, 1.25)), zero);
  want(t, tfcl_dot(b, used, values, 2, 1));
  if (!v.backward) return p;

  tfcl_value dy = heads_of(t, &v, heads, v.queries, false);
  tfcl_value dp = tfcl_dot(b, dy, swapped(b, values), 2, 1);
  if (keep) dp = tfcl_mul(b, tfcl_select(b, keep, dp, zero), tfcl_number(b, q, 1.25));
  if (v.zeroes_masked) dp = tfcl_select(b, mask, dp, zero);
  tfcl_value ds =
      tfcl_mul(b, tfcl_sub(b, dp, tfcl_reduce_keep(b, TFCL_ADD, tfcl_mul(b, dp, p), 8)), p);
  ds = rounded(b, &v, mask ? tfcl_select(b, mask, ds, zero) : ds);
  want(t, tfcl_dot(b, ds, k, 2, 1));
  want(t, swapped(b, tfcl_dot(b, swapped(b, q), ds, 2, 1)));
  want(t, tfcl_dot(b, swapped(b, used), dy, 2, 1));
  return p;
}

static int attention_kernels(test *t) {
  const tfcl_plan *plan = &make(t)->plan;
  int count = 0;
  for (int i = 0; i < plan->launches.count; i++) {
    count += tfcl_starts_with(plan->launches.at[i].label, "Attention");
    if (count) assert_null(strstr(plan->launches.at[i].label, "Softmax"));
  }
  return count;
}

static void check_fused(test *t, variant v) {
  build(t, v);
  t->tolerance = v.half ? 2e-2 : 2e-5;
  assert_int_equal(attention_kernels(t), v.backward ? 3 : 1);
  if (is_simulated(t))
    check(t);
  else
    check_both_modes(t);
}

static void inference_is_one_kernel_under_any_mask(void **state) {
  test *t = *state;
  check_fused(t, (variant){CAUSAL, .queries = 3, .keys = 9});
  if (is_simulated(t)) return;
  check_fused(t, (variant){.capped = true, .depth = 20});
  check_fused(t, (variant){WINDOW, .bias = true, .queries = 70, .keys = 70, .fill = -INFINITY});
  check_fused(t, (variant){PADDED, .grouped = true, .keys = 4});
}

static void training_is_three_kernels(void **state) {
  test *t = *state;
  check_fused(t, (variant){CAUSAL, .dropout = true, .backward = true, .zeroes_masked = true,
                           .queries = 5, .keys = 4});
  if (is_simulated(t)) return;
  check_fused(t, (variant){.bias = true, .grouped = true, .backward = true, .keys = 1});
  check_fused(t, (variant){WINDOW, .backward = true, .depth = 32});
}

// They are an average of all values, or NaN, or zeros, as in the plain graph.
static void rows_that_are_masked_as_a_whole_keep_their_results(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  check_fused(t, (variant){LEFT_PADDED, .backward = true});
  check_fused(t, (variant){LEFT_PADDED, .fill = -INFINITY});
  check_fused(t, (variant){LEFT_PADDED, .zeroes_masked = true, .fill = -INFINITY});
}

static void half_operands_go_to_a_matrix_unit(void **state) {
  test *t = *state;
  tfcl_target *target = &t->device->target;
  if (is_simulated(t)) skip();
  if (!tfcl_on_cpu(target) && target->architecture <= TFCL_AVX512) {
    target->architecture = TFCL_SM_80, target->paths = 1U << TFCL_BF16_UNIT | 1U << TFCL_SHUFFLES;
    target->shuffle_width = 32, target->emulate_paths = true;
  }
  build(t, (variant){CAUSAL, .backward = true, .half = TFCL_BF16, .queries = 8, .keys = 8});
  assert_int_equal(attention_kernels(t), 3);
  if (!tfcl_on_cpu(target) && tfcl_may_use(target, TFCL_BF16_UNIT))
    assert_true(tfcl_has_bit(make(t)->plan.paths, TFCL_BF16_UNIT));
  t->tolerance = 2e-2;
  check(t);
}

static void scores_that_are_used_elsewhere_take_the_plain_path(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  want(t, build(t, (variant){CAUSAL}));
  assert_int_equal(attention_kernels(t), 0);
  check(t);
}

// Neither sum can be part of the online softmax, so each takes another pass.
static void any_reduction_of_the_scores_is_fused(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  tfcl_value p = build(t, (variant){CAUSAL, .queries = 1});
  want(t, tfcl_reduce(t->b, TFCL_ADD, p, 4));
  want(t, tfcl_reduce(t->b, TFCL_ADD, tfcl_unary(t->b, TFCL_COS, p), 8));
  assert_int_equal(attention_kernels(t), 3);
  check(t);
}

static void another_length_needs_no_new_kernel(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  build(t, (variant){CAUSAL, .backward = true, .queries = 7, .keys = 7});
  check(t);
  forbid_compiles();
  build(t, (variant){CAUSAL, .backward = true, .queries = 23, .keys = 23});
  check(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(inference_is_one_kernel_under_any_mask),
      LITERAL(training_is_three_kernels),
      LITERAL(rows_that_are_masked_as_a_whole_keep_their_results),
      LITERAL(half_operands_go_to_a_matrix_unit),
      LITERAL(scores_that_are_used_elsewhere_take_the_plain_path),
      LITERAL(any_reduction_of_the_scores_is_fused),
      DYNAMIC(another_length_needs_no_new_kernel),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
