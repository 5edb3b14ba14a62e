// formula.c: attribute access, compile-time constants, shape checks and small helpers.
#include "ops/lib/formula.h"

const tfcl_attr *tfcl_attr_of(const tfcl_args *args, const char *name) {
  static const tfcl_attr absent = {0};
  for (int i = 0; i < args->attrs->count; i++)
    if (tfcl_equal(args->attrs->at[i].name, name)) return &args->attrs->at[i];
  return &absent;
}

int64_t tfcl_int_attr(const tfcl_args *args, const char *name) {
  return tfcl_attr_of(args, name)->integer;
}

bool tfcl_attr_is(const tfcl_args *args, const char *name, const char *string) {
  const char *value = tfcl_attr_of(args, name)->string;
  return tfcl_equal(value ? value : "", string);
}

tfcl_int_list tfcl_const_values(tfcl_builder *b, tfcl_value x) {
  const void *data = tfcl_dtype_in(x->dtype, TFCL_FLOATS) ? NULL : tfcl_specialize_on(b, x);
  if (!data) {
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "an argument that determines a shape is not a constant");
    return (tfcl_int_list){0};
  }
  int64_t count = tfcl_size(x), *values = TFCL_NEW(b->arena, int64_t, count);
  for (int64_t i = 0; i < count; i++) values[i] = tfcl_load_scalar(x->dtype, data, i).i;
  return (tfcl_int_list){count, values};
}

const int64_t *tfcl_const_list(tfcl_builder *b, tfcl_value x, int64_t count, const char *what) {
  tfcl_int_list values = tfcl_const_values(b, x);
  if (tfcl_require(b, values.count == count, "%s must have %" PRId64 " elements", what, count))
    return values.at;
  return TFCL_NEW(b->arena, int64_t, count);
}

int64_t tfcl_const_int(tfcl_builder *b, tfcl_value x, const char *what) {
  return tfcl_const_list(b, x, 1, what)[0];
}

bool tfcl_const_true(tfcl_builder *b, tfcl_value condition) {
  return tfcl_const_int(b, tfcl_reduce(b, TFCL_AND, condition, tfcl_all_axes(condition)), "a flag");
}

tfcl_shape tfcl_const_shape(tfcl_builder *b, tfcl_value x) {
  tfcl_int_list sizes = tfcl_const_values(b, x);
  tfcl_shape shape = TFCL_SCALAR;
  tfcl_require(b, x->shape.rank <= 1, "a shape must be a vector");
  for (int64_t d = 0; d < sizes.count; d++) {
    tfcl_require(b, sizes.at[d] >= 0, "the size %" PRId64 " is negative", sizes.at[d]);
    tfcl_shape_add(&shape, sizes.at[d]);
  }
  return b->error ? TFCL_SCALAR : shape;
}

int64_t tfcl_axis(tfcl_builder *b, int64_t axis, int64_t rank) {
  if (!tfcl_require(b, axis >= -rank && axis < rank,
                    "axis %" PRId64 " is out of range [%" PRId64 ", %" PRId64 ")", axis, -rank,
                    rank))
    return 0;
  return axis < 0 ? axis + rank : axis;
}

int64_t tfcl_const_axis(tfcl_builder *b, tfcl_value x, int64_t rank) {
  return tfcl_axis(b, tfcl_const_int(b, x, "the axis"), rank);
}

uint32_t tfcl_const_axes(tfcl_builder *b, tfcl_value x, int64_t rank) {
  tfcl_int_list list = tfcl_const_values(b, x);
  uint32_t axes = 0;
  for (int64_t i = 0; i < list.count; i++) {
    int axis = (int)tfcl_axis(b, list.at[i], rank);
    tfcl_require(b, !tfcl_has_bit(axes, axis), "axis %d was repeated", axis);
    axes |= 1U << axis;
  }
  return axes;
}

tfcl_value tfcl_vector(tfcl_builder *b, tfcl_dtype dtype, const int64_t *values, int64_t count) {
  void *data = tfcl_arena_alloc(b->arena, count, tfcl_dtype_size(dtype));
  for (int64_t i = 0; i < count; i++) {
    tfcl_store_scalar(dtype, data, i, (tfcl_scalar){.i = values[i]});
    tfcl_require(b, tfcl_load_scalar(dtype, data, i).i == values[i], "%" PRId64 " overflows %s",
                 values[i], tfcl_dtype_name(dtype));
  }
  return tfcl_constant(b, dtype, TFCL_SHAPE(count), data);
}

bool tfcl_require_rank(tfcl_builder *b, tfcl_value x, int64_t rank, const char *what) {
  return tfcl_require(b, x->shape.rank == rank, "%s must be rank %" PRId64, what, rank);
}

bool tfcl_require_min_rank(tfcl_builder *b, tfcl_value x, int rank, const char *what) {
  return tfcl_require(b, x->shape.rank >= rank, "%s must have rank %d or more", what, rank);
}

bool tfcl_require_shape(tfcl_builder *b, tfcl_value x, tfcl_shape shape, const char *what) {
  if (!tfcl_same_shape(&x->shape, &shape))
    tfcl_fail(b, TFCL_INVALID_ARGUMENT, "%s must have the shape %s, not %s", what,
              tfcl_shape_text(b->arena, &shape), tfcl_shape_text(b->arena, &x->shape));
  return !b->error;
}

bool tfcl_require_last_dim_3(tfcl_builder *b, tfcl_value x, tfcl_code code) {
  if (tfcl_require_min_rank(b, x, 1, "the input") && x->shape.dims[x->shape.rank - 1] != 3)
    tfcl_fail(b, code, "the last axis must have size 3");
  return !b->error;
}

tfcl_value tfcl_in_range(tfcl_builder *b, tfcl_value x, int64_t size) {
  if (tfcl_dtype_size(x->dtype) < 4 || size > INT32_MAX) x = tfcl_convert(b, x, TFCL_I64);
  return tfcl_and(b, tfcl_le(b, tfcl_number(b, x, 0), x),
                  tfcl_lt(b, x, tfcl_integer(b, x->dtype, size)));
}

void tfcl_assert_in_range(tfcl_builder *b, tfcl_value x, int64_t size, const char *what) {
  tfcl_assert(b, tfcl_in_range(b, x, size), x, TFCL_INVALID_ARGUMENT,
              "%s {} is not in [0, %" PRId64 ")", what, size);
}

void tfcl_assert_divisor(tfcl_builder *b, tfcl_value divisors) {
  if (!tfcl_dtype_in(divisors->dtype, TFCL_INTEGERS)) return;
  tfcl_assert(b, tfcl_convert(b, divisors, TFCL_BOOL), NULL, TFCL_INVALID_ARGUMENT,
              "Integer division by zero");
}

tfcl_value tfcl_index_axis(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t position) {
  return tfcl_reshape(b, tfcl_slice(b, x, axis, position, 1), tfcl_without_axis(&x->shape, axis));
}

tfcl_value tfcl_element_at(tfcl_builder *b, tfcl_value x, int64_t position) {
  return tfcl_convert(b, tfcl_element(b, x, position), TFCL_I64);
}

tfcl_value tfcl_stack(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis) {
  tfcl_value *expanded = TFCL_NEW(b->arena, tfcl_value, count);
  for (int k = 0; k < count; k++) {
    tfcl_require_shape(b, parts[k], parts[0]->shape, "every input");
    expanded[k] = tfcl_reshape(b, parts[k], tfcl_with_axis(&parts[0]->shape, axis, 1));
  }
  return b->error ? parts[0] : tfcl_concat(b, expanded, count, axis);
}
