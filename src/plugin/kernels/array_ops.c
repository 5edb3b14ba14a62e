// array_ops.c: the ops on arrays, and on the stacks in which nested loops keep arrays' handles for
// their gradients. TensorFlow has such stacks only on the CPU, where they would draw the arrays.
//
// A flow is a scalar that only orders the ops.
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "plugin/kernels/tensor_array.h"

static tfcl_status set_output(const tfcl_array_call *c, int index, const TF_Tensor *tensor) {
  tf.SetOutput(c->context, index, tensor, c->status);
  return tfcl_status_from_tf(c->status);
}

// Allocates an output in host memory, and copies `data` to it.
static tfcl_status set_host_output(const tfcl_array_call *c, int index, TF_DataType type,
                                   tfcl_dims shape, const void *data, size_t bytes) {
  TF_Tensor *output =
      tf.AllocateOutput(c->context, index, type, shape.at, (int)shape.count, bytes, c->status);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(c->status));
  memcpy(tf.TensorData(output), data, bytes);
  tf.DeleteTensor(output);
  return TFCL_OK;
}

static const char *shape_text(const tfcl_array_call *c, const TF_Tensor *tensor) {
  return tfcl_dims_text(c->arena, tfcl_dims_of(c->arena, tensor));
}

static tfcl_status read_scalar(const tfcl_array_call *c, int input, const char *name, int *value) {
  if (tf.NumDims(c->inputs[input]))
    return tfcl_array_error(c, "%s must be scalar, but had shape: %s", name,
                            shape_text(c, c->inputs[input]));
  *value = *(const int32_t *)tf.TensorData(c->inputs[input]);
  return TFCL_OK;
}

// Reads an int32 or int64 input.
static tfcl_status read_vector(const tfcl_array_call *c, int input, const char *name,
                               tfcl_int_list *values) {
  const TF_Tensor *tensor = c->inputs[input];
  if (tf.NumDims(tensor) != 1 || tf.Dim(tensor, 0) > INT32_MAX)
    return tfcl_array_error(c, "Expected %s to be a vector, received shape: %s", name,
                            shape_text(c, tensor));
  int64_t count = tf.Dim(tensor, 0), *at = TFCL_NEW(c->arena, int64_t, count);
  tfcl_dtype dtype = tf.TensorType(tensor) == TF_INT32 ? TFCL_I32 : TFCL_I64;
  for (int64_t i = 0; i < count; i++) at[i] = tfcl_load_scalar(dtype, tf.TensorData(tensor), i).i;
  *values = (tfcl_int_list){count, at};
  return TFCL_OK;
}

static tfcl_dims shape_attr(const tfcl_array_call *c, const char *name) {
  return tfcl_read_shape(c->arena, tfcl_node_attr(c->node, name)->shape);
}

static tfcl_dims without_first(tfcl_dims shape) {
  return (tfcl_dims){shape.count - 1, shape.at + 1};
}

static tfcl_dims with_first(const tfcl_array_call *c, int64_t size, tfcl_dims shape) {
  return tfcl_concat_dims(c->arena, (tfcl_dims){1, &size}, shape);
}

static const char *unique_name(const tfcl_array_call *c, const char *attr) {
  static atomic_ulong count;
  const char *name = tfcl_string_attr(c->arena, c->node, attr);
  return tfcl_format(c->arena, "%s_%lu", name ? name : c->node->name, count++);
}

static tfcl_status create(tfcl_array_call *c) {
  int size = 0;
  TFCL_RETURN_IF_ERROR(read_scalar(c, 0, "size", &size));
  if (size < 0) return tfcl_array_error(c, "Size should be >= 0, and is %d", size);
  tfcl_array *a;
  TF_Tensor *handle, *flow;
  TFCL_RETURN_IF_ERROR(tfcl_new_array(c, unique_name(c, "tensor_array_name"), &a, &handle));
  TFCL_RETURN_IF_ERROR(tfcl_allocate_zeros(c, TF_FLOAT, (tfcl_dims){0}, &flow));
  a->flow = tfcl_take_tensor(c, flow);
  a->type = tfcl_node_attr(c->node, "dtype")->type;
  a->element_shape = tfcl_copy_dims(&a->arena, shape_attr(c, "element_shape"));
  a->dynamic_size = tfcl_node_attr(c->node, "dynamic_size")->b;
  a->clear_after_read = tfcl_node_attr(c->node, "clear_after_read")->b;
  a->identical_shapes = tfcl_node_attr(c->node, "identical_element_shapes")->b;
  a->split_size = -1;
  tfcl_grow_array(a, size);
  TFCL_RETURN_IF_ERROR(set_output(c, 0, handle));
  return set_output(c, 1, flow);
}

// Its elements start as zeros, in the shapes of the forward array's, with `prefix` before them.
static tfcl_status create_gradient(tfcl_array_call *c, const char *source, tfcl_dims prefix,
                                   TF_Tensor **handle) {
  tfcl_array *forward = c->array, *a;
  const char *name = tfcl_format(c->arena, "%s@%s", forward->name, source);
  TFCL_RETURN_IF_ERROR(tfcl_new_array(c, name, &a, handle));
  a->type = forward->type, a->split_size = forward->split_size;
  a->element_shape = tfcl_concat_dims(&a->arena, prefix, forward->element_shape);
  a->identical_shapes = forward->identical_shapes;
  a->is_gradient = a->clear_after_read = true;
  tfcl_grow_array(a, forward->elements.count);
  for (int i = 0; i < a->elements.count; i++) {
    const tfcl_array_element *e = &forward->elements.at[i];
    if (e->written)
      a->elements.at[i] =
          (tfcl_array_element){NULL, tfcl_concat_dims(&a->arena, prefix, e->shape), true};
  }
  source = tfcl_arena_copy(&forward->arena, source, strlen(source) + 1);
  TFCL_PUSH(&forward->arena, forward->gradients,
            (tfcl_array_gradient){source, tfcl_take_tensor(c, *handle)});
  return TFCL_OK;
}

static tfcl_status gradient(tfcl_array_call *c) {
  tfcl_array *a = c->array;
  if (a->is_gradient) return tfcl_array_error(c, "a gradient array has no gradient of its own");
  tfcl_dims prefix = {0};
  if (c->inputs[2]) TFCL_RETURN_IF_ERROR(read_vector(c, 2, "shape_to_prepend", &prefix));
  if (!tfcl_is_fully_defined(prefix))
    return tfcl_array_error(c, "shape_to_prepend has a negative size");
  const char *source = tfcl_string_attr(c->arena, c->node, "source");
  if (!source) source = "";
  TF_Tensor *handle = NULL;
  for (int i = 0; i < a->gradients.count; i++)
    if (tfcl_equal(a->gradients.at[i].source, source)) handle = a->gradients.at[i].handle;
  a->dynamic_size = false;
  if (!handle) TFCL_RETURN_IF_ERROR(create_gradient(c, source, prefix, &handle));
  TFCL_RETURN_IF_ERROR(set_output(c, 0, handle));
  return set_output(c, 1, a->flow);
}

static tfcl_status write_one(tfcl_array_call *c) {
  int index = 0;
  TFCL_RETURN_IF_ERROR(read_scalar(c, 1, "index", &index));
  TFCL_RETURN_IF_ERROR(tfcl_write_element(c, index, c->inputs[2]));
  return set_output(c, 0, c->inputs[3]);
}

static tfcl_status read_one(tfcl_array_call *c) {
  int index = 0;
  TF_Tensor *value;
  TFCL_RETURN_IF_ERROR(read_scalar(c, 1, "index", &index));
  TFCL_RETURN_IF_ERROR(tfcl_read_element(c, index, &value));
  return set_output(c, 0, value);
}

// Writes the consecutive parts of `value`, at `indices` or else from 0 on.
static tfcl_status write_parts(tfcl_array_call *c, TF_Tensor *value, const tfcl_dims *shapes,
                               int count, const int64_t *indices) {
  TF_Tensor **parts = TFCL_NEW(c->arena, TF_Tensor *, count);
  TFCL_RETURN_IF_ERROR(tfcl_split_tensor(c, value, shapes, count, parts));
  for (int i = 0; i < count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_write_element(c, indices ? (int)indices[i] : i, parts[i]));
  return set_output(c, 0, c->inputs[3]);
}

static tfcl_status check_has_rows(const tfcl_array_call *c, tfcl_dims shape) {
  if (shape.count) return TFCL_OK;
  return tfcl_array_error(c, "Expected value to be at least a vector, but received shape: []");
}

static tfcl_status scatter(tfcl_array_call *c) {
  const tfcl_array *a = c->array;
  tfcl_dims shape = tfcl_dims_of(c->arena, c->inputs[2]);
  tfcl_int_list indices = {0};
  TFCL_RETURN_IF_ERROR(check_has_rows(c, shape));
  TFCL_RETURN_IF_ERROR(read_vector(c, 1, "indices", &indices));
  if (indices.count != shape.at[0])
    return tfcl_array_error(c, "Expected len(indices) == values.shape[0]: %" PRId64 " vs. %" PRId64,
                            indices.count, shape.at[0]);
  tfcl_dims *shapes = TFCL_NEW(c->arena, tfcl_dims, indices.count);
  for (int i = 0; i < indices.count; i++) {
    if (indices.at[i] >= a->elements.count && !a->dynamic_size)
      return tfcl_array_error(c, "Max scatter index must be < array size (%" PRId64 " vs. %d)",
                              indices.at[i], a->elements.count);
    shapes[i] = without_first(shape);
  }
  return write_parts(c, c->inputs[2], shapes, (int)indices.count, indices.at);
}

static tfcl_status split(tfcl_array_call *c) {
  tfcl_array *a = c->array;
  tfcl_dims shape = tfcl_dims_of(c->arena, c->inputs[1]);
  tfcl_int_list lengths = {0};
  TFCL_RETURN_IF_ERROR(read_vector(c, 2, "lengths", &lengths));
  TFCL_RETURN_IF_ERROR(check_has_rows(c, shape));
  int count = (int)lengths.count;
  tfcl_dims *shapes = TFCL_NEW(c->arena, tfcl_dims, count);
  int64_t total = 0;
  for (int i = 0; i < count; i++) {
    if (lengths.at[i] < 0 || __builtin_add_overflow(total, lengths.at[i], &total))
      return tfcl_array_error(c, "a split cannot have the length %" PRId64, lengths.at[i]);
    shapes[i] = with_first(c, lengths.at[i], without_first(shape));
  }
  if (total != shape.at[0])
    return tfcl_array_error(c,
                            "Expected sum of lengths to be equal to values.shape[0], but sum of "
                            "lengths is %" PRId64 " and value's shape is: %s",
                            total, tfcl_dims_text(c->arena, shape));
  if (count < a->elements.count || (count > a->elements.count && !a->dynamic_size))
    return tfcl_array_error(
        c, "TensorArray's size is not equal to the size of lengths (%d vs. %d)%s",
        a->elements.count, count,
        a->dynamic_size ? "" : ", and the TensorArray is not marked as dynamically resizeable");
  if (!a->is_gradient) a->split_size = count;
  return write_parts(c, c->inputs[1], shapes, count, NULL);
}

static tfcl_status inconsistent(const tfcl_array_call *c, int index, tfcl_dims shape,
                                tfcl_dims expected) {
  return tfcl_array_error(c, "it has inconsistent shapes: index %d has %s, where %s is expected",
                          index, tfcl_dims_text(c->arena, shape),
                          tfcl_dims_text(c->arena, expected));
}

// Outputs the parts as a tensor of `rows` rows. Only with no parts can `row_shape` be partial.
static tfcl_status output_joined(tfcl_array_call *c, TF_Tensor *const *parts, int count,
                                 int64_t rows, tfcl_dims row_shape) {
  if (!tfcl_is_fully_defined(row_shape))
    return tfcl_error(
        TFCL_UNIMPLEMENTED,
        "TensorArray has size zero, but element shape %s is not fully defined. "
        "Currently only static shapes are supported when packing zero-size TensorArrays.",
        tfcl_dims_text(c->arena, row_shape));
  TF_Tensor *joined;
  TFCL_RETURN_IF_ERROR(
      tfcl_allocate_shaped(c, c->array->type, with_first(c, rows, row_shape), &joined));
  TFCL_RETURN_IF_ERROR(tfcl_join_tensors(joined, parts, count));
  return set_output(c, 0, joined);
}

static tfcl_status gather(tfcl_array_call *c) {
  tfcl_array *a = c->array;
  tfcl_dims expected = shape_attr(c, "element_shape");
  if (!tfcl_are_compatible(a->element_shape, expected))
    return tfcl_array_error(c, "Incompatible shapes: its elements have %s, and %s is requested",
                            tfcl_dims_text(c->arena, a->element_shape),
                            tfcl_dims_text(c->arena, expected));
  a->element_shape = tfcl_merge_dims(&a->arena, a->element_shape, expected);
  tfcl_int_list indices = {0};
  TFCL_RETURN_IF_ERROR(read_vector(c, 1, "indices", &indices));
  TF_Tensor **parts = TFCL_NEW(c->arena, TF_Tensor *, indices.count);
  for (int i = 0; i < indices.count; i++) {
    int index = (int)indices.at[i];
    TFCL_RETURN_IF_ERROR(tfcl_read_element(c, index, &parts[i]));
    tfcl_dims shape = a->elements.at[index].shape;
    if (!tfcl_are_compatible(expected, shape)) return inconsistent(c, index, shape, expected);
    expected = shape;
  }
  return output_joined(c, parts, (int)indices.count, indices.count, expected);
}

// The gradient of a split covers only the elements that the split wrote.
static tfcl_status concat(tfcl_array_call *c) {
  const tfcl_array *a = c->array;
  int count = a->is_gradient && a->split_size >= 0 ? a->split_size : a->elements.count;
  tfcl_dims expected = shape_attr(c, "element_shape_except0");
  TF_Tensor **parts = TFCL_NEW(c->arena, TF_Tensor *, count);
  int64_t *lengths = TFCL_NEW(c->arena, int64_t, count), rows = 0;
  for (int i = 0; i < count; i++) {
    TFCL_RETURN_IF_ERROR(tfcl_read_element(c, i, &parts[i]));
    tfcl_dims shape = a->elements.at[i].shape;
    if (!shape.count)
      return tfcl_array_error(
          c, "Concat saw a scalar shape at index %d but requires at least vectors", i);
    if (!tfcl_are_compatible(expected, without_first(shape)))
      return inconsistent(c, i, shape, with_first(c, -1, expected));
    expected = without_first(shape), lengths[i] = shape.at[0];
    if (__builtin_add_overflow(rows, lengths[i], &rows))
      return tfcl_array_error(c, "its elements have too many rows");
  }
  TFCL_RETURN_IF_ERROR(output_joined(c, parts, count, rows, expected));
  return set_host_output(c, 1, TF_INT64, (tfcl_dims){1, &(int64_t){count}}, lengths,
                         count * sizeof *lengths);
}

static tfcl_status size(tfcl_array_call *c) {
  int32_t count = c->array->elements.count;
  return set_host_output(c, 0, TF_INT32, (tfcl_dims){0}, &count, sizeof count);
}

static tfcl_status close_array(tfcl_array_call *c) {
  tfcl_clear_array(c->array);
  c->array->closed = true;
  return TFCL_OK;
}

static tfcl_status create_stack(tfcl_array_call *c) {
  int max_size = 0;
  tfcl_array *a;
  TF_Tensor *handle;
  TFCL_RETURN_IF_ERROR(read_scalar(c, 0, "max_size", &max_size));
  TFCL_RETURN_IF_ERROR(tfcl_new_array(c, unique_name(c, "stack_name"), &a, &handle));
  a->type = TF_RESOURCE, a->max_size = max_size;
  return set_output(c, 0, handle);
}

static tfcl_status push(tfcl_array_call *c) {
  tfcl_array *a = c->array;
  if (a->elements.count == a->max_size)
    return tfcl_error(TFCL_INVALID_ARGUMENT, "Stack %s overflowed its max_size of %d", a->name,
                      a->max_size);
  TFCL_PUSH(&a->arena, a->elements, (tfcl_array_element){tfcl_take_tensor(c, c->inputs[1])});
  return set_output(c, 0, c->inputs[1]);
}

static tfcl_status pop(tfcl_array_call *c) {
  tfcl_array *a = c->array;
  if (!a->elements.count) return tfcl_error(TFCL_INVALID_ARGUMENT, "Stack %s is empty", a->name);
  return set_output(c, 0, tfcl_defer_delete(c, a->elements.at[--a->elements.count].tensor));
}

const tfcl_array_op tfcl_tensor_array_ops[] = {
    {"TensorArrayReadV3", read_one},
    {"TensorArrayWriteV3", write_one},
    {"TensorArrayGradV3", gradient},
    {"TensorArrayGradWithShape", gradient},
    {"TensorArrayV3", create},
    {"TensorArrayScatterV3", scatter},
    {"TensorArrayGatherV3", gather},
    {"TensorArraySplitV3", split},
    {"TensorArrayConcatV3", concat},
    {"TensorArraySizeV3", size},
    {"TensorArrayCloseV3", close_array},
    {"StackV2", create_stack},
    {"StackPushV2", push},
    {"StackPopV2", pop},
    {0},
};
