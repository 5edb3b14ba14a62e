// blocks.c: SpaceToBatch, SpaceToDepth, their inverses, and patch extraction.
#include "ops/lib/window.h"

// The block size per spatial axis, and the low and high paddings (or crops).
typedef struct {
  int64_t count;
  const int64_t *sizes, *paddings;
} block_spec;

static bool get_block_spec(tfcl_builder *b, const tfcl_args *args, block_spec *out) {
  int64_t block = tfcl_int_attr(args, "block_size"), rank = args->in[0]->shape.rank;
  tfcl_value pads = args->in[args->inputs - 1];
  tfcl_int_list sizes = tfcl_const_values(
      b, block ? tfcl_vector(b, TFCL_I64, (int64_t[]){block, block}, 2) : args->in[1]);
  tfcl_require(b, block ? rank == 4 : rank > sizes.count, "the input has the wrong rank");
  tfcl_require_shape(b, pads, TFCL_SHAPE(sizes.count, 2), "the paddings or crops");
  *out = (block_spec){sizes.count, sizes.at, tfcl_const_list(b, pads, 2 * sizes.count, "paddings")};
  for (int64_t d = 0; d < sizes.count; d++) {
    tfcl_require(b, sizes.at[d] > 0 && sizes.at[d] <= INT32_MAX, "a block's size must be positive");
    tfcl_require(b, (uint64_t)(out->paddings[2 * d] | out->paddings[2 * d + 1]) <= INT32_MAX,
                 "paddings and crops must not be negative");
  }
  return !b->error;
}

// Pads the spatial axes if `sign` is 1, and crops them if it is -1.
static tfcl_value pad_or_crop(tfcl_builder *b, tfcl_value x, const block_spec *block, int sign) {
  tfcl_shape shape = x->shape;
  tfcl_pad_attrs pad = {0};
  for (int64_t d = 0; d < block->count; d++) {
    pad.low[1 + d] = sign * block->paddings[2 * d];
    shape.dims[1 + d] += sign * (block->paddings[2 * d] + block->paddings[2 * d + 1]);
  }
  return b->error ? x : tfcl_pad(b, x, tfcl_number(b, x, 0), shape, pad);
}

// Splits an axis in two, the second of size `inner`.
static tfcl_value split_axis(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t inner) {
  if (!tfcl_require(b, x->shape.dims[axis] % inner == 0, "block_size must divide axis %d",
                    (int)axis))
    return x;
  tfcl_shape shape = tfcl_with_size(x->shape, axis, x->shape.dims[axis] / inner);
  return tfcl_reshape(b, x, tfcl_with_axis(&shape, axis + 1, inner));
}

static tfcl_value merge_axes(tfcl_builder *b, tfcl_value x, int64_t axis) {
  return b->error ? x : tfcl_reshape(b, x, tfcl_collapse(&x->shape, axis, axis + 2));
}

// The offset within a block becomes the major part of the batch, the first spatial axis outermost.
static tfcl_value space_to_batch(tfcl_builder *b, const tfcl_args *args) {
  block_spec block;
  if (!get_block_spec(b, args, &block)) return args->in[0];
  tfcl_value x = pad_or_crop(b, args->in[0], &block, 1);
  for (int64_t d = block.count - 1; d >= 0; d--)
    x = merge_axes(b, tfcl_move_axis(b, split_axis(b, x, 1 + d, block.sizes[d]), 2 + d, 0), 0);
  return x;
}

static tfcl_value batch_to_space(tfcl_builder *b, const tfcl_args *args) {
  block_spec block;
  tfcl_value x = args->in[0];
  if (!get_block_spec(b, args, &block)) return x;
  for (int64_t d = 0; d < block.count; d++) {
    int64_t batch = x->shape.dims[0] / block.sizes[d];
    tfcl_require(b, batch * block.sizes[d] == x->shape.dims[0],
                 "the block sizes do not divide the batch");
    tfcl_shape shape = tfcl_with_size(x->shape, 0, batch);
    x = tfcl_reshape(b, x, tfcl_with_axis(&shape, 0, block.sizes[d]));
    x = merge_axes(b, tfcl_move_axis(b, x, 0, 2 + d), 1 + d);
  }
  return pad_or_crop(b, x, &block, -1);
}

static tfcl_value space_to_depth(tfcl_builder *b, const tfcl_args *args) {
  int64_t block = tfcl_int_attr(args, "block_size");
  tfcl_value x = tfcl_channels_last(b, args, args->in[0], 4);
  x = tfcl_move_axis(b, split_axis(b, split_axis(b, x, 2, block), 1, block), 2, 3);
  return tfcl_restore_format(b, args, merge_axes(b, merge_axes(b, x, 4), 3));
}

static tfcl_value depth_to_space(tfcl_builder *b, const tfcl_args *args) {
  int64_t block = tfcl_int_attr(args, "block_size");
  tfcl_value x = tfcl_channels_last(b, args, args->in[0], 4);
  const int64_t *sizes = x->shape.dims;
  int64_t depth = sizes[3] / block / block;
  tfcl_require(b, depth * block * block == sizes[3],
               "the square of the block size does not divide the channels");
  x = tfcl_move_axis(
      b, tfcl_reshape(b, x, TFCL_SHAPE(sizes[0], sizes[1], sizes[2], block, block, depth)), 3, 2);
  return tfcl_restore_format(b, args, merge_axes(b, merge_axes(b, x, 3), 1));
}

// The variant is the number of spatial axes.
static tfcl_value extract_patches(tfcl_builder *b, const tfcl_args *raw) {
  int spatial = raw->def->variant;
  tfcl_args args = tfcl_with_list_attr(b, raw, "dilations", tfcl_attr_of(raw, "rates")->list);
  tfcl_value x = tfcl_channels_last(b, &args, args.in[0], spatial + 2);
  int64_t sizes[TFCL_MAX_RANK] = {0};
  for (int axis = 0; axis < spatial + 2; axis++)
    sizes[axis] = tfcl_axis_attr(b, &args, "ksizes", spatial + 2, axis);
  if (sizes[0] != 1 || sizes[spatial + 1] != 1)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "ksizes must be 1 for the batch and the channels");
  tfcl_window window = tfcl_window_from_attrs(b, &args, &x->shape, sizes + 1, spatial);
  x = tfcl_patches(b, x, &window, 0);
  for (int d = 0; d < spatial; d++) x = merge_axes(b, x, 1 + spatial);
  return x;
}

enum { BLOCKS_AND_EDGES = TFCL_ARG(1) | TFCL_ARG(2) };

const tfcl_op_def tfcl_block_ops[] = {
    {"SpaceToBatch", space_to_batch, TFCL_ANY_TYPE, .const_args = TFCL_ARG(1)},
    {"SpaceToBatchND", space_to_batch, TFCL_ANY_TYPE, .const_args = BLOCKS_AND_EDGES},
    {"BatchToSpace", batch_to_space, TFCL_ANY_TYPE, .const_args = TFCL_ARG(1)},
    {"BatchToSpaceND", batch_to_space, TFCL_ANY_TYPE, .const_args = BLOCKS_AND_EDGES},
    {"SpaceToDepth", space_to_depth, TFCL_MOVABLE},
    {"DepthToSpace", depth_to_space, TFCL_MOVABLE},
    {"ExtractImagePatches", extract_patches, TFCL_MOVABLE, 2},
    {"ExtractVolumePatches", extract_patches, TFCL_MOVABLE, 3},
    {0},
};
