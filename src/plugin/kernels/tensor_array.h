// tensor_array.h: TensorFlow 1's TensorArray, and the state of one call of an op on it.
//
// An array keeps references to tensors: int32 ones in host memory, and others on the device. It
// lives as long as its handle, and so at most until the step ends. A call locks its array.
#pragma once

#include "base/table.h"
#include "plugin/kernels/op_kernel.h"

// A shape of any rank. In a partial one, -1 is an unknown size, and a count of -1 an unknown rank.
typedef tfcl_int_list tfcl_dims;

typedef struct {
  TF_Tensor *tensor;  // Null if it is cleared or unwritten, or stands for zeros.
  tfcl_dims shape;    // Set once it is written.
  bool written, read;
} tfcl_array_element;

typedef struct {
  const char *source;  // The call of tf.gradients() that it belongs to.
  TF_Tensor *handle;
} tfcl_array_gradient;

// A stack of handles is an array of type TF_RESOURCE.
typedef struct {
  tfcl_link link;
  TF_Tensor *resource;  // Owns the ResourceHandle to which the array's handle points.
  tfcl_mutex lock;
  tfcl_arena arena;
  const char *name;
  TF_DataType type;
  tfcl_dims element_shape;  // Partial.
  bool dynamic_size, clear_after_read, identical_shapes, is_gradient, closed;
  int split_size;  // How many elements a split wrote to it or to its forward array, or -1.
  int max_size;    // Of a stack, unless negative.
  TFCL_LIST(tfcl_array_element) elements;
  TFCL_LIST(tfcl_array_gradient) gradients;
  TF_Tensor *flow;  // A zero.
} tfcl_array;

typedef struct {
  const Tf__NodeDef *node;
  TF_OpKernelContext *context;
  TF_Status *status;
  tfcl_arena *arena;
  TF_Tensor *inputs[4];
  tfcl_array *array;               // That of the first input.
  TFCL_LIST(TF_Tensor *) tensors;  // Deleted when the call ends. They include the inputs.
  int taken;                       // Where tfcl_take_tensor() last found one.
} tfcl_array_call;

// array_call.c: gives the call a tensor, which may be null, and returns it.
TF_Tensor *tfcl_defer_delete(tfcl_array_call *c, TF_Tensor *tensor);

// Takes one of the call's tensors from it. The caller deletes that.
TF_Tensor *tfcl_take_tensor(tfcl_array_call *c, TF_Tensor *tensor);

// An INVALID_ARGUMENT that names the call's array.
tfcl_status tfcl_array_error(const tfcl_array_call *c, const char *format, ...) TFCL_PRINTF(2, 3);

// array_handles.c: makes an empty array, which the call owns through `handle`.
tfcl_status tfcl_new_array(tfcl_array_call *c, const char *name, tfcl_array **array,
                           TF_Tensor **handle);

// Null if the tensor is not the handle of an array. The handle keeps the result alive.
tfcl_array *tfcl_find_array(const TF_Tensor *handle);
void tfcl_clear_array(tfcl_array *array);

// array_shapes.c: results are in the arena, unless they are an argument.
tfcl_dims tfcl_dims_of(tfcl_arena *arena, const TF_Tensor *tensor);
tfcl_dims tfcl_concat_dims(tfcl_arena *arena, tfcl_dims a, tfcl_dims b);
tfcl_dims tfcl_copy_dims(tfcl_arena *arena, tfcl_dims shape);
tfcl_dims tfcl_merge_dims(tfcl_arena *arena, tfcl_dims a, tfcl_dims b);  // Of compatible shapes.
bool tfcl_are_compatible(tfcl_dims a, tfcl_dims b);
bool tfcl_is_fully_defined(tfcl_dims shape);
const char *tfcl_dims_text(tfcl_arena *arena, tfcl_dims shape);

// array_tensors.c: the call owns the tensors that these make.
tfcl_status tfcl_allocate_shaped(tfcl_array_call *c, TF_DataType type, tfcl_dims shape,
                                 TF_Tensor **tensor);
tfcl_status tfcl_allocate_zeros(tfcl_array_call *c, TF_DataType type, tfcl_dims shape,
                                TF_Tensor **tensor);
tfcl_status tfcl_allocate_sum(tfcl_array_call *c, TF_Tensor *x, TF_Tensor *y, TF_Tensor **sum);

// These copy between a tensor and its consecutive parts. The parts of a split are new.
tfcl_status tfcl_split_tensor(tfcl_array_call *c, TF_Tensor *whole, const tfcl_dims *shapes,
                              int count, TF_Tensor **parts);
tfcl_status tfcl_join_tensors(TF_Tensor *whole, TF_Tensor *const *parts, int count);

// array_elements.c: adds unwritten elements, if the array has fewer than `size`.
void tfcl_grow_array(tfcl_array *array, int64_t size);

// `value` must be one of the call's tensors. That of a read is valid until the call ends.
tfcl_status tfcl_write_element(tfcl_array_call *c, int index, TF_Tensor *value);
tfcl_status tfcl_read_element(tfcl_array_call *c, int index, TF_Tensor **value);

// array_ops.c: the ops. They find their inputs read, and their array locked.
typedef struct {
  const char *name;
  tfcl_status (*run)(tfcl_array_call *c);
} tfcl_array_op;

extern const tfcl_array_op tfcl_tensor_array_ops[];  // Ends with a null name.
