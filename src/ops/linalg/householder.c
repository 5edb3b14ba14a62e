// householder.c: factors a panel one column at a time, and applies its reflections to the other
// columns with dots. A panel that fits in a work-group's registers takes one launch.
#include "ops/linalg/householder.h"

#include "ops/linalg/pair_kernel.h"

enum { MIN_SIDE = 4, MIN_WIDTH = 8, MAX_WIDTH = 32, MAX_TILE_BYTES = 32768 };
enum { ROWS = 1, COLUMNS = 2 };  // The axes of a stack.

// I - tau v v^H, whose adjoint turns a column into (beta, 0, 0, ...). The first element of v is 1,
// and the others are the column's times `scale`.
typedef struct {
  tfcl_value beta;
  tfcl_complex tau, scale;
} reflection;

// For a column that starts with `alpha`, and whose other elements' squares add up to `tail`.
static reflection reflection_of(tfcl_builder *b, tfcl_complex alpha, tfcl_value tail) {
  // Far below rounding errors, but so far above underflow that larger sums are accurate.
  tfcl_value negligible = tfcl_number(b, tail, tail->dtype == TFCL_F64 ? 0x1p-900 : 0x1p-90);
  tfcl_value rest = alpha.im ? tfcl_add(b, tail, tfcl_square(b, alpha.im)) : tail;
  tfcl_value reflects = tfcl_not(b, tfcl_le(b, rest, negligible));
  tfcl_value norm = tfcl_sqrt(b, tfcl_add(b, tfcl_square(b, alpha.re), rest));
  tfcl_value beta =
      tfcl_select(b, tfcl_lt(b, alpha.re, tfcl_number(b, norm, 0)), norm, tfcl_neg(b, norm));
  tfcl_complex gap = tfcl_complex_sub(b, alpha, tfcl_as_complex(beta));
  tfcl_complex tau = TFCL_MAP_PARTS(tfcl_div, b, gap, tfcl_neg(b, beta));
  tfcl_complex scale = tfcl_complex_div(b, tfcl_complex_number(b, gap, 1), gap);
  return (reflection){tfcl_select(b, reflects, beta, alpha.re), tfcl_pair_or(b, reflects, tau, 0),
                      tfcl_pair_or(b, reflects, scale, 0)};
}

static tfcl_complex sum_along(tfcl_builder *b, tfcl_complex z, int axis) {
  tfcl_shape shape = tfcl_with_size(z.re->shape, axis, 1);
  z = tfcl_complex_reduce(b, TFCL_ADD, z, 1U << axis);
  return TFCL_MAP_PARTS(tfcl_reshape, b, z, shape);
}

// One row or column. A tile's is a masked sum, since a slice would take it through local memory.
static tfcl_complex line_of(tfcl_builder *b, tfcl_complex z, int axis, tfcl_value index,
                            bool is_tile) {
  if (!is_tile) return TFCL_MAP_PARTS(tfcl_slice_at, b, z, axis, index, 1);
  tfcl_value numbers = (axis == ROWS ? tfcl_row_numbers : tfcl_column_numbers)(b, z);
  return sum_along(b, tfcl_pair_or(b, tfcl_eq(b, numbers, index), z, 0), axis);
}

// Clears column `j` of a panel below the row `top`, and extends T.
static tfcl_reflections reflect_column(tfcl_builder *b, tfcl_reflections f, tfcl_value j,
                                       tfcl_value top, bool is_tile) {
  tfcl_complex panel = f.packed;
  tfcl_value row = tfcl_row_numbers(b, panel), column = tfcl_column_numbers(b, panel);
  tfcl_value below = tfcl_lt(b, top, row), is_own = tfcl_eq(b, column, j);
  tfcl_complex x = line_of(b, panel, COLUMNS, j, is_tile);
  tfcl_complex head = line_of(b, panel, ROWS, top, is_tile);
  tfcl_complex products = tfcl_complex_mul(b, tfcl_conj(b, x), panel);
  products = sum_along(b, tfcl_pair_or(b, below, products, 0), ROWS);
  tfcl_complex alpha = line_of(b, head, COLUMNS, j, is_tile);
  reflection h =
      reflection_of(b, alpha, line_of(b, tfcl_as_complex(products.re), COLUMNS, j, is_tile).re);

  // v^H times the panel. Before column j, that is times the earlier reflections' vectors.
  tfcl_complex y = tfcl_complex_add(b, head, tfcl_complex_mul(b, tfcl_conj(b, h.scale), products));
  tfcl_complex v = tfcl_pair_or(b, below, tfcl_complex_mul(b, x, h.scale), 1);
  tfcl_complex change = tfcl_complex_mul(b, v, tfcl_complex_mul(b, tfcl_conj(b, h.tau), y));
  tfcl_complex own = tfcl_complex_select(b, below, v, tfcl_as_complex(h.beta));
  tfcl_complex next = tfcl_complex_select(b, is_own, own, tfcl_complex_sub(b, panel, change));
  tfcl_value changes = tfcl_and(b, tfcl_le(b, top, row), tfcl_le(b, j, column));
  f.packed = tfcl_complex_select(b, changes, next, panel);

  tfcl_complex overlaps = tfcl_pair_or(b, tfcl_lt(b, column, j), tfcl_conj(b, y), 0);
  tfcl_complex t = tfcl_complex_neg(b, sum_along(b, tfcl_complex_mul(b, f.t, overlaps), COLUMNS));
  t = tfcl_pair_or(b, tfcl_ne(b, tfcl_row_numbers(b, t), j), t, 1);
  f.t = tfcl_complex_select(b, is_own, tfcl_complex_mul(b, t, h.tau), f.t);
  return f;
}

// Factors the panel whose diagonal starts at the row `first`, and has `steps` elements.
static tfcl_reflections factor_panel(tfcl_builder *b, tfcl_complex panel, tfcl_value first,
                                     tfcl_value steps, bool is_tile) {
  int64_t width = tfcl_columns_of(panel);
  tfcl_complex zeros =
      tfcl_scalar_matrices(b, panel, TFCL_SHAPE(tfcl_count_of(panel), width, width), 0);
  tfcl_value j;
  tfcl_loop loop = tfcl_begin_tile_loop(b, steps, &j);
  tfcl_carried_pair packed = tfcl_carry_pair(b, &loop, panel), t = tfcl_carry_pair(b, &loop, zeros);
  tfcl_reflections next = reflect_column(b, (tfcl_reflections){packed.current, t.current}, j,
                                         tfcl_add(b, first, j), is_tile);
  tfcl_set_next_pair(b, &loop, packed, next.packed);
  tfcl_set_next_pair(b, &loop, t, next.t);
  tfcl_end_tile_loop(b, &loop);
  return (tfcl_reflections){tfcl_final_pair(&loop, packed), tfcl_final_pair(&loop, t)};
}

static int64_t tile_side(int64_t size) {
  return tfcl_power_of_two_from(tfcl_max_i64(size, MIN_SIDE));
}

static bool fits_in_tile(tfcl_complex a, int64_t width) {
  int64_t bytes = (a.im ? 2L : 1L) * tfcl_dtype_size(a.re->dtype);
  return tile_side(tfcl_rows_of(a)) * width * bytes <= MAX_TILE_BYTES;
}

// Narrower panels mean more passes over the matrix, which is cheaper than launches for each column.
static int64_t choose_width(tfcl_complex a) {
  int64_t width = tfcl_min_i64(tile_side(tfcl_columns_of(a)), MAX_WIDTH);
  while (width > MIN_WIDTH && !fits_in_tile(a, width) && fits_in_tile(a, MIN_WIDTH)) width /= 2;
  return width;
}

static tfcl_value steps_from(tfcl_builder *b, tfcl_value first, tfcl_value diagonal,
                             int64_t width) {
  return tfcl_min(b, tfcl_sub(b, diagonal, first), tfcl_integer(b, TFCL_I32, width));
}

// Factors the columns of `a` from `first` on. Its diagonal has `diagonal` elements.
static tfcl_reflections factor_columns(tfcl_builder *b, tfcl_complex a, tfcl_value first,
                                       int64_t width, int64_t diagonal) {
  if (!fits_in_tile(a, width))
    return factor_panel(b, TFCL_MAP_PARTS(tfcl_slice_at, b, a, COLUMNS, first, width), first,
                        steps_from(b, first, tfcl_integer(b, TFCL_I32, diagonal), width), false);
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "householder");
  tfcl_builder *body = &k.body;
  tfcl_complex tensor = tfcl_pair_input(&k, a);
  tfcl_value start = tfcl_pair_input(&k, tfcl_as_complex(tfcl_flatten(b, first))).re;
  tfcl_value zero = tfcl_integer(body, TFCL_I32, 0);
  start = tfcl_load_tile(body, start, &zero);
  tfcl_value indices[] = {tfcl_own_indices(body, 0, 1),
                          tfcl_index_tile(body, zero, tile_side(tfcl_rows_of(a))),
                          tfcl_index_tile(body, start, width)};
  tfcl_value steps = steps_from(body, start, tfcl_run_time_size(body, diagonal), width);
  tfcl_reflections f =
      factor_panel(body, TFCL_MAP_PARTS(tfcl_load_tile, body, tensor, indices), start, steps, true);
  tfcl_pair_result(&k, f.packed, &f.packed);
  tfcl_pair_result(&k, f.t, &f.t);
  tfcl_end_pair_kernel(&k, TFCL_SHAPE(tfcl_count_of(a)), TFCL_SHAPE(1));
  if (!b->error) f.packed = TFCL_MAP_PARTS(tfcl_slice, b, f.packed, ROWS, 0, tfcl_rows_of(a));
  return f;
}

// (I - V T V^H) z, for the V in a packed panel whose diagonal starts at the row `first`.
static tfcl_complex reflect(tfcl_builder *b, tfcl_complex panel, tfcl_complex t, tfcl_value first,
                            tfcl_complex z) {
  tfcl_value row = tfcl_row_numbers(b, panel);
  tfcl_value top = tfcl_add(b, first, tfcl_column_numbers(b, panel));
  tfcl_complex v = tfcl_pair_or(b, tfcl_ne(b, row, top), panel, 1);
  v = tfcl_pair_or(b, tfcl_le(b, top, row), v, 0);
  tfcl_complex y = tfcl_matrix_product(b, t, tfcl_matrix_product(b, tfcl_adjoint(b, v), z));
  return tfcl_complex_sub(b, z, tfcl_matrix_product(b, v, y));
}

tfcl_reflections tfcl_householder(tfcl_builder *b, tfcl_complex a) {
  int64_t rows = tfcl_rows_of(a), columns = tfcl_columns_of(a), width = choose_width(a);
  int64_t diagonal = tfcl_min_i64(rows, columns), panels = tfcl_ceil_div(diagonal, width);
  a = tfcl_resize_matrices(b, a, rows, tfcl_round_up(columns, width));
  if (columns <= width) return factor_columns(b, a, tfcl_integer(b, TFCL_I32, 0), width, diagonal);

  tfcl_value number;
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_integer(b, TFCL_I32, panels), &number);
  tfcl_carried_pair packed = tfcl_carry_pair(b, &loop, a);
  tfcl_carried_pair t = tfcl_carry_pair(
      b, &loop, tfcl_scalar_matrices(b, a, TFCL_SHAPE(tfcl_count_of(a), panels * width, width), 0));
  tfcl_value first = tfcl_scaled(b, number, (double)width);
  tfcl_reflections panel = factor_columns(b, packed.current, first, width, diagonal);
  tfcl_complex next = reflect(b, panel.packed, tfcl_adjoint(b, panel.t), first, packed.current);
  // The mask keeps a NaN from what is finished.
  tfcl_value trailing = tfcl_and(b, tfcl_le(b, first, tfcl_row_numbers(b, a)),
                                 tfcl_le(b, first, tfcl_column_numbers(b, a)));
  next = tfcl_complex_select(b, trailing, next, packed.current);
  next = tfcl_complex_update_slice(b, next, panel.packed, (tfcl_value[]){NULL, NULL, first});
  tfcl_set_next_pair(b, &loop, packed, next);
  next = tfcl_complex_update_slice(b, t.current, panel.t, (tfcl_value[]){NULL, first, NULL});
  tfcl_set_next_pair(b, &loop, t, next);
  tfcl_end_tile_loop(b, &loop);
  return (tfcl_reflections){tfcl_final_pair(&loop, packed), tfcl_final_pair(&loop, t)};
}

tfcl_complex tfcl_upper_factor(tfcl_builder *b, const tfcl_reflections *f, int64_t rows,
                               int64_t columns) {
  tfcl_complex r = tfcl_resize_matrices(b, f->packed, rows, columns);
  return tfcl_pair_or(b, tfcl_le(b, tfcl_row_numbers(b, r), tfcl_column_numbers(b, r)), r, 0);
}

tfcl_complex tfcl_times_q(tfcl_builder *b, const tfcl_reflections *f, tfcl_complex z) {
  int64_t width = tfcl_columns_of(f->t), length = tfcl_rows_of(f->t);
  if (b->error) return z;
  if (tfcl_columns_of(f->packed) == width)
    return reflect(b, f->packed, f->t, tfcl_integer(b, TFCL_I32, 0), z);
  tfcl_value number;
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_integer(b, TFCL_I32, length / width), &number);
  tfcl_carried_pair product = tfcl_carry_pair(b, &loop, z);
  tfcl_value first =
      tfcl_sub(b, tfcl_integer(b, TFCL_I32, length - width), tfcl_scaled(b, number, (double)width));
  tfcl_complex panel = TFCL_MAP_PARTS(tfcl_slice_at, b, f->packed, COLUMNS, first, width);
  tfcl_complex t = TFCL_MAP_PARTS(tfcl_slice_at, b, f->t, ROWS, first, width);
  tfcl_set_next_pair(b, &loop, product, reflect(b, panel, t, first, product.current));
  tfcl_end_tile_loop(b, &loop);
  return tfcl_final_pair(&loop, product);
}
