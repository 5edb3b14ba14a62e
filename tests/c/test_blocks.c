// test_blocks.c: block kernels against the interpreter, at sizes that their tiles do not divide.
#include <string.h>

#include "compiler/kernel/instructions.h"
#include "harness.h"
#include "ir/block.h"

typedef struct {
  test *t;
  tfcl_builder builder, *b;
  tfcl_values inputs;
  tfcl_shape extents, steps;
  tfcl_custom *custom;
} block;

static block *new_block(test *t) {
  block *k = TFCL_NEW(&t->arena, block, 1);
  *k = (block){t, tfcl_new_builder(&t->arena), &k->builder,
               .custom = TFCL_NEW(&t->arena, tfcl_custom, 1)};
  k->custom->name = "block";
  return k;
}

static tfcl_value tensor(block *k, tfcl_value x) {
  TFCL_PUSH(&k->t->arena, k->inputs, x);
  return tfcl_add_param(k->b, x->dtype, x->shape, false);
}

static tfcl_value nth_tile(tfcl_builder *b, tfcl_value number, int64_t size) {
  return tfcl_index_tile(b, tfcl_mul(b, number, tfcl_integer(b, TFCL_I32, size)), size);
}

// Adds an axis to the grid, and returns the current indices along it.
static tfcl_value grid(block *k, int64_t extent, int64_t step) {
  tfcl_shape_add(&k->extents, extent), tfcl_shape_add(&k->steps, step);
  return nth_tile(k->b, tfcl_program_id(k->b, k->extents.rank - 1), step);
}

static tfcl_loop begin_tiles(block *k, int64_t length, int64_t step, tfcl_value *indices) {
  tfcl_value count = tfcl_count_tiles(k->b, tfcl_run_time_size(k->b, length), step);
  tfcl_loop loop = tfcl_begin_tile_loop(k->b, count, indices);
  *indices = nth_tile(k->b, *indices, step);
  return loop;
}

#define AT(k, x, ...) tfcl_load_tile((k)->b, x, (tfcl_value[]){__VA_ARGS__})
#define RETURN(k, ...) add_kernel(k, (tfcl_value[]){__VA_ARGS__, NULL})

static void add_kernel(block *k, const tfcl_value *tiles) {
  int count = 0;
  for (; tiles[count]; count++) tfcl_add_result(k->b, tiles[count], TFCL_TO_DEVICE, 0);
  tfcl_add_program(k->custom, k->b, &k->extents, &k->steps);
  assert_ok(tfcl_builder_status(k->b));
  tfcl_value outputs[TFCL_MAX_OUTPUTS];
  tfcl_add_block_kernel(k->t->b, k->custom, k->inputs, outputs);
  for (int i = 0; i < count; i++) want(k->t, outputs[i]);
}

static tfcl_value all(block *k, int64_t size) {
  return tfcl_iota(k->b, TFCL_I32, TFCL_SHAPE(size), 0);
}

static void loads_give_zeros_beyond_either_edge(void **state) {
  test *t = *state;
  block *k = new_block(t);
  const float elements[] = {1, 2, 3};
  tfcl_value x = tensor(k, given(t, TFCL_F32, TFCL_SHAPE(3), elements)), i = grid(k, 6, 4);
  RETURN(k, AT(k, x, tfcl_plus(k->b, i, -2)), AT(k, x, tfcl_plus(k->b, i, INT32_MAX - 1)));
  void **outputs = execute(t, make(t));
  assert_memory_equal(outputs[0], ((float[]){0, 0, 1, 2, 3, 0}), 6 * sizeof(float));
  assert_memory_equal(outputs[1], ((float[6]){0}), 6 * sizeof(float));
  check(t);
}

static void data_may_index_a_load(void **state) {
  test *t = *state;
  block *k = new_block(t);
  tfcl_value table = tensor(k, F32(t, 9, 37));
  tfcl_value ids = tensor(k, input(t, TFCL_I64, TFCL_SHAPE(21), -3, 12));
  tfcl_value wild = tensor(k, input(t, TFCL_I32, TFCL_SHAPE(21), INT32_MIN, INT32_MAX));
  tfcl_value i = grid(k, 21, 8), j = grid(k, 37, 32);
  tfcl_value start = AT(k, wild, tfcl_program_id(k->b, 0));
  RETURN(k, AT(k, table, AT(k, ids, i), j), AT(k, table, i, tfcl_index_tile(k->b, start, 32)),
         AT(k, table, AT(k, wild, i), tfcl_div(k->b, j, tfcl_integer(k->b, TFCL_I32, 2))));
  check(t);
}

static void add_product(test *t, tfcl_dtype dtype, tfcl_shape sizes, tfcl_shape tile, bool flip) {
  block *k = new_block(t);
  tfcl_builder *b = k->b;
  const int64_t *n = sizes.dims;
  tfcl_value x = tensor(k, input(t, dtype, TFCL_SHAPE(n[2L * flip], n[2L * !flip]), -1, 1));
  tfcl_value w = tensor(k, input(t, dtype, TFCL_SHAPE(n[2 - flip], n[1 + flip]), -1, 1));
  tfcl_value bias = tensor(k, input(t, tfcl_wide_type(dtype), TFCL_SHAPE(n[1]), -1, 1));
  tfcl_value i = grid(k, n[0], tile.dims[0]), j = grid(k, n[1], tile.dims[1]), d;
  tfcl_loop loop = begin_tiles(k, n[2], tile.dims[2], &d);
  tfcl_carry(b, &loop, tfcl_zeros(b, bias->dtype, k->steps));
  tfcl_value lhs = flip ? tfcl_move_axis(b, AT(k, x, d, i), 0, 1) : AT(k, x, i, d);
  tfcl_value rhs = flip ? tfcl_move_axis(b, AT(k, w, j, d), 0, 1) : AT(k, w, d, j);
  tfcl_carried *sums = &loop.carried.at[1];
  sums->next =
      tfcl_add(b, sums->current, tfcl_dot(b, tfcl_widen(b, lhs), tfcl_widen(b, rhs), 0, 1));
  tfcl_end_tile_loop(b, &loop);
  RETURN(k, tfcl_unary(b, TFCL_ABS, tfcl_add(b, sums->final, AT(k, bias, j))));
}

static void products_take_any_tile_and_either_layout(void **state) {
  test *t = *state;
  add_product(t, TFCL_F32, TFCL_SHAPE(37, 70, 21), TFCL_SHAPE(32, 64, 16), false);
  add_product(t, TFCL_F32, TFCL_SHAPE(23, 40, 36), TFCL_SHAPE(20, 36, 17), true);
  add_product(t, TFCL_BF16, TFCL_SHAPE(5, 3, 9), TFCL_SHAPE(1, 7, 5), false);
  check(t);
}

static void products_use_every_matrix_unit(void **state) {
  test *t = *state;
  tfcl_target *target = &t->device->target;
  if (tfcl_on_cpu(target)) skip();
  for (const tfcl_matrix_unit *unit = tfcl_matrix_units; unit->architectures; unit++) {
    if (unit->path != TFCL_F16_UNIT) continue;  // The other types have the same layouts.
    target->architecture = __builtin_ctz(unit->architectures), target->paths = 1U << unit->path;
    target->emulate_paths = true;
    add_product(t, TFCL_F16, TFCL_SHAPE(20, 24, 23), TFCL_SHAPE(24, 32, 20), unit->sizes[1] == 8);
    assert_int_equal(make(t)->plan.paths, 1U << unit->path);
    check(t);
  }
}

static void reductions_go_along_any_axes_and_serve_later_tiles(void **state) {
  test *t = *state;
  block *k = new_block(t);
  tfcl_builder *b = k->b;
  tfcl_value x = tensor(k, F32(t, 13, 70));
  x = AT(k, x, grid(k, 13, 6), all(k, 70));
  tfcl_value cube = tfcl_reshape(b, x, TFCL_SHAPE(6, 5, 14));
  RETURN(k, tfcl_sub(b, x, tfcl_reduce_keep(b, TFCL_MAX, x, 2)),
         tfcl_reduce_keep(b, TFCL_ADD, x, 1), tfcl_reduce_keep(b, TFCL_MIN, x, 3),
         tfcl_reduce(b, TFCL_ADD, cube, 2),
         tfcl_reduce(b, TFCL_OR, tfcl_lt(b, tfcl_number(b, x, 0.98), x), 2));
  check(t);
}

// On a GPU, the elements that a work-item wants are then in others.
static void a_computed_tile_may_be_transposed_reversed_and_joined(void **state) {
  test *t = *state;
  block *k = new_block(t);
  tfcl_builder *b = k->b;
  tfcl_value x = tensor(k, F32(t, 30, 18));
  x = AT(k, x, grid(k, 30, 18), all(k, 18));
  tfcl_value square = tfcl_dot(b, x, x, 0, 1);
  tfcl_value weights = tfcl_constant(b, TFCL_F32, TFCL_SHAPE(2), (float[]){2, 3});
  RETURN(k, tfcl_sub(b, square, tfcl_move_axis(b, square, 0, 1)),
         tfcl_concat(b, (tfcl_value[]){tfcl_reverse(b, square, 3), x}, 2, 1),
         tfcl_mul(b, tfcl_slice(b, square, 1, 16, 2), weights));
  check(t);
}

static void loops_nest_and_may_run_for_as_long_as_data_says(void **state) {
  test *t = *state;
  block *k = new_block(t);
  tfcl_builder *b = k->b;
  tfcl_value x = tensor(k, F32(t, 10, 40)), i = grid(k, 10, 4), j, counter;
  tfcl_value counts = tensor(k, given(t, TFCL_I32, TFCL_SHAPE(3), (int32_t[]){2, -1, 3}));
  tfcl_loop outer = begin_tiles(k, 40, 16, &j);
  tfcl_carry(b, &outer, tfcl_zeros(b, TFCL_F32, TFCL_SHAPE(4, 1)));
  tfcl_loop inner = tfcl_begin_tile_loop(b, AT(k, counts, tfcl_program_id(b, 0)), &counter);
  tfcl_carry(b, &inner, AT(k, x, i, j));
  tfcl_carry(b, &inner, tfcl_broadcast(b, outer.carried.at[1].current, TFCL_SHAPE(4, 16)));
  tfcl_carried *pair = &inner.carried.at[1];
  pair[0].next = pair[1].current;
  pair[1].next = tfcl_add(b, pair[0].current, tfcl_convert(b, counter, TFCL_F32));
  tfcl_end_tile_loop(b, &inner);
  outer.carried.at[1].next =
      tfcl_reduce_keep(b, TFCL_MAX, tfcl_add(b, pair[0].final, pair[1].final), 2);
  tfcl_end_tile_loop(b, &outer);
  RETURN(k, outer.carried.at[1].final);
  check(t);
}

// Loops of one depth carry their tiles in the same nodes.
static void only_the_loop_that_transposes_its_tile_copies_it(void **state) {
  test *t = *state;
  if (tfcl_on_cpu(&t->device->target)) skip();
  int barriers[2] = {0};
  for (int loops = 1; loops <= 2; loops++) {
    block *k = new_block(t);
    tfcl_value x = tensor(k, F32(t, 16, 16)), unused;
    x = AT(k, x, grid(k, 16, 16), all(k, 16));
    for (int i = 0; i < loops; i++) {
      tfcl_loop loop = begin_tiles(k, 3, 1, &unused);
      tfcl_carry(k->b, &loop, x);
      x = loop.carried.at[1].current;
      loop.carried.at[1].next = tfcl_mul(k->b, x, i ? x : tfcl_move_axis(k->b, x, 0, 1));
      tfcl_end_tile_loop(k->b, &loop);
      x = loop.carried.at[1].final;
    }
    RETURN(k, x);
    plan_of(t);
    for (const char *at = t->listing.sources.at->text; (at = strstr(at + 1, "barrier("));)
      barriers[loops - 1]++;
  }
  assert_true(barriers[0] > 0);
  assert_int_equal(barriers[1], barriers[0]);
}

// A CPU writes some of these over the current values, and must not the others.
static void a_next_value_sees_only_current_ones(void **state) {
  test *t = *state;
  for (int64_t columns = 16; columns <= 18; columns += 2) {
    block *k = new_block(t);
    tfcl_builder *b = k->b;
    tfcl_value x = tensor(k, F32(t, 7, columns)), counter;
    x = AT(k, x, grid(k, 7, 4), all(k, columns));
    tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_run_time_size(b, 3), &counter);
    for (int i = 0; i < 4; i++) tfcl_carry(b, &loop, tfcl_plus(b, x, i));
    tfcl_carried *c = &loop.carried.at[1];
    c[0].next = tfcl_add(b, c[0].current, c[1].current);
    c[1].next = tfcl_sub(b, c[1].current, c[0].current);
    c[2].next = tfcl_add(b, c[2].current, tfcl_reverse(b, c[2].current, 1));
    c[3].next = tfcl_sub(b, c[3].current, tfcl_slice_at(b, c[3].current, 0, counter, 1));
    tfcl_end_tile_loop(b, &loop);
    RETURN(k, c[0].final, c[1].final, c[2].final, c[3].final);
  }
  check(t);
}

// A CPU skips the parts of products and sums that a select discards, unless something else uses
// them.
static void a_select_may_take_whole_slices_of_products_and_sums(void **state) {
  test *t = *state;
  for (int64_t height = 3; height <= 16; height += 13) {
    block *k = new_block(t);
    tfcl_builder *b = k->b;
    tfcl_value x = tensor(k, F32(t, 9 * height, 16)), w = tensor(k, F32(t, 16, 16));
    tfcl_value flags = tensor(k, given(t, TFCL_BOOL, TFCL_SHAPE(3), (bool[]){true, false, true}));
    x = AT(k, x, grid(k, 9 * height, 3 * height), all(k, 16));
    w = AT(k, w, all(k, 16), all(k, 16));
    tfcl_value shared = tfcl_dot(b, tfcl_abs(b, x), w, 0, 1);
    tfcl_value tiles[] = {tfcl_add(b, x, tfcl_dot(b, x, w, 0, 1)), shared,
                          tfcl_reduce(b, TFCL_ADD, x, 2),
                          tfcl_reduce(b, TFCL_MAX, tfcl_move_axis(b, x, 0, 1), 1)};
    tfcl_value is_taken = tfcl_reshape(b, AT(k, flags, all(k, 3)), TFCL_SHAPE(3, 1));
    tfcl_value number = tfcl_iota(b, TFCL_I32, is_taken->shape, 0);
    is_taken = tfcl_and(b, is_taken, tfcl_ne(b, number, tfcl_program_id(b, 0)));
    for (size_t i = 0; i < TFCL_COUNT(tiles); i++) {
      tfcl_value slices = tfcl_reshape(b, tiles[i], TFCL_SHAPE(3, tfcl_size(tiles[i]) / 3));
      tiles[i] = tfcl_reshape(b, tfcl_where_else(b, is_taken, slices, 5), tiles[i]->shape);
    }
    RETURN(k, tiles[0], tfcl_sub(b, tiles[1], shared), tiles[2], tiles[3]);
  }
  check(t);
}

static void other_sizes_need_no_new_kernel(void **state) {
  test *t = *state;
  add_product(t, TFCL_F32, TFCL_SHAPE(37, 70, 21), TFCL_SHAPE(16, 16, 8), false);
  check(t);
  forbid_compiles();
  add_product(t, TFCL_F32, TFCL_SHAPE(50, 99, 43), TFCL_SHAPE(16, 16, 8), false);
  check(t);
}

static void tiles_that_do_not_fit_are_an_error(void **state) {
  test *t = *state;
  t->device->target.local_bytes = 16 << 10;
  add_product(t, TFCL_F32, TFCL_SHAPE(9, 9, 9), TFCL_SHAPE(64, 64, 64), false);
  tfcl_executable *executable;
  assert_fails(tfcl_make_executable(t->device, &t->b->graph, t->sizes, NULL, &executable),
               TFCL_INVALID_ARGUMENT, "local memory, and the device has 16");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(loads_give_zeros_beyond_either_edge),
      BOTH(data_may_index_a_load),
      BOTH(products_take_any_tile_and_either_layout),
      LITERAL(products_use_every_matrix_unit),
      BOTH(reductions_go_along_any_axes_and_serve_later_tiles),
      LITERAL(a_computed_tile_may_be_transposed_reversed_and_joined),
      LITERAL(loops_nest_and_may_run_for_as_long_as_data_says),
      LITERAL(only_the_loop_that_transposes_its_tile_copies_it),
      LITERAL(a_next_value_sees_only_current_ones),
      LITERAL(a_select_may_take_whole_slices_of_products_and_sums),
      DYNAMIC(other_sizes_need_no_new_kernel),
      LITERAL(tiles_that_do_not_fit_are_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
