// test_elementwise.c: arithmetic, views, gathers and updates, against the interpreter.
#include <string.h>

#include <math.h>

#include "harness.h"

// 19 elements leave a remainder after whole vectors of any width.
static void every_primitive_is_right_in_every_type(void **state) {
  test *t = *state;
  for (tfcl_dtype dtype = 0; dtype < TFCL_DTYPE_COUNT; dtype++) {
    if (dtype == TFCL_F64 && !t->device->has_float64) continue;
    double high = dtype == TFCL_BOOL ? 1 : tfcl_dtype_in(dtype, TFCL_FLOATS) ? 4 : 120;
    double low = tfcl_dtype_in(dtype, TFCL_SIGNED | TFCL_FLOATS) ? -high : 0;
    t->tolerance = dtype == TFCL_F16 ? 1e-3 : dtype == TFCL_BF16 ? 8e-3 : 1e-5;
    tfcl_value x = input(t, dtype, TFCL_SHAPE(19), low, high);
    tfcl_value y = input(t, dtype, TFCL_SHAPE(19), low / 30, fmax(high / 30, 1));
    for (tfcl_opcode op = 0; op < TFCL_OPCODE_COUNT; op++)
      if (tfcl_is_elementwise(op) && op != TFCL_CONVERT && op != TFCL_BITCAST &&
          op != TFCL_SELECT && tfcl_dtype_in(dtype, tfcl_primitives[op].types))
        want(t, tfcl_primitives[op].operands == 1 ? tfcl_unary(t->b, op, x)
                                                  : tfcl_binary(t->b, op, x, y));
    want(t, tfcl_select(t->b, input(t, TFCL_BOOL, TFCL_SHAPE(19), 0, 1), x, y));
    for (int to = 0; to < TFCL_F64 + t->device->has_float64; to++)
      want(t, tfcl_convert(t->b, x, to));
    check(t);
  }
}

static void arithmetic_edge_cases_are_defined(void **state) {
  test *t = *state;
  const int32_t dividends[] = {INT32_MIN, INT32_MIN, 7, INT32_MAX, -7, 0, 1, 2, INT32_MIN};
  const int32_t divisors[] = {-1, 0, 0, 2, 2, 0, 33, -1, -1};
  const float special[] = {NAN, INFINITY, -INFINITY, 3e9F, -3e9F, -0.0F, 0.5F, -2.5F, NAN};
  tfcl_value x = given(t, TFCL_I32, TFCL_SHAPE(9), dividends),
             y = given(t, TFCL_I32, TFCL_SHAPE(9), divisors);
  tfcl_value f = given(t, TFCL_F32, TFCL_SHAPE(9), special), zero = tfcl_number(t->b, f, 0);
  static const tfcl_opcode ops[] = {TFCL_DIV, TFCL_REM, TFCL_MUL, TFCL_ADD, TFCL_SHL, TFCL_SHR};
  for (size_t i = 0; i < TFCL_COUNT(ops); i++) want(t, tfcl_binary(t->b, ops[i], x, y));
  want(t, tfcl_max(t->b, f, zero));
  want(t, tfcl_min(t->b, zero, f));
  want(t, tfcl_convert(t->b, f, TFCL_I32));
  want(t, tfcl_convert(t->b, f, TFCL_BOOL));
  check(t);
}

// A compiler that assumes no overflow would constant-fold these comparisons.
static void results_that_wrap_can_be_compared(void **state) {
  test *t = *state;
  for (int size = 1; size <= 8; size *= 2) {
    tfcl_dtype dtype = tfcl_signed_type(size);
    tfcl_value odd =
        tfcl_or(t->b, input(t, dtype, TFCL_SHAPE(19), -9, 9), tfcl_integer(t->b, dtype, 1));
    tfcl_value count = input(t, dtype, TFCL_SHAPE(19), 8 * size - 2, 8 * size - 1);
    tfcl_value x = tfcl_binary(t->b, TFCL_SHL, odd, count), zero = tfcl_number(t->b, x, 0);
    want(t, tfcl_lt(t->b, tfcl_unary(t->b, TFCL_ABS, x), zero));
    want(t, tfcl_eq(t->b, tfcl_unary(t->b, TFCL_NEG, x), x));
    want(t, tfcl_lt(t->b, tfcl_mul(t->b, tfcl_add(t->b, x, odd), tfcl_add(t->b, x, odd)), zero));
  }
  check(t);
}

// tests/python/test_drivers.py runs the drivers that need these workarounds.
static void workarounds_for_inexact_division_and_slow_fma_are_right(void **state) {
  test *t = *state;
  const float dividends[] = {41, -0.0F, 1, 0, INFINITY, NAN, 3e38F, 1, 49, -1};
  const float divisors[] = {41, 3, 0, 0, 2, 1, 0.25F, INFINITY, 7, 3};
  t->device->target.inexact_division = t->device->target.slow_fma = true;
  want(t, tfcl_unary(t->b, TFCL_EXP, tfcl_dot(t->b, F32(t, 5, 3), F32(t, 3, 9), 0, 1)));
  tfcl_plan plan = plan_of(t);
  for (int i = 0; i < plan.launches.count; i++) {
    assert_null(strstr(t->listing.sources.at[i].text, "] = fma("));
    assert_null(strstr(t->listing.sources.at[i].text, "tfcl_exp"));
  }
  t->tolerance = 0;
  tfcl_value x = given(t, TFCL_F32, TFCL_SHAPE(10), dividends);
  want(t, tfcl_div(t->b, x, given(t, TFCL_F32, TFCL_SHAPE(10), divisors)));
  want(t, tfcl_unary(t->b, TFCL_SQRT, x));
  check(t);
}

// Every 16-bit float widens exactly. Rounding is checked at each midpoint and just beside it.
static void half_conversions_are_exact(void **state) {
  test *t = *state;
  t->tolerance = 0;
  int64_t step = is_simulated(t) ? 257 : 1, count = 65536 / step;
  for (tfcl_dtype dtype = TFCL_F16; dtype <= TFCL_BF16; dtype++) {
    uint16_t *halves = TFCL_NEW(&t->arena, uint16_t, count);
    float *between = TFCL_NEW(&t->arena, float, 3 * count);
    for (int64_t i = 0; i < count; i++) {
      uint16_t pair[2] = {halves[i] = i * step, i * step + 1};
      double low = tfcl_load_scalar(dtype, pair, 0).f, high = tfcl_load_scalar(dtype, pair, 1).f;
      if (isinf(high)) high = ldexp(copysign(1, low), ilogb(low) + 1);
      float middle = between[3 * i] = (float)((low + high) / 2);
      between[3 * i + 1] = nextafterf(middle, 0),
                      between[3 * i + 2] = nextafterf(middle, 2 * middle);
    }
    want(t, tfcl_convert(t->b, given(t, dtype, TFCL_SHAPE(count), halves), TFCL_F32));
    want(t, tfcl_convert(t->b, given(t, TFCL_F32, TFCL_SHAPE(3 * count), between), dtype));
  }
  check(t);
}

static void a_new_size_of_a_known_class_compiles_nothing(void **state) {
  test *t = *state;
  static const int64_t sizes[][2] = {{3, 5}, {2, 7}, {5, 9}, {6, 255}, {3, 257}, {15, 129}};
  for (size_t i = 0; i < TFCL_COUNT(sizes); i++) {
    int64_t rows = sizes[i][0], columns = sizes[i][1];
    tfcl_value x = tfcl_add(t->b, F32(t, rows, columns), F32(t, columns));
    want(t, tfcl_mul(t->b, tfcl_mul(t->b, x, F32(t, rows, 1)), tfcl_number(t->b, x, (double)rows)));
    want(t, tfcl_unary(t->b, TFCL_NEG, F32(t, i ? rows * columns / 14 : 2)));
    want(t, tfcl_move_axis(t->b, F32(t, rows, columns), 0, 1));
    check(t);
    forbid_compiles();
  }
}

static void slices_need_not_be_aligned(void **state) {
  enum { COUNT = 16, BYTES = 4 * COUNT };
  test *t = *state;
  tfcl_value x = F32(t, COUNT), variable = F32(t, COUNT);
  want(t, tfcl_neg(t->b, x));
  update(t, variable, tfcl_add(t->b, variable, x));
  tfcl_executable *executable = make(t);
  assert_int_equal(executable->plan.blocks.count, 0);
  char *memory;
  assert_ok(tfcl_alloc(t->device, 4L * BYTES, (void **)&memory));
  void *params[] = {memory + 4, memory + 8 + BYTES}, *results[] = {memory + 12 + 2L * BYTES, NULL};
  for (int i = 0; i < 2; i++) assert_ok(tfcl_upload(params[i], t->data.at[i], BYTES));
  assert_ok(tfcl_run(executable, &(tfcl_bindings){params, results}));
  float negated[COUNT], sums[COUNT], *xs = t->data.at[0], *before = t->data.at[1];
  assert_ok(tfcl_download(negated, results[0], BYTES));
  assert_ok(tfcl_download(sums, params[1], BYTES));
  for (int i = 0; i < COUNT; i++) assert_true(negated[i] == -xs[i] && sums[i] == before[i] + xs[i]);
  tfcl_free(memory);
}

static void views_are_index_arithmetic(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value x = F32(t, 6, 4, 10), transposed = tfcl_transpose(b, x, (int64_t[]){2, 0, 1});
  want(t, tfcl_add(b, tfcl_reshape(b, transposed, TFCL_SHAPE(15, 16)), F32(t, 16)));
  want(t, tfcl_reshape(b, tfcl_add(b, x, F32(t, 10)), TFCL_SHAPE(24, 10)));
  want(t, tfcl_add(b, tfcl_reshape(b, tfcl_add(b, x, F32(t, 10)), TFCL_SHAPE(6, 40)), F32(t, 40)));
  want(t, tfcl_slice(b, tfcl_reverse(b, x, 5), 2, 1, 9));
  want(t, tfcl_pad(b, x, input(t, TFCL_F32, TFCL_SCALAR, 5, 6), TFCL_SHAPE(7, 11, 25),
                   (tfcl_pad_attrs){.low = {-1, 2, 3}, .interior = {0, 1, 1}}));
  want(t, tfcl_concat(b, (tfcl_value[]){F32(t, 3, 17), F32(t, 3, 0), F32(t, 3, 20)}, 3, 1));
  want(t, tfcl_add(b, tfcl_iota(b, TFCL_F32, x->shape, 1), tfcl_iota(b, TFCL_F32, x->shape, 2)));
  want(t, tfcl_pad(b, input(t, TFCL_BOOL, TFCL_SHAPE(2, 19), 0, 1), tfcl_integer(b, TFCL_BOOL, 1),
                   TFCL_SHAPE(3, 30), (tfcl_pad_attrs){.low = {1, 5}}));
  check(t);
}

static void want_concatenation(test *t, int64_t second) {
  tfcl_value parts[] = {F32(t, 3, 32), F32(t, 3, second), F32(t, 3, 64 - second)};
  tfcl_value joined = tfcl_concat(t->b, parts, 3, 1);
  want(t, joined);
  want(t, tfcl_reduce(t->b, TFCL_ADD, joined, 1));
}

static void a_concatenation_of_whole_vectors_tests_no_lanes(void **state) {
  test *t = *state;
  want_concatenation(t, 16);
  want_concatenation(t, 15);
  check(t);
  if (t->device->target.schedule != TFCL_SCHEDULE_CPU) return;
  want_concatenation(t, 16);
  plan_of(t);
  assert_null(strstr(t->listing.sources.at[0].text, "any("));
}

// As in complex128, whose parts alternate.
static void want_swapped_pairs(test *t, tfcl_dtype dtype, int64_t count, int64_t padding) {
  tfcl_builder *b = t->b;
  tfcl_value x = input(t, dtype, TFCL_SHAPE(3, count, 2), 0, 2), parts[2];
  tfcl_shape padded = TFCL_SHAPE(3, count + 2 * padding, 1);
  for (int k = 0; k < 2; k++) {
    parts[k] = tfcl_slice(b, x, 2, 1 - k, 1);
    parts[k] = tfcl_pad(b, parts[k], tfcl_number(b, x, 1), padded, (tfcl_pad_attrs){{0, padding}});
  }
  want(t, parts[0]), want(t, tfcl_concat(b, parts, 2, 2));
}

static void alternate_elements_are_moved_in_whole_vectors(void **state) {
  test *t = *state;
  want_swapped_pairs(t, TFCL_F32, 37, 0), want_swapped_pairs(t, TFCL_I64, 64, 5);
  want_swapped_pairs(t, TFCL_BOOL, 21, 0), want_swapped_pairs(t, TFCL_F16, 3, 16);
  check(t);
  if (t->device->target.schedule != TFCL_SCHEDULE_CPU) return;
  want_swapped_pairs(t, TFCL_F32, 64, 0);
  plan_of(t);
  assert_null(strstr(t->listing.sources.at[0].text, "lanes"));
  assert_null(strstr(t->listing.sources.at[0].text, ".s1;"));
}

static void wide_transposes_are_right_at_the_edges_of_tiles(void **state) {
  test *t = *state;
  t->device->target.compute_units = 2;
  want(t, tfcl_move_axis(t->b, F32(t, 96, 32), 0, 1));
  want(t, tfcl_add(t->b, tfcl_move_axis(t->b, F32(t, 3, 101, 37), 1, 2), F32(t, 37, 101)));
  want(t, tfcl_move_axis(t->b, F32(t, 515, 70), 0, 1));
  want(t, tfcl_transpose(t->b, F32(t, 19, 3, 21), (int64_t[]){2, 1, 0}));
  want(t, tfcl_sub(t->b, tfcl_move_axis(t->b, F32(t, 28, 17), 0, 1),
                   tfcl_move_axis(t->b, F32(t, 28, 17), 0, 1)));
  check(t);
  static const tfcl_dtype types[] = {TFCL_BOOL, TFCL_U8, TFCL_I16, TFCL_F16, TFCL_BF16, TFCL_I64};
  for (size_t i = 0; i < TFCL_COUNT(types); i++)
    want(t, tfcl_move_axis(t->b, input(t, types[i], TFCL_SHAPE(35, 18), 0, 100), 0, 1));
  check(t);
  want(t, tfcl_move_axis(t->b, F32(t, 96, 32), 0, 1));
  plan_of(t);
  const char *sign = tfcl_on_cpu(&t->device->target) ? "transposed" : "barrier(";
  assert_non_null(strstr(t->listing.sources.at[0].text, sign));
}

static void indices_out_of_range_touch_no_other_memory(void **state) {
  test *t = *state;
  tfcl_value table = F32(t, 7, 19), indices = input(t, TFCL_I64, TFCL_SHAPE(21), -3, 22);
  const int64_t far[] = {INT64_MIN, INT64_MAX, (INT64_C(1) << 32) + 1};
  want(t, tfcl_take(t->b, table, indices, 0, 0));
  want(t, tfcl_take(t->b, table, indices, 1, 0));
  want(t, tfcl_take(t->b, table, given(t, TFCL_I64, TFCL_SHAPE(3), far), 0, 0));
  want(t, tfcl_put(t->b, TFCL_ADD, table, indices, F32(t, 21, 19)));
  want(t, tfcl_put(t->b, TFCL_MAX, table, given(t, TFCL_I64, TFCL_SHAPE(3), far), F32(t, 3, 19)));
  check(t);
}

static void a_dynamic_slice_clamps_its_start(void **state) {
  test *t = *state;
  static const int64_t starts[] = {3, -1, INT64_MAX};
  for (size_t i = 0; i < TFCL_COUNT(starts); i++) {
    tfcl_value start = given(t, TFCL_I64, TFCL_SCALAR, &starts[i]);
    tfcl_value part =
        tfcl_slice_at(t->b, tfcl_slice_at(t->b, F32(t, 9, 30), 0, start, 4), 1, start, 19);
    want(t, part);
    want(t, tfcl_dot(t->b, part, F32(t, 19, 3), 0, 1));
    check(t);
    forbid_compiles();
  }
}

static void scatters_in_place_leave_other_readers_the_old_values(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value rows = input(t, TFCL_I64, TFCL_SHAPE(7), -1, 7), u = F32(t, 7, 9), v = F32(t, 7, 9),
             w = F32(t, 7, 9);
  tfcl_value first = tfcl_put(b, TFCL_REPLACE, u, rows, F32(t, 7, 9));
  update(t, u, tfcl_put(b, TFCL_SUB, first, rows, tfcl_take(b, first, rows, 0, 0)));
  update(t, v, tfcl_put(b, TFCL_ADD, v, rows, v));
  tfcl_value shared = tfcl_put(b, TFCL_MUL, w, rows, F32(t, 7, 9));
  update(t, w, tfcl_put(b, TFCL_MIN, shared, rows, F32(t, 7, 9)));
  want(t, tfcl_add(b, tfcl_add(b, shared, w), tfcl_put(b, TFCL_ADD, tfcl_neg(b, shared), rows, v)));
  check(t);
}

static void empty_tensors_need_no_kernel_of_their_own(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value empty = F32(t, 0, 5);
  want(t, tfcl_add(b, empty, F32(t, 5)));
  want(t, tfcl_reduce(b, TFCL_MAX, empty, 1));
  want(t, tfcl_dot(b, F32(t, 3, 0), empty, 0, 1));
  want(t, tfcl_dot(b, empty, F32(t, 5, 3), 0, 1));
  want(t, tfcl_pad(b, empty, tfcl_number(b, empty, 2), TFCL_SHAPE(2, 5), (tfcl_pad_attrs){0}));
  want(t, tfcl_put(b, TFCL_ADD, F32(t, 2, 5), input(t, TFCL_I32, TFCL_SHAPE(0), 0, 0), empty));
  want(t, tfcl_scan(b, TFCL_ADD, empty, 0));
  check(t);
}

static void updates_see_the_old_values(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value u = F32(t, 33), v = F32(t, 33), square = F32(t, 20, 20), rows = F32(t, 3, 300);
  tfcl_value shifted = F32(t, 600), plain = F32(t, 600);
  update(t, u, v);
  update(t, v, u);
  update(t, square, tfcl_add(b, square, tfcl_dot(b, square, square, 0, 1)));
  update(t, rows, tfcl_sub(b, rows, tfcl_reduce_keep(b, TFCL_MAX, rows, 2)));
  update(t, shifted, tfcl_reverse(b, shifted, 1));
  update(t, plain, tfcl_mul(b, plain, shifted));
  want(t, plain);
  want(t, plain);
  check(t);
}

static void many_operands_fit_the_argument_limit(void **state) {
  test *t = *state;
  tfcl_value parts[70], sum = F32(t, 2, 9);
  for (int i = 0; i < 70; i++) sum = tfcl_add(t->b, sum, parts[i] = F32(t, 2, 9));
  want(t, sum);
  want(t, tfcl_concat(t->b, parts, 70, 0));
  check(t);
}

static void host_values_are_uploaded_and_downloaded(void **state) {
  test *t = *state;
  tfcl_value counts = input(t, TFCL_I32, TFCL_SHAPE(5), 0, 9);
  t->b->graph.params.at[0].on_host = true;
  tfcl_value shifted =
      tfcl_add(t->b, counts, tfcl_vector(t->b, TFCL_I32, (int64_t[]){1, 2, 3, 4, 5}, 5));
  tfcl_add_result(t->b, shifted, TFCL_TO_HOST, 0);
  tfcl_add_result(t->b, tfcl_mul(t->b, shifted, input(t, TFCL_I32, TFCL_SHAPE(5), 0, 9)),
                  TFCL_TO_HOST, 0);
  check(t);
}

static void only_small_uploads_share_the_staging_buffer(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 100, 99), row = F32(t, 99), y = F32(t, 100, 99), column = F32(t, 100, 1);
  for (int i = 0; i < 4; i++) t->b->graph.params.at[i].on_host = true;
  want(t, tfcl_mul(t->b, tfcl_add(t->b, x, row), tfcl_add(t->b, y, column)));
  want(t, x);
  check(t);
  const tfcl_plan *plan = &t->made.at[t->made.count - 1]->plan;
  assert_int_equal(plan->uploads.count, 2);
  assert_int_equal(plan->staged.count, 2);
}

static void random_bits_carry_into_the_high_counter(void **state) {
  test *t = *state;
  static const int64_t counts[] = {1, 31, 32, 8197};
  for (size_t i = 0; i < TFCL_COUNT(counts); i++) {
    tfcl_value key = given(t, TFCL_U64, TFCL_SHAPE(1), (uint64_t[]){0x123456789ABCDEF0});
    tfcl_value counter = given(t, TFCL_U64, TFCL_SHAPE(2), (uint64_t[]){UINT64_MAX - 2, 7});
    want(t, tfcl_random(t->b, key, counter, TFCL_SHAPE(counts[i]), 0));
    want(t, tfcl_random(t->b, key, counter, TFCL_SHAPE(counts[i] / 9 + 1, 12), 256));
  }
  check(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(every_primitive_is_right_in_every_type),
      BOTH(arithmetic_edge_cases_are_defined),
      LITERAL(results_that_wrap_can_be_compared),
      LITERAL(workarounds_for_inexact_division_and_slow_fma_are_right),
      DYNAMIC(half_conversions_are_exact),
      DYNAMIC(a_new_size_of_a_known_class_compiles_nothing),
      LITERAL(slices_need_not_be_aligned),
      BOTH(a_dynamic_slice_clamps_its_start),
      DYNAMIC(scatters_in_place_leave_other_readers_the_old_values),
      BOTH(views_are_index_arithmetic),
      LITERAL(a_concatenation_of_whole_vectors_tests_no_lanes),
      LITERAL(alternate_elements_are_moved_in_whole_vectors),
      LITERAL(wide_transposes_are_right_at_the_edges_of_tiles),
      BOTH(indices_out_of_range_touch_no_other_memory),
      DYNAMIC(empty_tensors_need_no_kernel_of_their_own),
      BOTH(updates_see_the_old_values),
      DYNAMIC(many_operands_fit_the_argument_limit),
      DYNAMIC(host_values_are_uploaded_and_downloaded),
      BOTH(only_small_uploads_share_the_staging_buffer),
      DYNAMIC(random_bits_carry_into_the_high_counter),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
