// indexing.c: gather and scatter. Both see the operand as a matrix: the axes that are indexed or
// taken in part number its rows, and those that are taken whole lie along each row.
#include "ops/lib/indexing.h"

#include "stablehlo/lower/lowering.h"

// The two ops' names for the same things.
typedef struct {
  const char *window, *dropped, *operand_batch, *index_batch, *map;
} vocabulary;

static const vocabulary of_gather = {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                     "start_indices_batching_dims", "start_index_map"};
static const vocabulary of_scatter = {"update_window_dims", "inserted_window_dims",
                                      "input_batching_dims", "scatter_indices_batching_dims",
                                      "scatter_dims_to_operand_dims"};

// The `slices` are a gather's result or a scatter's updates.
typedef struct {
  tfcl_shape operand;
  tfcl_value indices;  // [batch.., coordinates].
  int64_t batch_rank, slices_rank;
  uint32_t window_axes;  // Of the slices.
  // Per axis of the operand, or -1: its axis in the slices, its coordinate, and its batch axis.
  int64_t window[TFCL_MAX_RANK], coordinate[TFCL_MAX_RANK], batch[TFCL_MAX_RANK];

  int64_t sizes[TFCL_MAX_RANK];                    // Of a slice. The rest follows from them.
  int64_t operand_order[TFCL_MAX_RANK], row_axes;  // Those that number the rows come first.
  int64_t slices_order[TFCL_MAX_RANK];             // The batch, and the window as in the above.
  tfcl_shape rows;                                 // The slices' axes that number rows.
} layout;

static void read_batches(tfcl_builder *b, const tfcl_hlo_use *u, const vocabulary *v,
                         tfcl_int_list axes, tfcl_value indices, int64_t vector_axis, layout *l) {
  uint32_t seen = 1U << vector_axis;
  tfcl_int_list partners = tfcl_hlo_axes(b, u, v->index_batch, indices->shape.rank, &seen);
  tfcl_require(b, partners.count == axes.count, "%s and %s differ in length", v->operand_batch,
               v->index_batch);
  for (int i = 0; i < axes.count && !b->error; i++) {
    tfcl_require(b, l->operand.dims[axes.at[i]] == indices->shape.dims[partners.at[i]],
                 "the batches differ");
    l->batch[axes.at[i]] = partners.at[i] - (partners.at[i] > vector_axis);
  }
}

static bool read_layout(tfcl_builder *b, const tfcl_hlo_use *u, const vocabulary *v,
                        tfcl_value indices, int64_t slices_rank, layout *l) {
  *l = (layout){u->args.in[0]->shape, .slices_rank = slices_rank};
  int64_t rank = l->operand.rank,
          vector_axis = tfcl_hlo_numbers(b, u, "index_vector_dim", 1, 0, 0)[0];
  if (!tfcl_require(b, vector_axis <= indices->shape.rank,
                    "index_vector_dim is beyond the indices' rank"))
    return false;
  if (vector_axis == indices->shape.rank)
    indices = tfcl_reshape(b, indices, tfcl_with_axis(&indices->shape, vector_axis, 1));
  l->batch_rank = indices->shape.rank - 1;
  l->indices = tfcl_move_axis(b, indices, vector_axis, l->batch_rank);
  for (int d = 0; d < TFCL_MAX_RANK; d++) l->window[d] = l->coordinate[d] = l->batch[d] = -1;

  uint32_t dropped = 0;
  tfcl_int_list batch = tfcl_hlo_axes(b, u, v->operand_batch, rank, &dropped);
  tfcl_int_list map = tfcl_hlo_axes(b, u, v->map, rank, &(uint32_t){dropped});
  tfcl_hlo_axes(b, u, v->dropped, rank, &dropped);
  tfcl_int_list window = tfcl_hlo_axes(b, u, v->window, slices_rank, &l->window_axes);
  read_batches(b, u, v, batch, indices, vector_axis, l);
  if (b->error) return false;
  tfcl_require(b, map.count == l->indices->shape.dims[l->batch_rank],
               "%s needs an entry for each coordinate", v->map);
  if (!tfcl_require(b,
                    window.count + __builtin_popcount(dropped) == rank &&
                        window.count + l->batch_rank == slices_rank,
                    "%s does not fit the ranks", v->window))
    return false;
  for (int i = 0; i < map.count; i++) l->coordinate[map.at[i]] = i;
  for (int d = 0, next = 0; d < rank; d++)
    if (!tfcl_has_bit(dropped, d)) l->window[d] = window.at[next++];
  return true;
}

static bool numbers_rows(const layout *l, int d) {
  return l->window[d] < 0 || l->coordinate[d] >= 0 || l->sizes[d] != l->operand.dims[d];
}

static bool order_axes(tfcl_builder *b, layout *l) {
  int64_t placed = 0, listed = 0;
  l->rows = tfcl_without_axis(&l->indices->shape, l->batch_rank);
  for (int d = 0; d < l->slices_rank; d++)
    if (!tfcl_has_bit(l->window_axes, d)) l->slices_order[listed++] = d;
  for (int whole = 0; whole < 2; whole++) {
    for (int d = 0; d < l->operand.rank; d++) {
      if (numbers_rows(l, d) == whole) continue;
      tfcl_require(b, l->sizes[d] <= (l->window[d] < 0 ? 1 : l->operand.dims[d]),
                   "the slices are too large on axis %d", d);
      l->operand_order[placed++] = d;
      if (l->window[d] >= 0) l->slices_order[listed++] = l->window[d];
      if (l->window[d] >= 0 && !whole) tfcl_shape_add(&l->rows, l->sizes[d]);
    }
    if (!whole) l->row_axes = placed;
  }
  return !b->error;
}

// The row of each slice's element. A gather moves a slice inside the operand; for a scatter, what
// lies outside has the row -1.
static tfcl_value find_rows(tfcl_builder *b, const layout *l, bool gathers) {
  tfcl_value row = tfcl_zeros(b, TFCL_I64, l->rows), valid = tfcl_integer(b, TFCL_BOOL, true);
  tfcl_shape of_starts = l->rows;
  for (int64_t d = l->batch_rank; d < of_starts.rank; d++) of_starts.dims[d] = 1;
  for (int64_t i = 0, offset_axis = l->batch_rank; i < l->row_axes; i++) {
    int64_t d = l->operand_order[i], size = l->operand.dims[d];
    int64_t along = l->window[d] >= 0 ? offset_axis++ : l->batch[d];
    tfcl_value at = along < 0 ? NULL : tfcl_iota(b, TFCL_I64, l->rows, along);
    if (l->coordinate[d] >= 0) {
      tfcl_value start = tfcl_reshape(
          b, tfcl_index_axis(b, l->indices, l->batch_rank, l->coordinate[d]), of_starts);
      start = gathers ? tfcl_hlo_clamped(b, start, 0, size - tfcl_max_i64(l->sizes[d], 1))
                      : tfcl_hlo_clamped(b, start, -size, size);
      at = at ? tfcl_add(b, start, at) : start;
      if (!gathers) valid = tfcl_and(b, valid, tfcl_within(b, at, size));
    }
    row = tfcl_scaled(b, row, (double)size);
    if (at) row = tfcl_add(b, row, at);
  }
  return gathers ? row : tfcl_where_else(b, valid, row, -1);
}

// [rows, whole axes..].
static tfcl_value as_rows(tfcl_builder *b, const layout *l, tfcl_value x) {
  x = tfcl_transpose(b, x, l->operand_order);
  tfcl_shape shape = TFCL_SHAPE(tfcl_extent(&x->shape, 0, l->row_axes));
  tfcl_shape_extend(&shape, &x->shape, l->row_axes, x->shape.rank);
  return tfcl_reshape(b, x, shape);
}

static tfcl_value untransposed(tfcl_builder *b, tfcl_value x, const int64_t *order) {
  int64_t inverse[TFCL_MAX_RANK] = {0};
  for (int d = 0; d < x->shape.rank; d++) inverse[order[d]] = d;
  return tfcl_transpose(b, x, inverse);
}

static tfcl_value gather(tfcl_builder *b, const tfcl_hlo_use *u) {
  layout l;
  if (!read_layout(b, u, &of_gather, u->args.in[1], u->types->shape.rank, &l)) return NULL;
  const int64_t *sizes = tfcl_hlo_numbers(b, u, "slice_sizes", l.operand.rank, 0, -1);
  for (int d = 0; d < l.operand.rank; d++) l.sizes[d] = sizes[d];
  if (!order_axes(b, &l)) return NULL;
  tfcl_value rows = find_rows(b, &l, true);
  return untransposed(b, tfcl_take(b, as_rows(b, &l, u->args.in[0]), rows, 0, 0), l.slices_order);
}

// Where no two updates meet, any region can be applied to the old values, all at once.
static void apply_region(tfcl_builder *b, const tfcl_hlo_use *u, const tfcl_scalar_function *f,
                         tfcl_value rows, const tfcl_value *tables, tfcl_value *updates) {
  int count = u->args.outputs;
  if (!tfcl_int_attr(&u->args, "unique_indices") && tfcl_size(rows) > 1)
    tfcl_fail(b, TFCL_UNIMPLEMENTED,
              "unless its indices are unique, its region must be one arithmetic op");
  tfcl_value *both = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count);
  for (int k = 0; k < count; k++)
    both[k] = tfcl_take(b, tables[k], rows, 0, 0), both[count + k] = updates[k];
  const tfcl_value *results = tfcl_hlo_apply(b, f, both);
  for (int k = 0; k < count; k++) updates[k] = results[k];
}

static tfcl_value scatter(tfcl_builder *b, const tfcl_hlo_use *u) {
  int count = u->args.outputs, simple = 0;
  if (!tfcl_require(b, count && u->args.inputs == 2 * count + 1,
                    "it needs indices, and an input and updates for each result"))
    return NULL;
  tfcl_value *tables = u->args.in, *updates = u->args.in + count + 1;
  const tfcl_scalar_function *f = tfcl_hlo_trace(u, 0, 2 * count, count);
  layout l;
  if (!read_layout(b, u, &of_scatter, tables[count], updates[0]->shape.rank, &l)) return NULL;
  tfcl_shape slices = updates[0]->shape;
  for (int d = 0; d < l.operand.rank; d++)
    l.sizes[d] = l.window[d] < 0 ? 1 : slices.dims[l.window[d]];
  if (!order_axes(b, &l)) return NULL;
  tfcl_value rows = find_rows(b, &l, false);
  tfcl_shape ordered = tfcl_transpose(b, tables[0], l.operand_order)->shape;
  for (int k = 0; k < count; k++) {
    tfcl_require_shape(b, tables[k], l.operand, "every input");
    if (!tfcl_require_shape(b, updates[k], slices, "all updates")) return NULL;
    tables[k] = as_rows(b, &l, tfcl_convert(b, tables[k], f->results.at[k]->dtype));
    updates[k] = tfcl_transpose(b, tfcl_convert(b, updates[k], tables[k]->dtype), l.slices_order);
    simple += tfcl_hlo_combiner(f, k) != TFCL_PARAM;
  }
  if (simple < count) apply_region(b, u, f, rows, tables, updates);
  for (int k = 0; k < count; k++) {
    tfcl_opcode op = simple < count ? TFCL_REPLACE : tfcl_hlo_combiner(f, k);
    tfcl_value y = op == TFCL_REPLACE
                       ? tfcl_put(b, op, tables[k], rows, updates[k])
                       : tfcl_put(b, op, tfcl_widen(b, tables[k]), rows, tfcl_widen(b, updates[k]));
    y = tfcl_reshape(b, tfcl_convert(b, y, tables[k]->dtype), ordered);
    u->args.out[k] = untransposed(b, y, l.operand_order);
  }
  return u->args.out[0];
}

const tfcl_hlo_def tfcl_hlo_index_ops[] = {
    {"stablehlo.gather", gather, 2, 1},
    {"stablehlo.scatter", scatter, TFCL_HLO_ANY, TFCL_HLO_ANY, 1},
    {0},
};
