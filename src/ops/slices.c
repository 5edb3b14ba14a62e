// slices.c: slicing and splitting. The formulas specialize on a slice's size and on whether it is
// in bounds, but not on its start, so a changing loop index does not cause recompilation.
#include "ops/slices.h"

#include <stdlib.h>

// Whether 0 <= index < size. An index that is not known yet, as in a loop, is asserted to be.
static bool is_in_range(tfcl_builder *b, tfcl_value index, tfcl_value witness, int64_t size) {
  tfcl_value holds = tfcl_in_range(b, index, size);
  const bool *known = size > 0 ? tfcl_specialize_on(b, holds) : &(bool){false};
  if (!known) tfcl_assert(b, holds, witness, TFCL_INVALID_ARGUMENT, "slice index {} out of bounds");
  return !known || *known;
}

static tfcl_value slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  const int64_t *sizes = tfcl_const_list(b, args->in[2], x->shape.rank, "size");
  tfcl_require_shape(b, args->in[1], TFCL_SHAPE(x->shape.rank), "begin");
  for (int d = 0; d < x->shape.rank && !b->error; d++) {
    tfcl_value start = tfcl_element_at(b, args->in[1], d);
    int64_t dim = x->shape.dims[d], size = sizes[d];
    if (size == -1) size = dim - tfcl_clamp(tfcl_const_int(b, start, "begin"), 0, dim);
    if (tfcl_require(b, size >= 0 && is_in_range(b, start, start, dim - size + 1),
                     "the slice lies outside axis %d", d))
      x = tfcl_slice_at(b, x, d, start, size);
  }
  return x;
}

// Gives the first of an op's many outputs.
static tfcl_value in_groups(tfcl_builder *b, const tfcl_args *args) {
  for (int k = 0; b->eager && args->outputs > TFCL_EAGER_GROUP && k < args->outputs;)
    for (int end = k + tfcl_next_group(args->outputs - k); k < end; k++)
      args->out[k] = tfcl_barrier(b, args->out[k], end);
  return args->out[0];
}

static tfcl_value split(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[1];
  int64_t axis = tfcl_const_axis(b, args->in[0], x->shape.rank);
  int64_t size = x->shape.dims[axis] / args->outputs;
  tfcl_require(b, size * args->outputs == x->shape.dims[axis], "%d does not divide the axis",
               args->outputs);
  for (int k = 0; k < args->outputs; k++) args->out[k] = tfcl_slice(b, x, axis, k * size, size);
  return in_groups(b, args);
}

static tfcl_value split_v(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  const int64_t *sizes = tfcl_const_list(b, args->in[1], args->outputs, "size_splits");
  int64_t axis = tfcl_const_axis(b, args->in[2], x->shape.rank), rest = x->shape.dims[axis];
  int inferred = 0;
  for (int k = 0; k < args->outputs && rest >= 0; k++) {
    inferred += sizes[k] == -1;
    rest = sizes[k] < -1 ? -1 : rest - tfcl_max_i64(sizes[k], 0);
  }
  if (!tfcl_require(b, rest >= 0 && inferred <= 1 && (inferred || !rest),
                    "size_splits do not add up to the axis"))
    return x;
  int64_t start = 0;
  for (int k = 0; k < args->outputs; k++) {
    int64_t size = sizes[k] < 0 ? rest : sizes[k];
    args->out[k] = tfcl_slice(b, x, axis, start, size);
    start += size;
  }
  return in_groups(b, args);
}

static tfcl_value unpack(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  int64_t axis = tfcl_axis(b, tfcl_int_attr(args, "axis"), x->shape.rank);
  tfcl_require(b, x->shape.dims[axis] == args->outputs, "the axis must have size %d",
               args->outputs);
  for (int k = 0; k < args->outputs; k++) args->out[k] = tfcl_index_axis(b, x, axis, k);
  return in_groups(b, args);
}

// A Python-style slice. Along each input axis it takes `sliced` elements, `steps` apart, of which
// the lowest index is `lows`. The result is then reshaped to `final`.
typedef struct {
  tfcl_shape sliced, final;
  tfcl_value lows[TFCL_MAX_RANK];
  int64_t steps[TFCL_MAX_RANK];
} slice_spec;

static int64_t span_of(const slice_spec *s, int64_t axis) {
  return tfcl_max_i64(0, (s->sliced.dims[axis] - 1) * llabs(s->steps[axis]) + 1);
}

static tfcl_value wrap_negative(tfcl_builder *b, tfcl_value index, int64_t size) {
  return tfcl_select(b, tfcl_lt(b, index, tfcl_number(b, index, 0)),
                     tfcl_plus(b, index, (double)size), index);
}

static void add_range(tfcl_builder *b, const tfcl_args *args, int entry, int64_t stride,
                      int64_t axis, slice_spec *s) {
  int64_t size = s->sliced.dims[axis],
          step = s->steps[axis] = tfcl_clamp(stride, -size - 1, size + 1);
  double lowest = step > 0 ? 0 : -1, highest = lowest + (double)size;
  tfcl_value ends[2];
  for (int k = 0; k < 2; k++) {
    ends[k] = tfcl_clip(b, wrap_negative(b, tfcl_element_at(b, args->in[1 + k], entry), size),
                        lowest, highest);
    if (tfcl_int_attr(args, k ? "end_mask" : "begin_mask") >> entry & 1)
      ends[k] = tfcl_number(b, ends[k], (step > 0) == (k == 0) ? lowest : highest);
  }
  int64_t span = tfcl_const_int(b, tfcl_sub(b, ends[step > 0], ends[step < 0]), "a span");
  s->sliced.dims[axis] = tfcl_ceil_div(tfcl_max_i64(span, 0), llabs(step));
  if (span > 0)
    s->lows[axis] = step > 0 ? ends[0] : tfcl_plus(b, ends[0], (double)(1 - span_of(s, axis)));
  tfcl_shape_add(&s->final, s->sliced.dims[axis]);
}

static void add_index(tfcl_builder *b, tfcl_value index, int64_t axis, slice_spec *s) {
  s->lows[axis] = wrap_negative(b, index, s->sliced.dims[axis]);
  if (!is_in_range(b, s->lows[axis], index, s->sliced.dims[axis]))
    tfcl_fail(b, TFCL_INVALID_ARGUMENT,
              "slice index %" PRId64 " of dimension %" PRId64 " out of bounds",
              tfcl_const_int(b, index, "an index"), axis);
  s->sliced.dims[axis] = 1;
}

static slice_spec get_slice_spec(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *input) {
  slice_spec s = {*input};
  for (int d = 0; d < input->rank; d++) s.lows[d] = tfcl_integer(b, TFCL_I64, 0), s.steps[d] = 1;
  int64_t count = tfcl_size(args->in[1]), axis = 0;
  if (!tfcl_require(b, args->in[1]->shape.rank == 1 && count < 32, "begin must be a short vector"))
    return s;
  tfcl_require_shape(b, args->in[2], args->in[1]->shape, "end");
  const int64_t *strides = tfcl_const_list(b, args->in[3], count, "strides");
  uint32_t entries = (1U << count) - 1, ellipsis = tfcl_int_attr(args, "ellipsis_mask") & entries;
  uint32_t new_axes = tfcl_int_attr(args, "new_axis_mask") & entries & ~ellipsis;
  int64_t ellipsis_rank = input->rank - __builtin_popcount(entries & ~ellipsis & ~new_axes);
  tfcl_require(b, __builtin_popcount(ellipsis) <= 1, "there may be only one ellipsis");
  tfcl_require(b, ellipsis_rank >= 0, "an index is out of range of the axes");
  for (int i = 0; i < count && !b->error; i++) {
    if (tfcl_has_bit(ellipsis, i)) {
      tfcl_shape_extend(&s.final, input, axis, axis + ellipsis_rank);
      axis += ellipsis_rank;
    } else if (tfcl_has_bit(new_axes, i)) {
      tfcl_shape_add(&s.final, 1);
    } else if (tfcl_int_attr(args, "shrink_axis_mask") >> i & 1) {
      tfcl_require(b, strides[i] > 0, "an index needs a positive stride");
      add_index(b, tfcl_element_at(b, args->in[1], i), axis++, &s);
    } else if (tfcl_require(b, strides[i], "a stride is zero")) {
      add_range(b, args, i, strides[i], axis++, &s);
    }
  }
  tfcl_shape_extend(&s.final, input, axis, input->rank);
  return s;
}

// Applies the slice to `x`, which may have only the leading axes of the input.
static tfcl_value apply_slice(tfcl_builder *b, tfcl_value x, const slice_spec *s) {
  tfcl_view_attrs view = tfcl_whole_view(x->shape.rank);
  tfcl_shape shape = x->shape;
  for (int d = 0; d < shape.rank && !b->error; d++) {
    x = tfcl_slice_at(b, x, d, s->lows[d], span_of(s, d));
    view.start[d] = s->steps[d] < 0 ? span_of(s, d) - 1 : 0;
    view.step[d] = s->steps[d];
    shape.dims[d] = s->sliced.dims[d];
  }
  return tfcl_view(b, x, shape, view);
}

static tfcl_value strided_slice(tfcl_builder *b, const tfcl_args *args) {
  slice_spec s = get_slice_spec(b, args, &args->in[0]->shape);
  return tfcl_reshape(b, apply_slice(b, args->in[0], &s), s.final);
}

// In a loop an update is best, since it is done in place.
static bool is_moving_box(const slice_spec *s) {
  bool moves = false, dense = true;
  for (int d = 0; d < s->sliced.rank; d++) moves |= s->lows[d]->loops, dense &= s->steps[d] == 1;
  return moves && dense;
}

static tfcl_value strided_slice_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[4];
  tfcl_shape input = tfcl_const_shape(b, args->in[0]);
  slice_spec s = get_slice_spec(b, args, &input);
  if (!tfcl_require_shape(b, dy, s.final, "the gradient")) return dy;
  if (is_moving_box(&s))
    return tfcl_update_slice(b, tfcl_zeros(b, dy->dtype, input), tfcl_reshape(b, dy, s.sliced),
                             s.lows);
  tfcl_pad_attrs pad = {0};
  uint32_t reversed = 0;
  for (int d = 0; d < input.rank; d++) {
    reversed |= (uint32_t)(s.steps[d] < 0) << d;
    pad.interior[d] = llabs(s.steps[d]) - 1;
  }
  dy = tfcl_reverse(b, tfcl_reshape(b, dy, s.sliced), reversed);
  return tfcl_pad_at(b, dy, tfcl_number(b, dy, 0), input, pad, s.lows);
}

// Lowers to a scatter. The trailing axes that the slice covers fully form its rows.
tfcl_value tfcl_assign_slice(tfcl_builder *b, const tfcl_args *args, tfcl_value x,
                             tfcl_value value) {
  slice_spec s = get_slice_spec(b, args, &x->shape);
  if (!tfcl_elements(&s.final)) return x;  // TensorFlow then accepts a value of any shape.
  tfcl_shape outer = x->shape;
  while (outer.rank && s.steps[outer.rank - 1] == 1 &&
         s.sliced.dims[outer.rank - 1] == outer.dims[outer.rank - 1])
    outer.rank--;
  int64_t rows = tfcl_elements(&outer), width = tfcl_extent(&x->shape, outer.rank, x->shape.rank);
  tfcl_value indices =
      tfcl_reshape(b, tfcl_iota(b, tfcl_index_type(rows), TFCL_SHAPE(rows), 0), outer);
  indices = tfcl_flatten(b, apply_slice(b, indices, &s));
  while (value->shape.rank > s.final.rank && value->shape.dims[0] == 1)
    value = tfcl_index_axis(b, value, 0, 0);
  value = tfcl_reshape(b, tfcl_broadcast(b, value, s.final), TFCL_SHAPE(tfcl_size(indices), width));
  tfcl_value matrix = tfcl_reshape(b, x, TFCL_SHAPE(rows, width));
  return tfcl_reshape(b, tfcl_put(b, TFCL_REPLACE, matrix, indices, value), x->shape);
}

static tfcl_value update_slice(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_assign_slice(b, args, args->in[0], args->in[4]);
}

enum { BOUNDS = TFCL_ARG(1) | TFCL_ARG(2) | TFCL_ARG(3) };

const tfcl_op_def tfcl_slice_ops[] = {
    {"Slice", slice, TFCL_MOVABLE, .const_args = TFCL_ARG(1) | TFCL_ARG(2)},
    {"Split", split, TFCL_MOVABLE, .const_args = TFCL_ARG(0)},
    {"SplitV", split_v, TFCL_MOVABLE, .const_args = TFCL_ARG(1) | TFCL_ARG(2)},
    {"Unpack", unpack, TFCL_MOVABLE},
    {"StridedSlice", strided_slice, TFCL_MOVABLE, .const_args = BOUNDS},
    {"StridedSliceGrad", strided_slice_grad, TFCL_MOVABLE, .const_args = TFCL_ARG(0) | BOUNDS},
    {"TensorStridedSliceUpdate", update_slice, TFCL_MOVABLE, .const_args = BOUNDS},
    {0},
};
