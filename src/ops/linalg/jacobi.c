// jacobi.c: a matrix that fits in a tile is diagonalized by one launch. A larger one takes the
// block Jacobi method. Each of its *rounds* pairs up the blocks of indices, gives the submatrix of
// each pair, its *pivot*, one sweep, and applies those rotations to all else with dots.
#include "ops/linalg/jacobi.h"

#include "ops/lib/pair_kernel.h"
#include "ops/linalg/rotations.h"

// Most matrices take 5 to 12 sweeps, and those with clusters of eigenvalues about twice as many.
enum { MAX_TILE_SWEEPS = 32, MAX_BLOCK_SWEEPS = 100 };
enum { MIN_SIDE = 4, MIN_TILE = 256 };

// Four tiles of this side, and some vectors, fit in the 32 KiB of local memory that devices have.
static int64_t max_side(tfcl_complex a) { return a.im || a.re->dtype == TFCL_F64 ? 16 : 32; }

// The factors start as `diagonal` times I.
static tfcl_factored unrotated(tfcl_builder *b, tfcl_complex a, bool hermitian, bool vectors,
                               double diagonal) {
  tfcl_factored s = {a, .hermitian = hermitian};
  if (vectors) s.v = tfcl_scalar_matrices(b, a, a.re->shape, diagonal);
  if (!hermitian) s.u = s.v;
  return s;
}

// Adds the tiles of `*s` as results of the given shape, whose outputs then replace them.
static void add_results(tfcl_pair_kernel *k, tfcl_factored *s, tfcl_shape shape) {
  tfcl_complex *factors[] = {&s->a, &s->u, &s->v};
  for (size_t i = 0; i < TFCL_COUNT(factors); i++)
    if (factors[i]->re)
      tfcl_pair_result(k, TFCL_MAP_PARTS(tfcl_reshape, &k->body, *factors[i], shape), factors[i]);
}

// Very small matrices share a tile.
static tfcl_factored diagonalize_in_tiles(tfcl_builder *b, tfcl_complex a, bool hermitian,
                                          bool vectors) {
  int64_t side = tfcl_power_of_two_from(tfcl_max_i64(tfcl_rows_of(a), MIN_SIDE));
  int64_t group = tfcl_ceil_div(MIN_TILE, side * side);
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "jacobi");
  tfcl_builder *body = &k.body;
  tfcl_complex tensor = tfcl_pair_input(&k, a);
  tfcl_value sweep, all = tfcl_iota(body, TFCL_I32, TFCL_SHAPE(side), 0);
  tfcl_value indices[] = {tfcl_own_indices(body, 0, group), all, all};
  tfcl_complex tile = TFCL_MAP_PARTS(tfcl_load_tile, body, tensor, indices);
  // A tile's loop cannot end early, and idle sweeps would weigh on the smallest, which need fewest.
  int64_t sweeps = tfcl_min_i64(4 * side, MAX_TILE_SWEEPS);
  tfcl_factored s = unrotated(body, tile, hermitian, vectors, 0);
  tfcl_loop loop = tfcl_begin_tile_loop(body, tfcl_integer(body, TFCL_I32, sweeps), &sweep);
  tfcl_carried_factored carried = tfcl_carry_factored(body, &loop, s);
  s = tfcl_sweep_tile(body, carried.current, tfcl_run_time_size(body, tfcl_rows_of(a)));
  tfcl_set_next_factored(body, &loop, &carried, s);
  tfcl_end_tile_loop(body, &loop);
  s = tfcl_final_factored(&loop, &carried);
  s.u = tfcl_complement(body, s.u), s.v = tfcl_complement(body, s.v);
  add_results(&k, &s, tile.re->shape);
  tfcl_end_pair_kernel(&k, TFCL_SHAPE(tfcl_count_of(a)), TFCL_SHAPE(group));
  return s;
}

// Blocks 2p and 2p + 1 are a pair, and each round moves them as players move in a round-robin
// tournament: the first stays, and the others go round. After a sweep all are back in their places.
// Returns the two blocks that move to the pair `pair`, of `count` blocks.
static tfcl_value arrivals(tfcl_builder *b, tfcl_value pair, tfcl_value count) {
  tfcl_value is_odd = tfcl_iota(b, TFCL_I32, TFCL_SHAPE(2), 0);
  tfcl_value place = tfcl_add(b, tfcl_scaled(b, pair, 2), is_odd);
  tfcl_value from_above = tfcl_plus(b, place, 2), last_even = tfcl_plus(b, count, -2);
  from_above = tfcl_select(b, tfcl_lt(b, from_above, count), from_above, last_even);
  tfcl_value from_below =
      tfcl_select(b, tfcl_le(b, pair, tfcl_number(b, pair, 1)), pair, tfcl_plus(b, place, -2));
  return tfcl_select(b, tfcl_convert(b, is_odd, TFCL_BOOL), from_above, from_below);
}

// The tile of a stack that moves to two pairs of blocks, which are axes of the grid.
static tfcl_complex load_blocks(tfcl_pair_kernel *k, tfcl_complex z, int row_axis,
                                int column_axis) {
  tfcl_builder *body = &k->body;
  int64_t side = max_side(z), half = side / 2, blocks = tfcl_rows_of(z) / half;
  z = TFCL_MAP_PARTS(tfcl_reshape, k->outer, z,
                     TFCL_SHAPE(tfcl_count_of(z), blocks, half, blocks, half));
  z = tfcl_pair_input(k, z);
  tfcl_value count = tfcl_run_time_size(body, blocks);
  tfcl_value all = tfcl_iota(body, TFCL_I32, TFCL_SHAPE(half), 0);
  tfcl_value rows = arrivals(body, tfcl_program_id(body, row_axis), count);
  tfcl_value columns = arrivals(body, tfcl_program_id(body, column_axis), count);
  tfcl_value indices[] = {tfcl_program_id(body, 0), rows, all, columns, all};
  z = TFCL_MAP_PARTS(tfcl_load_tile, body, z, indices);
  return TFCL_MAP_PARTS(tfcl_reshape, body, z, TFCL_SHAPE(side, side));
}

// Returns the pivots, and their factors' complements, as [count, pairs, side, side].
static tfcl_factored sweep_pivots(tfcl_builder *b, const tfcl_factored *whole) {
  int64_t side = max_side(whole->a);
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "jacobi_pivots");
  tfcl_builder *body = &k.body;
  tfcl_complex pivot = load_blocks(&k, whole->a, 1, 1);
  pivot = TFCL_MAP_PARTS(tfcl_reshape, body, pivot, TFCL_SHAPE(1, side, side));
  tfcl_factored s = unrotated(body, pivot, whole->hermitian, true, 0);
  s = tfcl_sweep_tile(body, s, tfcl_integer(body, TFCL_I32, side));
  add_results(&k, &s, TFCL_SHAPE(1, 1, side, side));
  tfcl_end_pair_kernel(&k, TFCL_SHAPE(tfcl_count_of(whole->a), tfcl_rows_of(whole->a) / side),
                       TFCL_SHAPE(1, 1));
  return s;
}

// The matrix that a result of sweep_pivots() has for the pair along an axis of the grid.
static tfcl_complex load_pivot(tfcl_builder *body, tfcl_complex tensor, int axis) {
  tfcl_value all = tfcl_iota(body, TFCL_I32, TFCL_SHAPE(max_side(tensor)), 0);
  tfcl_value matrix = tfcl_program_id(body, 0);
  tfcl_value indices[] = {matrix, tfcl_program_id(body, axis), all, all};
  return TFCL_MAP_PARTS(tfcl_load_tile, body, tensor, indices);
}

// Z W, from the complement of W.
static tfcl_complex times_factor(tfcl_builder *b, tfcl_complex z, tfcl_complex complement) {
  return tfcl_complex_sub(b, z, tfcl_matrix_product(b, z, complement));
}

static tfcl_factored run_round(tfcl_builder *b, tfcl_factored s) {
  tfcl_shape shape = s.a.re->shape;
  int64_t side = max_side(s.a);
  tfcl_factored pivots = sweep_pivots(b, &s);
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "jacobi_update");
  tfcl_builder *body = &k.body;
  tfcl_complex right = tfcl_pair_input(&k, pivots.v);
  tfcl_complex left = s.hermitian ? right : tfcl_pair_input(&k, pivots.u);
  right = load_pivot(body, right, 2);
  tfcl_complex a = times_factor(body, load_blocks(&k, s.a, 1, 2), right);
  tfcl_complex adjoint = tfcl_adjoint(body, load_pivot(body, left, 1));
  a = tfcl_complex_sub(body, a, tfcl_matrix_product(body, adjoint, a));
  // A pivot is taken as its sweep left it, since the dots' errors would keep it from converging.
  tfcl_value row = tfcl_program_id(body, 1),
             is_pivot = tfcl_eq(body, row, tfcl_program_id(body, 2));
  s.a = tfcl_complex_select(body, is_pivot, load_pivot(body, tfcl_pair_input(&k, pivots.a), 1), a);
  if (s.v.re) s.v = times_factor(body, load_blocks(&k, s.v, 1, 2), right);
  if (s.u.re) {
    left = load_pivot(body, left, 2);
    s.u = times_factor(body, load_blocks(&k, s.u, 1, 2), left);
  }
  add_results(&k, &s, TFCL_SHAPE(1, side, side));
  tfcl_end_pair_kernel(&k, shape, TFCL_SHAPE(1, side, side));
  return s;
}

static tfcl_factored sweep_blocks(tfcl_builder *b, tfcl_factored s) {
  int64_t rounds = 2 * tfcl_rows_of(s.a) / max_side(s.a) - 1;
  tfcl_value round;
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_integer(b, TFCL_I32, rounds), &round);
  tfcl_carried_factored carried = tfcl_carry_factored(b, &loop, s);
  tfcl_set_next_factored(b, &loop, &carried, run_round(b, carried.current));
  tfcl_end_tile_loop(b, &loop);
  return tfcl_final_factored(&loop, &carried);
}

// No rotation touches the zeros that complete the last pair of blocks.
static tfcl_factored diagonalize_by_blocks(tfcl_builder *b, tfcl_complex a, bool hermitian,
                                           bool vectors) {
  int64_t size = tfcl_round_up(tfcl_rows_of(a), max_side(a));
  tfcl_factored s = unrotated(b, tfcl_resize_matrices(b, a, size, size), hermitian, vectors, 1);
  tfcl_loop loop = tfcl_begin_loop(b, tfcl_integer(b, TFCL_BOOL, true));
  tfcl_carried_factored carried = tfcl_carry_factored(b, &loop, s);
  s = sweep_blocks(b, carried.current);
  tfcl_set_next_factored(b, &loop, &carried, s);
  tfcl_value needs = tfcl_needs_rotation(b, s.a);
  needs = tfcl_reduce(b, TFCL_OR, needs, tfcl_all_axes(needs));
  tfcl_value last = tfcl_integer(b, TFCL_I64, MAX_BLOCK_SWEEPS - 1);
  loop.carried.at[0].next = tfcl_and(b, needs, tfcl_lt(b, tfcl_counter_of(b, &loop), last));
  tfcl_end_loop(b, &loop);
  return b->error ? s : tfcl_final_factored(&loop, &carried);
}

tfcl_diagonalized tfcl_jacobi(tfcl_builder *b, tfcl_complex a, bool hermitian, bool vectors) {
  int64_t count = tfcl_count_of(a), size = tfcl_rows_of(a);
  tfcl_factored s = (size <= max_side(a) ? diagonalize_in_tiles : diagonalize_by_blocks)(
      b, a, hermitian, vectors);
  // If the sweeps ran out, it is enough that what is left is small beside the norm.
  tfcl_value limit = tfcl_number(b, a.re, tfcl_epsilon_of(a.re));
  tfcl_value needs = tfcl_lt(b, limit, tfcl_larger_part(b, s.a));
  needs = tfcl_reduce(b, TFCL_OR, tfcl_and(b, needs, tfcl_needs_rotation(b, s.a)), 1 << 1 | 1 << 2);
  tfcl_diagonalized d = {TFCL_MAP_PARTS(tfcl_diagonal_of, b, s.a, 1),
                         .converged = tfcl_reshape(b, tfcl_not(b, needs), TFCL_SHAPE(count, 1))};
  d.diagonal = TFCL_MAP_PARTS(tfcl_slice, b, d.diagonal, 1, 0, size);
  if (s.u.re) d.u = tfcl_resize_matrices(b, s.u, size, size);
  if (s.v.re) d.v = tfcl_resize_matrices(b, s.v, size, size);
  return d;
}
