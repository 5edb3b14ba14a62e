// reduce.c: reduce, reduce_window and select_and_scatter. A region that matches a combiner becomes
// one REDUCE. Any other is applied as a pairwise tree reduction, which preserves operand order.
#include "ir/scalar.h"
#include "stablehlo/lower/lowering.h"

// The REDUCE combiner that computes result `k`, or TFCL_PARAM if there is none.
static tfcl_opcode reduce_combiner(const tfcl_scalar_fn *f, int k) {
  tfcl_opcode op = tfcl_hlo_combiner(f, k);
  return tfcl_is_combiner(op) ? op : TFCL_PARAM;
}

static bool is_identity(tfcl_opcode op, tfcl_value x) {
  return tfcl_is_splat(x) && x->constant.splat.i == tfcl_identity(op, x->dtype).i;
}

static tfcl_value primitive_reduce(tfcl_builder *b, tfcl_opcode op, tfcl_value x, tfcl_value init,
                                   uint32_t axes) {
  tfcl_value y = tfcl_reduce(b, op, tfcl_widen(b, x), axes);
  if (!is_identity(op, init)) y = tfcl_binary(b, op, tfcl_widen(b, init), y);
  return tfcl_convert(b, y, x->dtype);
}

// Returns `x` as [reduced axes collapsed into one, other axes..].
static tfcl_value reduced_axes_first(tfcl_builder *b, tfcl_value x, uint32_t axes) {
  int64_t perm[TFCL_MAX_RANK] = {0}, reduced = __builtin_popcount(axes), next[] = {reduced, 0};
  for (int d = 0; d < x->shape.rank; d++) perm[next[tfcl_has_bit(axes, d)]++] = d;
  x = tfcl_transpose(b, x, perm);
  return tfcl_reshape(b, x, tfcl_collapse(&x->shape, 0, reduced));
}

static tfcl_value every_other(tfcl_builder *b, tfcl_value x, int64_t first) {
  tfcl_view_attrs view = tfcl_whole_view(x->shape.rank);
  view.start[0] = first, view.step[0] = 2;
  return tfcl_view(b, x, tfcl_with_size(x->shape, 0, x->shape.dims[0] / 2), view);
}

// Combines 2 * count values, the left operands and then the right ones, into `count`.
typedef tfcl_value *combine_fn(tfcl_builder *b, const tfcl_scalar_fn *f, const tfcl_value *pairs);

// Reduces the first axis of each of `rows`, which it may overwrite. Null if that axis is empty.
static tfcl_value *tree_reduce(tfcl_builder *b, const tfcl_hlo_ctx *ctx, combine_fn *combine,
                               const tfcl_scalar_fn *f, tfcl_value *rows, int count) {
  tfcl_value *pairs = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count), *rest = NULL;
  for (int64_t length = rows[0]->shape.dims[0]; length && tfcl_hlo_charge_step(ctx); length /= 2) {
    if (length % 2) {  // Combine the odd last element with earlier leftovers, which follow it.
      for (int k = 0; k < count; k++)
        pairs[k] = tfcl_index_axis(b, rows[k], 0, length - 1),
        pairs[count + k] = rest ? rest[k] : NULL;
      rest = rest ? combine(b, f, pairs)
                  : tfcl_arena_copy(b->arena, pairs, count * sizeof(tfcl_value));
    }
    if (length == 1) break;
    for (int k = 0; k < 2 * count; k++) pairs[k] = every_other(b, rows[k % count], k / count);
    rows = combine(b, f, pairs);
  }
  return b->error ? NULL : rest;
}

// Checks the inputs and init values, converts them to the region's types, and returns the region.
static const tfcl_scalar_fn *trace_reducer(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int count = ctx->args.outputs;
  tfcl_value *in = ctx->args.in;
  if (!tfcl_require(b, count && ctx->args.inputs == 2 * count,
                    "expected one input and one init value per result"))
    return NULL;
  const tfcl_scalar_fn *f = tfcl_hlo_trace(ctx, 0, 2 * count, count);
  for (int k = 0; k < 2 * count && f; k++) {
    tfcl_require_shape(b, in[k], k < count ? in[0]->shape : TFCL_SCALAR,
                       k < count ? "every input" : "an init value");
    in[k] = tfcl_convert(b, in[k], f->results.at[k % count]->dtype);
  }
  return b->error ? NULL : f;
}

static tfcl_value lower_reduction(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const tfcl_scalar_fn *f,
                                  uint32_t axes) {
  int count = ctx->args.outputs, combiners = 0;
  tfcl_value *in = ctx->args.in, *out = ctx->args.out;
  while (combiners < count && reduce_combiner(f, combiners) != TFCL_PARAM) combiners++;
  for (int k = 0; k < count; k++)
    out[k] = combiners == count
                 ? primitive_reduce(b, reduce_combiner(f, k), in[k], in[count + k], axes)
                 : reduced_axes_first(b, in[k], axes);
  if (combiners >= count || b->error) return out[0];
  tfcl_shape shape = tfcl_without_axis(&out[0]->shape, 0);
  const tfcl_value *reduced = tree_reduce(b, ctx, tfcl_hlo_apply, f, out, count);
  for (int k = 0; k < count; k++) {
    in[k] = tfcl_broadcast(b, in[count + k], shape);
    if (reduced) in[count + k] = reduced[k];
  }
  reduced = reduced ? tfcl_hlo_apply(b, f, in) : in;
  for (int k = 0; k < count; k++) out[k] = reduced[k];
  return out[0];
}

static tfcl_value reduce(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_scalar_fn *f = trace_reducer(b, ctx);
  if (!f) return NULL;
  uint32_t axes = 0;
  tfcl_hlo_axes(b, ctx, "dimensions", ctx->args.in[0]->shape.rank, &axes);
  return lower_reduction(b, ctx, f, axes);
}

// A window over an operand whose leading unwindowed axes are collapsed into one batch axis.
typedef struct {
  tfcl_window window;
  tfcl_shape input, output;  // `input` is the collapsed shape, `output` the op's result shape.
} window_spec;

static bool is_trivial(const tfcl_window_dim *dim) {
  return dim->size == 1 && dim->stride == 1 && dim->base_dilation == 1 && !dim->padded &&
         dim->output == dim->input;
}

static window_spec get_window(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_shape *shape = &ctx->args.in[0]->shape;
  int first = 0, end = (int)shape->rank;
  tfcl_window_dim dims[TFCL_MAX_RANK];
  tfcl_hlo_window_dims(b, ctx, "base_dilations", "window_dilations", end, shape->dims,
                       tfcl_hlo_ints(b, ctx, "window_dimensions", end, 1, 0), dims);
  window_spec s = {.output = *shape};
  while (first < end && is_trivial(&dims[first])) first++;
  while (first < end && is_trivial(&dims[end - 1])) end--;
  s.input = tfcl_collapse(shape, 0, first);
  if (s.input.rank + end - first >= TFCL_MAX_RANK)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "this needs more than %d axes", TFCL_MAX_RANK);
  for (int d = first; d < end; d++)
    s.window.dims[s.window.count++] = dims[d], s.output.dims[d] = dims[d].output;
  return s;
}

// Matches a cumulative reduction: a window as long as its axis, padded on one side. Else null.
static tfcl_value match_scan(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const tfcl_scalar_fn *f,
                             const window_spec *s) {
  const tfcl_window_dim *dim = &s->window.dims[0];
  tfcl_value x = ctx->args.in[0];
  tfcl_opcode op = reduce_combiner(f, 0);
  if (ctx->args.outputs > 1 || op == TFCL_PARAM || x->dtype == TFCL_BOOL ||
      !is_identity(op, ctx->args.in[1]) || s->window.count != 1 || dim->size != dim->input ||
      dim->output != dim->input || dim->stride + dim->dilation + dim->base_dilation != 3 ||
      (dim->low && dim->low != dim->size - 1))
    return NULL;
  uint32_t reversed = dim->low ? 0 : 2;
  tfcl_value lines = tfcl_reverse(b, tfcl_reshape(b, tfcl_widen(b, x), s->input), reversed);
  return tfcl_convert(b, tfcl_reverse(b, tfcl_scan(b, op, lines, 1), reversed), x->dtype);
}

static tfcl_value reduce_window(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_scalar_fn *f = trace_reducer(b, ctx);
  if (!f) return NULL;
  int count = ctx->args.outputs;
  window_spec s = get_window(b, ctx);
  if (b->error) return NULL;
  if (!(ctx->args.out[0] = match_scan(b, ctx, f, &s))) {
    for (int k = 0; k < count; k++)
      ctx->args.in[k] = tfcl_patches_with_fill(b, tfcl_reshape(b, ctx->args.in[k], s.input),
                                               &s.window, ctx->args.in[count + k]);
    lower_reduction(b, ctx, f, tfcl_window_axes(&s.window));
  }
  for (int k = 0; k < count && !b->error; k++)
    ctx->args.out[k] = tfcl_reshape(b, ctx->args.out[k], s.output);
  return ctx->args.out[0];
}

// Each operand is an element and its window offset, which is -1 for padding.
static tfcl_value *select_pair(tfcl_builder *b, const tfcl_scalar_fn *f, const tfcl_value *pairs) {
  tfcl_value zero = tfcl_number(b, pairs[1], 0), *kept = TFCL_NEW(b->arena, tfcl_value, 2);
  tfcl_value preferred = tfcl_hlo_apply(b, f, (tfcl_value[]){pairs[0], pairs[2]})[0];
  tfcl_value left =
      tfcl_or(b, tfcl_lt(b, pairs[3], zero), tfcl_and(b, tfcl_le(b, zero, pairs[1]), preferred));
  for (int k = 0; k < 2; k++) kept[k] = tfcl_select(b, left, pairs[k], pairs[2 + k]);
  return kept;
}

// For each window, the offset of the selected element.
static tfcl_value selected_offsets(tfcl_builder *b, const tfcl_hlo_ctx *ctx,
                                   const tfcl_scalar_fn *select, const window_spec *s) {
  tfcl_value patches = tfcl_patches(b, tfcl_reshape(b, ctx->args.in[0], s->input), &s->window, 0);
  tfcl_value inside =
      tfcl_patches(b, tfcl_broadcast(b, tfcl_integer(b, TFCL_BOOL, true), s->input), &s->window, 0);
  tfcl_value offsets =
      tfcl_where_else(b, inside, tfcl_window_iota(b, &s->window, patches->shape.rank), -1);
  tfcl_value rows[] = {reduced_axes_first(b, patches, tfcl_window_axes(&s->window)),
                       reduced_axes_first(b, offsets, tfcl_window_axes(&s->window))};
  const tfcl_value *selected = tree_reduce(b, ctx, select_pair, select, rows, 2);
  return selected ? selected[1] : offsets;
}

// Each element gathers from the windows that selected it, so no scatter is needed.
static tfcl_value select_and_scatter(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_scalar_fn *select = tfcl_hlo_trace(ctx, 0, 2, 1),
                       *scatter = tfcl_hlo_trace(ctx, 1, 2, 1);
  window_spec s = get_window(b, ctx);
  tfcl_require_shape(b, ctx->args.in[1], s.output, "the source");
  if (!tfcl_require_rank(b, ctx->args.in[2], 0, "the init value")) return NULL;
  tfcl_opcode op = reduce_combiner(scatter, 0);
  if (op == TFCL_PARAM)
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "scatter must be one of: add, mul, max, min, and, or");
  tfcl_dtype dtype = scatter->results.at[0]->dtype;
  tfcl_value selected =
      tfcl_covering_windows(b, selected_offsets(b, ctx, select, &s), &s.window, -1);
  tfcl_value mask =
      tfcl_eq(b, selected,
              tfcl_at_window_offsets(b, tfcl_window_iota(b, &s.window, selected->shape.rank),
                                     &s.window, -2));
  tfcl_value source = tfcl_reshape(b, tfcl_convert(b, ctx->args.in[1], dtype),
                                   tfcl_window_output(s.input, &s.window));
  tfcl_value terms = tfcl_select(b, mask, tfcl_covering_windows(b, source, &s.window, 0),
                                 tfcl_splat(b, dtype, TFCL_SCALAR, tfcl_identity(op, dtype)));
  tfcl_value y = primitive_reduce(b, op, terms, tfcl_convert(b, ctx->args.in[2], dtype),
                                  tfcl_window_axes(&s.window));
  return tfcl_reshape(b, y, ctx->args.in[0]->shape);
}

const tfcl_hlo_def tfcl_hlo_reduce_ops[] = {
    {"stablehlo.reduce", reduce, TFCL_HLO_ANY, TFCL_HLO_ANY, 1, TFCL_HLO_EXPANDS},
    {"stablehlo.reduce_window", reduce_window, TFCL_HLO_ANY, TFCL_HLO_ANY, 1, TFCL_HLO_EXPANDS},
    {"stablehlo.select_and_scatter", select_and_scatter, 3, 1, 2},
    {0},
};
