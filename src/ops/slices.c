// slices.c: ops that take parts of a tensor.
#include "ops/formula.h"

static tfcl_value slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_shape shape = x->shape;
  const int64_t *begin = tfcl_known_list(b, args->in[1], shape.rank, "begin");
  const int64_t *size = tfcl_known_list(b, args->in[2], shape.rank, "size");
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) {
    int64_t room = begin[d] < 0 ? -1 : shape.dims[d] - begin[d];
    if (!tfcl_require(b, room >= 0 && size[d] >= -1 && size[d] <= room,
                      "%" PRId64 " elements from %" PRId64 " lie outside axis %d", size[d],
                      begin[d], d))
      return x;
    view.start[d] = begin[d];
    shape.dims[d] = size[d] < 0 ? room : size[d];
  }
  return tfcl_view(b, x, shape, view);
}

static tfcl_value split(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[1];
  int64_t axis = tfcl_known_axis(b, args->in[0], x->shape.rank);
  int64_t size = x->shape.dims[axis] / args->outputs;
  tfcl_require(b, size * args->outputs == x->shape.dims[axis], "%d does not divide the axis",
               args->outputs);
  for (int k = 0; k < args->outputs; k++) args->out[k] = tfcl_slice(b, x, axis, k * size, size);
  return args->out[0];
}

static tfcl_value split_v(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  const int64_t *sizes = tfcl_known_list(b, args->in[1], args->outputs, "size_splits");
  int64_t axis = tfcl_known_axis(b, args->in[2], x->shape.rank), rest = x->shape.dims[axis];
  int inferred = 0;
  for (int k = 0; k < args->outputs && rest >= 0; k++) {
    inferred += sizes[k] == -1;
    rest = sizes[k] < -1 ? -1 : rest - tfcl_most(sizes[k], 0);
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
  return args->out[0];
}

static tfcl_value unpack(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  int64_t axis = tfcl_axis(b, tfcl_int_attr(args, "axis"), x->shape.rank);
  tfcl_require(b, x->shape.dims[axis] == args->outputs, "the axis must have size %d",
               args->outputs);
  for (int k = 0; k < args->outputs; k++)
    args->out[k] =
        tfcl_reshape(b, tfcl_slice(b, x, axis, k, 1), tfcl_without_axis(&x->shape, axis));
  return args->out[0];
}

// Python's slicing: a view with the rank of the input, and the shape that it is then given.
typedef struct {
  tfcl_view_attrs view;
  tfcl_shape sliced, final;
} selection;

static void select_range(const tfcl_args *args, int entry, const int64_t bounds[3], int64_t axis,
                         selection *s) {
  int64_t size = s->sliced.dims[axis], step = tfcl_clamp(bounds[2], -size - 1, size + 1);
  int64_t lowest = step > 0 ? 0 : -1, highest = lowest + size, ends[2];
  for (int k = 0; k < 2; k++) {
    bool open = tfcl_int_attr(args, k ? "end_mask" : "begin_mask") >> entry & 1;
    ends[k] = tfcl_clamp(bounds[k] < 0 ? bounds[k] + size : bounds[k], lowest, highest);
    if (open) ends[k] = (step > 0) == (k == 0) ? lowest : highest;
  }
  int64_t span = step > 0 ? ends[1] - ends[0] : ends[0] - ends[1];
  s->view.start[axis] = ends[0];
  s->view.step[axis] = step;
  s->sliced.dims[axis] = tfcl_ceil_div(tfcl_most(span, 0), step > 0 ? step : -step);
  tfcl_shape_add(&s->final, s->sliced.dims[axis]);
}

static void select_index(tfcl_builder *b, const int64_t bounds[3], int64_t axis, selection *s) {
  int64_t size = s->sliced.dims[axis];
  tfcl_require(b, bounds[2] > 0, "an index needs a positive stride");
  if (!tfcl_require(b, bounds[0] >= -size && bounds[0] < size,
                    "slice index %" PRId64 " of dimension %" PRId64 " out of bounds", bounds[0],
                    axis))
    return;
  s->view.start[axis] = bounds[0] < 0 ? bounds[0] + size : bounds[0];
  s->sliced.dims[axis] = 1;
}

static selection select_slice(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *input) {
  selection s = {tfcl_whole_view(input->rank), *input};
  int64_t count = tfcl_size(args->in[1]), axis = 0;
  if (!tfcl_require(b, args->in[1]->shape.rank == 1 && count < 32, "begin must be a short vector"))
    return s;
  const int64_t *lists[3];
  for (int k = 0; k < 3; k++)
    lists[k] = tfcl_known_list(b, args->in[1 + k], count, "begin, end and strides");
  uint32_t entries = (1U << count) - 1, ellipsis = tfcl_int_attr(args, "ellipsis_mask") & entries;
  uint32_t new_axes = tfcl_int_attr(args, "new_axis_mask") & entries & ~ellipsis;
  int64_t skipped = input->rank - __builtin_popcount(entries & ~ellipsis & ~new_axes);
  tfcl_require(b, __builtin_popcount(ellipsis) <= 1, "there may be only one ellipsis");
  tfcl_require(b, skipped >= 0, "there are more indices than axes");
  for (int i = 0; i < count && !b->error; i++) {
    int64_t bounds[3] = {lists[0][i], lists[1][i], lists[2][i]};
    if (tfcl_has_bit(ellipsis, i)) {
      tfcl_shape_extend(&s.final, input, axis, axis + skipped);
      axis += skipped;
    } else if (tfcl_has_bit(new_axes, i)) {
      tfcl_shape_add(&s.final, 1);
    } else if (tfcl_int_attr(args, "shrink_axis_mask") >> i & 1) {
      select_index(b, bounds, axis++, &s);
    } else if (tfcl_require(b, bounds[2], "a stride is zero")) {
      select_range(args, i, bounds, axis++, &s);
    }
  }
  tfcl_shape_extend(&s.final, input, axis, input->rank);
  return s;
}

static tfcl_value strided_slice(tfcl_builder *b, const tfcl_args *args) {
  selection s = select_slice(b, args, &args->in[0]->shape);
  return tfcl_reshape(b, tfcl_view(b, args->in[0], s.sliced, s.view), s.final);
}

static tfcl_value strided_slice_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[4];
  tfcl_shape input = tfcl_known_shape(b, args->in[0]);
  selection s = select_slice(b, args, &input);
  if (!tfcl_require_shape(b, dy, s.final, "the gradient")) return dy;
  tfcl_pad_attrs pad = {0};
  uint32_t backward = 0;
  for (int d = 0; d < input.rank; d++) {
    int64_t step = s.view.step[d];
    backward |= (uint32_t)(step < 0) << d;
    pad.low[d] = s.view.start[d] + (step < 0 ? step * (s.sliced.dims[d] - 1) : 0);
    pad.interior[d] = (step < 0 ? -step : step) - 1;
  }
  dy = tfcl_reverse(b, tfcl_reshape(b, dy, s.sliced), backward);
  return tfcl_pad(b, dy, tfcl_number(b, dy, 0), input, pad);
}

enum { BOUNDS = TFCL_ARG(1) | TFCL_ARG(2) | TFCL_ARG(3) };

const tfcl_op_def tfcl_slice_ops[] = {
    {"Slice", slice, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1) | TFCL_ARG(2)},
    {"Split", split, TFCL_ANY_TYPE, .fixed = TFCL_ARG(0)},
    {"SplitV", split_v, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1) | TFCL_ARG(2)},
    {"Unpack", unpack, TFCL_ANY_TYPE},
    {"StridedSlice", strided_slice, TFCL_ANY_TYPE, .fixed = BOUNDS},
    {"StridedSliceGrad", strided_slice_grad, TFCL_ANY_TYPE, .fixed = TFCL_ARG(0) | BOUNDS},
    {0},
};
