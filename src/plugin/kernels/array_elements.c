// array_elements.c: the rules for writing and reading one element of an array.
//
// An element is written once, and not after it has been read. Only a gradient array takes several
// writes, and adds them up. An element that was never written reads as zeros.
#include <string.h>

#include "plugin/kernels/tensor_array.h"

void tfcl_grow_array(tfcl_array *a, int64_t size) {
  if (size > a->elements.capacity) {
    int64_t capacity = tfcl_max_i64(size, tfcl_min_i64(2 * (int64_t)a->elements.count, INT32_MAX));
    tfcl_array_element *grown = TFCL_NEW(&a->arena, tfcl_array_element, capacity);
    if (a->elements.count) memcpy(grown, a->elements.at, a->elements.count * sizeof *grown);
    a->elements.at = grown, a->elements.capacity = (int)capacity;
  }
  a->elements.count = (int)tfcl_max_i64(a->elements.count, size);
}

// The greatest index would make a size that no int32 holds.
static bool is_in_range(const tfcl_array *a, int index, bool may_grow) {
  return index >= 0 && index < (may_grow ? INT32_MAX : a->elements.count);
}

static tfcl_status accumulate(tfcl_array_call *c, int index, TF_Tensor *value, tfcl_dims shape) {
  tfcl_array_element *e = &c->array->elements.at[index];
  if (!tfcl_are_compatible(e->shape, shape))
    return tfcl_array_error(c,
                            "Could not aggregate to TensorArray index %d because the existing "
                            "shape is %s but the new input shape is %s",
                            index, tfcl_dims_text(c->arena, e->shape),
                            tfcl_dims_text(c->arena, shape));
  if (e->tensor && tf.TensorElementCount(value))
    TFCL_RETURN_IF_ERROR(tfcl_allocate_sum(c, e->tensor, value, &value));
  tf.DeleteTensor(e->tensor);
  e->tensor = tfcl_take_tensor(c, value);
  return TFCL_OK;
}

tfcl_status tfcl_write_element(tfcl_array_call *c, int index, TF_Tensor *value) {
  tfcl_array *a = c->array;
  if (!is_in_range(a, index, a->dynamic_size))
    return tfcl_array_error(
        c, "Tried to write to index %d but array is not resizeable and size is: %d", index,
        a->elements.count);
  tfcl_grow_array(a, index + 1);
  tfcl_array_element *e = &a->elements.at[index];
  tfcl_dims shape = tfcl_dims_of(c->arena, value);
  if (!tfcl_are_compatible(a->element_shape, shape))
    return tfcl_array_error(c,
                            "Could not write to TensorArray index %d because the value shape is "
                            "%s, and the element shape %s (infer_shape=False lets shapes differ)",
                            index, tfcl_dims_text(c->arena, shape),
                            tfcl_dims_text(c->arena, a->element_shape));
  if (a->identical_shapes) a->element_shape = tfcl_merge_dims(&a->arena, a->element_shape, shape);
  if (e->read || (e->written && !a->is_gradient))
    return tfcl_array_error(
        c, "Could not write to TensorArray index %d because it has already been %s.", index,
        e->read ? "read" : "written to");
  if (e->written) return accumulate(c, index, value, shape);
  e->shape = tfcl_merge_dims(&a->arena, a->element_shape, shape);
  e->tensor = tfcl_take_tensor(c, value), e->written = true;
  return TFCL_OK;
}

// Marks the element as holding zeros, and likewise any that the array gains before it.
static tfcl_status assume_zeros(tfcl_array_call *c, int index) {
  tfcl_array *a = c->array;
  if (!tfcl_is_fully_defined(a->element_shape))
    return tfcl_array_error(c,
                            "Could not read from TensorArray index %d. It was never written, and "
                            "zeros need an element_shape, but %s is not fully defined",
                            index, tfcl_dims_text(c->arena, a->element_shape));
  int first = (int)tfcl_min_i64(index, a->elements.count);
  tfcl_grow_array(a, index + 1);
  for (int i = first; i <= index; i++)
    a->elements.at[i] = (tfcl_array_element){.shape = a->element_shape, .written = true};
  return TFCL_OK;
}

// A gradient array may be shorter than its forward array, if that grew afterwards.
tfcl_status tfcl_read_element(tfcl_array_call *c, int index, TF_Tensor **value) {
  tfcl_array *a = c->array;
  if (!is_in_range(a, index, a->is_gradient))
    return tfcl_array_error(c, "Tried to read from index %d but array size is: %d", index,
                            a->elements.count);
  if (index >= a->elements.count || !a->elements.at[index].written)
    TFCL_RETURN_IF_ERROR(assume_zeros(c, index));
  tfcl_array_element *e = &a->elements.at[index];
  if (e->read && a->clear_after_read)
    return tfcl_array_error(c,
                            "Could not read index %d twice because it was cleared after a previous "
                            "read (perhaps try setting clear_after_read = false?).",
                            index);
  e->read = true;
  if (!e->tensor) return tfcl_allocate_zeros(c, a->type, e->shape, value);
  *value = e->tensor;
  if (!a->clear_after_read) return TFCL_OK;
  e->tensor = NULL;
  tfcl_defer_delete(c, *value);
  return TFCL_OK;
}
