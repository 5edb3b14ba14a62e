// panels.c: block kernels on tiles of matrices: their loads, products and substitution.
#include "ops/linalg/panels.h"

// A GPU copies a tile and two strips to local memory, beside a dot's operands. All fit in 32 KiB.
enum { TILE_BYTES = 16 << 10, STRIP = 8, VECTOR_STRIP = 32 };

// Matrices up to SMALL_SIDE form groups, if there are enough of them.
enum { MIN_SIDE = 4, SMALL_SIDE = 16, GROUP = 16, MIN_GROUPED_BATCH = 8 };

static tfcl_complex zeros_like(tfcl_builder *b, tfcl_complex like, tfcl_shape shape) {
  tfcl_value zeros = tfcl_zeros(b, like.re->dtype, shape);
  return (tfcl_complex){zeros, like.im ? zeros : NULL};
}

tfcl_matrix_tiling tfcl_tile_matrices(tfcl_complex a) {
  int64_t side = tfcl_power_of_two_from(a.re->shape.dims[2]), bytes = tfcl_element_bytes(a);
  if (side > SMALL_SIDE || a.re->shape.dims[0] < MIN_GROUPED_BATCH)
    return (tfcl_matrix_tiling){tfcl_clamp(side, SMALL_SIDE, bytes > 4 ? 32 : 64), 1};
  side = tfcl_max_i64(side, MIN_SIDE);
  return (tfcl_matrix_tiling){side, tfcl_min_i64(GROUP, TILE_BYTES / (side * side * bytes))};
}

tfcl_loop tfcl_begin_panels(tfcl_builder *b, int64_t rows, int64_t height, tfcl_value *start) {
  tfcl_value i, count = tfcl_integer(b, TFCL_I32, tfcl_ceil_div(rows, height));
  tfcl_loop loop = tfcl_begin_tile_loop(b, count, &i);
  *start = tfcl_scaled(b, i, (double)height);
  return loop;
}

tfcl_carried_pair tfcl_carry_panels(tfcl_builder *b, tfcl_loop *loop, tfcl_complex like,
                                    int64_t height) {
  tfcl_shape shape = like.re->shape;
  shape.dims[1] = tfcl_round_up(shape.dims[1], height);
  if (height < tfcl_product_step(shape.dims[2]))
    return tfcl_carry_pair(b, loop, zeros_like(b, like, shape));
  tfcl_value unset = tfcl_undefined(b, like.re->dtype, shape);
  return tfcl_carry_pair(b, loop, (tfcl_complex){unset, like.im ? unset : NULL});
}

tfcl_complex tfcl_set_panel(tfcl_builder *b, tfcl_loop *loop, tfcl_carried_pair matrices,
                            tfcl_value start, tfcl_complex panel) {
  tfcl_complex next =
      tfcl_complex_update_slice(b, matrices.current, panel, (tfcl_value[3]){NULL, start});
  tfcl_set_next_pair(b, loop, matrices, next);
  return next;
}

tfcl_complex tfcl_final_panels(tfcl_builder *b, const tfcl_loop *loop, tfcl_carried_pair matrices,
                               int64_t rows) {
  if (b->error) return matrices.current;
  tfcl_complex padded = tfcl_final_pair(loop, matrices);
  return TFCL_MAP_PARTS(tfcl_slice, b, padded, 1, 0, rows);
}

tfcl_panel_kernel tfcl_begin_panel_kernel(tfcl_builder *b, const char *name, int64_t batch,
                                          int64_t group) {
  tfcl_pair_kernel *kernel = TFCL_NEW(b->arena, tfcl_pair_kernel, 1);
  *kernel = tfcl_begin_pair_kernel(b, name);
  return (tfcl_panel_kernel){kernel, b, &kernel->body, batch, group};
}

static tfcl_value integer(tfcl_builder *b, int64_t value) {
  return tfcl_integer(b, TFCL_I32, value);
}

tfcl_value tfcl_first_column(tfcl_panel_kernel *k, int64_t width) {
  return tfcl_scaled(k->body, tfcl_program_id(k->body, 2), (double)width);
}

// Moves the axes from `axis` on to the front. A transpose of a matrix is the fastest kind.
static tfcl_value rotate_axes(tfcl_builder *b, tfcl_value x, int64_t axis) {
  tfcl_shape shape = TFCL_SCALAR;
  tfcl_shape_extend(&shape, &x->shape, axis, x->shape.rank);
  tfcl_shape_extend(&shape, &x->shape, 0, axis);
  int64_t rows = tfcl_extent(&x->shape, 0, axis);
  x = tfcl_reshape(b, x, TFCL_SHAPE(rows, tfcl_size(x) / rows));
  return tfcl_reshape(b, tfcl_move_axis(b, x, 0, 1), shape);
}

static tfcl_value with_batch_first(tfcl_panel_kernel *k, tfcl_value tile, int64_t group) {
  return group > 1 ? rotate_axes(k->body, tile, 2)
                   : tfcl_reshape(k->body, tile, tfcl_with_axis(&tile->shape, 0, 1));
}

void tfcl_end_panel_kernel(tfcl_panel_kernel *k, tfcl_complex *tiles, int count, int64_t rows,
                           int64_t columns) {
  tfcl_shape steps = TFCL_SHAPE(k->group, tiles->re->shape.dims[0], tiles->re->shape.dims[1]);
  for (int i = 0; i < count; i++)
    tfcl_pair_result(k->kernel, TFCL_MAP_PARTS(with_batch_first, k, tiles[i], k->group), &tiles[i]);
  tfcl_end_pair_kernel(k->kernel, TFCL_SHAPE(k->batch, rows, columns), steps);
}

static tfcl_value load_part(tfcl_panel_kernel *k, tfcl_value part, const tfcl_value *indices) {
  tfcl_value tile = tfcl_load_tile(k->body, tfcl_kernel_input(k->kernel, part), indices);
  return k->group > 1 ? rotate_axes(k->body, tile, 1) : tile;
}

static tfcl_complex load_dense(tfcl_panel_kernel *k, tfcl_complex matrices, tfcl_value row,
                               int64_t rows, tfcl_value column, int64_t columns) {
  tfcl_builder *b = k->body;
  tfcl_value first = tfcl_scaled(b, tfcl_program_id(b, 0), (double)k->group);
  tfcl_value indices[] = {k->group > 1 ? tfcl_index_tile(b, first, k->group) : first,
                          tfcl_index_tile(b, row, rows), tfcl_index_tile(b, column, columns)};
  return TFCL_MAP_PARTS(load_part, k, matrices, indices);
}

// Element (i, j) of the result is element (i - j + columns - 1, i) of the bands.
static tfcl_value unskew(tfcl_builder *b, tfcl_value bands, int64_t columns) {
  int64_t rows = bands->shape.dims[1];
  tfcl_shape shape = bands->shape;
  shape.dims[0] = rows, shape.dims[1] = columns;
  tfcl_view_attrs view = {{0, 0, 1}, {rows + 1, -rows, 1}, {(columns - 1) * rows}};
  return tfcl_view(b, tfcl_reshape(b, bands, tfcl_collapse(&bands->shape, 0, 2)), shape, view);
}

static tfcl_complex load_stored(tfcl_panel_kernel *k, const tfcl_submatrix *m, tfcl_value row,
                                int64_t rows, tfcl_value column, int64_t columns) {
  if (m->storage == TFCL_DENSE) return load_dense(k, m->matrices, row, rows, column, columns);
  tfcl_builder *b = k->body;
  tfcl_value band = tfcl_sub(b, row, tfcl_plus(b, column, (double)(columns - 1)));
  if (m->storage == TFCL_UPPER_BANDS)
    band = tfcl_add(b, band, tfcl_run_time_size(b, m->matrices.re->shape.dims[1] - 1));
  tfcl_complex bands = load_dense(k, m->matrices, band, rows + columns - 1, row, rows);
  return TFCL_MAP_PARTS(unskew, b, bands, columns);
}

tfcl_complex tfcl_load_submatrix(tfcl_panel_kernel *k, tfcl_submatrix m, int64_t rows,
                                 int64_t columns) {
  tfcl_builder *b = k->body;
  tfcl_value top = m.row ? m.row : integer(b, 0), left = m.column ? m.column : integer(b, 0);
  if (!m.adjoint) return load_stored(k, &m, top, rows, left, columns);
  int64_t height = columns, width = rows;
  tfcl_complex tile = tfcl_conj(b, load_stored(k, &m, left, height, top, width));
  return TFCL_MAP_PARTS(tfcl_move_axis, b, tile, 0, 1);
}

static tfcl_submatrix moved(tfcl_builder *b, tfcl_submatrix m, tfcl_value down, tfcl_value right) {
  if (down) m.row = m.row ? tfcl_add(b, m.row, down) : down;
  if (right) m.column = m.column ? tfcl_add(b, m.column, right) : right;
  return m;
}

// A dot with one column would have no vectors to work on. That is a sum, in the order of memory.
static tfcl_complex multiply(tfcl_builder *b, tfcl_complex lhs, tfcl_complex rhs) {
  if (rhs.re->shape.dims[1] > 1) return tfcl_complex_contract(b, lhs, rhs, 0, 1);
  bool by_columns = tfcl_is_transposed(lhs.re);
  tfcl_complex terms = by_columns
                           ? tfcl_complex_mul(b, TFCL_MAP_PARTS(tfcl_move_axis, b, lhs, 0, 1), rhs)
                           : tfcl_complex_mul(b, lhs, TFCL_MAP_PARTS(tfcl_move_axis, b, rhs, 0, 1));
  tfcl_complex sums = tfcl_complex_reduce(b, TFCL_ADD, terms, by_columns ? 1 : 2);
  return TFCL_MAP_PARTS(tfcl_reshape, b, sums, TFCL_SHAPE(tfcl_size(sums.re), 1));
}

tfcl_complex tfcl_subtract_product(tfcl_panel_kernel *k, tfcl_complex tile, tfcl_submatrix lhs,
                                   tfcl_submatrix rhs, tfcl_value depth) {
  tfcl_builder *b = k->body;
  const int64_t *sizes = tile.re->shape.dims, step = tfcl_product_step(sizes[1]);
  tfcl_value i;
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_count_tiles(b, depth, step), &i);
  tfcl_carried_pair sums = tfcl_carry_pair(b, &loop, zeros_like(b, tile, tile.re->shape));
  tfcl_value first = tfcl_scaled(b, i, (double)step);
  tfcl_complex left = tfcl_load_submatrix(k, moved(b, lhs, NULL, first), sizes[0], step);
  tfcl_complex right = tfcl_load_submatrix(k, moved(b, rhs, first, NULL), step, sizes[1]);
  tfcl_set_next_pair(b, &loop, sums, tfcl_complex_add(b, sums.current, multiply(b, left, right)));
  tfcl_end_tile_loop(b, &loop);
  return tfcl_complex_sub(b, tile, tfcl_final_pair(&loop, sums));
}

// The tile is carried with an axis over its strips. So it shares no node with the sums of a
// product, which would then be copied to a GPU's local memory too.
tfcl_elimination tfcl_begin_elimination(tfcl_builder *b, tfcl_complex tile, tfcl_value count,
                                        int64_t height, bool downwards) {
  tfcl_elimination e = {.downwards = downwards};
  tfcl_shape strip = tfcl_with_size(tile.re->shape, 0, height);
  tfcl_shape strips = tfcl_with_axis(&strip, 0, tile.re->shape.dims[0] / height);
  if (height > 1) count = tfcl_count_tiles(b, count, height);
  e.loop = tfcl_begin_tile_loop(b, count, &e.index);
  if (!downwards) e.index = tfcl_sub(b, tfcl_plus(b, count, -1), e.index);
  e.first = tfcl_scaled(b, e.index, (double)height);
  e.strips = tfcl_carry_pair(b, &e.loop, TFCL_MAP_PARTS(tfcl_reshape, b, tile, strips));
  e.strip = TFCL_MAP_PARTS(tfcl_slice_at, b, e.strips.current, 0, e.index, 1);
  e.strip = TFCL_MAP_PARTS(tfcl_reshape, b, e.strip, strip);
  return e;
}

tfcl_complex tfcl_end_elimination(tfcl_builder *b, tfcl_elimination *e, tfcl_complex strip,
                                  tfcl_complex coefficients) {
  tfcl_complex old = e->strips.current;
  tfcl_shape strips = old.re->shape, tile = tfcl_collapse(&strips, 0, 2);
  tfcl_complex product = strips.dims[1] > 1 ? multiply(b, coefficients, strip)
                                            : tfcl_complex_mul(b, coefficients, strip);
  product = TFCL_MAP_PARTS(tfcl_reshape, b, product, strips);
  tfcl_value number = tfcl_iota(b, TFCL_I32, strips, 0);
  tfcl_value is_later = e->downwards ? tfcl_lt(b, e->index, number) : tfcl_lt(b, number, e->index);
  tfcl_complex others = tfcl_complex_select(b, tfcl_eq(b, number, e->index), strip, old);
  tfcl_set_next_pair(b, &e->loop, e->strips,
                     tfcl_complex_select(b, is_later, tfcl_complex_sub(b, old, product), others));
  tfcl_end_tile_loop(b, &e->loop);
  tfcl_complex final = tfcl_final_pair(&e->loop, e->strips);
  return TFCL_MAP_PARTS(tfcl_reshape, b, final, tile);
}

int64_t tfcl_strip_height(tfcl_value tile) {
  const int64_t *sizes = tile->shape.dims;
  return sizes[0] <= SMALL_SIDE ? sizes[0] : sizes[1] == 1 ? VECTOR_STRIP : STRIP;
}

static tfcl_complex solve_by_rows(tfcl_panel_kernel *k, tfcl_submatrix a, tfcl_complex tile,
                                  tfcl_value count, bool lower, bool unit_diagonal) {
  tfcl_builder *b = k->body;
  int64_t rows = tile.re->shape.dims[0];
  // Transposed, so that each column is contiguous.
  tfcl_complex triangle = tfcl_load_submatrix(k, a, rows, rows);
  triangle = TFCL_MAP_PARTS(tfcl_move_axis, b, triangle, 0, 1);
  tfcl_elimination e = tfcl_begin_elimination(b, tile, count, 1, lower);
  tfcl_complex column = TFCL_MAP_PARTS(tfcl_slice_at, b, triangle, 0, e.first, 1);
  column = TFCL_MAP_PARTS(tfcl_reshape, b, column, tfcl_with_size(tile.re->shape, 1, 1));
  tfcl_complex pivot = TFCL_MAP_PARTS(tfcl_slice_at, b, column, 0, e.first, 1);
  return tfcl_end_elimination(b, &e, unit_diagonal ? e.strip : tfcl_complex_div(b, e.strip, pivot),
                              column);
}

tfcl_complex tfcl_solve_tile(tfcl_panel_kernel *k, tfcl_submatrix a, tfcl_complex tile,
                             tfcl_value count, bool lower, bool unit_diagonal) {
  tfcl_builder *b = k->body;
  int64_t rows = tile.re->shape.dims[0], height = tfcl_strip_height(tile.re);
  if (rows == height) return solve_by_rows(k, a, tile, count, lower, unit_diagonal);
  tfcl_elimination e = tfcl_begin_elimination(b, tile, count, height, lower);
  tfcl_complex x = solve_by_rows(k, moved(b, a, e.first, e.first), e.strip,
                                 tfcl_count_from(b, e.first, count, height), lower, unit_diagonal);
  return tfcl_end_elimination(b, &e, x,
                              tfcl_load_submatrix(k, moved(b, a, NULL, e.first), rows, height));
}
