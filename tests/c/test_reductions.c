// test_reductions.c: reductions, chains of them and pooling, against the interpreter.
#include "harness.h"

static void softmax_is_right_and_has_the_same_bits_with_dynamic_shapes(void **state) {
  test *t = *state;
  static const int64_t widths[] = {2, 8, 15, 37, 128, 257, 1024, 2500};
  for (size_t i = 0; i < TFCL_COUNT(widths); i++)
    want(t, OP(t, "Softmax", NULL, input(t, TFCL_F32, TFCL_SHAPE(3, widths[i]), -9, 9)));
  check_both_modes(t);
}

static void sums_are_right_and_have_the_same_bits_with_dynamic_shapes(void **state) {
  test *t = *state;
  static const int64_t sizes[][2] = {{3, 5}, {33, 31}, {40, 32}, {3001, 17}, {2, 30000}};
  t->tolerance = 2e-4;
  for (size_t i = 0; i < TFCL_COUNT(sizes); i++)
    for (uint32_t axes = 1; axes <= 3; axes++)
      want(t, tfcl_reduce(t->b, TFCL_ADD, F32(t, sizes[i][0], sizes[i][1]), axes));
  check_both_modes(t);
}

static void any_axes_can_be_reduced(void **state) {
  test *t = *state;
  for (uint32_t axes = 1; axes < 8; axes++)
    want(t, tfcl_reduce(t->b, TFCL_ADD, F32(t, 3, 5, 19), axes));
  want(t, tfcl_reduce(t->b, TFCL_MAX, F32(t, 4, 1, 32), 2));
  want(t, tfcl_reduce(t->b, TFCL_MIN, F32(t, 1, 1), 3));
  check(t);
}

static void long_reductions_are_split(void **state) {
  test *t = *state;
  t->tolerance = 2e-4;
  t->device->target.compute_units = 8;
  tfcl_value x = F32(t, 11, 20, 13, 16), y = tfcl_add(t->b, x, F32(t, 11, 20, 13, 16));
  want(t, y);
  want(t, tfcl_reduce(t->b, TFCL_ADD, y, 7));
  want(t, tfcl_reduce(t->b, TFCL_ADD, tfcl_mul(t->b, y, y), 7));
  want(t, tfcl_reduce(t->b, TFCL_MAX, F32(t, 50001), 1));
  want(t, tfcl_reduce(t->b, TFCL_ADD, F32(t, 13, 2, 3851), 5));
  check(t);
}

static void every_combiner_is_right(void **state) {
  test *t = *state;
  tfcl_shape shape = TFCL_SHAPE(9, 21);
  for (uint32_t axes = 1; axes <= 2; axes++) {
    want(t, tfcl_reduce(t->b, TFCL_AND, input(t, TFCL_BOOL, shape, 0.47, 1), axes));
    want(t, tfcl_reduce(t->b, TFCL_OR, input(t, TFCL_BOOL, shape, 0, 0.53), axes));
    want(t, tfcl_reduce(t->b, TFCL_MUL, input(t, TFCL_I64, shape, 1, 3), axes));
    want(t, tfcl_reduce(t->b, TFCL_MIN, input(t, TFCL_U8, shape, 0, 255), axes));
    want(t, tfcl_reduce(t->b, TFCL_MAX,
                        tfcl_unary(t->b, TFCL_SQRT, input(t, TFCL_F32, shape, -0.05, 1)), axes));
  }
  check(t);
}

static void chains_of_reductions_are_right(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  for (uint32_t axes = 1; axes <= 2; axes++) {
    tfcl_value x = F32(t, 37, 48), count = tfcl_number(b, x, axes == 1 ? 37 : 48);
    tfcl_value mean = tfcl_div(b, tfcl_reduce_keep(b, TFCL_ADD, x, axes), count);
    tfcl_value centred = tfcl_sub(b, x, mean);
    tfcl_value squares = tfcl_reduce_keep(b, TFCL_ADD, tfcl_mul(b, centred, centred), axes);
    want(t, mean);
    want(t, tfcl_div(b, centred, tfcl_unary(b, TFCL_SQRT, squares)));
    want(t, OP(t, "ArgMax", ATTRS({"output_type", .type = (tfcl_op_type)TFCL_I64}), F32(t, 10, 37),
               tfcl_integer(b, TFCL_I32, axes - 1)));
  }
  check(t);
}

static void pooling_and_its_gradients_are_right(void **state) {
  test *t = *state;
  const tfcl_attr *windows[] = {
      ATTRS(LIST("ksize", 1, 3, 3, 1), LIST("strides", 1, 2, 2, 1), {"padding", .string = "SAME"}),
      ATTRS(LIST("ksize", 1, 2, 2, 1), LIST("strides", 1, 2, 2, 1), {"padding", .string = "VALID"}),
  };
  for (size_t i = 0; i < TFCL_COUNT(windows); i++) {
    tfcl_value x = tfcl_unary(t->b, TFCL_RINT, input(t, TFCL_F32, TFCL_SHAPE(2, 7, 6, 9), -3, 3));
    tfcl_value y = OP(t, "MaxPool", windows[i], x), dy = input(t, TFCL_F32, y->shape, -1, 1);
    want(t, y);
    want(t, OP(t, "MaxPoolGrad", windows[i], x, y, dy));
    want(t, OP(t, "AvgPool", windows[i], x));
    want(t, OP(t, "AvgPoolGrad", windows[i], shape_of(t, x), dy));
  }
  check(t);
}

static void a_small_allocation_limit_means_more_blocks(void **state) {
  test *t = *state;
  t->device->target.max_allocation = 24 << 10;
  tfcl_value x = F32(t, 50, 50), scans[6];
  for (int i = 0; i < 6; i++) x = scans[i] = tfcl_scan(t->b, TFCL_MAX, x, i % 2);
  for (int i = 0; i < 6; i++) x = tfcl_add(t->b, x, tfcl_move_axis(t->b, scans[i], 0, 1));
  want(t, x);
  check(t);  // The harness could not allocate a block over the limit.
}

// With static shapes a remainder is a vector that overlaps the one before, also in place.
static void channels_that_no_vector_divides_have_the_same_bits_with_dynamic_shapes(void **state) {
  test *t = *state;
  static const int64_t channels[] = {3, 7, 13, 21, 47, 109};
  for (size_t i = 0; i < (is_simulated(t) ? 2 : TFCL_COUNT(channels)); i++) {
    int64_t c = channels[i];
    tfcl_value x = tfcl_mul(t->b, F32(t, 9, c), F32(t, c)), v = F32(t, 5, c);
    want(t, x);
    want(t, tfcl_reduce(t->b, TFCL_ADD, x, 1));
    want(t, OP(t, "Softmax", NULL, F32(t, 6, c)));
    update(t, v, tfcl_add(t->b, v, F32(t, 5, 1)));
    want(t, OP(t, "DepthwiseConv2dNative",
               ATTRS(LIST("strides", 1, 1, 1, 1), {"padding", .string = "SAME"}),
               F32(t, 1, 4, 3, c), F32(t, 3, 3, c, 1)));
    check_both_modes(t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(softmax_is_right_and_has_the_same_bits_with_dynamic_shapes),
      LITERAL(sums_are_right_and_have_the_same_bits_with_dynamic_shapes),
      LITERAL(channels_that_no_vector_divides_have_the_same_bits_with_dynamic_shapes),
      BOTH(any_axes_can_be_reduced),
      LITERAL(long_reductions_are_split),
      LITERAL(every_combiner_is_right),
      BOTH(chains_of_reductions_are_right),
      BOTH(pooling_and_its_gradients_are_right),
      DYNAMIC(a_small_allocation_limit_means_more_blocks),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
