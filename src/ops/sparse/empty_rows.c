// empty_rows.c: gives each empty row of a sparse or ragged tensor one entry, and the gradient.
#include "ops/sparse/entries.h"

enum { SPARSE, RAGGED };

typedef struct {
  tfcl_value indices, rows;  // A ragged tensor's row ids are a matrix of one column.
  tfcl_value sizes, empty;   // Per row.
} row_layout;

static row_layout layout_of(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0], dense_shape = args->in[2];
  if (args->def->variant == RAGGED) {
    tfcl_require(b, dense_shape->shape.rank == 0, "nrows must be a scalar");
    tfcl_require(b, indices->shape.rank == 1, "value_rowids must be a vector");
    indices = tfcl_reshape(b, indices, TFCL_SHAPE(tfcl_size(indices), 1));
    dense_shape = tfcl_flatten(b, dense_shape);
  }
  tfcl_require_sparse(b, indices, args->in[1], dense_shape);
  tfcl_require(b, args->in[3]->shape.rank == 0, "default_value must be a scalar");
  tfcl_require(b, tfcl_size(dense_shape), "Dense shape cannot be empty");
  int64_t count = tfcl_const_int(b, tfcl_element(b, dense_shape, 0), "the number of rows");
  if (!tfcl_require(b, count >= 0, "the number of rows is negative"))
    return (row_layout){indices, indices, indices, indices};
  tfcl_value rows = tfcl_column(b, indices, 0), sizes = tfcl_histogram(b, rows, count);
  return (row_layout){indices, rows, sizes, tfcl_eq(b, sizes, tfcl_number(b, sizes, 0))};
}

// How many rows are empty, and how many entries have an earlier row than the one before them.
static tfcl_value survey_rows(tfcl_builder *b, const tfcl_args *args) {
  row_layout l = layout_of(b, args);
  if (b->error) return args->in[0];
  tfcl_assert_entries(b, tfcl_in_range(b, l.rows, tfcl_size(l.sizes)),
                      "indices({}, 0) is invalid: the tensor has no such row");
  tfcl_value descents = tfcl_lt(b, l.rows, tfcl_previous(b, l.rows, 0));
  tfcl_value counts[] = {l.empty, descents};
  for (int k = 0; k < 2; k++) counts[k] = tfcl_convert(b, tfcl_count_true(b, counts[k]), TFCL_I64);
  return tfcl_stack(b, counts, 2, 0);
}

// Writes `x`, one per entry or row, at distinct positions of a vector.
static tfcl_value place(tfcl_builder *b, tfcl_value into, tfcl_value positions, tfcl_value x) {
  return tfcl_put_with(b, TFCL_REPLACE, into, positions, x, TFCL_NO_DUPLICATES);
}

// Sets output 3, where each entry goes. Returns what each of `total` positions gets: the number of
// an entry, or for the filler of row r, ~r.
static tfcl_value find_sources(tfcl_builder *b, const tfcl_args *args, const row_layout *l,
                               int64_t total, bool sorted) {
  tfcl_value entries = tfcl_iota(b, TFCL_I32, l->rows->shape, 0);
  tfcl_value order = sorted ? entries : tfcl_order_of(b, l->rows);
  tfcl_value counts[] = {tfcl_convert(b, l->empty, TFCL_I32), l->sizes};
  tfcl_value sums = tfcl_scan(b, TFCL_ADD, tfcl_stack(b, counts, 2, 0), 1);
  tfcl_value fillers = tfcl_index_axis(b, sums, 0, 0);
  tfcl_value last_of_row = tfcl_plus(b, tfcl_add(b, fillers, tfcl_index_axis(b, sums, 0, 1)), -1);
  tfcl_value rows = sorted ? l->rows : tfcl_rows_at(b, l->rows, order);
  tfcl_value positions = tfcl_add(b, entries, tfcl_rows_at(b, fillers, rows));
  args->out[3] =
      sorted ? positions : place(b, tfcl_zeros(b, TFCL_I32, order->shape), order, positions);
  // An entry then replaces the filler of each row that is not empty.
  tfcl_value sources = place(b, tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(total)), last_of_row,
                             tfcl_not(b, tfcl_iota(b, TFCL_I32, l->sizes->shape, 0)));
  return place(b, sources, positions, order);
}

// The result is ordered by rows, and within a row as the input is.
static tfcl_value fill_empty_rows(tfcl_builder *b, const tfcl_args *args) {
  row_layout l = layout_of(b, args);
  const int64_t *survey = tfcl_const_list(b, args->in[4], 2, "the counts");
  if (b->error) return args->in[0];
  args->out[2] = l.empty;
  if (!survey[0] && !survey[1]) {
    args->out[1] = args->in[1];
    args->out[2] = tfcl_zeros(b, TFCL_BOOL, l.empty->shape);
    args->out[3] = tfcl_iota(b, TFCL_I64, l.rows->shape, 0);
    return args->in[0];
  }
  tfcl_value sources = find_sources(b, args, &l, tfcl_size(l.rows) + survey[0], !survey[1]);
  tfcl_value is_filler = tfcl_lt(b, sources, tfcl_number(b, sources, 0));
  args->out[1] = tfcl_select(b, is_filler, args->in[3], tfcl_rows_at(b, args->in[1], sources));
  int64_t rank = l.indices->shape.dims[1];
  tfcl_value *columns = TFCL_NEW(b->arena, tfcl_value, rank);
  for (int64_t d = 0; d < rank; d++) {
    tfcl_value filler = d ? tfcl_number(b, sources, 0) : tfcl_not(b, sources);
    columns[d] = tfcl_select(b, is_filler, tfcl_convert(b, filler, TFCL_I64),
                             tfcl_rows_at(b, tfcl_column(b, l.indices, d), sources));
  }
  return args->def->variant == RAGGED ? columns[0] : tfcl_stack(b, columns, (int)rank, 1);
}

static tfcl_value fill_empty_rows_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value positions = args->in[0], dy = args->in[1];
  tfcl_require(b, positions->shape.rank == 1, "reverse_index_map must be a vector");
  if (!tfcl_require(b, dy->shape.rank == 1, "grad_values must be a vector")) return dy;
  tfcl_assert(b, tfcl_in_range(b, positions, tfcl_size(dy)), positions, TFCL_INVALID_ARGUMENT,
              "Elements in reverse index must be in [0, %" PRId64 "), and one is {}",
              tfcl_size(dy));
  tfcl_value is_entry = tfcl_convert(b, tfcl_histogram(b, positions, tfcl_size(dy)), TFCL_BOOL);
  args->out[1] = tfcl_reduce(b, TFCL_ADD, tfcl_where_else(b, tfcl_not(b, is_entry), dy, 0), 1);
  return tfcl_rows_at(b, dy, positions);
}

const tfcl_op_def tfcl_empty_row_ops[] = {
    {"SparseFillEmptyRows", fill_empty_rows, TFCL_MOVABLE, SPARSE, TFCL_ARG(2),
     .shape_fn = survey_rows, .host_types = TFCL_MOVABLE},
    {"RaggedFillEmptyRows", fill_empty_rows, TFCL_MOVABLE, RAGGED, TFCL_ARG(2),
     .shape_fn = survey_rows, .host_types = TFCL_MOVABLE},
    {"SparseFillEmptyRowsGrad", fill_empty_rows_grad, TFCL_ADDITIVE, .host_types = TFCL_ADDITIVE},
    {"RaggedFillEmptyRowsGrad", fill_empty_rows_grad, TFCL_ADDITIVE, .host_types = TFCL_ADDITIVE},
    {0},
};
