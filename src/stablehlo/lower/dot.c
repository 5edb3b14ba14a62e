// dot.c: products and convolutions. Their axes are put in the order that the primitives want.
#include "ops/lib/convolution.h"
#include "stablehlo/lower/lowering.h"

// Operands are multiplied in the result's type, or in a wider one that can be summed.
static tfcl_value factor(tfcl_builder *b, const tfcl_hlo_use *u, int k) {
  tfcl_dtype dtype = u->types->dtype;
  return tfcl_convert(b, u->args.in[k], dtype == TFCL_BOOL ? TFCL_I32 : tfcl_wide_type(dtype));
}

typedef struct {
  tfcl_int_list batch, depth;
  uint32_t named;
} roles;

static roles roles_of(tfcl_builder *b, const tfcl_hlo_use *u, int k) {
  roles r = {0};
  int64_t rank = u->args.in[k]->shape.rank;
  r.batch = tfcl_hlo_axes(b, u, k ? "rhs_batching_dimensions" : "lhs_batching_dimensions", rank,
                          &r.named);
  r.depth = tfcl_hlo_axes(b, u, k ? "rhs_contracting_dimensions" : "lhs_contracting_dimensions",
                          rank, &r.named);
  return r;
}

static tfcl_value arranged(tfcl_builder *b, tfcl_value x, roles r, bool depth_last) {
  int64_t order[TFCL_MAX_RANK] = {0},
          first_depth = depth_last ? x->shape.rank - r.depth.count : r.batch.count;
  for (int i = 0; i < r.batch.count; i++) order[i] = r.batch.at[i];
  for (int i = 0; i < r.depth.count; i++) order[first_depth + i] = r.depth.at[i];
  for (int64_t d = 0, next = r.batch.count + (depth_last ? 0 : r.depth.count); d < x->shape.rank;
       d++)
    if (!tfcl_has_bit(r.named, (int)d)) order[next++] = d;
  return tfcl_transpose(b, x, order);
}

static tfcl_value multiply(tfcl_builder *b, const tfcl_hlo_use *u, roles left, roles right) {
  const tfcl_shape *lhs = &u->args.in[0]->shape, *rhs = &u->args.in[1]->shape;
  bool fits = left.batch.count == right.batch.count && left.depth.count == right.depth.count;
  for (int i = 0; i < left.batch.count && fits; i++)
    fits = lhs->dims[left.batch.at[i]] == rhs->dims[right.batch.at[i]];
  for (int i = 0; i < left.depth.count && fits; i++)
    fits = lhs->dims[left.depth.at[i]] == rhs->dims[right.depth.at[i]];
  if (!tfcl_require(b, fits, "the operands' batching or contracting axes differ")) return NULL;
  tfcl_value y = tfcl_contract(b, arranged(b, factor(b, u, 0), left, true),
                               arranged(b, factor(b, u, 1), right, false), (int)left.batch.count,
                               (int)left.depth.count);
  return tfcl_convert(b, y, u->types->dtype);
}

static tfcl_value dot_general(tfcl_builder *b, const tfcl_hlo_use *u) {
  roles left = roles_of(b, u, 0), right = roles_of(b, u, 1);
  return multiply(b, u, left, right);
}

static tfcl_value dot(tfcl_builder *b, const tfcl_hlo_use *u) {
  int64_t last = u->args.in[0]->shape.rank - 1, first = 0;
  if (!tfcl_require(b, last >= 0 && u->args.in[1]->shape.rank, "it does not take scalars"))
    return NULL;
  return multiply(b, u, (roles){.depth = {1, &last}, 1U << last}, (roles){.depth = {1, &first}, 1});
}

// For each axis in the layout, its place in tfcl's: [batch, space.., features] for an image, and
// [space.., inputs, outputs] for a kernel.
static void read_layout(tfcl_builder *b, const tfcl_hlo_use *u, const char *name, int rank,
                        int64_t *places) {
  bool kernel = tfcl_equal(name, "kernel_layout");
  const int64_t *layout = tfcl_hlo_numbers(b, u, name, rank, TFCL_HLO_OUTPUT, INT64_MIN);
  uint32_t seen = 0;
  for (int d = 0; d < rank; d++) {
    int64_t role = layout[d], place = role >= 0 && role < rank - 2 ? role + !kernel : -1;
    if (role == (kernel ? TFCL_HLO_INPUT : TFCL_HLO_BATCH)) place = kernel ? rank - 2 : 0;
    if (role == (kernel ? TFCL_HLO_OUTPUT : TFCL_HLO_FEATURE)) place = rank - 1;
    if (place < 0 || place >= TFCL_MAX_RANK || tfcl_has_bit(seen, (int)place)) {
      tfcl_fail(b, TFCL_INVALID_ARGUMENT, "its dimension numbers must name each axis once");
      return;
    }
    seen |= 1U << place, places[d] = place;
  }
}

static tfcl_value in_order(tfcl_builder *b, const tfcl_hlo_use *u, int k, int rank) {
  int64_t places[TFCL_MAX_RANK] = {0}, order[TFCL_MAX_RANK] = {0};
  read_layout(b, u, k ? "kernel_layout" : "input_layout", rank, places);
  for (int d = 0; d < rank; d++) order[places[d]] = d;
  return tfcl_transpose(b, factor(b, u, k), order);
}

// Groups in the batch become groups among the features.
static tfcl_value regrouped(tfcl_builder *b, tfcl_value x, int64_t groups) {
  int64_t last = x->shape.rank - 1;
  if (groups == 1 ||
      !tfcl_require(b, x->shape.dims[0] % groups == 0, "batch_group_count must divide the batch"))
    return x;
  tfcl_shape shape = tfcl_with_size(x->shape, 0, x->shape.dims[0] / groups);
  x = tfcl_move_axis(b, tfcl_reshape(b, x, tfcl_with_axis(&shape, 0, groups)), 0, last);
  return tfcl_reshape(b, x, tfcl_with_size(shape, last, shape.dims[last] * groups));
}

static tfcl_value convolution(tfcl_builder *b, const tfcl_hlo_use *u) {
  int rank = (int)u->args.in[0]->shape.rank, space = rank - 2;
  if (!tfcl_require(b, rank >= 2 && u->args.in[1]->shape.rank == rank,
                    "the operands need one rank, of 2 or more"))
    return NULL;
  int64_t batch_groups = tfcl_hlo_numbers(b, u, "batch_group_count", 1, 1, 1)[0],
          places[TFCL_MAX_RANK] = {0};
  int64_t groups = batch_groups * tfcl_hlo_numbers(b, u, "feature_group_count", 1, 1, 1)[0];
  const int64_t *reversal = tfcl_hlo_numbers(b, u, "window_reversal", space, 0, 0);
  tfcl_value x = regrouped(b, in_order(b, u, 0, rank), batch_groups),
             filter = in_order(b, u, 1, rank);
  for (int d = 0; d < space; d++) filter = tfcl_reverse(b, filter, reversal[d] ? 1U << d : 0);
  read_layout(b, u, "output_layout", rank, places);
  tfcl_window window = {space};
  tfcl_hlo_window_dims(b, u, "lhs_dilation", "rhs_dilation", space, x->shape.dims + 1,
                       filter->shape.dims, window.along);
  int64_t features = x->shape.dims[rank - 1], outputs = filter->shape.dims[rank - 1];
  if (!tfcl_require(b,
                    features % groups == 0 && features / groups == filter->shape.dims[space] &&
                        outputs % groups == 0,
                    "the features do not fit the kernel and the groups"))
    return NULL;
  tfcl_shape shape = tfcl_with_size(tfcl_window_output(x->shape, &window), rank - 1, outputs);
  tfcl_value y = tfcl_size(x) && tfcl_size(filter) && tfcl_elements(&shape)
                     ? tfcl_convolve(b, x, filter, &window)
                     : tfcl_zeros(b, x->dtype, shape);
  return tfcl_convert(b, tfcl_transpose(b, y, places), u->types->dtype);
}

const tfcl_hlo_def tfcl_hlo_dot_ops[] = {
    {"stablehlo.dot_general", dot_general, 2, 1},
    {"stablehlo.dot", dot, 2, 1},
    {"stablehlo.convolution", convolution, 2, 1},
    {0},
};
