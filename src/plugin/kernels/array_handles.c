// array_handles.c: the handles of arrays, and so their lifetime.
//
// The C API has no resources of a plugin's own, and does not say when a step ends. But it says when
// the last reference to a tensor's memory goes. So a handle is a tensor that points to a
// ResourceHandle of the array's, and its deallocator frees the array. TensorFlow shares a handle's
// memory wherever it passes it, so the address identifies the array.
#include <stdlib.h>
#include <string.h>

#include <tensorflow/c/tf_tstring.h>

#include "plugin/kernels/eager.h"
#include "plugin/kernels/tensor_array.h"

static tfcl_table arrays;
static tfcl_mutex arrays_lock;

static tfcl_fingerprint key_of(const TF_Tensor *handle) {
  const void *address = tf.TensorData(handle);
  return tfcl_fingerprint_of(&address, sizeof address);
}

tfcl_array *tfcl_find_array(const TF_Tensor *handle) {
  tfcl_lock(&arrays_lock);
  tfcl_array *array = tfcl_table_find(&arrays, key_of(handle));
  tfcl_unlock(&arrays_lock);
  return array;
}

void tfcl_clear_array(tfcl_array *array) {
  while (array->elements.count) tf.DeleteTensor(array->elements.at[--array->elements.count].tensor);
}

static void delete_array(void *data, size_t length, void *argument) {
  (void)data, (void)length;
  tfcl_array *array = argument;
  tfcl_lock(&arrays_lock);
  tfcl_table_remove(&arrays, &array->link);
  tfcl_unlock(&arrays_lock);
  tfcl_clear_array(array);
  for (int i = 0; i < array->gradients.count; i++) tf.DeleteTensor(array->gradients.at[i].handle);
  tf.DeleteTensor(array->flow);
  tf.DeleteTensor(array->resource);
  tfcl_arena_release(&array->arena);
  free(array);
}

// TensorFlow places an eager op or a function on the device that its handles name.
static ProtobufCBinaryData serialized_resource(const tfcl_array_call *c, const char *name) {
  TF_StringView device = tf.GetDeviceName(c->context);
  Tf__ResourceHandleProto resource = TF__RESOURCE_HANDLE_PROTO__INIT;
  resource.device = tfcl_format(c->arena, "%.*s", (int)device.len, device.data);
  resource.name = (char *)name;
  Tf__TensorProto tensor = TF__TENSOR_PROTO__INIT;
  tensor.has_dtype = true, tensor.dtype = TF_RESOURCE;
  tensor.resource_handle_val = (Tf__ResourceHandleProto *[]){&resource};
  tensor.n_resource_handle_val = 1;
  return tfcl_serialize(c->arena, &tensor.base);
}

// A ResourceHandle is a C++ object, which ParseTensor constructs.
static tfcl_status new_resource(tfcl_array_call *c, const char *name, TF_Tensor **resource) {
  Tf__NodeDef *parse = tfcl_new_node_def(c->arena, "ParseTensor", "ParseTensor", NULL);
  tfcl_set_type_attr(c->arena, parse, "out_type", TF_RESOURCE);
  ProtobufCBinaryData bytes = serialized_resource(c, name);
  TF_Tensor *text = tfcl_defer_delete(c, tf.AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString)));
  if (!text || !tf.TensorData(text)) return tfcl_out_of_memory();
  TF_TString_Init(tf.TensorData(text));
  TF_TString_AssignView(tf.TensorData(text), (const char *)bytes.data, bytes.len);
  TFE_TensorHandle *input = tf.NewTensorHandle(text, c->status), *output = NULL;
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(c->status));
  tfcl_status status = tfcl_execute_on_host(parse, &input, 1, &output, 1);
  tf.DeleteTensorHandle(input);
  TFCL_RETURN_IF_ERROR(status);
  *resource = tf.TensorHandleResolve(output, c->status);
  tf.DeleteTensorHandle(output);
  tfcl_defer_delete(c, *resource);
  return tfcl_status_from_tf(c->status);
}

tfcl_status tfcl_new_array(tfcl_array_call *c, const char *name, tfcl_array **array,
                           TF_Tensor **handle) {
  TF_Tensor *resource = NULL;
  TFCL_RETURN_IF_ERROR(new_resource(c, name, &resource));
  tfcl_array *a = *array = malloc(sizeof *a);
  if (!a) return tfcl_out_of_memory();
  *a = (tfcl_array){{key_of(resource)}, tfcl_take_tensor(c, resource)};
  tfcl_lock(&arrays_lock);
  tfcl_table_add(&arrays, &a->link);
  tfcl_unlock(&arrays_lock);
  *handle = tfcl_defer_delete(c, tf.NewTensor(TF_RESOURCE, NULL, 0, tf.TensorData(resource),
                                              tf.TensorByteSize(resource), delete_array, a));
  a->name = tfcl_arena_copy(&a->arena, name, strlen(name) + 1);
  return TFCL_OK;
}
