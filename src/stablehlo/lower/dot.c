// dot.c: dot_general and convolution, transposed to the axis order that the IR requires.
#include "ops/lib/convolution.h"
#include "stablehlo/lower/lowering.h"

// Operand `k`, converted to the result's type, or to a wider one that can accumulate.
static tfcl_value promoted(tfcl_builder *b, const tfcl_hlo_ctx *ctx, int k) {
  tfcl_dtype dtype = ctx->types->dtype;
  return tfcl_convert(b, ctx->args.in[k], dtype == TFCL_BOOL ? TFCL_I32 : tfcl_wide_type(dtype));
}

typedef struct {
  tfcl_int_list batch, contracting;
  uint32_t mask;
} dot_dims;

static dot_dims get_dot_dims(tfcl_builder *b, const tfcl_hlo_ctx *ctx, int k) {
  dot_dims dims = {0};
  int64_t rank = ctx->args.in[k]->shape.rank;
  dims.batch = tfcl_hlo_axes(b, ctx, k ? "rhs_batching_dimensions" : "lhs_batching_dimensions",
                             rank, &dims.mask);
  dims.contracting = tfcl_hlo_axes(
      b, ctx, k ? "rhs_contracting_dimensions" : "lhs_contracting_dimensions", rank, &dims.mask);
  return dims;
}

// Transposes the lhs to [batch.., M.., K..], or the rhs to [batch.., K.., N..].
static tfcl_value canonicalize(tfcl_builder *b, tfcl_value x, dot_dims dims, bool is_lhs) {
  int64_t perm[TFCL_MAX_RANK] = {0}, batch = dims.batch.count, k = dims.contracting.count;
  int64_t first_k = is_lhs ? x->shape.rank - k : batch, next = is_lhs ? batch : batch + k;
  for (int i = 0; i < batch; i++) perm[i] = dims.batch.at[i];
  for (int i = 0; i < k; i++) perm[first_k + i] = dims.contracting.at[i];
  for (int d = 0; d < x->shape.rank; d++)
    if (!tfcl_has_bit(dims.mask, d)) perm[next++] = d;
  return tfcl_transpose(b, x, perm);
}

static tfcl_value lower_dot(tfcl_builder *b, const tfcl_hlo_ctx *ctx, dot_dims lhs, dot_dims rhs) {
  const tfcl_shape *x = &ctx->args.in[0]->shape, *w = &ctx->args.in[1]->shape;
  bool match = lhs.batch.count == rhs.batch.count && lhs.contracting.count == rhs.contracting.count;
  for (int i = 0; i < lhs.batch.count && match; i++)
    match = x->dims[lhs.batch.at[i]] == w->dims[rhs.batch.at[i]];
  for (int i = 0; i < lhs.contracting.count && match; i++)
    match = x->dims[lhs.contracting.at[i]] == w->dims[rhs.contracting.at[i]];
  if (!tfcl_require(b, match, "the operands' batching or contracting axes differ")) return NULL;
  tfcl_value y = tfcl_contract(b, canonicalize(b, promoted(b, ctx, 0), lhs, true),
                               canonicalize(b, promoted(b, ctx, 1), rhs, false),
                               (int)lhs.batch.count, (int)lhs.contracting.count);
  return tfcl_convert(b, y, ctx->types->dtype);
}

static tfcl_value dot_general(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  dot_dims lhs = get_dot_dims(b, ctx, 0), rhs = get_dot_dims(b, ctx, 1);
  return lower_dot(b, ctx, lhs, rhs);
}

static tfcl_value dot(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int64_t last = ctx->args.in[0]->shape.rank - 1, first = 0;
  if (!tfcl_require(b, last >= 0 && ctx->args.in[1]->shape.rank, "an operand is a scalar"))
    return NULL;
  return lower_dot(b, ctx, (dot_dims){.contracting = {1, &last}, 1U << last},
                   (dot_dims){.contracting = {1, &first}, 1});
}

// Maps each axis of a layout to its canonical position: [batch, spatial.., feature] for an input or
// output, and [spatial.., input feature, output feature] for a kernel.
static void get_layout(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name, int rank,
                       int64_t *targets) {
  bool kernel = tfcl_equal(name, "kernel_layout");
  const int64_t *layout = tfcl_hlo_ints(b, ctx, name, rank, TFCL_HLO_OUTPUT, INT64_MIN);
  uint32_t seen = 0;
  for (int d = 0; d < rank; d++) {
    int64_t label = layout[d], target = label >= 0 && label < rank - 2 ? label + !kernel : -1;
    if (label == (kernel ? TFCL_HLO_INPUT : TFCL_HLO_BATCH)) target = kernel ? rank - 2 : 0;
    if (label == (kernel ? TFCL_HLO_OUTPUT : TFCL_HLO_FEATURE)) target = rank - 1;
    if (target < 0 || target >= TFCL_MAX_RANK || tfcl_has_bit(seen, (int)target)) {
      tfcl_fail(b, TFCL_INVALID_ARGUMENT, "the dimension numbers must name each axis once");
      return;
    }
    seen |= 1U << target, targets[d] = target;
  }
}

static tfcl_value canonical_operand(tfcl_builder *b, const tfcl_hlo_ctx *ctx, int k, int rank) {
  int64_t targets[TFCL_MAX_RANK] = {0}, perm[TFCL_MAX_RANK] = {0};
  get_layout(b, ctx, k ? "kernel_layout" : "input_layout", rank, targets);
  for (int d = 0; d < rank; d++) perm[targets[d]] = d;
  return tfcl_transpose(b, promoted(b, ctx, k), perm);
}

// Turns batch groups into feature groups.
static tfcl_value batch_to_feature_groups(tfcl_builder *b, tfcl_value x, int64_t groups) {
  int64_t last = x->shape.rank - 1;
  if (groups == 1 ||
      !tfcl_require(b, x->shape.dims[0] % groups == 0, "batch_group_count must divide the batch"))
    return x;
  tfcl_shape shape = tfcl_with_size(x->shape, 0, x->shape.dims[0] / groups);
  x = tfcl_move_axis(b, tfcl_reshape(b, x, tfcl_with_axis(&shape, 0, groups)), 0, last);
  return tfcl_reshape(b, x, tfcl_collapse(&x->shape, last, last + 2));
}

static tfcl_value convolve(tfcl_builder *b, tfcl_value x, tfcl_value w, const tfcl_window *window) {
  if (2 * window->count + 3 > TFCL_MAX_RANK)  // The rank of the grouped patches.
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "this needs more than %d axes", TFCL_MAX_RANK);
  tfcl_convolution c = tfcl_make_convolution(&x->shape, &w->shape, window);
  return tfcl_conv_forward(b, &c, x, w);
}

static tfcl_value convolution(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int rank = (int)ctx->args.in[0]->shape.rank, spatial = rank - 2;
  if (!tfcl_require(b, rank >= 2 && ctx->args.in[1]->shape.rank == rank,
                    "the operands must have the same rank, 2 or more"))
    return NULL;
  int64_t batch_groups = tfcl_hlo_ints(b, ctx, "batch_group_count", 1, 1, 1)[0],
          output_perm[TFCL_MAX_RANK] = {0};
  int64_t groups = tfcl_hlo_ints(b, ctx, "feature_group_count", 1, 1, 1)[0];
  groups = tfcl_elements(&TFCL_SHAPE(batch_groups, groups));
  const int64_t *reversal = tfcl_hlo_ints(b, ctx, "window_reversal", spatial, 0, 0);
  tfcl_value x = batch_to_feature_groups(b, canonical_operand(b, ctx, 0, rank), batch_groups),
             filter = canonical_operand(b, ctx, 1, rank);
  for (int d = 0; d < spatial; d++) filter = tfcl_reverse(b, filter, reversal[d] ? 1U << d : 0);
  get_layout(b, ctx, "output_layout", rank, output_perm);
  tfcl_window window = {spatial};
  tfcl_hlo_window_dims(b, ctx, "lhs_dilation", "rhs_dilation", spatial, x->shape.dims + 1,
                       filter->shape.dims, window.dims);
  int64_t features = x->shape.dims[rank - 1], outputs = filter->shape.dims[rank - 1];
  bool valid = features % groups == 0 && features / groups == filter->shape.dims[spatial] &&
               outputs % groups == 0;
  if (!tfcl_require(b, valid, "the features do not fit the kernel and the groups")) return NULL;
  tfcl_shape shape = tfcl_with_size(tfcl_window_output(x->shape, &window), rank - 1, outputs);
  bool empty = !tfcl_size(x) || !tfcl_size(filter) || !tfcl_elements(&shape);
  tfcl_value y = empty ? tfcl_zeros(b, x->dtype, shape) : convolve(b, x, filter, &window);
  return tfcl_convert(b, tfcl_transpose(b, y, output_perm), ctx->types->dtype);
}

const tfcl_hlo_def tfcl_hlo_dot_ops[] = {
    {"stablehlo.dot_general", dot_general, 2, 1, 0, TFCL_HLO_BILINEAR},
    {"stablehlo.dot", dot, 2, 1, 0, TFCL_HLO_BILINEAR},
    {"stablehlo.convolution", convolution, 2, 1, 0, TFCL_HLO_BILINEAR},
    {0},
};
