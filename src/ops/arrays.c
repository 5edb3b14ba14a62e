// arrays.c: data movement ops: transpose, reverse, tile, concatenate and the like.
#include <string.h>

#include "ops/lib/indexing.h"

static tfcl_value transpose(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_require_rank(b, args->in[1], 1, "the permutation");
  const int64_t *perm = tfcl_const_list(b, args->in[1], x->shape.rank, "the permutation");
  int64_t permutation[TFCL_MAX_RANK] = {0};
  uint32_t seen = 0;
  for (int d = 0; d < x->shape.rank; d++) {
    permutation[d] = tfcl_axis(b, perm[d], x->shape.rank);
    seen |= 1U << permutation[d];
  }
  tfcl_require(b, seen == tfcl_all_axes(x), "the permutation omits an axis");
  return tfcl_transpose(b, x, permutation);
}

static tfcl_value conjugate_transpose(tfcl_builder *b, const tfcl_args *args) {
  tfcl_args imaginary = *args;
  imaginary.in = (tfcl_value[]){tfcl_conj(b, tfcl_complex_input(args, 0)).im, args->in[1]};
  tfcl_value re = transpose(b, args), im = imaginary.in[0] ? transpose(b, &imaginary) : NULL;
  return tfcl_complex_output(args, 0, (tfcl_complex){re, im});
}

static tfcl_value reverse(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  if (!x->shape.rank) return x;
  tfcl_require_rank(b, args->in[1], 1, "the axes");
  return tfcl_reverse(b, x, tfcl_const_axes(b, args->in[1], x->shape.rank));
}

static tfcl_value broadcast_to(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_broadcast(b, args->in[0], tfcl_const_shape(b, args->in[1]));
}

enum { AXES_PER_STEP = TFCL_MAX_RANK / 2 - 1 };

static tfcl_value tile_axes(tfcl_builder *b, tfcl_value x, const int64_t *reps, int from, int to) {
  tfcl_shape expanded = TFCL_SCALAR, shape = x->shape;
  if (from) tfcl_shape_add(&expanded, tfcl_extent(&shape, 0, from));
  tfcl_shape tiled = expanded;
  for (int d = from; d < to; d++) {
    if (reps[d] != 1) tfcl_shape_add(&expanded, 1), tfcl_shape_add(&tiled, reps[d]);
    if (x->shape.dims[d] != 1)
      tfcl_shape_add(&expanded, x->shape.dims[d]), tfcl_shape_add(&tiled, x->shape.dims[d]);
    shape.dims[d] = tfcl_elements(&TFCL_SHAPE(reps[d], x->shape.dims[d]));
  }
  if (to < shape.rank) {
    int64_t rest = tfcl_extent(&x->shape, to, shape.rank);
    tfcl_shape_add(&expanded, rest), tfcl_shape_add(&tiled, rest);
  }
  return tfcl_reshape(b, tfcl_broadcast(b, tfcl_reshape(b, x, expanded), tiled), shape);
}

static tfcl_value tile(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_require_rank(b, args->in[1], 1, "multiples");
  const int64_t *multiples = tfcl_const_list(b, args->in[1], x->shape.rank, "multiples");
  for (int d = 0; d < x->shape.rank; d++)
    tfcl_require(b, multiples[d] >= 0, "multiples must not be negative");
  // The broadcast needs two axes for each tiled one, so a high rank takes several steps.
  for (int first = 0, rank = (int)x->shape.rank; first < rank && !b->error; first += AXES_PER_STEP)
    x = tile_axes(b, x, multiples, first, (int)tfcl_min_i64(first + AXES_PER_STEP, rank));
  return x;
}

// The variant: which input is the axis.
enum { AXIS_FIRST, AXIS_LAST, NO_AXIS };

static tfcl_value concat(tfcl_builder *b, const tfcl_args *args) {
  int variant = args->def->variant, count = args->inputs - (variant != NO_AXIS);
  const tfcl_value *parts = args->in + (variant == AXIS_FIRST);
  tfcl_value axis = variant == NO_AXIS ? tfcl_integer(b, TFCL_I32, 0)
                                       : args->in[variant == AXIS_FIRST ? 0 : count];
  return tfcl_concat(b, parts, count, tfcl_const_axis(b, axis, parts[0]->shape.rank));
}

// In a graph, TensorFlow rewrites ParallelConcat to one _ParallelConcatStart, and one
// _ParallelConcatUpdate per row. The updates work in place, and their outputs are unused.
static tfcl_value parallel_concat_update(tfcl_builder *b, const tfcl_args *args) {
  int64_t row = tfcl_int_attr(args, "loc");
  tfcl_value index = tfcl_vector(b, TFCL_I64, &row, 1);
  return args->in[0] = tfcl_put(b, TFCL_REPLACE, args->in[0], index, args->in[1]);
}

static tfcl_value parallel_concat_start(tfcl_builder *b, const tfcl_args *args) {
  tfcl_int_list sizes = tfcl_attr_of(args, "shape")->list;
  tfcl_shape shape =
      tfcl_const_shape(b, tfcl_vector(b, TFCL_I64, sizes.at, tfcl_max_i64(sizes.count, 0)));
  return tfcl_zeros(b, tfcl_type_attr(args, "dtype"), shape);
}

static tfcl_value pack(tfcl_builder *b, const tfcl_args *args) {
  int64_t axis = tfcl_axis(b, tfcl_int_attr(args, "axis"), args->in[0]->shape.rank + 1);
  return tfcl_stack(b, args->in, args->inputs, axis);
}

static tfcl_value reverse_v1(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  if (!x->shape.rank) return x;
  const int64_t *flags = tfcl_const_list(b, args->in[1], x->shape.rank, "dims");
  uint32_t axes = 0;
  for (int d = 0; d < x->shape.rank; d++) axes |= (uint32_t)flags[d] << d;
  return tfcl_reverse(b, x, axes);
}

static tfcl_value reverse_sequence(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  int64_t seq_dim = tfcl_axis(b, tfcl_int_attr(args, "seq_dim"), x->shape.rank);
  int64_t batch_dim = tfcl_axis(b, tfcl_int_attr(args, "batch_dim"), x->shape.rank);
  if (!tfcl_require(b, seq_dim != batch_dim, "seq_dim and batch_dim must differ")) return x;
  tfcl_assert_in_range(b, args->in[1], x->shape.dims[seq_dim] + 1, "length");
  tfcl_dtype type = tfcl_index_type(x->shape.dims[seq_dim]);
  tfcl_value length =
      tfcl_convert(b, tfcl_clip(b, args->in[1], 0, (double)x->shape.dims[seq_dim]), type);
  length = tfcl_broadcast_along(b, length, x->shape, batch_dim);
  tfcl_value t = tfcl_iota(b, type, x->shape, seq_dim);
  tfcl_value mirrored = tfcl_sub(b, tfcl_plus(b, length, -1), t);
  return tfcl_gather(b, x, tfcl_select(b, tfcl_lt(b, t, length), mirrored, t), seq_dim);
}

static tfcl_value roll(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], shifts = args->in[1];
  tfcl_int_list axes = tfcl_const_values(b, args->in[2]);
  tfcl_require(b, x->shape.rank >= 1 && shifts->shape.rank <= 1,
               "the input must have rank 1 or more, and shift rank 1 or less");
  tfcl_require_shape(b, shifts, args->in[2]->shape, "shift");
  for (int64_t i = 0; i < axes.count && !b->error; i++) {
    int64_t axis = tfcl_axis(b, axes.at[i], x->shape.rank), size = x->shape.dims[axis];
    tfcl_value start = tfcl_floor_mod(b, tfcl_neg(b, tfcl_element_at(b, shifts, i)),
                                      tfcl_integer(b, TFCL_I64, size));
    x = tfcl_slice_at(b, tfcl_concat(b, (tfcl_value[]){x, x}, 2, axis), axis, start, size);
  }
  return x;
}

// For each letter of format `from`, its index in `to`. Only `letters` count, unless that is null.
static tfcl_value format_permutation(tfcl_builder *b, const tfcl_args *args, const char *from,
                                     const char *to, const char *letters) {
  const char *source = tfcl_attr_of(args, from)->string, *target = tfcl_attr_of(args, to)->string;
  if (!source || !target) return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "a format is empty");
  size_t length = strlen(source);
  tfcl_shape positions = TFCL_SCALAR;
  bool valid = (length == 4 || length == 5) && strlen(target) == length &&
               strspn(source, target) == length && strspn(target, source) == length;
  if (!tfcl_require(b, valid, "the formats must have the same 4 or 5 letters")) return args->in[0];
  for (const char *letter = source; *letter; letter++) {
    int64_t position = 0;
    for (const char *other = target; *other != *letter; other++)
      position += !letters || strchr(letters, *other);
    if (!letters || strchr(letters, *letter)) tfcl_shape_add(&positions, position);
  }
  return tfcl_vector(b, args->in[0]->dtype, positions.dims, positions.rank);
}

static tfcl_value dim_map(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], map = format_permutation(b, args, "src_format", "dst_format", NULL);
  return tfcl_take(b, map, tfcl_floor_mod(b, x, tfcl_integer(b, x->dtype, tfcl_size(map))), 0, 0);
}

// A vector that is two shorter than the format lists only the spatial axes.
static tfcl_value vec_permute(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], map = format_permutation(b, args, "dst_format", "src_format", NULL);
  if (x->shape.dims[0] != tfcl_size(map))
    map = format_permutation(b, args, "dst_format", "src_format", "DHW");
  bool valid = x->shape.rank == 1 || (x->shape.rank == 2 && x->shape.dims[1] == 2);
  tfcl_require(b, valid && x->shape.dims[0] == tfcl_size(map), "the list does not fit the format");
  return tfcl_take(b, x, map, 0, 0);
}

const tfcl_op_def tfcl_array_ops[] = {
    {"Transpose", transpose, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"ConjugateTranspose", conjugate_transpose, TFCL_ANY_TYPE | TFCL_COMPLEX,
     .const_args = TFCL_ARG(1)},
    {"Reverse", reverse_v1, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"ReverseV2", reverse, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"ReverseSequence", reverse_sequence, TFCL_MOVABLE},
    {"Roll", roll, TFCL_MOVABLE, .const_args = TFCL_ARG(2)},
    {"BroadcastTo", broadcast_to, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"Tile", tile, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"Concat", concat, TFCL_MOVABLE, AXIS_FIRST, TFCL_ARG(0)},
    {"ConcatV2", concat, TFCL_MOVABLE, AXIS_LAST, TFCL_ARG(1)},
    {"ParallelConcat", concat, TFCL_ON_DEVICE, NO_AXIS},
    {"_ParallelConcatStart", parallel_concat_start, TFCL_ON_DEVICE, .flags = TFCL_NO_CLUSTER},
    {"_ParallelConcatUpdate", parallel_concat_update, TFCL_ON_DEVICE,
     .flags = TFCL_NO_CLUSTER | TFCL_IN_PLACE_INPUT},
    {"Pack", pack, TFCL_MOVABLE},
    {"DataFormatDimMap", dim_map, TFCL_INTEGERS},
    {"DataFormatVecPermute", vec_permute, TFCL_INTEGERS},
    {0},
};
