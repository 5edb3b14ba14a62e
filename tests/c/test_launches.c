// test_launches.c: no launch runs for so long that the system would reset the GPU.
#include <string.h>

#include "base/system.h"
#include "harness.h"

// Intel's UHD Graphics 600, about the slowest in use: 12 units of 8 lanes, at 650 MHz.
enum { UNITS = 12 };
static const int64_t CYCLES_PER_SECOND = INT64_C(650000000) * 8 * UNITS;

static void limit_cycles(test *t, int64_t units, int64_t cycles) {
  tfcl_target *target = &t->device->target;
  target->compute_units = (int)units, target->launch_cycles = cycles;
  target->max_allocation = INT64_MAX;
}

static tfcl_value param(test *t, tfcl_shape shape) {
  return tfcl_add_param(t->b, TFCL_F32, shape, false);
}

// A tenth of its peak rates.
static const double FLOPS_PER_SECOND = 12.5e9, BYTES_PER_SECOND = 2e9;

// The flops and bytes come from the graph, so this also checks the estimate of the cycles.
static void assert_short_launches(test *t, tfcl_value x) {
  limit_cycles(t, UNITS, CYCLES_PER_SECOND / 20);
  want(t, x);
  tfcl_plan plan = plan_of(t);
  double total = 0;
  for (int i = 0; i < plan.launches.count; i++) {
    const tfcl_launch *launch = &plan.launches.at[i];
    double seconds =
        (double)launch->flops / FLOPS_PER_SECOND + (double)launch->bytes / BYTES_PER_SECOND;
    if (seconds > 1) fail_msg("%s takes %.1f s", launch->label, seconds);
    total += seconds;
  }
  assert_true(total > 2 && plan.launches.count < 50 * total);
}

static void long_kernels_take_many_short_launches(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_shape square = TFCL_SHAPE(8192, 8192), image = TFCL_SHAPE(64, 112, 112, 128);
  const tfcl_attr *same = ATTRS(LIST("strides", 1, 1, 1, 1), {"padding", .string = "SAME"});
  assert_short_launches(t, tfcl_dot(b, param(t, square), param(t, square), 0, 1));
  assert_short_launches(
      t, tfcl_dot(b, param(t, TFCL_SHAPE(64, 1 << 24)), param(t, TFCL_SHAPE(1 << 24, 64)), 0, 1));
  assert_short_launches(
      t, OP(t, "Conv2D", same, param(t, image), param(t, TFCL_SHAPE(5, 5, 128, 128))));
  assert_short_launches(
      t, OP(t, "Conv2DBackpropFilter", same, param(t, image),
            shape_of(t, tfcl_zeros(b, TFCL_F32, TFCL_SHAPE(5, 5, 128, 128))), param(t, image)));
  assert_short_launches(t, tfcl_unary(b, TFCL_TANH, param(t, TFCL_SHAPE(1 << 30))));
  assert_short_launches(t, tfcl_reduce(b, TFCL_ADD, param(t, TFCL_SHAPE(2000000000)), 1));
}

static void long_attention_does_too(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  limit_cycles(t, UNITS, CYCLES_PER_SECOND / 20);
  tfcl_shape heads = TFCL_SHAPE(1, 8, 16384, 64);
  tfcl_value scores = tfcl_dot(b, param(t, heads), tfcl_move_axis(b, param(t, heads), 2, 3), 2, 1);
  want(t, tfcl_dot(b, OP(t, "Softmax", NULL, scores), param(t, heads), 2, 1));
  int seconds = (int)(4. * 64 * (double)tfcl_size(scores) / FLOPS_PER_SECOND);
  tfcl_plan plan = plan_of(t);
  assert_true(tfcl_starts_with(plan.launches.at->label, "Attention"));
  assert_in_range(plan.launches.count, seconds, 50 * seconds);
}

static void a_short_kernel_stays_one_launch(void **state) {
  test *t = *state;
  limit_cycles(t, UNITS, CYCLES_PER_SECOND / 20);
  want(t, tfcl_dot(t->b, param(t, TFCL_SHAPE(512, 512)), param(t, TFCL_SHAPE(512, 512)), 0, 1));
  assert_int_equal(plan_of(t).launches.count, 1);
}

static void check_split(test *t, tfcl_value x) {
  want(t, x);
  limit_cycles(t, 1, 0);
  int whole = make(t)->plan.launches.count;
  limit_cycles(t, 1, 20000);
  assert_true(make(t)->plan.launches.count > whole + 1);
  t->tolerance = 1e-4;
  check(t);
}

static void split_kernels_give_the_same_results(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  check_split(t, tfcl_dot(b, F32(t, 300, 40), F32(t, 40, 150), 0, 1));
  check_split(t, tfcl_reduce(b, TFCL_MAX, F32(t, 70, 900), 2));
  check_split(t, tfcl_scan(b, TFCL_ADD, F32(t, 30, 700), 1));
  check_split(t, tfcl_sort_order(b, F32(t, 9, 600), 600));
  check_split(t,
              tfcl_scatter(b, TFCL_ADD, F32(t, 50, 40), input(t, TFCL_I32, TFCL_SHAPE(900), 0, 49),
                           F32(t, 900, 40), TFCL_ANY_DUPLICATES));
  tfcl_value scores = tfcl_dot(b, F32(t, 1, 2, 130, 16), F32(t, 1, 2, 16, 140), 2, 1);
  check_split(t, tfcl_dot(b, OP(t, "Softmax", NULL, scores), F32(t, 1, 2, 140, 16), 2, 1));
}

static int launches_of_small_kernels(test *t, int64_t cycles) {
  limit_cycles(t, UNITS, cycles);
  for (int i = 0; i < 6; i++) want(t, tfcl_unary(t->b, TFCL_NEG, F32(t, 100 + i)));
  tfcl_plan plan = plan_of(t);
  assert_int_equal(kernels_in(&plan), 6);
  return plan.launches.count;
}

static void kernels_share_a_launch_only_within_the_limit(void **state) {
  assert_int_equal(launches_of_small_kernels(*state, CYCLES_PER_SECOND), 1);
  assert_int_equal(launches_of_small_kernels(*state, 1), 6);
}

int main(void) {
  tfcl_set_env("TFCL_SCHEDULE", "gpu");
  const struct CMUnitTest tests[] = {
      BOTH(long_kernels_take_many_short_launches),
      BOTH(long_attention_does_too),
      LITERAL(a_short_kernel_stays_one_launch),
      BOTH(split_kernels_give_the_same_results),
      LITERAL(kernels_share_a_launch_only_within_the_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
