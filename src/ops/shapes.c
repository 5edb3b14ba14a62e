// shapes.c: constants, identities, reshapes, and shape arithmetic.
#include "ops/lib/formula.h"

static tfcl_value constant(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_attr *value = tfcl_attr_of(args, "value");
  const tfcl_tensor *t = &value->tensor;
  tfcl_op_type type = value->type;
  tfcl_shape stored = value->splat ? tfcl_encoded_shape(type, TFCL_SCALAR) : t->shape;
  tfcl_complex z = tfcl_decode(b, type, tfcl_constant(b, t->dtype, stored, t->data));
  return tfcl_complex_output(
      args, 0, TFCL_MAP_PARTS(tfcl_broadcast, b, z, tfcl_decoded_shape(type, t->shape)));
}

static tfcl_value identity(tfcl_builder *b, const tfcl_args *args) {
  (void)b;
  for (int k = 0; k < args->outputs; k++) args->out[k] = args->in[k];
  return args->out[0];
}

static tfcl_value ensure_shape(tfcl_builder *b, const tfcl_args *args) {
  tfcl_int_list spec = tfcl_attr_of(args, "shape")->list;
  const tfcl_shape *actual = &args->in[0]->shape;
  tfcl_shape expected = TFCL_SCALAR;
  for (int64_t d = 0; d < spec.count; d++)
    tfcl_shape_add(&expected, spec.at[d] < 0 && d < actual->rank ? actual->dims[d] : spec.at[d]);
  if (spec.count >= 0) tfcl_require_shape(b, args->in[0], expected, "the tensor");
  return args->in[0];
}

static tfcl_value reshape(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_int_list sizes = tfcl_const_values(b, args->in[1]);
  tfcl_require(b, args->in[1]->shape.rank <= 1, "the shape must be a vector");
  tfcl_shape requested = TFCL_SCALAR;
  for (int64_t d = 0; d < sizes.count; d++) tfcl_shape_add(&requested, sizes.at[d]);
  // As in TensorFlow's CPU kernel, zero sizes on both sides are ignored when inferring a -1.
  tfcl_shape shape = requested, known = TFCL_SCALAR, available = TFCL_SCALAR;
  int64_t inferred = -1;
  for (int d = 0; d < shape.rank; d++) {
    if (shape.dims[d] == -1 && inferred < 0) inferred = d;
    if (shape.dims[d] > 0) tfcl_shape_add(&known, shape.dims[d]);
  }
  for (int d = 0; d < x->shape.rank; d++)
    if (x->shape.dims[d] || tfcl_elements(&requested)) tfcl_shape_add(&available, x->shape.dims[d]);
  if (inferred >= 0) shape.dims[inferred] = tfcl_elements(&available) / tfcl_elements(&known);
  if (sizes.count <= TFCL_MAX_RANK)
    tfcl_require(b, tfcl_elements(&shape) == tfcl_size(x),
                 "%" PRId64 " elements do not fill the shape %s", tfcl_size(x),
                 tfcl_shape_text(b->arena, &requested));
  return tfcl_reshape(b, x, shape);
}

static tfcl_value squeeze(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_int_list dims = tfcl_attr_of(args, "squeeze_dims")->list;
  uint32_t axes = dims.count ? 0 : UINT32_MAX;
  for (int64_t i = 0; i < dims.count; i++) {
    int axis = (int)tfcl_axis(b, dims.at[i], x->shape.rank);
    tfcl_require(b, x->shape.dims[axis] == 1, "axis %d does not have size 1", axis);
    axes |= 1U << axis;
  }
  tfcl_shape shape = TFCL_SCALAR;
  for (int d = 0; d < x->shape.rank; d++)
    if (x->shape.dims[d] != 1 || !tfcl_has_bit(axes, d)) tfcl_shape_add(&shape, x->shape.dims[d]);
  return tfcl_reshape(b, x, shape);
}

static tfcl_value expand_dims(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  int64_t axis = tfcl_const_axis(b, args->in[1], x->shape.rank + 1);
  return tfcl_reshape(b, x, tfcl_with_axis(&x->shape, axis, 1));
}

static tfcl_value shape_n(tfcl_builder *b, const tfcl_args *args) {
  for (int k = 0; k < args->outputs; k++)
    args->out[k] = tfcl_vector(b, tfcl_type_attr(args, "out_type"), args->in[k]->shape.dims,
                               args->in[k]->shape.rank);
  return args->out[0];
}

static tfcl_value size(tfcl_builder *b, const tfcl_args *args) {
  int64_t n = tfcl_size(args->in[0]);
  return tfcl_reshape(b, tfcl_vector(b, tfcl_type_attr(args, "out_type"), &n, 1), TFCL_SCALAR);
}

static tfcl_value rank(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_integer(b, TFCL_I32, args->in[0]->shape.rank);
}

static tfcl_value filled_like(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_broadcast(b, tfcl_number(b, args->in[0], args->def->variant), args->in[0]->shape);
}

static tfcl_value fill(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value value = args->in[1];
  tfcl_require(b, value->shape.rank <= 1 && tfcl_size(value) == 1, "the value must be a scalar");
  return tfcl_broadcast(b, tfcl_reshape(b, value, TFCL_SCALAR), tfcl_const_shape(b, args->in[0]));
}

static tfcl_value empty(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_zeros(b, tfcl_type_attr(args, "dtype"), tfcl_const_shape(b, args->in[0]));
}

// The length of a range, as an int64, or -1 if delta is zero or has the wrong sign.
static tfcl_value range_length(tfcl_builder *b, tfcl_value start, tfcl_value limit,
                               tfcl_value delta) {
  tfcl_value zero = tfcl_number(b, delta, 0), ascending = tfcl_lt(b, zero, delta), steps;
  tfcl_value low = tfcl_select(b, ascending, start, limit),
             high = tfcl_select(b, ascending, limit, start);
  tfcl_value span = tfcl_sub(b, high, low), stride = tfcl_abs(b, delta);
  if (tfcl_dtype_in(delta->dtype, TFCL_FLOATS)) {
    steps = tfcl_ceil(b, tfcl_div(b, span, stride));
  } else {  // The span may overflow a signed type.
    tfcl_dtype unsigned_type = tfcl_unsigned_type(tfcl_dtype_size(delta->dtype));
    span = tfcl_bitcast(b, span, unsigned_type), stride = tfcl_bitcast(b, stride, unsigned_type);
    tfcl_value partial = tfcl_convert(b, tfcl_binary(b, TFCL_REM, span, stride), TFCL_BOOL);
    steps = tfcl_add(b, tfcl_div(b, span, stride), tfcl_convert(b, partial, unsigned_type));
  }
  return tfcl_where_else(b, tfcl_and(b, tfcl_ne(b, delta, zero), tfcl_le(b, low, high)),
                         tfcl_convert(b, steps, TFCL_I64), -1);
}

static tfcl_value range(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value in[3];
  for (int k = 0; k < 3; k++) {
    tfcl_require(b, tfcl_size(args->in[k]) == 1 && args->in[k]->shape.rank <= 1,
                 "start, limit and delta must be scalars");
    in[k] = tfcl_reshape(b, args->in[k], TFCL_SCALAR);
  }
  int64_t steps = tfcl_const_int(b, range_length(b, in[0], in[1], in[2]), "the count");
  tfcl_require(b, steps >= 0, "delta does not lead from start to limit");
  tfcl_value step = tfcl_iota(b, in[0]->dtype, TFCL_SHAPE(steps), 0);
  return tfcl_add(b, in[0], tfcl_mul(b, step, in[2]));
}

static bool broadcast_shapes(tfcl_builder *b, const tfcl_args *args, tfcl_shape shape_n[2],
                             tfcl_shape *common) {
  for (int k = 0; k < 2; k++) shape_n[k] = tfcl_const_shape(b, args->in[k]);
  return tfcl_require(b, tfcl_broadcast_shape(&shape_n[0], &shape_n[1], common),
                      "Incompatible shapes: %s vs. %s", tfcl_shape_text(b->arena, &shape_n[0]),
                      tfcl_shape_text(b->arena, &shape_n[1]));
}

static tfcl_value broadcast_args(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape shape_n[2], common;
  broadcast_shapes(b, args, shape_n, &common);
  return tfcl_vector(b, args->in[0]->dtype, common.dims, common.rank);
}

// The axes to sum each operand's gradient over: those of size 1, or none if the shapes are equal.
static tfcl_value broadcast_gradient_args(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape shape_n[2], common;
  broadcast_shapes(b, args, shape_n, &common);
  for (int k = 0; k < 2; k++) {
    tfcl_shape axes = TFCL_SCALAR;
    for (int64_t d = 0; d < common.rank && !tfcl_same_shape(&shape_n[0], &shape_n[1]); d++) {
      int64_t axis = d - (common.rank - shape_n[k].rank);
      if (axis < 0 || shape_n[k].dims[axis] == 1) tfcl_shape_add(&axes, d);
    }
    args->out[k] = tfcl_vector(b, args->in[0]->dtype, axes.dims, axes.rank);
  }
  return args->out[0];
}

static tfcl_value invert_permutation(tfcl_builder *b, const tfcl_args *args) {
  tfcl_int_list perm = tfcl_const_values(b, args->in[0]);
  tfcl_require_rank(b, args->in[0], 1, "the permutation");
  int64_t *inverse = TFCL_NEW(b->arena, int64_t, perm.count);
  bool *seen = TFCL_NEW(b->arena, bool, perm.count);
  for (int64_t i = 0; i < perm.count; i++) {
    int64_t j = perm.at[i];
    if (!tfcl_require(b, j >= 0 && j < perm.count && !seen[j], "x is not a permutation")) break;
    seen[j] = true;
    inverse[j] = i;
  }
  return tfcl_vector(b, args->in[0]->dtype, inverse, perm.count);
}

static tfcl_value concat_offset(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape first = tfcl_const_shape(b, args->in[1]), offset = {.rank = first.rank};
  int64_t axis = tfcl_const_axis(b, args->in[0], first.rank);
  for (int k = 0; k < args->outputs; k++) {
    tfcl_shape part = tfcl_const_shape(b, args->in[1 + k]);
    args->out[k] = tfcl_vector(b, args->in[1]->dtype, offset.dims, offset.rank);
    offset.dims[axis] += first.dims[axis] = part.dims[axis];
    tfcl_require(b, tfcl_same_shape(&part, &first), "the shapes may differ only along the axis");
  }
  return args->out[0];
}

enum { ALL_ARGS = 0xFF, SHAPE_QUERY = TFCL_CLUSTER_ONLY | TFCL_SHAPE_ONLY };
#define SHAPE_ARITHMETIC .const_args = ALL_ARGS, .flags = TFCL_CLUSTER_ONLY

const tfcl_op_def tfcl_shape_ops[] = {
    {"Const", constant, TFCL_ANY_TYPE | TFCL_COMPLEX, .flags = TFCL_CLUSTER_ONLY},
    {"NoOp", identity, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"Identity", identity, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"IdentityN", identity, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"StopGradient", identity, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"PreventGradient", identity, TFCL_ON_DEVICE, .flags = TFCL_CLUSTER_ONLY},
    {"Snapshot", identity, TFCL_MOVABLE},
    {"GuaranteeConst", identity, TFCL_MOVABLE},
    {"DeepCopy", identity, TFCL_MOVABLE},
    {"EnsureShape", ensure_shape, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"Reshape", reshape, TFCL_MOVABLE, .const_args = TFCL_ARG(1), .flags = TFCL_CLUSTER_ONLY},
    {"Squeeze", squeeze, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"ExpandDims", expand_dims, TFCL_MOVABLE, .const_args = TFCL_ARG(1),
     .flags = TFCL_CLUSTER_ONLY},
    {"Shape", shape_n, TFCL_MOVABLE, .flags = SHAPE_QUERY},
    {"ShapeN", shape_n, TFCL_MOVABLE, .flags = SHAPE_QUERY},
    {"VariableShape", shape_n, TFCL_MOVABLE, .flags = SHAPE_QUERY},
    {"Size", size, TFCL_MOVABLE, .flags = SHAPE_QUERY},
    {"Rank", rank, TFCL_MOVABLE, .flags = SHAPE_QUERY},
    {"ZerosLike", filled_like, TFCL_MOVABLE, 0, .flags = TFCL_SHAPE_ONLY},
    {"OnesLike", filled_like, TFCL_ANY_TYPE | TFCL_COMPLEX, 1, .flags = TFCL_SHAPE_ONLY},
    {"Fill", fill, TFCL_MOVABLE, .const_args = TFCL_ARG(0)},
    {"Empty", empty, TFCL_MOVABLE, .const_args = TFCL_ARG(0)},
    {"Range", range, TFCL_NUMBERS, .const_args = ALL_ARGS},
    {"BroadcastArgs", broadcast_args, TFCL_INTEGERS, SHAPE_ARITHMETIC},
    {"BroadcastGradientArgs", broadcast_gradient_args, TFCL_INTEGERS, SHAPE_ARITHMETIC},
    {"InvertPermutation", invert_permutation, TFCL_INTEGERS, SHAPE_ARITHMETIC},
    {"ConcatOffset", concat_offset, TFCL_INTEGERS, SHAPE_ARITHMETIC},
    {0},
};
