// test_fusion.c: what the compiler does and does not fuse, and how it assigns buffers.
#include <string.h>

#include "harness.h"

static void expect_kernels(test *t, int count, bool with_scratch) {
  tfcl_plan plan = plan_of(t);
  assert_int_equal(kernels_in(&plan), count);
  assert_int_equal(plan.blocks.count > 0, with_scratch);
}

static void elementwise_chains_and_views_are_one_kernel(void **state) {
  test *t = *state;
  tfcl_value x = tfcl_add(t->b, tfcl_move_axis(t->b, F32(t, 8, 9), 0, 1), F32(t, 8));
  tfcl_value shared = tfcl_unary(t->b, TFCL_EXP, x);
  want(t, tfcl_mul(t->b, shared, x));
  want(t, tfcl_unary(t->b, TFCL_TANH, shared));
  expect_kernels(t, 1, false);
}

static void softmax_is_one_kernel(void **state) {
  test *t = *state;
  want(t, OP(t, "Softmax", NULL, tfcl_add(t->b, F32(t, 64, 100), F32(t, 100))));
  expect_kernels(t, 1, false);
}

static void a_convolution_fuses_its_padding_and_epilogue(void **state) {
  test *t = *state;
  bool reads_in_place = t->device->target.schedule == TFCL_SCHEDULE_CPU;
  tfcl_value y =
      OP(t, "Conv2D", ATTRS({"padding", .string = "SAME"}), F32(t, 2, 8, 8, 4), F32(t, 3, 3, 4, 8));
  want(t, OP(t, "Relu", NULL,
             tfcl_add(t->b, OP(t, "BiasAdd", NULL, y, F32(t, 8)), F32(t, 2, 8, 8, 8))));
  expect_kernels(t, 1 + reads_in_place, reads_in_place);  // The pad is then a kernel too.
}

static void a_thousand_sizes_fall_into_a_few_classes(void **state) {
  test *t = *state;
  t->device->target.compute_units = 40;
  for (tfcl_schedule schedule = TFCL_SCHEDULE_CPU; schedule <= TFCL_SCHEDULE_GPU; schedule++) {
    t->device->target.schedule = schedule;
    tfcl_map names = {.arena = &t->arena};
    for (int64_t length = 2; length <= 1000; length += 1 + length / 16) {
      tfcl_value x = tfcl_add_param(t->b, TFCL_F32, TFCL_SHAPE(length, 64), false);
      want(t,
           tfcl_dot(t->b, OP(t, "Softmax", NULL, OP(t, "MatMul", ATTRS({"transpose_b", 1}), x, x)),
                    x, 0, 1));
      plan_of(t);
      for (int i = 0; i < t->listing.sources.count; i++)
        tfcl_map_add(&names, t->listing.sources.at[i].name, strlen(t->listing.sources.at[i].name),
                     0);
    }
    assert_in_range(names.count, 3, schedule == TFCL_SCHEDULE_CPU ? 4 : 40);
  }
}

static void repeated_squaring_compiles_in_linear_time(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 99);
  for (int i = 0; i < 100; i++) x = tfcl_mul(t->b, x, x);
  want(t, x);
  expect_kernels(t, 1, false);
}

static void a_sum_over_a_dots_batch_becomes_a_contracting_axis(void **state) {
  test *t = *state;
  want(t, tfcl_reduce(t->b, TFCL_ADD, tfcl_dot(t->b, F32(t, 3, 4, 5), F32(t, 3, 5, 6), 1, 1), 1));
  expect_kernels(t, 1, false);
}

static void a_costly_dot_operand_is_materialized(void **state) {
  test *t = *state;
  want(t, tfcl_dot(t->b, tfcl_unary(t->b, TFCL_EXP, F32(t, 20, 20)), F32(t, 20, 20), 0, 1));
  expect_kernels(t, 2, true);
}

static void sibling_sums_share_a_pass(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 100, 16);
  want(t, tfcl_reduce(t->b, TFCL_ADD, x, 1));
  want(t, tfcl_reduce(t->b, TFCL_ADD, tfcl_mul(t->b, x, x), 1));
  expect_kernels(t, 1, false);
}

static void a_root_read_at_another_index_is_not_fused(void **state) {
  test *t = *state;
  tfcl_value y = tfcl_unary(t->b, TFCL_EXP, F32(t, 9, 9));
  want(t, tfcl_add(t->b, y, tfcl_move_axis(t->b, y, 0, 1)));
  expect_kernels(t, 2, true);
}

static void a_weight_is_updated_in_its_gradients_epilogue_after_its_last_reader(void **state) {
  test *t = *state;
  tfcl_value w = F32(t, 30, 20), m = F32(t, 30, 20), x = F32(t, 8, 30), dy = F32(t, 8, 20);
  tfcl_value new_m = tfcl_add(t->b, m, OP(t, "MatMul", ATTRS({"transpose_a", 1}), x, dy));
  update(t, m, new_m);
  update(t, w, tfcl_sub(t->b, w, new_m));
  want(t, OP(t, "MatMul", ATTRS({"transpose_b", 1}), dy, w));
  expect_kernels(t, 2, false);
}

static void small_kernels_fuse_horizontally_unless_one_waits_for_several_tasks(void **state) {
  test *t = *state;
  t->device->target.schedule = TFCL_SCHEDULE_CPU;
  t->device->target.compute_units = 4;
  t->tolerance = 1e-4;
  tfcl_value w = F32(t, 9, 9);
  want(t, tfcl_dot(t->b, tfcl_dot(t->b, F32(t, 5, 9), w, 0, 1), w, 0, 1));
  tfcl_value large = tfcl_dot(t->b, F32(t, 200, 100), F32(t, 100, 200), 0, 1);
  want(t, large);
  want(t, tfcl_dot(t->b, F32(t, 3, 200), large, 0, 1));
  const tfcl_plan *plan = &make(t)->plan;
  assert_int_equal(plan->launches.count, 2);
  assert_int_equal(kernels_in(plan), 4);
  check(t);
}

static void scratch_memory_is_reused(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 32, 32), w = F32(t, 32, 32);
  for (int i = 0; i < 60; i++) x = tfcl_dot(t->b, x, w, 0, 1);
  want(t, x);
  tfcl_plan plan = plan_of(t);
  assert_int_equal(plan.blocks.count, 1);
  assert_int_equal(plan.blocks.at[0], 2 * tfcl_bytes_of(x));
  assert_string_equal(t->listing.sources.at[3].name, t->listing.sources.at[4].name);
}

static void a_parameter_is_donated_only_if_it_is_read_where_it_is_written(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  t->tolerance = 5e-5;
  tfcl_value factor = F32(t, 19, 19), acc = F32(t, 19, 19), transposed = F32(t, 21, 21);
  tfcl_value shared = F32(t, 37), variable = F32(t, 35), once = F32(t, 33);
  want(t, tfcl_add(b, acc, tfcl_dot(b, factor, factor, 0, 1)));
  want(t, tfcl_add(b, transposed, tfcl_move_axis(b, transposed, 0, 1)));
  want(t, tfcl_add(b, shared, shared));
  want(t, tfcl_dot(b, F32(t, 3, 37), tfcl_reshape(b, shared, TFCL_SHAPE(37, 1)), 0, 1));
  want(t, tfcl_add(b, once, once));
  want(t, tfcl_mul(b, once, once));
  want(t, tfcl_add(b, variable, variable));
  update(t, variable, tfcl_mul(b, variable, variable));
  const int *donated = make(t)->plan.donated.at;
  assert_int_equal(donated[0], acc->param);
  assert_true(donated[4] < 0 || donated[5] < 0);
  for (int i = 1; i < 8; i++) assert_true(donated[i] < 0 || donated[i] == once->param);
  check(t);
}

static void sparse_updates_touch_only_their_rows(void **state) {
  test *t = *state;
  tfcl_value table = input(t, TFCL_F16, TFCL_SHAPE(1000, 8), -1, 1), x = table;
  tfcl_value rows = input(t, TFCL_I64, TFCL_SHAPE(3), 0, 999);
  for (int i = 0; i < 2; i++) x = tfcl_put(t->b, TFCL_ADD, x, rows, tfcl_take(t->b, x, rows, 0, 0));
  update(t, table, x);
  tfcl_plan plan = plan_of(t);
  assert_int_equal(plan.commands.count, plan.launches.count);
  assert_true(plan.blocks.count == 1 && plan.blocks.at[0] < 1000);
}

static void half_types_are_stored_in_16_bits(void **state) {
  test *t = *state;
  tfcl_value x = input(t, TFCL_F16, TFCL_SHAPE(32, 32), -1, 1), w = tfcl_convert(t->b, x, TFCL_F32);
  for (int i = 0; i < 2; i++)
    x = tfcl_convert(t->b, tfcl_dot(t->b, tfcl_convert(t->b, x, TFCL_F32), w, 0, 1), TFCL_F16);
  want(t, x);
  tfcl_plan plan = plan_of(t);
  assert_int_equal(kernels_in(&plan), 2);
  assert_int_equal(plan.blocks.at[0], tfcl_bytes(TFCL_F16, &x->shape));
}

static void small_host_values_need_no_kernel(void **state) {
  test *t = *state;
  tfcl_value i = tfcl_add_param(t->b, TFCL_I32, TFCL_SCALAR, true);
  tfcl_add_result(t->b, tfcl_lt(t->b, i, tfcl_number(t->b, i, 10)), TFCL_TO_HOST, 0);
  expect_kernels(t, 0, false);
}

static void oversized_tensors_are_rejected_with_their_type(void **state) {
  test *t = *state;
  tfcl_plan plan;
  want(t, tfcl_broadcast(t->b, input(t, TFCL_U8, TFCL_SCALAR, 0, 1), TFCL_SHAPE(1 << 16, 1 << 16)));
  tfcl_target target = t->device->target;
  target.max_allocation = 1 << 20;
  assert_fails(
      tfcl_compile(&t->arena, &t->arena, &t->b->graph, &target, t->sizes, &plan, &t->listing),
      TFCL_RESOURCE_EXHAUSTED, "uint8[65536,65536] takes 4294967296 bytes");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(elementwise_chains_and_views_are_one_kernel),
      BOTH(softmax_is_one_kernel),
      BOTH(a_convolution_fuses_its_padding_and_epilogue),
      LITERAL(repeated_squaring_compiles_in_linear_time),
      DYNAMIC(a_thousand_sizes_fall_into_a_few_classes),
      LITERAL(a_sum_over_a_dots_batch_becomes_a_contracting_axis),
      LITERAL(a_costly_dot_operand_is_materialized),
      LITERAL(sibling_sums_share_a_pass),
      LITERAL(a_root_read_at_another_index_is_not_fused),
      BOTH(a_weight_is_updated_in_its_gradients_epilogue_after_its_last_reader),
      LITERAL(small_kernels_fuse_horizontally_unless_one_waits_for_several_tasks),
      LITERAL(scratch_memory_is_reused),
      BOTH(a_parameter_is_donated_only_if_it_is_read_where_it_is_written),
      LITERAL(sparse_updates_touch_only_their_rows),
      LITERAL(half_types_are_stored_in_16_bits),
      LITERAL(small_host_values_need_no_kernel),
      LITERAL(oversized_tensors_are_rejected_with_their_type),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
