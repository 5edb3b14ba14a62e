// test_irregular.c: scans, scatters and sorts. Sorts are checked against the definition, since the
// interpreter shares the formulas that build them.
#include <string.h>

#include "harness.h"
#include "ir/scalar.h"

static void scans_run_along_any_axis(void **state) {
  test *t = *state;
  for (int axis = 0; axis < 3; axis++) want(t, tfcl_scan(t->b, TFCL_ADD, F32(t, 5, 17, 19), axis));
  want(t, tfcl_scan(t->b, TFCL_MAX, input(t, TFCL_I64, TFCL_SHAPE(3, 700), -1e12, 1e12), 1));
  want(t, tfcl_scan(t->b, TFCL_MUL, input(t, TFCL_U8, TFCL_SHAPE(3, 600), 1, 5), 0));
  check(t);
}

static void a_long_scan_uses_the_whole_gpu(void **state) {
  test *t = *state;
  t->device->target.compute_units = 40;
  want(t, tfcl_scan(t->b, TFCL_ADD, input(t, TFCL_I32, TFCL_SHAPE(2, 12001), -9, 9), 1));
  want(t, tfcl_scan(t->b, TFCL_ADD, input(t, TFCL_I32, TFCL_SHAPE(2, 900, 3), -9, 9), 1));
  assert_int_equal(kernels_in(&make(t)->plan), tfcl_on_cpu(&t->device->target) ? 2 : 6);
  check(t);
}

// Some indices are out of range.
static void want_scatter(test *t, tfcl_opcode op, tfcl_dtype dtype, int64_t rows, int64_t count,
                         int64_t width) {
  tfcl_value indices = input(t, TFCL_I64, TFCL_SHAPE(count), -1, (double)rows);
  want(t, tfcl_scatter(t->b, op, input(t, dtype, TFCL_SHAPE(rows, width), 1, 9), indices,
                       input(t, dtype, TFCL_SHAPE(count, width), 1, 99), TFCL_ANY_DUPLICATES));
}

static void scatters_combine_duplicates_in_order(void **state) {
  test *t = *state;
  want_scatter(t, TFCL_ADD, TFCL_F32, 9, 30, 12);
  want_scatter(t, TFCL_ADD, TFCL_I32, 9, 300, 3);
  want_scatter(t, TFCL_REPLACE, TFCL_I16, 9, 30, 5);
  want_scatter(t, TFCL_DIV, TFCL_F32, 30, 9, 1);
  check(t);
}

// Each width has another remainder after its vectors.
static void a_scatter_computes_its_own_updates(void **state) {
  test *t = *state;
  static const int64_t widths[] = {1, 12, 23};
  for (size_t i = 0; i < TFCL_COUNT(widths); i++) {
    tfcl_shape shape = TFCL_SHAPE(300, widths[i]);
    tfcl_value from = input(t, TFCL_I32, TFCL_SHAPE(300), 0, 6);
    tfcl_value rows =
        tfcl_gather(t->b, F32(t, 7, widths[i]), tfcl_broadcast_along(t->b, from, shape, 0), 0);
    want(t, tfcl_scatter(t->b, TFCL_ADD, F32(t, 9, widths[i]),
                         input(t, TFCL_I32, TFCL_SHAPE(300), -1, 9),
                         tfcl_mul(t->b, rows, F32(t, 300, 1)), TFCL_ANY_DUPLICATES));
  }
  assert_int_equal(kernels_in(&make(t)->plan), tfcl_on_cpu(&t->device->target) ? 3 : 6);
  check(t);
}

static void a_scatter_of_its_own_rows_reads_their_old_values(void **state) {
  test *t = *state;
  tfcl_value table = tfcl_unary(t->b, TFCL_EXP, F32(t, 9, 12));
  tfcl_value rows = tfcl_gather(t->b, table, input(t, TFCL_I32, TFCL_SHAPE(30, 12), 0, 8), 0);
  want(t, tfcl_scatter(t->b, TFCL_ADD, table, input(t, TFCL_I64, TFCL_SHAPE(30), 0, 8), rows,
                       TFCL_ANY_DUPLICATES));
  check(t);
}

static void large_scatters_are_right_with_few_rows_or_many(void **state) {
  test *t = *state;
  want_scatter(t, TFCL_SUB, TFCL_I32, 3, 1100, 4);
  want_scatter(t, TFCL_REPLACE, TFCL_I32, 40, 1100, 1);
  if (!is_simulated(t)) {
    want_scatter(t, TFCL_ADD, TFCL_I64, 2, 70000, 1);
    want_scatter(t, TFCL_MAX, TFCL_F32, 700, 2500, 3);
  }
  check(t);
}

static void check_order(test *t, tfcl_dtype dtype, int64_t lines, int64_t length, int64_t count,
                        double largest) {
  tfcl_value keys = input(t, dtype, TFCL_SHAPE(lines, length), 0, largest);
  want(t, tfcl_sort_order(t->b, keys, count));
  const int32_t *order = execute(t, make(t))[0];
  for (int64_t line = 0; line < lines; line++, order += count) {
#define KEY(index) tfcl_load_scalar(dtype, t->data.at[0], line *length + (index)).i
#define PRECEDES(i, j) (KEY(i) < KEY(j) || (KEY(i) == KEY(j) && (i) < (j)))
    int64_t before_last = 0;
    for (int64_t i = 0; i < count; i++) assert_in_range(order[i], 0, length - 1);
    for (int64_t i = 1; i < count; i++) assert_true(PRECEDES(order[i - 1], order[i]));
    for (int64_t i = 0; i < length; i++) before_last += PRECEDES(i, order[count - 1]);
    assert_int_equal(before_last, count - 1);
  }
  plan_of(t);
}

static void sorts_are_stable_at_any_length(void **state) {
  test *t = *state;
  static const int64_t lengths[] = {2, 17, 64, 65, 300, 2049, 4099, 70001};
  for (size_t i = 0; i < (is_simulated(t) ? 6 : TFCL_COUNT(lengths)); i++)
    check_order(t, TFCL_U32, lengths[i] > 2000 && is_simulated(t) ? 1 : 3, lengths[i], lengths[i],
                i % 2 ? 40 : 4e9);
}

static void keys_of_64_bits_are_sorted_by_both_words(void **state) {
  check_order(*state, TFCL_U64, 2, 100, 100, 1e10);
  check_order(*state, TFCL_U64, 2, 100, 100, 50);
}

static void a_top_k_sorts_only_the_best_groups(void **state) {
  test *t = *state;
  check_order(t, TFCL_U16, 5, 37, 3, 20);
  check_order(t, TFCL_U32, 2, 3001, 5, 500);
  if (!is_simulated(t)) check_order(t, TFCL_U64, 3, 70001, 40, 1e11);
  want(t, tfcl_sort_order(t->b, input(t, TFCL_U32, TFCL_SHAPE(1, 100000), 0, 9), 10));
  plan_of(t);
  for (int i = 0; i < t->listing.graph.nodes.count; i++)
    if (t->listing.graph.nodes.at[i]->op == TFCL_SORT)
      assert_in_range(tfcl_size(t->listing.graph.nodes.at[i]), 1, 2000);
}

static void the_true_positions_of_a_mask_are_in_order(void **state) {
  test *t = *state;
  for (int sparse = 0; sparse < 2; sparse++) {
    tfcl_value mask = input(t, TFCL_BOOL, TFCL_SHAPE(1001), sparse ? 0 : 0.45, sparse ? 0.51 : 1);
    int32_t expected[1001], count = 0;
    for (int i = 0; i < 1001; i++)
      if (((const bool *)t->data.at[0])[i]) expected[count++] = i;
    want(t, tfcl_true_positions(t->b, mask, count));
    assert_memory_equal(execute(t, make(t))[0], expected, count * sizeof *expected);
    plan_of(t);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DYNAMIC(scans_run_along_any_axis),
      LITERAL(a_long_scan_uses_the_whole_gpu),
      LITERAL(scatters_combine_duplicates_in_order),
      BOTH(a_scatter_computes_its_own_updates),
      LITERAL(a_scatter_of_its_own_rows_reads_their_old_values),
      DYNAMIC(large_scatters_are_right_with_few_rows_or_many),
      DYNAMIC(sorts_are_stable_at_any_length),
      DYNAMIC(keys_of_64_bits_are_sorted_by_both_words),
      DYNAMIC(a_top_k_sorts_only_the_best_groups),
      DYNAMIC(the_true_positions_of_a_mask_are_in_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
