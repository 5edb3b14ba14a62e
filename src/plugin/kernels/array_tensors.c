// array_tensors.c: allocates, splits, joins and adds the tensors of a call on an array.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/kernels/tensor_array.h"
#include "plugin/kernels/tensors.h"

enum { MAX_TF_RANK = 254 };

static bool is_on_host(const TF_Tensor *tensor) { return tf.TensorType(tensor) == TF_INT32; }

// Returns -1 for a shape on which TensorFlow would abort.
static int64_t bytes_of(TF_DataType type, tfcl_dims shape) {
  int64_t bytes = (int64_t)tf.DataTypeSize(type);
  for (int d = 0; d < shape.count; d++)
    if (shape.at[d] < 0 || __builtin_mul_overflow(bytes, shape.at[d], &bytes)) return -1;
  return shape.count > MAX_TF_RANK ? -1 : bytes;
}

static tfcl_status check_shape(const tfcl_array_call *c, TF_DataType type, tfcl_dims shape) {
  if (bytes_of(type, shape) >= 0) return TFCL_OK;
  return tfcl_array_error(c, "no tensor can have the shape %s", tfcl_dims_text(c->arena, shape));
}

tfcl_status tfcl_allocate_shaped(tfcl_array_call *c, TF_DataType type, tfcl_dims shape,
                                 TF_Tensor **tensor) {
  TFCL_RETURN_IF_ERROR(check_shape(c, type, shape));
  TF_AllocatorAttributes where = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, type == TF_INT32};
  *tensor = tfcl_defer_delete(
      c, tf.AllocateTemp(c->context, type, shape.at, (int)shape.count, &where, c->status));
  return tfcl_status_from_tf(c->status);
}

tfcl_status tfcl_allocate_zeros(tfcl_array_call *c, TF_DataType type, tfcl_dims shape,
                                TF_Tensor **tensor) {
  TFCL_RETURN_IF_ERROR(tfcl_allocate_shaped(c, type, shape, tensor));
  if (!is_on_host(*tensor)) return tfcl_zero_tensor(*tensor);
  memset(tf.TensorData(*tensor), 0, tf.TensorByteSize(*tensor));
  return TFCL_OK;
}

tfcl_status tfcl_allocate_sum(tfcl_array_call *c, TF_Tensor *x, TF_Tensor *y, TF_Tensor **sum) {
  if (tf.TensorType(x) == TF_BOOL) return tfcl_array_error(c, "bools cannot be added");
  TFCL_RETURN_IF_ERROR(tfcl_allocate_shaped(c, tf.TensorType(x), tfcl_dims_of(c->arena, x), sum));
  if (!is_on_host(x)) return tfcl_add_tensors(c->context, x, y, *sum);
  uint32_t *left = tf.TensorData(x), *right = tf.TensorData(y), *out = tf.TensorData(*sum);
  for (int64_t i = 0, count = tf.TensorElementCount(x); i < count; i++) out[i] = left[i] + right[i];
  return TFCL_OK;
}

static char *data_of(const TF_Tensor *tensor) { return tf.TensorData(tensor); }

static int64_t size_in_bytes(const TF_Tensor *tensor) {
  return tf.TensorElementCount(tensor) * (int64_t)tf.DataTypeSize(tf.TensorType(tensor));
}

// Copies as many bytes as `like` has, in its kind of memory.
static tfcl_status copy(void *destination, const void *source, const TF_Tensor *like) {
  if (!is_on_host(like)) return tfcl_copy_tracked(destination, source, size_in_bytes(like));
  memcpy(destination, source, size_in_bytes(like));
  return TFCL_OK;
}

tfcl_status tfcl_join_tensors(TF_Tensor *whole, TF_Tensor *const *parts, int count) {
  char *at = data_of(whole);
  for (int i = 0; i < count; at += size_in_bytes(parts[i++]))
    TFCL_RETURN_IF_ERROR(copy(at, data_of(parts[i]), parts[i]));
  return TFCL_OK;
}

// A tensor that lives as long as any view of it.
typedef struct {
  TF_Tensor *tensor;
  atomic_int views;
} shared_tensor;

static void release_view(void *data, size_t length, void *argument) {
  (void)data, (void)length;
  shared_tensor *shared = argument;
  if (--shared->views) return;
  tf.DeleteTensor(shared->tensor);
  free(shared);
}

// Views of `whole` itself would change with it, if it is a reference variable's value.
static tfcl_status split_into_views(tfcl_array_call *c, TF_Tensor *whole, const tfcl_dims *shapes,
                                    int count, TF_Tensor **parts) {
  TF_DataType type = tf.TensorType(whole);
  TF_Tensor *own;
  TFCL_RETURN_IF_ERROR(tfcl_allocate_shaped(c, type, tfcl_dims_of(c->arena, whole), &own));
  TFCL_RETURN_IF_ERROR(copy(data_of(own), data_of(whole), whole));
  shared_tensor *shared = malloc(sizeof *shared);
  if (!shared) return tfcl_out_of_memory();
  *shared = (shared_tensor){tfcl_take_tensor(c, own)};
  char *at = data_of(own);
  for (int i = 0; i < count; at += size_in_bytes(parts[i++])) {
    shared->views++;
    parts[i] = tfcl_defer_delete(c, tf.NewTensor(type, shapes[i].at, (int)shapes[i].count, at,
                                                 bytes_of(type, shapes[i]), release_view, shared));
  }
  return TFCL_OK;
}

// One copy serves all parts, if each starts where TensorFlow allows a tensor to.
tfcl_status tfcl_split_tensor(tfcl_array_call *c, TF_Tensor *whole, const tfcl_dims *shapes,
                              int count, TF_Tensor **parts) {
  TF_DataType type = tf.TensorType(whole);
  bool aligned = count > 1;
  for (int i = 0; i < count; i++) {
    int64_t bytes = bytes_of(type, shapes[i]);
    aligned = aligned && bytes > 0 && bytes % (int64_t)tf.TensorDefaultAlignment() == 0;
  }
  if (aligned) return split_into_views(c, whole, shapes, count, parts);
  const char *at = data_of(whole);
  for (int i = 0; i < count; at += size_in_bytes(parts[i++])) {
    TFCL_RETURN_IF_ERROR(tfcl_allocate_shaped(c, type, shapes[i], &parts[i]));
    TFCL_RETURN_IF_ERROR(copy(data_of(parts[i]), at, parts[i]));
  }
  return TFCL_OK;
}
