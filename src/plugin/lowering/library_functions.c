// library_functions.c: the IR builder as kernel libraries see it. The builder does not validate
// axes or pointers, so these wrappers do.
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

static tfcl_builder *builder_of(tfcl_use *use) { return ((tfcl_library_use *)use)->b; }

// Records the error, and returns a placeholder value that is safe to use.
static tfcl_value reject(tfcl_use *use, const char *function) {
  return tfcl_fail(builder_of(use), TFCL_INVALID_ARGUMENT, "the library gave %s() a bad argument",
                   function);
}

static bool has_axis(tfcl_value x, int axis) { return x && axis >= 0 && axis < x->shape.rank; }
static bool is_valid_dtype(tfcl_dtype dtype) { return (unsigned)dtype < TFCL_DTYPE_COUNT; }

static bool is_valid_shape(const tfcl_shape *shape) {
  bool valid = shape && shape->rank >= 0 && shape->rank <= TFCL_MAX_RANK;
  for (int d = 0; valid && d < shape->rank; d++) valid = shape->dims[d] >= 0;
  return valid;
}

// Shapes are compared as bytes, so the dims past the rank must be zero.
static tfcl_shape canonical(const tfcl_shape *shape) {
  tfcl_shape copy = TFCL_SCALAR;
  tfcl_shape_extend(&copy, shape, 0, shape->rank);
  return copy;
}

bool tfcl_copy_valid_shape(const tfcl_shape *from, tfcl_shape *to) {
  if (is_valid_shape(from)) *to = canonical(from);
  return is_valid_shape(from);
}

static tfcl_opcode find_primitive(const char *name) {
  for (tfcl_opcode op = 0; name && op < TFCL_OPCODE_COUNT; op++)
    if (tfcl_equal(tfcl_primitives[op].name, name)) return op;
  return TFCL_PARAM;
}

static void fail(tfcl_use *use, const char *message) {
  tfcl_fail(builder_of(use), TFCL_INVALID_ARGUMENT, "%s", message ? message : "it failed");
}

static tfcl_attribute attribute(tfcl_use *use, const char *name) {
  const tfcl_custom *custom = ((tfcl_library_use *)use)->custom;
  const tfcl_declaration *d =
      name ? tfcl_find_declaration(&custom->configurations.at[0].attributes, name) : NULL;
  tfcl_require(builder_of(use), d != NULL, "it declares no attribute %s", name ? name : "");
  return d ? d->value : (tfcl_attribute){0};
}

static tfcl_tensor describe(tfcl_use *use, tfcl_value x) {
  if (!x) x = reject(use, __func__);
  return (tfcl_tensor){x->dtype, x->shape};
}

static tfcl_value number(tfcl_use *use, tfcl_value like, double value) {
  return like ? tfcl_number(builder_of(use), like, value) : reject(use, __func__);
}

static tfcl_value constant(tfcl_use *use, const tfcl_tensor *t) {
  if (!t || !t->data || !is_valid_dtype(t->dtype) || !is_valid_shape(&t->shape))
    return reject(use, __func__);
  return tfcl_constant(builder_of(use), t->dtype, canonical(&t->shape), t->data);
}

static tfcl_value iota(tfcl_use *use, tfcl_dtype dtype, const tfcl_shape *shape, int axis) {
  if (!is_valid_dtype(dtype) || !is_valid_shape(shape) || axis < 0 || axis >= shape->rank)
    return reject(use, __func__);
  return tfcl_iota(builder_of(use), dtype, canonical(shape), axis);
}

static tfcl_value apply(tfcl_use *use, const char *primitive, tfcl_value x, tfcl_value y,
                        tfcl_value z) {
  tfcl_builder *b = builder_of(use);
  tfcl_opcode op = find_primitive(primitive);
  if (!tfcl_is_elementwise(op) || op == TFCL_CONVERT || op == TFCL_BITCAST)
    return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "there is no elementwise primitive %s",
                     primitive ? primitive : "");
  int count = tfcl_primitives[op].operands;
  if (!x || (count > 1) != (y != NULL) || (count > 2) != (z != NULL)) return reject(use, __func__);
  return z ? tfcl_select(b, x, y, z) : y ? tfcl_binary(b, op, x, y) : tfcl_unary(b, op, x);
}

static tfcl_value convert(tfcl_use *use, tfcl_value x, tfcl_dtype dtype) {
  return x && is_valid_dtype(dtype) ? tfcl_convert(builder_of(use), x, dtype)
                                    : reject(use, __func__);
}

static tfcl_value reshape(tfcl_use *use, tfcl_value x, const tfcl_shape *shape) {
  return x && is_valid_shape(shape) ? tfcl_reshape(builder_of(use), x, canonical(shape))
                                    : reject(use, __func__);
}

static tfcl_value broadcast(tfcl_use *use, tfcl_value x, const tfcl_shape *shape) {
  return x && is_valid_shape(shape) ? tfcl_broadcast(builder_of(use), x, canonical(shape))
                                    : reject(use, __func__);
}

static tfcl_value move_axis(tfcl_use *use, tfcl_value x, int from, int to) {
  if (!has_axis(x, from) || !has_axis(x, to)) return reject(use, __func__);
  return tfcl_move_axis(builder_of(use), x, from, to);
}

static tfcl_value slice(tfcl_use *use, tfcl_value x, int axis, int64_t start, int64_t size) {
  if (!has_axis(x, axis) || start < 0 || size < 0 || start > x->shape.dims[axis] - size)
    return reject(use, __func__);
  return tfcl_slice(builder_of(use), x, axis, start, size);
}

static tfcl_value gather(tfcl_use *use, tfcl_value x, tfcl_value indices, int axis) {
  if (!has_axis(x, axis) || !indices || indices->shape.rank != x->shape.rank)
    return reject(use, __func__);
  return tfcl_gather(builder_of(use), x, indices, axis);
}

static tfcl_value reduce(tfcl_use *use, const char *primitive, tfcl_value x, uint32_t axes) {
  if (!x || axes & ~tfcl_all_axes(x) || !primitive ||
      !tfcl_is_one_of(primitive, "add mul max min and or"))
    return reject(use, __func__);
  return tfcl_reduce(builder_of(use), find_primitive(primitive), x, axes);
}

static tfcl_value dot(tfcl_use *use, tfcl_value x, tfcl_value y, int batch, int contracting) {
  if (!x || !y || batch < 0 || contracting < 0 ||
      (int64_t)batch + contracting > tfcl_min_i64(x->shape.rank, y->shape.rank))
    return reject(use, __func__);
  return tfcl_contract(builder_of(use), x, y, batch, contracting);
}

static tfcl_value builtin(tfcl_use *use, const char *op, const tfcl_value *inputs, int count) {
  bool valid = op && inputs && count > 0;
  for (int k = 0; valid && k < count; k++) valid = inputs[k] != NULL;
  const tfcl_value *outputs =
      valid ? tfcl_lower_builtin((tfcl_library_use *)use, op, inputs, count, 1) : NULL;
  return outputs ? outputs[0] : reject(use, __func__);
}

const tfcl_functions tfcl_library_functions = {
    fail,    attribute, describe,  number, constant, iota,   apply, convert,
    reshape, broadcast, move_axis, slice,  gather,   reduce, dot,   builtin};
