// householder.c: factors a panel one column at a time, and applies its reflections to the other
// columns with dots. A panel that fits in a work-group's registers takes one launch, and a
// taller one two for each column.
#include "ops/linalg/householder.h"

#include "ops/lib/pair_kernel.h"

enum { MIN_SIDE = 4, MAX_WIDTH = 32, MAX_TILE_BYTES = 32768 };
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
  tfcl_complex scale = tfcl_complex_reciprocal(b, gap);
  return (reflection){tfcl_select(b, reflects, beta, alpha.re), tfcl_pair_or(b, reflects, tau, 0),
                      tfcl_pair_or(b, reflects, scale, 0)};
}

static tfcl_complex sum_along(tfcl_builder *b, tfcl_complex z, int axis) {
  tfcl_shape shape = tfcl_with_size(z.re->shape, axis, 1);
  z = tfcl_complex_reduce(b, TFCL_ADD, z, 1U << axis);
  return TFCL_MAP_PARTS(tfcl_reshape, b, z, shape);
}

static tfcl_complex column_of(tfcl_builder *b, tfcl_complex z, tfcl_value j) {
  return TFCL_MAP_PARTS(tfcl_line_of, b, z, COLUMNS, j);
}

// What a reflection needs of a whole panel. Those of its chunks of rows add up to them.
typedef struct {
  tfcl_complex head;      // The row of the column's diagonal element.
  tfcl_complex products;  // Of the column's adjoint and each column, below that row.
} column_sums;

// In these two, column `j` has its diagonal element in the row `top`, which a chunk may lack.

static column_sums sum_column(tfcl_builder *b, tfcl_complex panel, tfcl_value j, tfcl_value top) {
  tfcl_complex products = tfcl_complex_mul(b, tfcl_conj(b, column_of(b, panel, j)), panel);
  products = tfcl_pair_or(b, tfcl_lt(b, top, tfcl_row_numbers(b, panel)), products, 0);
  products = sum_along(b, products, ROWS);
  return (column_sums){TFCL_MAP_PARTS(tfcl_line_of, b, panel, ROWS, top), products};
}

// Reflects the column and those after it, and extends T.
static tfcl_reflections reflect_column(tfcl_builder *b, tfcl_reflections f, column_sums sums,
                                       tfcl_value j, tfcl_value top) {
  tfcl_complex panel = f.packed;
  tfcl_value row = tfcl_row_numbers(b, panel), column = tfcl_column_numbers(b, panel);
  tfcl_value below = tfcl_lt(b, top, row), is_own = tfcl_eq(b, column, j);
  tfcl_value tail = tfcl_line_of(b, sums.products.re, COLUMNS, j);
  reflection h = reflection_of(b, column_of(b, sums.head, j), tail);

  // v^H times the panel. Before column j, that is times the earlier reflections' vectors.
  tfcl_complex y = tfcl_complex_mul(b, tfcl_conj(b, h.scale), sums.products);
  y = tfcl_complex_add(b, sums.head, y);
  tfcl_complex v = tfcl_complex_mul(b, column_of(b, panel, j), h.scale);
  v = tfcl_pair_or(b, below, v, 1);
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

static int64_t tile_side(int64_t size) {
  return tfcl_power_of_two_from(tfcl_max_i64(size, MIN_SIDE));
}

// The most rows that a tile of this width may have.
static int64_t tile_capacity(tfcl_complex a, int64_t width) {
  return MAX_TILE_BYTES / tfcl_element_bytes(a) / width;
}

// Narrower panels mean more passes over the matrix, which is cheaper than launches for each column.
static int64_t choose_width(tfcl_complex a) {
  int64_t width = tfcl_min_i64(tile_side(tfcl_columns_of(a)), MAX_WIDTH), rows = tfcl_rows_of(a);
  bool narrows = rows > tile_capacity(a, width) && rows <= tile_capacity(a, MAX_WIDTH / 2);
  return narrows ? MAX_WIDTH / 2 : width;
}

// The place of a panel in its matrix, as int32 scalars.
typedef struct {
  tfcl_value first;     // Its first column.
  tfcl_value diagonal;  // The length of the matrix's diagonal.
} position;

static tfcl_loop begin_columns(tfcl_builder *b, position at, int64_t width, tfcl_value *j) {
  tfcl_value count = tfcl_sub(b, at.diagonal, at.first);
  return tfcl_begin_tile_loop(b, tfcl_min(b, count, tfcl_integer(b, TFCL_I32, width)), j);
}

// Makes `z` an input, and loads `rows` rows and `width` columns of the tile's matrix.
static tfcl_complex load_box(tfcl_pair_kernel *k, tfcl_complex z, tfcl_value row, int64_t rows,
                             tfcl_value column, int64_t width) {
  tfcl_builder *body = &k->body;
  tfcl_value indices[] = {tfcl_own_indices(body, 0, 1), tfcl_index_tile(body, row, rows),
                          tfcl_index_tile(body, column, width)};
  z = tfcl_pair_input(k, z);
  return TFCL_MAP_PARTS(tfcl_load_tile, body, z, indices);
}

// Adds a result of which each tile has its own: [count, tiles, rows, width].
static void add_per_tile(tfcl_pair_kernel *k, tfcl_complex tile, tfcl_complex *output) {
  tfcl_shape shape = tfcl_with_axis(&tile.re->shape, 0, 1);
  tfcl_pair_result(k, TFCL_MAP_PARTS(tfcl_reshape, &k->body, tile, shape), output);
}

// The matrices of such a result, one above the other.
static tfcl_complex join_tiles(tfcl_builder *b, tfcl_complex z) {
  return b->error ? z : TFCL_MAP_PARTS(tfcl_reshape, b, z, tfcl_collapse(&z.re->shape, 1, 3));
}

static tfcl_reflections factor_in_tile(tfcl_builder *b, tfcl_complex a, position at,
                                       int64_t width) {
  int64_t rows = tile_side(tfcl_rows_of(a));
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "householder");
  tfcl_builder *body = &k.body;
  at.first = tfcl_scalar_input(&k, at.first), at.diagonal = tfcl_scalar_input(&k, at.diagonal);
  tfcl_complex panel = load_box(&k, a, tfcl_integer(body, TFCL_I32, 0), rows, at.first, width);
  tfcl_complex zeros = tfcl_scalar_matrices(body, a, TFCL_SHAPE(1, width, width), 0);
  tfcl_value j;
  tfcl_loop loop = begin_columns(body, at, width, &j);
  tfcl_carried_pair packed = tfcl_carry_pair(body, &loop, panel);
  tfcl_carried_pair t = tfcl_carry_pair(body, &loop, zeros);
  tfcl_value top = tfcl_add(body, at.first, j);
  tfcl_reflections f = {packed.current, t.current};
  f = reflect_column(body, f, sum_column(body, f.packed, j, top), j, top);
  tfcl_set_next_pair(body, &loop, packed, f.packed);
  tfcl_set_next_pair(body, &loop, t, f.t);
  tfcl_end_tile_loop(body, &loop);
  tfcl_pair_result(&k, tfcl_final_pair(&loop, packed), &f.packed);
  add_per_tile(&k, tfcl_final_pair(&loop, t), &f.t);
  tfcl_end_pair_kernel(&k, TFCL_SHAPE(tfcl_count_of(a), tfcl_rows_of(a)), TFCL_SHAPE(1, rows));
  return (tfcl_reflections){f.packed, join_tiles(b, f.t)};
}

// Both sums as the two rows of a matrix, so that one reduction adds up those of the chunks.
static tfcl_complex stack_sums(tfcl_builder *b, column_sums sums) {
  tfcl_value second = tfcl_iota(b, TFCL_I32, TFCL_SHAPE(1, 2, 1), ROWS);
  return tfcl_complex_select(b, tfcl_convert(b, second, TFCL_BOOL), sums.products, sums.head);
}

// What passes from one column to the next, if a tile takes each chunk of rows. Every chunk computes
// T and the next column's number, which spares launches for them.
enum { PANEL, T, SUMS, NUMBER, CHUNK_STATE };

static void reflect_chunks(tfcl_builder *b, tfcl_complex *state, tfcl_value first, int64_t rows) {
  int64_t width = tfcl_columns_of(state[PANEL]);
  tfcl_shape extents = TFCL_SHAPE(tfcl_count_of(state[PANEL]), tfcl_rows_of(state[PANEL]));
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "householder_chunks");
  tfcl_builder *body = &k.body;
  tfcl_value zero = tfcl_integer(body, TFCL_I32, 0), one = tfcl_integer(body, TFCL_I32, 1);
  tfcl_value start = tfcl_scaled(body, tfcl_program_id(body, 1), (double)rows);
  tfcl_value j = tfcl_scalar_input(&k, state[NUMBER].re);
  tfcl_value top = tfcl_sub(body, tfcl_add(body, tfcl_scalar_input(&k, first), j), start);
  tfcl_reflections f = {load_box(&k, state[PANEL], start, rows, zero, width)};
  f.t = load_box(&k, state[T], zero, width, zero, width);
  column_sums sums = {load_box(&k, state[SUMS], zero, 1, zero, width)};
  sums.products = load_box(&k, state[SUMS], one, 1, zero, width);
  f = reflect_column(body, f, sums, j, top);
  j = tfcl_add(body, j, one);
  sums = sum_column(body, f.packed, j, tfcl_add(body, top, one));
  tfcl_pair_result(&k, f.packed, &state[PANEL]);
  add_per_tile(&k, f.t, &state[T]);
  add_per_tile(&k, stack_sums(body, sums), &state[SUMS]);
  tfcl_pair_result(&k, tfcl_as_complex(tfcl_reshape(body, j, TFCL_SHAPE(1, 1))), &state[NUMBER]);
  tfcl_end_pair_kernel(&k, extents, TFCL_SHAPE(1, rows));
  state[T] = join_tiles(b, state[T]);
  if (!b->error) state[SUMS] = tfcl_complex_reduce(b, TFCL_ADD, state[SUMS], 1 << 1);
}

static tfcl_reflections factor_in_chunks(tfcl_builder *b, tfcl_complex a, position at,
                                         int64_t width) {
  int64_t count = tfcl_count_of(a), rows = tile_capacity(a, width) / 2;
  int64_t chunks = tfcl_ceil_div(tfcl_rows_of(a), rows);
  tfcl_value j = tfcl_integer(b, TFCL_I32, 0);
  tfcl_complex state[CHUNK_STATE] = {TFCL_MAP_PARTS(tfcl_slice_at, b, a, COLUMNS, at.first, width)};
  state[T] = tfcl_scalar_matrices(b, a, TFCL_SHAPE(count, chunks * width, width), 0);
  state[SUMS] = stack_sums(b, sum_column(b, state[PANEL], j, at.first));
  state[NUMBER].re = tfcl_broadcast(b, j, TFCL_SHAPE(count, chunks));
  tfcl_loop loop = begin_columns(b, at, width, &j);
  tfcl_carried_pair carried[CHUNK_STATE];
  for (int i = 0; i < CHUNK_STATE; i++)
    carried[i] = tfcl_carry_pair(b, &loop, state[i]), state[i] = carried[i].current;
  reflect_chunks(b, state, at.first, rows);
  for (int i = 0; i < CHUNK_STATE; i++) tfcl_set_next_pair(b, &loop, carried[i], state[i]);
  tfcl_end_tile_loop(b, &loop);
  tfcl_complex t = tfcl_final_pair(&loop, carried[T]);
  return (tfcl_reflections){tfcl_final_pair(&loop, carried[PANEL]),
                            TFCL_MAP_PARTS(tfcl_slice, b, t, ROWS, 0, width)};
}

// Factors the columns of `a` from `first` on. Its diagonal has `diagonal` elements.
static tfcl_reflections factor_panel(tfcl_builder *b, tfcl_complex a, tfcl_value first,
                                     int64_t width, int64_t diagonal) {
  position at = {first, tfcl_integer(b, TFCL_I32, diagonal)};
  bool fits = tfcl_rows_of(a) <= tile_capacity(a, width);
  return (fits ? factor_in_tile : factor_in_chunks)(b, a, at, width);
}

// (I - V T V^H) z, for the V in a packed panel whose diagonal starts at the row `first`.
static tfcl_complex reflect(tfcl_builder *b, tfcl_complex panel, tfcl_complex t, tfcl_value first,
                            tfcl_complex z) {
  tfcl_value row = tfcl_iota(b, TFCL_I32, panel.re->shape, ROWS);
  tfcl_value top = tfcl_add(b, first, tfcl_iota(b, TFCL_I32, panel.re->shape, COLUMNS));
  tfcl_complex unit = tfcl_as_complex(tfcl_convert(b, tfcl_eq(b, row, top), panel.re->dtype));
  tfcl_complex v = tfcl_complex_select(b, tfcl_lt(b, top, row), panel, unit);
  tfcl_complex y = tfcl_matrix_product(b, t, tfcl_matrix_product(b, tfcl_adjoint(b, v), z));
  return tfcl_complex_sub(b, z, tfcl_matrix_product(b, v, y));
}

tfcl_reflections tfcl_householder(tfcl_builder *b, tfcl_complex a) {
  int64_t rows = tfcl_rows_of(a), columns = tfcl_columns_of(a), width = choose_width(a);
  int64_t diagonal = tfcl_min_i64(rows, columns), panels = tfcl_ceil_div(diagonal, width);
  a = tfcl_resize_matrices(b, a, rows, tfcl_round_up(columns, width));
  if (columns <= width) return factor_panel(b, a, tfcl_integer(b, TFCL_I32, 0), width, diagonal);

  tfcl_value number;
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_integer(b, TFCL_I32, panels), &number);
  tfcl_carried_pair packed = tfcl_carry_pair(b, &loop, a);
  tfcl_carried_pair t = tfcl_carry_pair(
      b, &loop, tfcl_scalar_matrices(b, a, TFCL_SHAPE(tfcl_count_of(a), panels * width, width), 0));
  tfcl_value first = tfcl_scaled(b, number, (double)width);
  tfcl_reflections panel = factor_panel(b, packed.current, first, width, diagonal);
  tfcl_complex next = reflect(b, panel.packed, tfcl_adjoint(b, panel.t), first, packed.current);
  // The mask keeps a NaN from what is finished.
  tfcl_value row = tfcl_iota(b, TFCL_I32, a.re->shape, ROWS);
  tfcl_value right = tfcl_le(b, first, tfcl_iota(b, TFCL_I32, a.re->shape, COLUMNS));
  next = tfcl_complex_select(b, tfcl_and(b, right, tfcl_le(b, first, row)), next, packed.current);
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
