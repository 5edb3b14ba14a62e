// test_control.c: loops, cases and slice updates, and the rewrites that save launches.
#include "harness.h"
#include "ir/control.h"
#include "ir/shape.h"

static tfcl_value i64(test *t, int64_t value) { return tfcl_integer(t->b, TFCL_I64, value); }

// Starts a loop over `i` from 0 to `count`. End it with end_range().
static tfcl_loop begin_range(test *t, tfcl_value count, tfcl_value *i) {
  tfcl_loop loop = tfcl_begin_loop(t->b, tfcl_lt(t->b, i64(t, 0), count));
  tfcl_carry(t->b, &loop, i64(t, 0));
  *i = loop.carried.at[1].current;
  loop.carried.at[1].next = tfcl_add(t->b, *i, i64(t, 1));
  loop.carried.at[0].next = tfcl_lt(t->b, loop.carried.at[1].next, count);
  return loop;
}

static tfcl_value carry(test *t, tfcl_loop *loop, tfcl_value initial) {
  int index = tfcl_carry(t->b, loop, initial);
  return loop->carried.at[index].current;
}

// Gives the loop's one or two values after the counter their next values, and wants their last.
static void end_range(test *t, tfcl_loop *loop, tfcl_value first, tfcl_value second) {
  loop->carried.at[2].next = first;
  if (second) loop->carried.at[3].next = second;
  tfcl_end_loop(t->b, loop);
  for (int i = 2; i < loop->carried.count; i++) want(t, loop->carried.at[i].final);
}

static const tfcl_commands *body_of(const tfcl_plan *plan) {
  for (int i = 0; i < plan->commands.count; i++)
    if (plan->commands.at[i].kind == TFCL_LOOP)
      return &plan->commands.at[i].control->regions[0].commands;
  fail_msg("the plan has no loop");
  return NULL;
}

static void carried_values_may_swap_and_move_for_any_count(void **state) {
  test *t = *state;
  for (int64_t count = 0; count < 4; count++) {
    tfcl_value i, first = F32(t, 9, 9), second = F32(t, 9, 9);
    tfcl_loop loop = begin_range(t, given(t, TFCL_I64, TFCL_SCALAR, &count), &i);
    tfcl_value x = carry(t, &loop, first), y = carry(t, &loop, second);
    tfcl_value moved =
        tfcl_add(t->b, tfcl_move_axis(t->b, x, 0, 1), tfcl_convert(t->b, i, TFCL_F32));
    end_range(t, &loop, y, moved);
    want(t, tfcl_add(t->b, first, second));
    check(t);
  }
}

static void a_loop_ends_on_a_condition_of_its_data(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value i, start = input(t, TFCL_F32, TFCL_SHAPE(70), 1, 9);
  tfcl_loop loop = begin_range(t, i64(t, 100), &i);
  tfcl_value half = tfcl_mul(b, carry(t, &loop, start), tfcl_number(b, start, 0.5));
  tfcl_value large = tfcl_lt(b, tfcl_number(b, half, 1), tfcl_reduce(b, TFCL_MAX, half, 1));
  loop.carried.at[0].next = tfcl_and(b, loop.carried.at[0].next, large);
  end_range(t, &loop, half, NULL);
  want(t, loop.carried.at[1].final);
  check(t);
}

static void an_inner_loop_may_count_to_the_outer_counter(void **state) {
  test *t = *state;
  tfcl_value i, j, rows = F32(t, 5, 17), start = F32(t, 1, 17);
  tfcl_loop outer = begin_range(t, i64(t, 5), &i);
  tfcl_value x = carry(t, &outer, start);
  tfcl_loop inner = begin_range(t, i, &j);
  tfcl_value y = tfcl_unary(t->b, TFCL_TANH, carry(t, &inner, x));
  inner.carried.at[2].next = tfcl_add(t->b, y, tfcl_slice_at(t->b, rows, 0, j, 1));
  tfcl_end_loop(t->b, &inner);
  end_range(t, &outer, inner.carried.at[2].final, NULL);
  check(t);
}

static void a_case_runs_either_branch(void **state) {
  test *t = *state;
  for (int holds = 0; holds < 2; holds++) {
    tfcl_value x = F32(t, 45, 45), condition = given(t, TFCL_BOOL, TFCL_SCALAR, &(bool){holds});
    want(t, tfcl_case(t->b, condition, tfcl_dot(t->b, x, x, 0, 1), x));
    const tfcl_commands *commands = &make(t)->plan.commands;
    int branches = 0;
    for (int i = 0; i < commands->count; i++) branches += commands->at[i].kind == TFCL_BRANCH;
    assert_int_equal(branches, 1);
    check(t);
  }
}

static void slice_updates_are_clamped_and_keep_a_live_operand(void **state) {
  test *t = *state;
  for (int64_t start = -1; start < 9; start += 3) {
    tfcl_value at = given(t, TFCL_I64, TFCL_SCALAR, &start), x = F32(t, 5, 7, 12);
    want(t, tfcl_update_slice(t->b, x, F32(t, 2, 3, 12), (tfcl_value[]){at, at, NULL}));
    want(t, tfcl_update_slice(t->b, x, tfcl_slice(t->b, x, 2, 1, 5), (tfcl_value[]){0, 0, at}));
    tfcl_value y = F32(t, 9, 8);
    update(t, y, tfcl_update_slice(t->b, y, tfcl_slice(t->b, y, 0, 1, 4), (tfcl_value[]){at, 0}));
    check(t);
  }
}

static void only_the_recurrent_product_stays_in_the_loop(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  t->tolerance = 5e-5;
  tfcl_value i, inputs = F32(t, 6, 4, 8), w = F32(t, 8, 8), u = F32(t, 8, 8);
  tfcl_value h = F32(t, 4, 8), sum = F32(t, 8, 8);
  tfcl_loop loop = begin_range(t, i64(t, 6), &i);
  h = carry(t, &loop, h), sum = carry(t, &loop, sum);
  tfcl_value x = tfcl_reshape(b, tfcl_slice_at(b, inputs, 0, i, 1), h->shape);
  h = tfcl_unary(b, TFCL_TANH, tfcl_add(b, tfcl_dot(b, x, w, 0, 1), tfcl_dot(b, h, u, 0, 1)));
  sum = tfcl_add(b, sum, tfcl_dot(b, tfcl_move_axis(b, x, 0, 1), h, 0, 1));
  end_range(t, &loop, h, sum);
  const tfcl_plan *plan = &make(t)->plan;
  const tfcl_commands *body = body_of(plan);
  int64_t flops = 0;
  for (int k = 0; k < body->count; k++) flops += plan->launches.at[body->at[k].launch].flops;
  assert_in_range(flops, 2 * 4 * 8 * 8, 4 * 4 * 8 * 8 - 1);
  check(t);
}

static void on_a_cpu_one_launch_runs_many_iterations(void **state) {
  test *t = *state;
  int64_t count = is_simulated(t) ? 3 : 300;
  t->tolerance = 5e-5;
  tfcl_value i, w = input(t, TFCL_F32, TFCL_SHAPE(64, 128), -0.05, 0.05), rows = F32(t, count, 64);
  tfcl_value h = F32(t, 48, 64);
  tfcl_loop loop = begin_range(t, i64(t, count), &i);
  tfcl_value gates = tfcl_dot(t->b, carry(t, &loop, h), w, 0, 1);
  h = tfcl_add(t->b, tfcl_slice(t->b, gates, 1, 0, 64), tfcl_slice_at(t->b, rows, 0, i, 1));
  h = tfcl_unary(t->b, TFCL_TANH, tfcl_sub(t->b, h, tfcl_slice(t->b, gates, 1, 64, 64)));
  end_range(t, &loop, h, NULL);
  int64_t before = tfcl_counter_value(TFCL_ENQUEUES);
  check(t);
  if (tfcl_on_cpu(&t->device->target))
    assert_in_range(tfcl_counter_value(TFCL_ENQUEUES) - before, 2, 9);
}

static void the_parts_of_a_carried_concatenation_are_updated_in_place(void **state) {
  test *t = *state;
  tfcl_value i, parts[2], row = F32(t, 3, 1, 1, 8), cache = F32(t, 3, 2, 9, 8);
  tfcl_loop loop = begin_range(t, input(t, TFCL_I64, TFCL_SCALAR, 4, 8), &i);
  cache = carry(t, &loop, cache);
  for (int k = 0; k < 2; k++)
    parts[k] = tfcl_update_slice(t->b, tfcl_slice(t->b, cache, 1, k, 1),
                                 tfcl_add(t->b, row, tfcl_number(t->b, row, k)),
                                 (tfcl_value[]){NULL, NULL, i, NULL});
  end_range(t, &loop, tfcl_concat(t->b, parts, 2, 1), NULL);
  const tfcl_plan *plan = &make(t)->plan;
  const tfcl_commands *body = body_of(plan);
  for (int k = 0; k < body->count; k++)
    if (body->at[k].kind == TFCL_LAUNCH)
      assert_true(plan->launches.at[body->at[k].launch].bytes < tfcl_bytes_of(parts[0]));
  check(t);
}

static void a_split_variance_is_accurate_beside_a_large_mean(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  t->device->target.compute_units = 40, t->tolerance = 1e-4;
  int64_t rows = is_simulated(t) ? 3001 : 50001;
  tfcl_value x = input(t, TFCL_F32, TFCL_SHAPE(rows, 8), 999, 1001);
  tfcl_value count = tfcl_number(b, x, (double)rows);
  tfcl_value deviation = tfcl_sub(b, x, tfcl_div(b, tfcl_reduce_keep(b, TFCL_ADD, x, 1), count));
  want(t, tfcl_div(b, tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, deviation, deviation), 1), count));
  check(t);
}

static void independent_small_kernels_share_a_launch(void **state) {
  test *t = *state;
  want(t, tfcl_reduce(t->b, TFCL_ADD, F32(t, 33, 20), 1));
  want(t, tfcl_reduce(t->b, TFCL_MAX, F32(t, 7, 300), 2));
  want(t, tfcl_unary(t->b, TFCL_EXP, F32(t, 301)));
  want(t, tfcl_unary(t->b, TFCL_SIN, F32(t, 5, 4)));
  assert_in_range(make(t)->plan.launches.count, 1, 2);
  check(t);
}

static void random_bits_are_made_in_the_kernel_that_uses_them(void **state) {
  test *t = *state;
  for (int64_t width = 7; width < 9; width++) {
    tfcl_value key = input(t, TFCL_U64, TFCL_SHAPE(1), 0, 1e9);
    tfcl_value counter = given(t, TFCL_U64, TFCL_SHAPE(2), (uint64_t[]){UINT64_MAX - 2, 5});
    tfcl_value bits = tfcl_random(t->b, key, counter, TFCL_SHAPE(5, width), 0);
    want(t, tfcl_binary(t->b, TFCL_XOR, bits, input(t, TFCL_U32, bits->shape, 0, 99)));
    if (t->device->target.schedule == TFCL_SCHEDULE_GPU)
      assert_int_equal(kernels_in(&make(t)->plan), 1);
    check(t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(carried_values_may_swap_and_move_for_any_count),
      BOTH(a_loop_ends_on_a_condition_of_its_data),
      BOTH(an_inner_loop_may_count_to_the_outer_counter),
      BOTH(a_case_runs_either_branch),
      BOTH(slice_updates_are_clamped_and_keep_a_live_operand),
      BOTH(only_the_recurrent_product_stays_in_the_loop),
      LITERAL(on_a_cpu_one_launch_runs_many_iterations),
      BOTH(the_parts_of_a_carried_concatenation_are_updated_in_place),
      BOTH(a_split_variance_is_accurate_beside_a_large_mean),
      LITERAL(independent_small_kernels_share_a_launch),
      BOTH(random_bits_are_made_in_the_kernel_that_uses_them),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
