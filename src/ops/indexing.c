// indexing.c: TensorFlow's gather and scatter ops, and others that are built from them.
#include "ops/lib/indexing.h"

static tfcl_value gather(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], indices = args->in[1];
  int64_t batch = tfcl_int_attr(args, "batch_dims");
  int64_t axis = args->inputs > 2 ? tfcl_const_axis(b, args->in[2], x->shape.rank) : 0;
  return tfcl_take_checked(b, x, indices, axis, batch < 0 ? batch + indices->shape.rank : batch);
}

static tfcl_value gather_nd(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_take_nd(b, args, args->in[0], args->in[1]);
}

static tfcl_value one_hot(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0];
  int64_t rank = indices->shape.rank, axis = tfcl_int_attr(args, "axis");
  for (int k = 1; k < 4; k++) tfcl_require_rank(b, args->in[k], 0, "the depth and both values");
  tfcl_require(b, axis >= -1, "the axis must be -1 or more");
  axis = tfcl_axis(b, axis, rank + 1);
  tfcl_shape shape =
      tfcl_with_axis(&indices->shape, axis, tfcl_const_int(b, args->in[1], "the depth"));
  indices = tfcl_reshape(b, indices, tfcl_with_axis(&indices->shape, axis, 1));
  if (indices->dtype != TFCL_I64) indices = tfcl_convert(b, indices, TFCL_I32);
  return tfcl_select(b, tfcl_eq(b, indices, tfcl_iota(b, indices->dtype, shape, axis)), args->in[2],
                     args->in[3]);
}

static tfcl_value scatter_nd(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value updates = tfcl_widen(b, args->in[1]);
  tfcl_value zeros = tfcl_zeros(b, updates->dtype, tfcl_const_shape(b, args->in[2]));
  const tfcl_shape *indices = &args->in[0]->shape;
  tfcl_require(b, indices->rank != 1 || indices->dims[0] + updates->shape.rank == zeros->shape.rank,
               "a vector of indices is one coordinate, and the updates do not fit it");
  return tfcl_put_nd(b, args, updates->dtype == TFCL_BOOL ? TFCL_OR : TFCL_ADD, zeros, args->in[0],
                     updates);
}

static tfcl_value tensor_scatter(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_put_nd(b, args, args->def->variant, args->in[0], args->in[1], args->in[2]);
}

// Updates its first input, as TensorFlow's CPU kernel does. Indices wrap around.
static tfcl_value inplace_update(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], rows = args->in[1];
  tfcl_require_rank(b, rows, 1, "i");
  tfcl_require_rank(b, args->in[2], x->shape.rank, "v");
  rows = tfcl_floor_mod(b, rows, tfcl_integer(b, rows->dtype, x->shape.dims[0]));
  return args->in[0] = tfcl_put(b, args->def->variant, x, rows, args->in[2]);
}

// Checks that `indices` has the leading axes of `data`, and returns its shape with those collapsed.
static tfcl_shape row_shape(tfcl_builder *b, tfcl_value data, tfcl_value indices) {
  tfcl_shape expected = indices->shape;
  tfcl_shape_extend(&expected, &data->shape, indices->shape.rank, data->shape.rank);
  tfcl_require_shape(b, data, expected, "the data");
  return tfcl_collapse(&expected, 0, indices->shape.rank);
}

static tfcl_value dynamic_stitch(tfcl_builder *b, const tfcl_args *args) {
  int count = args->inputs / 2;
  tfcl_value *ids = TFCL_NEW(b->arena, tfcl_value, count),
             *parts = TFCL_NEW(b->arena, tfcl_value, count);
  for (int k = 0; k < count; k++) {
    tfcl_value indices = args->in[k], data = args->in[count + k];
    tfcl_shape rows = row_shape(b, data, indices);
    ids[k] = tfcl_flatten(b, indices);
    parts[k] = tfcl_reshape(b, data, rows);
  }
  tfcl_value indices = tfcl_concat(b, ids, count, 0), data = tfcl_concat(b, parts, count, 0);
  tfcl_require(b, tfcl_const_true(b, tfcl_le(b, tfcl_number(b, indices, 0), indices)),
               "an index is negative");
  int64_t rows =
      1 + tfcl_max_i64(-1, tfcl_const_int(b, tfcl_reduce(b, TFCL_MAX, indices, 1), "an index"));
  return tfcl_put(b, TFCL_REPLACE, tfcl_zeros(b, data->dtype, tfcl_with_size(data->shape, 0, rows)),
                  indices, data);
}

static tfcl_value count_partitions(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value zeros = tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(tfcl_int_attr(args, "num_partitions")));
  tfcl_assert_in_range(b, args->in[1], tfcl_size(zeros), "partition");
  return tfcl_put(b, TFCL_ADD, zeros, args->in[1], tfcl_number(b, zeros, 1));
}

// The rows by partition. For a few partitions, a mask of each one's rows is cheaper than a sort.
static tfcl_value partition_order(tfcl_builder *b, tfcl_value partitions, int64_t count) {
  enum { FEW = 16 };
  int64_t rows = tfcl_size(partitions);
  partitions = tfcl_reshape(b, partitions, TFCL_SHAPE(1, rows));
  if (count > FEW || rows > INT32_MAX / 2 / FEW)
    return tfcl_flatten(b, tfcl_argsort(b, tfcl_bitcast(b, partitions, TFCL_U32), false, rows));
  tfcl_shape padded = TFCL_SHAPE(1, tfcl_round_up(rows, 32));
  partitions = tfcl_pad(b, partitions, tfcl_number(b, partitions, -1), padded, (tfcl_pad_attrs){0});
  tfcl_value masks = tfcl_eq(b, partitions, tfcl_iota(b, TFCL_I32, TFCL_SHAPE(count, 1), 0));
  tfcl_value positions = tfcl_true_positions(b, tfcl_flatten(b, masks), rows);
  return tfcl_binary(b, TFCL_REM, positions, tfcl_integer(b, TFCL_I32, padded.dims[1]));
}

static tfcl_value dynamic_partition(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value data = args->in[0], partitions = args->in[1];
  tfcl_shape rows = row_shape(b, data, partitions);
  const int64_t *sizes = tfcl_const_list(b, args->in[2], args->outputs, "the sizes");
  tfcl_value order = partition_order(b, partitions, args->outputs);
  for (int64_t k = 0, start = 0; k < args->outputs; start += sizes[k++])
    args->out[k] =
        tfcl_take(b, tfcl_reshape(b, data, rows), tfcl_slice(b, order, 0, start, sizes[k]), 0, 0);
  return args->out[0];
}

static tfcl_value nonzero_mask(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex z = tfcl_complex_input(args, 0);
  tfcl_value mask = tfcl_convert(b, z.re, TFCL_BOOL);
  return tfcl_flatten(b, z.im ? tfcl_or(b, mask, tfcl_convert(b, z.im, TFCL_BOOL)) : mask);
}

static tfcl_value count_nonzero(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_count_true(b, nonzero_mask(b, args));
}

static tfcl_value where(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_shape *shape = &args->in[0]->shape;
  int64_t count = tfcl_const_int(b, args->in[1], "the count");
  tfcl_value indices =
      tfcl_reshape(b, tfcl_true_positions(b, nonzero_mask(b, args), count), TFCL_SHAPE(count, 1));
  int64_t strides[TFCL_MAX_RANK];
  for (int d = 0; d < shape->rank; d++) strides[d] = tfcl_extent(shape, d + 1, shape->rank);
  indices = tfcl_div(b, indices, tfcl_vector(b, indices->dtype, strides, shape->rank));
  return tfcl_binary(b, TFCL_REM, indices,
                     tfcl_vector(b, indices->dtype, shape->dims, shape->rank));
}

enum { IN_PLACE = TFCL_NO_CLUSTER | TFCL_IN_PLACE_INPUT };

const tfcl_op_def tfcl_index_ops[] = {
    {"Gather", gather, TFCL_MOVABLE},
    {"GatherV2", gather, TFCL_MOVABLE, .const_args = TFCL_ARG(2)},
    {"GatherNd", gather_nd, TFCL_MOVABLE},
    {"OneHot", one_hot, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"ScatterNd", scatter_nd, TFCL_MOVABLE, .const_args = TFCL_ARG(2)},
    {"ScatterNdNonAliasingAdd", tensor_scatter, TFCL_ADDITIVE, TFCL_ADD},
    {"TensorScatterUpdate", tensor_scatter, TFCL_MOVABLE, TFCL_REPLACE},
    {"TensorScatterAdd", tensor_scatter, TFCL_ADDITIVE, TFCL_ADD},
    {"TensorScatterSub", tensor_scatter, TFCL_ADDITIVE, TFCL_SUB},
    {"TensorScatterMax", tensor_scatter, TFCL_NUMBERS, TFCL_MAX},
    {"TensorScatterMin", tensor_scatter, TFCL_NUMBERS, TFCL_MIN},
    {"InplaceUpdate", inplace_update, TFCL_ON_DEVICE, TFCL_REPLACE, .flags = IN_PLACE},
    {"InplaceAdd", inplace_update, (TFCL_ADDITIVE & TFCL_ON_DEVICE), TFCL_ADD, .flags = IN_PLACE},
    {"InplaceSub", inplace_update, (TFCL_ADDITIVE & TFCL_ON_DEVICE), TFCL_SUB, .flags = IN_PLACE},
    {"DynamicStitch", dynamic_stitch, TFCL_MOVABLE, .const_args = TFCL_ARG(0)},
    {"ParallelDynamicStitch", dynamic_stitch, TFCL_MOVABLE, .const_args = TFCL_ARG(0)},
    {"DynamicPartition", dynamic_partition, TFCL_MOVABLE, .shape_fn = count_partitions},
    {"Where", where, TFCL_ANY_TYPE | TFCL_COMPLEX, .shape_fn = count_nonzero},
    {0},
};
