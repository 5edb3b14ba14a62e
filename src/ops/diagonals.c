// diagonals.c: the diagonals and bands of matrices.
#include <string.h>

#include "ops/lib/indexing.h"

// Diagonals `k_min` to `k_max` of a matrix, where 0 is the main one. They are packed from the
// highest down, each in a row of `length`; shorter ones are aligned left or right.
typedef struct {
  int64_t k_min, k_max, rows, columns, length;
  bool upper_right, lower_right;  // Whether superdiagonals and subdiagonals are right-aligned.
} band;

static band get_band(tfcl_builder *b, const tfcl_args *args, int k_input) {
  const char *align = tfcl_attr_of(args, "align")->string;
  band d = {.upper_right = align && tfcl_starts_with(align, "RIGHT"),
            .lower_right = align && strstr(align, "_RIGHT")};
  if (k_input >= args->inputs) return d;
  tfcl_int_list k = tfcl_const_values(b, args->in[k_input]);
  bool valid = args->in[k_input]->shape.rank <= 1 && (k.count == 1 || k.count == 2);
  if (tfcl_require(b, valid && k.at[0] <= k.at[k.count - 1],
                   "k must be one diagonal, or the lowest and the highest"))
    d.k_min = k.at[0], d.k_max = k.at[k.count - 1];
  return d;
}

// Sets the matrix size from the last two axes of `shape`. Returns the packed diagonals' shape.
static tfcl_shape packed_shape(tfcl_builder *b, band *d, tfcl_shape shape) {
  if (!tfcl_require(b, shape.rank >= 2, "a matrix must have rank 2 or more")) return shape;
  d->columns = shape.dims[--shape.rank], d->rows = shape.dims[--shape.rank];
  d->length =
      tfcl_min_i64(d->rows + tfcl_min_i64(d->k_max, 0), d->columns - tfcl_max_i64(d->k_min, 0));
  if (d->k_min < d->k_max) tfcl_shape_add(&shape, d->k_max - d->k_min + 1);
  tfcl_shape_add(&shape, d->length);
  return shape;
}

static void require_k_in_range(tfcl_builder *b, const band *d) {
  tfcl_require(b, (!d->k_min || d->k_min > -d->rows) && (!d->k_max || d->k_max < d->columns),
               "k lies outside the matrix");
}

// The padding before diagonal `k` in its packed row.
static tfcl_value left_padding(tfcl_builder *b, const band *d, tfcl_value k) {
  tfcl_value zero = tfcl_number(b, k, 0);
  tfcl_value length = tfcl_min(b, tfcl_plus(b, tfcl_min(b, k, zero), (double)d->rows),
                               tfcl_plus(b, tfcl_neg(b, tfcl_max(b, k, zero)), (double)d->columns));
  tfcl_value slack = tfcl_sub(b, tfcl_integer(b, TFCL_I32, d->length), length);
  tfcl_value upper = tfcl_where_else(b, tfcl_le(b, zero, k), tfcl_number(b, k, d->upper_right), 1);
  tfcl_value lower = tfcl_where_else(b, tfcl_le(b, k, zero), tfcl_number(b, k, d->lower_right), 1);
  return tfcl_mul(b, slack, tfcl_mul(b, upper, lower));
}

// Gathers from the last `axes` axes of `x`: one row, or a matrix.
static tfcl_value take_flat(tfcl_builder *b, tfcl_value x, int64_t axes, tfcl_value row,
                            tfcl_value column) {
  if (b->error) return x;
  tfcl_shape shape = tfcl_collapse(&x->shape, x->shape.rank - axes, x->shape.rank);
  tfcl_dtype type = tfcl_index_type(shape.dims[shape.rank - 1]);
  row = tfcl_scaled(b, tfcl_convert(b, row, type), (double)x->shape.dims[x->shape.rank - 1]);
  tfcl_value positions = tfcl_add(b, row, tfcl_convert(b, column, type));
  return tfcl_take(b, tfcl_reshape(b, x, shape), positions, shape.rank - 1, 0);
}

static tfcl_value set_band(tfcl_builder *b, band *spec, tfcl_value matrix, tfcl_value diagonals) {
  tfcl_require_shape(b, diagonals, packed_shape(b, spec, matrix->shape), "the diagonals");
  const band d = *spec;
  tfcl_shape plane = TFCL_SHAPE(d.rows, d.columns);
  tfcl_value row = tfcl_iota(b, TFCL_I32, plane, 0), column = tfcl_iota(b, TFCL_I32, plane, 1);
  tfcl_value k = tfcl_sub(b, column, row), i = tfcl_sub(b, tfcl_integer(b, TFCL_I32, d.k_max), k);
  tfcl_value j = tfcl_add(b, tfcl_min(b, row, column), left_padding(b, &d, k));
  tfcl_value values = take_flat(b, diagonals, 1 + (d.k_min < d.k_max), i, j);
  return tfcl_select(b, tfcl_in_range(b, i, d.k_max - d.k_min + 1), values, matrix);
}

static tfcl_value matrix_set_diag(tfcl_builder *b, const tfcl_args *args) {
  band d = get_band(b, args, 2);
  tfcl_value y = set_band(b, &d, args->in[0], args->in[1]);
  require_k_in_range(b, &d);
  return y;
}

static tfcl_value padding_value(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value last = args->in[args->inputs - 1];
  if (args->inputs == 1) return tfcl_number(b, last, 0);
  tfcl_require_rank(b, last, 0, "padding_value");
  return last;
}

// A size of -1 means the smallest that fits. If both are -1, the matrix is square.
static tfcl_value matrix_diag(tfcl_builder *b, const tfcl_args *args) {
  band d = get_band(b, args, 1);
  tfcl_shape shape = args->in[0]->shape;
  if (!tfcl_require(b, shape.rank > (d.k_min < d.k_max), "the diagonals have too few axes"))
    return args->in[0];
  int64_t length = shape.dims[shape.rank - 1], sizes[2] = {-1, -1};
  int64_t min[2] = {length - tfcl_min_i64(d.k_max, 0), length + tfcl_max_i64(d.k_min, 0)};
  for (int k = 0; k < 2 && args->inputs > 1; k++)
    sizes[k] = tfcl_const_int(b, args->in[2 + k], "a size");
  if (sizes[0] == -1 && sizes[1] == -1) min[0] = min[1] = tfcl_max_i64(min[0], min[1]);
  shape.rank -= 1 + (d.k_min < d.k_max);
  for (int k = 0; k < 2; k++) tfcl_shape_add(&shape, sizes[k] == -1 ? min[k] : sizes[k]);
  return set_band(b, &d, tfcl_broadcast(b, padding_value(b, args), shape), args->in[0]);
}

static tfcl_value matrix_diag_part(tfcl_builder *b, const tfcl_args *args) {
  band d = get_band(b, args, 1);
  tfcl_shape shape = packed_shape(b, &d, args->in[0]->shape),
             packed = TFCL_SHAPE(d.k_max - d.k_min + 1, d.length);
  require_k_in_range(b, &d);
  tfcl_value k = tfcl_sub(b, tfcl_integer(b, TFCL_I32, d.k_max), tfcl_iota(b, TFCL_I32, packed, 0));
  tfcl_value position = tfcl_sub(b, tfcl_iota(b, TFCL_I32, packed, 1), left_padding(b, &d, k));
  tfcl_value column = tfcl_add(b, position, tfcl_max(b, k, tfcl_number(b, k, 0))),
             row = tfcl_sub(b, column, k);
  tfcl_value valid =
      tfcl_and(b, tfcl_in_range(b, row, d.rows), tfcl_in_range(b, column, d.columns));
  tfcl_value values = take_flat(b, args->in[0], 2, row, column);
  return tfcl_reshape(b, tfcl_select(b, valid, values, padding_value(b, args)), shape);
}

static tfcl_value band_part(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  int64_t rank = x->shape.rank;
  if (!tfcl_require_min_rank(b, x, 2, "the input")) return x;
  tfcl_shape plane = TFCL_SHAPE(x->shape.dims[rank - 2], x->shape.dims[rank - 1]);
  for (int side = 0; side < 2; side++) {  // A negative width keeps the whole triangle.
    tfcl_require_rank(b, args->in[1 + side], 0, "a band's width");
    tfcl_value limit = tfcl_convert(b, args->in[1 + side], TFCL_I64);
    tfcl_assert(b, tfcl_le(b, limit, tfcl_integer(b, TFCL_I64, plane.dims[side])), limit,
                TFCL_INVALID_ARGUMENT, "%s is {}, and must be at most %" PRId64,
                side ? "num_upper" : "num_lower", plane.dims[side]);
    tfcl_value width = tfcl_convert(b, tfcl_clip(b, args->in[1 + side], -1, INT32_MAX), TFCL_I32);
    width = tfcl_where_else(b, tfcl_le(b, tfcl_number(b, width, 0), width), width, INT32_MAX);
    tfcl_value distance =
        tfcl_sub(b, tfcl_iota(b, TFCL_I32, plane, side), tfcl_iota(b, TFCL_I32, plane, !side));
    x = tfcl_where_else(b, tfcl_le(b, distance, width), x, 0);
  }
  return x;
}

// Diag and DiagPart treat the first half of the axes as rows, and the second half as columns.
static tfcl_value diag(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_require(b, x->shape.rank >= 1, "the diagonal must have rank 1 or more");
  tfcl_shape square = TFCL_SHAPE(tfcl_size(x), tfcl_size(x)), shape = x->shape;
  tfcl_shape_extend(&shape, &x->shape, 0, x->shape.rank);
  tfcl_value eye = tfcl_eq(b, tfcl_iota(b, TFCL_I32, square, 0), tfcl_iota(b, TFCL_I32, square, 1));
  return tfcl_reshape(b, tfcl_where_else(b, eye, tfcl_flatten(b, x), 0), shape);
}

static tfcl_value diag_part(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_shape half = x->shape;
  half.rank /= 2;
  tfcl_shape twice = half;
  tfcl_shape_extend(&twice, &half, 0, half.rank);
  tfcl_require_shape(b, x, twice, "the input");
  int64_t size = tfcl_elements(&half);
  tfcl_view_attrs diagonal = {.step = {size + 1}};
  return tfcl_reshape(b, tfcl_view(b, tfcl_flatten(b, x), TFCL_SHAPE(size), diagonal), half);
}

enum { K_ROWS_COLS = TFCL_ARG(1) | TFCL_ARG(2) | TFCL_ARG(3) };

const tfcl_op_def tfcl_diagonal_ops[] = {
    {"Diag", diag, TFCL_ADDITIVE},
    {"DiagPart", diag_part, TFCL_ADDITIVE},
    {"MatrixBandPart", band_part, TFCL_MOVABLE},
    {"MatrixDiag", matrix_diag, TFCL_MOVABLE},
    {"MatrixDiagV2", matrix_diag, TFCL_MOVABLE, .const_args = K_ROWS_COLS},
    {"MatrixDiagV3", matrix_diag, TFCL_MOVABLE, .const_args = K_ROWS_COLS},
    {"MatrixDiagPart", matrix_diag_part, TFCL_MOVABLE},
    {"MatrixDiagPartV2", matrix_diag_part, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"MatrixDiagPartV3", matrix_diag_part, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"MatrixSetDiag", matrix_set_diag, TFCL_MOVABLE},
    {"MatrixSetDiagV2", matrix_set_diag, TFCL_MOVABLE, .const_args = TFCL_ARG(2)},
    {"MatrixSetDiagV3", matrix_set_diag, TFCL_MOVABLE, .const_args = TFCL_ARG(2)},
    {0},
};
