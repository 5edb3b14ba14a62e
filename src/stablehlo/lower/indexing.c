// indexing.c: gather and scatter. Both view the operand as a matrix. Its row axes are those that
// are indexed or partly sliced; the axes that a slice covers fully form each row.
#include "ops/lib/indexing.h"

#include "stablehlo/lower/lowering.h"

// The names that gather and scatter give to the same dimension numbers.
typedef struct {
  const char *window, *collapsed, *operand_batch, *index_batch, *index_map;
} attr_names;

static const attr_names gather_attrs = {"offset_dims", "collapsed_slice_dims",
                                        "operand_batching_dims", "start_indices_batching_dims",
                                        "start_index_map"};
static const attr_names scatter_attrs = {"update_window_dims", "inserted_window_dims",
                                         "input_batching_dims", "scatter_indices_batching_dims",
                                         "scatter_dims_to_operand_dims"};

// Decoded dimension numbers. "Slices" means a gather's result or a scatter's updates.
typedef struct {
  tfcl_shape operand;
  tfcl_value indices;  // [batch.., coordinates].
  int64_t batch_rank, slices_rank;
  uint32_t window_axes;  // The bit mask of the slices' window axes.
  // Per operand axis, or -1: its axis in the slices, its index component, and its batch axis.
  int64_t window[TFCL_MAX_RANK], coordinate[TFCL_MAX_RANK], batch[TFCL_MAX_RANK];

  int64_t sizes[TFCL_MAX_RANK];                   // slice_sizes. The fields below derive from it.
  int64_t operand_perm[TFCL_MAX_RANK], row_axes;  // The `row_axes` row axes come first.
  int64_t slices_perm[TFCL_MAX_RANK];             // Batch axes, then window axes in that order.
  tfcl_shape rows;                                // The shape of the row indices.
} index_dims;

static void get_batching_dims(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const attr_names *names,
                              tfcl_int_list axes, tfcl_value indices, int64_t vector_axis,
                              index_dims *dn) {
  uint32_t seen = 1U << vector_axis;
  tfcl_int_list index_axes = tfcl_hlo_axes(b, ctx, names->index_batch, indices->shape.rank, &seen);
  tfcl_require(b, index_axes.count == axes.count, "%s and %s differ in length",
               names->operand_batch, names->index_batch);
  for (int i = 0; i < axes.count && !b->error; i++) {
    tfcl_require(b, dn->operand.dims[axes.at[i]] == indices->shape.dims[index_axes.at[i]],
                 "the batches differ");
    dn->batch[axes.at[i]] = index_axes.at[i] - (index_axes.at[i] > vector_axis);
  }
}

static bool get_index_dims(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const attr_names *names,
                           tfcl_value indices, int64_t slices_rank, index_dims *dn) {
  *dn = (index_dims){ctx->args.in[0]->shape, .slices_rank = slices_rank};
  int64_t rank = dn->operand.rank,
          vector_axis = tfcl_hlo_ints(b, ctx, "index_vector_dim", 1, 0, 0)[0];
  if (!tfcl_require(b, vector_axis <= indices->shape.rank, "index_vector_dim is out of range"))
    return false;
  if (vector_axis == indices->shape.rank)
    indices = tfcl_reshape(b, indices, tfcl_with_axis(&indices->shape, vector_axis, 1));
  dn->batch_rank = indices->shape.rank - 1;
  dn->indices = tfcl_move_axis(b, indices, vector_axis, dn->batch_rank);
  for (int d = 0; d < TFCL_MAX_RANK; d++) dn->window[d] = dn->coordinate[d] = dn->batch[d] = -1;

  uint32_t collapsed = 0;
  tfcl_int_list batch = tfcl_hlo_axes(b, ctx, names->operand_batch, rank, &collapsed);
  tfcl_int_list map = tfcl_hlo_axes(b, ctx, names->index_map, rank, &(uint32_t){collapsed});
  tfcl_hlo_axes(b, ctx, names->collapsed, rank, &collapsed);
  tfcl_int_list window = tfcl_hlo_axes(b, ctx, names->window, slices_rank, &dn->window_axes);
  get_batching_dims(b, ctx, names, batch, indices, vector_axis, dn);
  if (b->error) return false;
  tfcl_require(b, map.count == dn->indices->shape.dims[dn->batch_rank],
               "%s needs an entry for each coordinate", names->index_map);
  bool valid = window.count + __builtin_popcount(collapsed) == rank &&
               window.count + dn->batch_rank == slices_rank;
  if (!tfcl_require(b, valid, "%s does not fit the ranks", names->window)) return false;
  for (int i = 0; i < map.count; i++) dn->coordinate[map.at[i]] = i;
  for (int d = 0, next = 0; d < rank; d++)
    if (!tfcl_has_bit(collapsed, d)) dn->window[d] = window.at[next++];
  return true;
}

static bool is_row_axis(const index_dims *dn, int d) {
  return dn->window[d] < 0 || dn->coordinate[d] >= 0 || dn->sizes[d] != dn->operand.dims[d];
}

static bool order_axes(tfcl_builder *b, index_dims *dn) {
  int64_t operand_count = 0, slices_count = 0;
  dn->rows = tfcl_without_axis(&dn->indices->shape, dn->batch_rank);
  for (int d = 0; d < dn->slices_rank; d++)
    if (!tfcl_has_bit(dn->window_axes, d)) dn->slices_perm[slices_count++] = d;
  for (int full = 0; full < 2; full++) {
    for (int d = 0; d < dn->operand.rank; d++) {
      if (is_row_axis(dn, d) == full) continue;
      tfcl_require(b, dn->sizes[d] <= (dn->window[d] < 0 ? 1 : dn->operand.dims[d]),
                   "the slices are too large on axis %d", d);
      dn->operand_perm[operand_count++] = d;
      if (dn->window[d] >= 0) dn->slices_perm[slices_count++] = dn->window[d];
      if (dn->window[d] >= 0 && !full) tfcl_shape_add(&dn->rows, dn->sizes[d]);
    }
    if (!full) dn->row_axes = operand_count;
  }
  return !b->error;
}

// The row index of each slice element. A gather clamps the start so that the slice is in bounds; a
// scatter gives out-of-bounds elements the row -1.
static tfcl_value row_indices(tfcl_builder *b, const index_dims *dn, bool is_gather) {
  tfcl_value row = tfcl_zeros(b, TFCL_I64, dn->rows), valid = tfcl_integer(b, TFCL_BOOL, true);
  tfcl_shape start_shape = dn->rows;
  for (int64_t d = dn->batch_rank; d < start_shape.rank; d++) start_shape.dims[d] = 1;
  for (int64_t i = 0, offset_axis = dn->batch_rank; i < dn->row_axes; i++) {
    int64_t d = dn->operand_perm[i], size = dn->operand.dims[d];
    int64_t axis = dn->window[d] >= 0 ? offset_axis++ : dn->batch[d];
    tfcl_value index = axis < 0 ? NULL : tfcl_iota(b, TFCL_I64, dn->rows, axis);
    if (dn->coordinate[d] >= 0) {
      tfcl_value start = tfcl_reshape(
          b, tfcl_index_axis(b, dn->indices, dn->batch_rank, dn->coordinate[d]), start_shape);
      start = is_gather ? tfcl_hlo_clamp_index(b, start, 0, size - tfcl_max_i64(dn->sizes[d], 1))
                        : tfcl_hlo_clamp_index(b, start, -size, size);
      index = index ? tfcl_add(b, start, index) : start;
      if (!is_gather) valid = tfcl_and(b, valid, tfcl_in_range(b, index, size));
    }
    row = tfcl_scaled(b, row, (double)size);
    if (index) row = tfcl_add(b, row, index);
  }
  return is_gather ? row : tfcl_where_else(b, valid, row, -1);
}

// Returns `x` as [rows, fully covered axes..].
static tfcl_value as_rows(tfcl_builder *b, const index_dims *dn, tfcl_value x) {
  x = tfcl_transpose(b, x, dn->operand_perm);
  return tfcl_reshape(b, x, tfcl_collapse(&x->shape, 0, dn->row_axes));
}

static tfcl_value inverse_transpose(tfcl_builder *b, tfcl_value x, const int64_t *perm) {
  int64_t inverse[TFCL_MAX_RANK] = {0};
  for (int d = 0; d < x->shape.rank; d++) inverse[perm[d]] = d;
  return tfcl_transpose(b, x, inverse);
}

static tfcl_value gather(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  index_dims dn;
  if (!get_index_dims(b, ctx, &gather_attrs, ctx->args.in[1], ctx->types->shape.rank, &dn))
    return NULL;
  const int64_t *sizes = tfcl_hlo_ints(b, ctx, "slice_sizes", dn.operand.rank, 0, -1);
  for (int d = 0; d < dn.operand.rank; d++) dn.sizes[d] = sizes[d];
  if (!order_axes(b, &dn)) return NULL;
  tfcl_value rows = row_indices(b, &dn, true);
  return inverse_transpose(b, tfcl_take(b, as_rows(b, &dn, ctx->args.in[0]), rows, 0, 0),
                           dn.slices_perm);
}

// With unique indices, any update computation can be applied to all old values in parallel.
static void apply_region(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const tfcl_scalar_fn *f,
                         tfcl_value rows, const tfcl_value *inputs, tfcl_value *updates) {
  int count = ctx->args.outputs;
  if (!tfcl_int_attr(&ctx->args, "unique_indices") && tfcl_size(rows) > 1)
    tfcl_fail(b, TFCL_UNIMPLEMENTED,
              "without unique_indices, the region must be one arithmetic op");
  tfcl_value *pairs = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count);
  for (int k = 0; k < count; k++)
    pairs[k] = tfcl_take(b, inputs[k], rows, 0, 0), pairs[count + k] = updates[k];
  const tfcl_value *results = tfcl_hlo_apply(b, f, pairs);
  for (int k = 0; k < count; k++) updates[k] = results[k];
}

static tfcl_value scatter(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int count = ctx->args.outputs, combiners = 0;
  if (!tfcl_require(b, count && ctx->args.inputs == 2 * count + 1,
                    "expected indices, and one input and one update per result"))
    return NULL;
  tfcl_value *inputs = ctx->args.in, *updates = ctx->args.in + count + 1;
  const tfcl_scalar_fn *f = tfcl_hlo_trace(ctx, 0, 2 * count, count);
  index_dims dn;
  if (!get_index_dims(b, ctx, &scatter_attrs, inputs[count], updates[0]->shape.rank, &dn))
    return NULL;
  tfcl_shape slices = updates[0]->shape;
  for (int d = 0; d < dn.operand.rank; d++)
    dn.sizes[d] = dn.window[d] < 0 ? 1 : slices.dims[dn.window[d]];
  if (!order_axes(b, &dn)) return NULL;
  tfcl_value rows = row_indices(b, &dn, false);
  tfcl_shape permuted = tfcl_transpose(b, inputs[0], dn.operand_perm)->shape;
  for (int k = 0; k < count; k++) {
    tfcl_require_shape(b, inputs[k], dn.operand, "every input");
    if (!tfcl_require_shape(b, updates[k], slices, "all updates")) return NULL;
    inputs[k] = as_rows(b, &dn, tfcl_convert(b, inputs[k], f->results.at[k]->dtype));
    updates[k] = tfcl_transpose(b, tfcl_convert(b, updates[k], inputs[k]->dtype), dn.slices_perm);
    combiners += tfcl_hlo_combiner(f, k) != TFCL_PARAM;
  }
  if (combiners < count) apply_region(b, ctx, f, rows, inputs, updates);
  for (int k = 0; k < count; k++) {
    tfcl_opcode op = combiners < count ? TFCL_REPLACE : tfcl_hlo_combiner(f, k);
    tfcl_value y = op == TFCL_REPLACE
                       ? tfcl_put(b, op, inputs[k], rows, updates[k])
                       : tfcl_put(b, op, tfcl_widen(b, inputs[k]), rows, tfcl_widen(b, updates[k]));
    y = tfcl_reshape(b, tfcl_convert(b, y, inputs[k]->dtype), permuted);
    ctx->args.out[k] = inverse_transpose(b, y, dn.operand_perm);
  }
  return ctx->args.out[0];
}

const tfcl_hlo_def tfcl_hlo_index_ops[] = {
    {"stablehlo.gather", gather, 2, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.scatter", scatter, TFCL_HLO_ANY, TFCL_HLO_ANY, 1, TFCL_HLO_EXPANDS},
    {0},
};
