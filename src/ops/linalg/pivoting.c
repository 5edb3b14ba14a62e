// pivoting.c: Crout's blocked LU factorization. Each iteration computes a few columns of L, and
// then as many rows of U. The columns are held as rows of L^H, so that they are contiguous.
//
// No row is moved until the end. Each has a *position*, where the exchanges so far would have put
// it, and so the pivots are those of the usual method, ties included.
#include "ops/linalg/pivoting.h"

#include <math.h>

#include "ops/linalg/panels.h"

enum {
  PANEL_BYTES = 64 << 10,    // What the registers of a GPU's work-group hold with ease.
  INDEXED_BYTES = 16 << 10,  // A GPU indexes a tile through a copy in local memory.
  MIN_HEIGHT = 4,
  MAX_HEIGHT = 32,
};

typedef struct {
  tfcl_complex a;
  int64_t height, length, group;  // Of a panel's tile. If `length` is 0, no tile can hold a panel.
} factorization;

// Some columns of the matrix, as [height, length] with the batch last, if it has an axis.
typedef struct {
  tfcl_complex columns;
  tfcl_value moves;   // [1, length]: each row's position less its index.
  tfcl_value pivots;  // [height, 1]: the index of each column's pivot row.
} panel;

static factorization choose_tiles(tfcl_complex a) {
  tfcl_matrix_tiling t = tfcl_tile_matrices(a);
  int64_t length = tfcl_max_i64(tfcl_power_of_two_from(a.re->shape.dims[1]), t.side);
  int64_t height = tfcl_min_i64(PANEL_BYTES / (length * tfcl_element_bytes(a)), MAX_HEIGHT);
  if (height < MIN_HEIGHT) return (factorization){a, MAX_HEIGHT, 0, 1};
  return (factorization){a, tfcl_min_i64(height, length), length, t.group};
}

typedef tfcl_value line_fn(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value index);

// tfcl_line_of(), for a tile that is small enough to be indexed.
static tfcl_value indexed_line(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value index) {
  if (tfcl_size(index) == 1)
    return tfcl_slice_at(b, x, axis, tfcl_reshape(b, index, TFCL_SCALAR), 1);
  return tfcl_gather(b, x, tfcl_broadcast(b, index, tfcl_with_size(x->shape, axis, 1)), axis);
}

// The position of the first largest entry from position `first` on. NaN counts only if it is first.
static tfcl_value find_pivot(tfcl_builder *b, tfcl_complex column, tfcl_value positions,
                             tfcl_value first) {
  tfcl_value size = tfcl_complex_abs(b, column);
  tfcl_value for_nan =
      tfcl_where_else(b, tfcl_eq(b, positions, first), tfcl_number(b, size, INFINITY), 0);
  size = tfcl_select(b, tfcl_eq(b, size, size), size, for_nan);
  size = tfcl_where_else(b, tfcl_le(b, first, positions), size, -1);
  tfcl_value is_largest = tfcl_eq(b, size, tfcl_reduce_keep(b, TFCL_MAX, size, 2));
  return tfcl_reduce_keep(b, TFCL_MIN, tfcl_where_else(b, is_largest, positions, INT32_MAX), 2);
}

// Divides `column`, which is number `i`, by its entry of the pivot's `row`, and subtracts their
// product from the later columns. Only the rows that have not been pivots change.
static tfcl_complex eliminate_column(tfcl_builder *b, tfcl_complex columns, tfcl_value i,
                                     tfcl_complex column, tfcl_complex row, tfcl_value is_free) {
  tfcl_complex pivot = TFCL_MAP_PARTS(tfcl_slice_at, b, row, 0, i, 1);
  tfcl_value is_zero = tfcl_complex_eq(b, pivot, tfcl_complex_number(b, pivot, 0));
  pivot = tfcl_complex_select(b, is_zero, tfcl_complex_number(b, pivot, 1), pivot);
  column = tfcl_complex_div(b, column, pivot);
  tfcl_value number = tfcl_iota(b, TFCL_I32, columns.re->shape, 0);
  tfcl_complex later = tfcl_complex_sub(b, columns, tfcl_complex_mul(b, row, column));
  return tfcl_complex_select(b, tfcl_and(b, is_free, tfcl_le(b, i, number)),
                             tfcl_complex_select(b, tfcl_eq(b, number, i), column, later), columns);
}

// Eliminates with the first `count` columns of a panel that begins at column `start`.
static void eliminate(tfcl_builder *b, panel *p, tfcl_value start, tfcl_value count,
                      line_fn *line) {
  tfcl_value i, indices = tfcl_iota(b, TFCL_I32, p->moves->shape, 1);
  tfcl_loop loop = tfcl_begin_tile_loop(b, count, &i);
  tfcl_carried_pair columns = tfcl_carry_pair(b, &loop, p->columns);
  int moves = tfcl_carry(b, &loop, p->moves), pivots = tfcl_carry(b, &loop, p->pivots);
  tfcl_value positions = tfcl_add(b, loop.carried.at[moves].current, indices);
  tfcl_complex column = TFCL_MAP_PARTS(line, b, columns.current, 0, i);

  tfcl_value target = tfcl_add(b, start, i), source = find_pivot(b, column, positions, target);
  tfcl_value is_pivot = tfcl_eq(b, positions, source);
  tfcl_value index = tfcl_reduce_keep(b, TFCL_MAX, tfcl_where_else(b, is_pivot, indices, 0), 2);
  positions = tfcl_select(b, tfcl_eq(b, positions, target), source, positions);
  positions = tfcl_select(b, is_pivot, target, positions);
  tfcl_value is_current = tfcl_eq(b, tfcl_iota(b, TFCL_I32, p->pivots->shape, 0), i);
  loop.carried.at[moves].next = tfcl_sub(b, positions, indices);
  loop.carried.at[pivots].next = tfcl_select(b, is_current, index, loop.carried.at[pivots].current);

  tfcl_complex row = TFCL_MAP_PARTS(line, b, columns.current, 1, index);
  tfcl_value is_free = tfcl_lt(b, target, positions);
  tfcl_set_next_pair(b, &loop, columns,
                     eliminate_column(b, columns.current, i, column, row, is_free));
  tfcl_end_tile_loop(b, &loop);
  *p = (panel){tfcl_final_pair(&loop, columns), loop.carried.at[moves].final,
               loop.carried.at[pivots].final};
}

// Factors a panel in one block kernel. `start` and `moves` are null if it is the only one. The
// result has the batch first.
static panel factor_in_tile(tfcl_builder *outer, const factorization *f, tfcl_submatrix columns,
                            tfcl_value moves, tfcl_value start) {
  const int64_t *sizes = f->a.re->shape.dims;
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "lu", sizes[0], f->group);
  tfcl_builder *b = k.body;
  panel p = {tfcl_load_submatrix(&k, columns, f->height, f->length)};
  p.moves = moves ? tfcl_load_submatrix(&k, (tfcl_submatrix){{moves}}, 1, f->length).re
                  : tfcl_zeros(b, TFCL_I32, tfcl_with_size(p.columns.re->shape, 0, 1));
  p.pivots = tfcl_zeros(b, TFCL_I32, tfcl_with_size(p.columns.re->shape, 1, 1));
  tfcl_value first = tfcl_scalar_input(k.kernel, start);
  bool is_small = tfcl_size(p.columns.re) * tfcl_element_bytes(f->a) <= INDEXED_BYTES;
  eliminate(b, &p, first, tfcl_count_from(b, first, tfcl_run_time_size(b, sizes[1]), f->height),
            is_small ? indexed_line : tfcl_line_of);
  tfcl_complex tiles[] = {p.columns, {p.pivots}, {p.moves}};
  tfcl_end_panel_kernel(&k, tiles, moves ? 3 : 2, start ? f->height : sizes[1], sizes[1]);
  return (panel){tiles[0], moves ? tiles[2].re : NULL, tiles[1].re};
}

// Likewise, with a few launches for each column.
static panel factor_in_memory(tfcl_builder *b, const factorization *f, tfcl_complex columns,
                              tfcl_value moves, tfcl_value start) {
  const int64_t *sizes = f->a.re->shape.dims;
  panel p = {TFCL_MAP_PARTS(tfcl_move_axis, b, columns, 0, 2), tfcl_move_axis(b, moves, 0, 2),
             tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(f->height, 1, sizes[0]))};
  eliminate(b, &p, start, tfcl_count_from(b, start, tfcl_integer(b, TFCL_I32, sizes[1]), f->height),
            indexed_line);
  if (b->error) return p;
  return (panel){TFCL_MAP_PARTS(tfcl_move_axis, b, p.columns, 2, 0),
                 tfcl_move_axis(b, p.moves, 2, 0), tfcl_move_axis(b, p.pivots, 2, 0)};
}

// The rows of a^H - U^H L^H from `start` on.
static tfcl_complex updated_columns(tfcl_builder *outer, const factorization *f,
                                    tfcl_complex l_adjoint, tfcl_complex u, tfcl_value start) {
  const int64_t *sizes = f->a.re->shape.dims, width = tfcl_panel_width(f->a);
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "lu_columns", sizes[0], 1);
  tfcl_value row = tfcl_scalar_input(k.kernel, start), column = tfcl_first_column(&k, width);
  tfcl_complex tile =
      tfcl_load_submatrix(&k, (tfcl_submatrix){f->a, true, row, column}, f->height, width);
  tile = tfcl_subtract_product(&k, tile, (tfcl_submatrix){u, true, row},
                               (tfcl_submatrix){l_adjoint, false, NULL, column}, row);
  tfcl_end_panel_kernel(&k, &tile, 1, f->height, sizes[2]);
  return tile;
}

// The rows of U from `start` on, to the right of their diagonal block. `a` and `l` have the pivots'
// rows of the matrix and of L.
static tfcl_complex solve_rows(tfcl_builder *outer, const factorization *f, tfcl_complex a,
                               tfcl_complex l, tfcl_complex u, tfcl_value start) {
  const int64_t *sizes = f->a.re->shape.dims, width = tfcl_panel_width(f->a);
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "lu_rows", sizes[0], 1);
  tfcl_builder *b = k.body;
  tfcl_value row = tfcl_scalar_input(k.kernel, start), column = tfcl_first_column(&k, width);
  tfcl_value is_right = tfcl_lt(b, tfcl_plus(b, row, (double)(f->height - width)), column);
  tfcl_complex tile =
      tfcl_load_submatrix(&k, (tfcl_submatrix){a, false, NULL, column}, f->height, width);
  tile =
      tfcl_subtract_product(&k, tile, (tfcl_submatrix){l}, (tfcl_submatrix){u, false, NULL, column},
                            tfcl_where_else(b, is_right, row, 0));
  tfcl_value count = tfcl_where_else(b, is_right, tfcl_integer(b, TFCL_I32, f->height), 0);
  tile = tfcl_solve_tile(&k, (tfcl_submatrix){l, false, NULL, row}, tile, count, true, true);
  tfcl_end_panel_kernel(&k, &tile, 1, f->height, sizes[2]);
  return tile;
}

tfcl_complex tfcl_gather_rows(tfcl_builder *b, tfcl_complex matrices, tfcl_value rows) {
  if (b->error) return matrices;
  const int64_t *sizes = rows->shape.dims;
  rows = tfcl_broadcast(b, tfcl_reshape(b, rows, TFCL_SHAPE(sizes[0], sizes[1], 1)),
                        tfcl_with_size(matrices.re->shape, 1, sizes[1]));
  return TFCL_MAP_PARTS(tfcl_gather, b, matrices, rows, 1);
}

static tfcl_complex rows_of_adjoint(tfcl_builder *b, tfcl_complex matrices, tfcl_value rows) {
  return b->error ? matrices : tfcl_gather_rows(b, tfcl_adjoint(b, matrices), rows);
}

// The diagonal blocks of U lie in the panels of L.
static tfcl_lu factor_by_panels(tfcl_builder *b, const factorization *f) {
  tfcl_shape shape = f->a.re->shape;
  int64_t n = shape.dims[1];
  tfcl_value start;
  tfcl_loop loop = tfcl_begin_panels(b, n, f->height, &start);
  tfcl_carried_pair l = tfcl_carry_panels(b, &loop, f->a, f->height);
  tfcl_carried_pair u = tfcl_carry_panels(b, &loop, f->a, f->height);
  tfcl_complex indices = {tfcl_zeros(b, TFCL_I32, tfcl_with_size(shape, 2, 1))};
  tfcl_carried_pair pivots = tfcl_carry_panels(b, &loop, indices, f->height);
  int moves = tfcl_carry(b, &loop, tfcl_zeros(b, TFCL_I32, tfcl_with_size(shape, 1, 1)));

  tfcl_complex columns = updated_columns(b, f, l.current, u.current, start);
  if (b->error) return (tfcl_lu){f->a, start};
  tfcl_value moved = loop.carried.at[moves].current;
  panel p = f->length ? factor_in_tile(b, f, (tfcl_submatrix){columns}, moved, start)
                      : factor_in_memory(b, f, columns, moved, start);
  loop.carried.at[moves].next = p.moves;
  tfcl_set_panel(b, &loop, pivots, start, tfcl_as_complex(p.pivots));
  tfcl_complex l_rows = rows_of_adjoint(b, tfcl_set_panel(b, &loop, l, start, p.columns), p.pivots);
  tfcl_complex a_rows = tfcl_gather_rows(b, f->a, p.pivots);
  if (b->error) return (tfcl_lu){f->a, start};
  tfcl_set_panel(b, &loop, u, start, solve_rows(b, f, a_rows, l_rows, u.current, start));
  tfcl_end_tile_loop(b, &loop);

  tfcl_value rows = tfcl_final_panels(b, &loop, pivots, n).re;
  tfcl_complex left = rows_of_adjoint(b, tfcl_final_panels(b, &loop, l, n), rows);
  tfcl_value last =
      tfcl_or(b, tfcl_iota(b, TFCL_I32, shape, 1), tfcl_integer(b, TFCL_I32, f->height - 1));
  tfcl_value is_left = tfcl_le(b, tfcl_iota(b, TFCL_I32, shape, 2), last);
  return (tfcl_lu){tfcl_complex_select(b, is_left, left, tfcl_final_panels(b, &loop, u, n)), rows};
}

static tfcl_lu factor_at_once(tfcl_builder *b, const factorization *f) {
  panel p = factor_in_tile(b, f, (tfcl_submatrix){f->a, true}, NULL, NULL);
  return (tfcl_lu){rows_of_adjoint(b, p.columns, p.pivots), p.pivots};
}

tfcl_lu tfcl_factor_lu(tfcl_builder *b, tfcl_complex a) {
  factorization f = choose_tiles(a);
  tfcl_lu lu = f.height == f.length ? factor_at_once(b, &f) : factor_by_panels(b, &f);
  lu.rows = tfcl_reshape(b, lu.rows, tfcl_without_axis(&a.re->shape, 2));
  return lu;
}
