// test_large.c: sizes beyond 32 bits. They cost little here: a huge tensor is either never stored,
// or has only a few pages that are ever touched.
#include <string.h>

#include "harness.h"
#include "ir/interpret.h"

static const int64_t LARGE = (INT64_C(1) << 32) + 1000;

static tfcl_value int64(test *t, int64_t value) { return given(t, TFCL_I64, TFCL_SCALAR, &value); }

static tfcl_value positions(test *t, int64_t count) {
  return tfcl_iota(t->b, TFCL_I64, TFCL_SHAPE(count), 0);
}

// Every `step`th element of a vector, down from its last.
static tfcl_value sample(test *t, tfcl_value x, int64_t count, int64_t step) {
  return tfcl_view(t->b, x, TFCL_SHAPE(count), (tfcl_view_attrs){{0}, {-step}, {tfcl_size(x) - 1}});
}

// Like check(), but the interpreter computes only the elements that the int64 results need.
static void check_lazily(test *t) {
  void **outputs = execute(t, make(t));
  for (int r = 0; r < t->b->graph.results.count; r++) {
    tfcl_value x = t->b->graph.results.at[r].value;
    for (int64_t i = 0; i < tfcl_size(x); i++)
      assert_int_equal(((int64_t *)outputs[r])[i], tfcl_interpret_element(x, i, t->data.at).i);
  }
  plan_of(t);
}

static void views_of_a_huge_tensor_are_right(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value x = positions(t, 7 * LARGE);
  tfcl_value transposed = tfcl_move_axis(b, tfcl_reshape(b, x, TFCL_SHAPE(7, LARGE)), 0, 1);
  tfcl_value padded = tfcl_pad(b, x, int64(t, -1), TFCL_SHAPE(21 * LARGE),
                               (tfcl_pad_attrs){.low = {LARGE}, .interior = {1}});
  tfcl_value joined = tfcl_concat(b, (tfcl_value[]){x, tfcl_neg(b, x)}, 2, 0);
  tfcl_value parts[] = {
      tfcl_slice_at(b, x, 0, int64(t, 5 * LARGE), 40),
      tfcl_gather(b, x, input(t, TFCL_I64, TFCL_SHAPE(40), -1e9, 8. * (double)LARGE), 0),
      sample(t, tfcl_flatten(b, transposed), 40, LARGE / 6), sample(t, padded, 40, LARGE / 2 + 1),
      sample(t, joined, 40, LARGE / 3)};
  for (size_t i = 0; i < TFCL_COUNT(parts); i++) want(t, parts[i]);
  check_lazily(t);
}

static void late_random_words_are_those_of_the_stream(void **state) {
  test *t = *state;
  if (tfcl_on_cpu(&t->device->target)) skip();  // It would store them all.
  for (int64_t step = 1; step < LARGE; step *= LARGE / 7) {
    tfcl_value key = input(t, TFCL_U64, TFCL_SHAPE(1), 0, 1e15),
               counter = input(t, TFCL_U64, TFCL_SHAPE(2), 0, 1e15);
    tfcl_value words = tfcl_random(t->b, key, counter, TFCL_SHAPE(40 * LARGE), 0);
    words = tfcl_view(t->b, words, TFCL_SHAPE(32), (tfcl_view_attrs){{0}, {step}, {4 * LARGE}});
    want(t, tfcl_convert(t->b, words, TFCL_I64));
  }
  check_lazily(t);
}

static void elements_keep_their_extremes_beside_long_indices(void **state) {
  test *t = *state;
  t->device->target.long_indices = true;
  tfcl_value i = positions(t, 20), x = tfcl_mul(t->b, i, tfcl_integer(t->b, TFCL_I64, 3));
  tfcl_value terms = tfcl_convert(t->b, tfcl_iota(t->b, TFCL_I32, i->shape, 0), TFCL_I64);
  static const int64_t extremes[] = {INT64_MIN, INT64_MIN + 1, INT64_C(1) << 62, INT64_MAX};
  static const tfcl_opcode ops[] = {TFCL_ADD, TFCL_MUL, TFCL_DIV, TFCL_MIN, TFCL_LT};
  for (size_t e = 0; e < TFCL_COUNT(extremes); e++) {
    tfcl_value y = tfcl_integer(t->b, TFCL_I64, extremes[e]);
    for (size_t op = 0; op < 2 * TFCL_COUNT(ops); op++) {
      tfcl_value z = tfcl_binary(t->b, ops[op / 2], op % 2 ? x : y, op % 2 ? y : x);
      terms = tfcl_add(t->b, tfcl_scaled(t->b, terms, 31), tfcl_convert(t->b, z, TFCL_I64));
    }
  }
  want(t, terms);
  check(t);
}

enum { ROWS = 3, UPDATES = 1100 };

// Runs the graph on `table`, its first parameter, and on copies of the others.
static void *run_on_table(test *t, char *table) {
  tfcl_executable *executable = make(t);
  const tfcl_graph *graph = &executable->plan.graph;
  void *params[8] = {table}, *blocks[8], *result;
  for (int i = 1; i < graph->params.count; i++) {
    assert_ok(tfcl_alloc(t->device, tfcl_bytes_of(graph->params.at[i].value), &params[i]));
    assert_ok(tfcl_upload(params[i], t->data.at[i], tfcl_bytes_of(graph->params.at[i].value)));
  }
  for (int i = 0; i < executable->plan.blocks.count; i++)
    assert_ok(tfcl_alloc(t->device, executable->plan.blocks.at[i], &blocks[i]));
  int64_t bytes =
      graph->results.at->to == TFCL_TO_PARAM ? 0 : tfcl_bytes_of(graph->results.at->value);
  assert_ok(tfcl_alloc(t->device, bytes, &result));
  assert_ok(tfcl_run(executable, &(tfcl_bindings){params, &result, blocks}));
  void *output = tfcl_arena_alloc(&t->arena, bytes, 1);
  assert_ok(tfcl_download(output, result, bytes));
  assert_ok(tfcl_finish(t->device));
  for (int i = 1; i < graph->params.count; i++) tfcl_free(params[i]);
  for (int i = 0; i < executable->plan.blocks.count; i++) tfcl_free(blocks[i]);
  tfcl_free(result);
  plan_of(t);
  return output;
}

static tfcl_value table_param(test *t) {
  TFCL_PUSH(&t->arena, t->data, NULL);
  return tfcl_add_param(t->b, TFCL_U8, TFCL_SHAPE(LARGE, 1), false);
}

static void a_huge_table_is_updated_and_read_in_place(void **state) {
  test *t = *state;
  if (tfcl_min_i64(t->device->memory / 2, t->device->target.max_allocation) < LARGE) skip();
  char *table;
  assert_ok(tfcl_alloc(t->device, LARGE, (void **)&table));
  // The first and the last have the same low word.
  const int64_t rows[ROWS] = {9, 9 + (INT64_C(1) << 31), 9 + (INT64_C(1) << 32)};
  for (int i = 0; i < ROWS; i++) assert_ok(tfcl_upload(table + rows[i], "\1\2\3", 3));

  int64_t indices[UPDATES];
  uint8_t expected[ROWS][3] = {{1, 2, 3}, {1, 2, 3}, {1, 2, 77}};
  for (int i = 0; i < UPDATES; i++) indices[i] = rows[i % 7 % ROWS], expected[i % 7 % ROWS][0]++;
  tfcl_value x = table_param(t), ids = given(t, TFCL_I64, TFCL_SHAPE(UPDATES), indices);
  tfcl_value ones = tfcl_splat(t->b, TFCL_U8, TFCL_SHAPE(UPDATES, 1), (tfcl_scalar){.i = 1});
  update(t, x, tfcl_scatter(t->b, TFCL_ADD, x, ids, ones, TFCL_ANY_DUPLICATES));
  run_on_table(t, table);

  x = table_param(t);
  tfcl_value starts[] = {int64(t, rows[2] + 2), NULL};
  update(t, x,
         tfcl_update_slice(t->b, x, given(t, TFCL_U8, TFCL_SHAPE(1, 1), &expected[2][2]), starts));
  run_on_table(t, table);

  x = tfcl_view(t->b, table_param(t), TFCL_SHAPE(ROWS, 3),
                (tfcl_view_attrs){{0, 0}, {rows[1] - rows[0], 1}, {rows[0]}});
  static const float identity[3][3] = {{1}, {0, 1}, {0, 0, 1}};
  x = tfcl_dot(t->b, tfcl_convert(t->b, x, TFCL_F32),
               given(t, TFCL_F32, TFCL_SHAPE(3, 3), identity), 0, 1);
  want(t, tfcl_convert(t->b, x, TFCL_U8));
  assert_memory_equal(run_on_table(t, table), expected, sizeof expected);
  tfcl_free(table);
}

static void a_grid_may_take_several_launches(void **state) {
  test *t = *state;
  tfcl_target *target = &t->device->target;
  target->launch_items = tfcl_on_cpu(target) ? 2 : 8 * target->max_group_size;
  for (target->long_indices = 0; target->long_indices < 2; target->long_indices++) {
    tfcl_value x = F32(t, 3001, 50);
    update(t, x, tfcl_add(t->b, x, tfcl_reduce_keep(t->b, TFCL_MAX, x, 2)));
    assert_true(make(t)->plan.launches.count > 2);
    check(t);
  }
}

static tfcl_plan plan_of_sum(test *t, int64_t count) {
  tfcl_value x = tfcl_add_param(t->b, TFCL_U8, TFCL_SHAPE(count), false);
  want(t, tfcl_reduce(t->b, TFCL_ADD, x, 1));
  t->device->target.max_allocation = INT64_MAX;
  return plan_of(t);
}

static void only_the_kernels_that_need_long_indices_have_them(void **state) {
  test *t = *state;
  assert_int_equal(plan_of_sum(t, LARGE).launches.count, 2);
  const tfcl_kernel_source *huge = t->listing.sources.at;
  assert_non_null(strstr(huge[0].text, "for (long"));
  assert_null(strstr(huge[1].text, "const long"));
  plan_of_sum(t, 9 * LARGE);
  if (t->sizes == TFCL_DYNAMIC_SHAPES) assert_string_equal(t->listing.sources.at->name, huge->name);
  plan_of_sum(t, LARGE / 4);
  assert_null(strstr(t->listing.sources.at->text, "for (long"));
}

static void no_launch_has_more_work_items_than_a_driver_counts(void **state) {
  test *t = *state;
  t->device->target.max_allocation = INT64_MAX;
  for (int i = 0; i < 12; i++) {
    int64_t count = i ? LARGE / 8 + i : 8 * LARGE;
    want(t, tfcl_broadcast(t->b, input(t, TFCL_U8, TFCL_SHAPE(3), 0, 9), TFCL_SHAPE(count, 3)));
  }
  tfcl_plan plan = plan_of(t);
  for (int i = 0; i < plan.launches.count; i++)
    assert_in_range(plan.launches.at[i].grid.items[0], 1, INT32_MAX);
}

static void assert_unimplemented(test *t, tfcl_value x, const char *words) {
  want(t, x);
  tfcl_plan plan;
  tfcl_status status = tfcl_builder_status(t->b);
  if (status == TFCL_OK)
    status = tfcl_compile(&t->arena, &t->arena, &t->b->graph, &t->device->target, t->sizes, &plan,
                          &t->listing);
  assert_fails(status, TFCL_UNIMPLEMENTED, words);
  t->builder = tfcl_new_builder(&t->arena);
}

static void int32_positions_that_would_wrap_are_left_to_the_host(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  t->device->target.max_allocation = INT64_MAX;
  assert_unimplemented(t, tfcl_iota(b, TFCL_I32, TFCL_SHAPE(LARGE), 0), "of an iota");
  assert_unimplemented(t, tfcl_sort_order(b, tfcl_iota(b, TFCL_U8, TFCL_SHAPE(1, LARGE), 1), 3),
                       "of a sort");
  assert_unimplemented(
      t, tfcl_gather(b, positions(t, LARGE), tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(2)), 0),
      "of a gather");
  assert_unimplemented(t,
                       tfcl_put(b, TFCL_ADD, positions(t, LARGE),
                                tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(2)), positions(t, 2)),
                       "of a scatter");
  assert_unimplemented(t, sample(t, positions(t, INT64_C(1) << 55), 9, 9),
                       "too many elements to visit");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(views_of_a_huge_tensor_are_right),
      BOTH(late_random_words_are_those_of_the_stream),
      LITERAL(elements_keep_their_extremes_beside_long_indices),
      BOTH(a_huge_table_is_updated_and_read_in_place),
      BOTH(a_grid_may_take_several_launches),
      BOTH(only_the_kernels_that_need_long_indices_have_them),
      LITERAL(no_launch_has_more_work_items_than_a_driver_counts),
      LITERAL(int32_positions_that_would_wrap_are_left_to_the_host),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
