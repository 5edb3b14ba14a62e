// tf.c: finds TensorFlow's functions and the bridge, and converts statuses and types.
#include "plugin/api/tf.h"

#include <stdio.h>

#include "base/system.h"

tfcl_tensorflow tf;

// Each returns the name of the first function that is missing, or null.
#define LOOK_UP_AS(prefix, name)                                \
  *(void **)&tf.name = tfcl_find_symbol(library, prefix #name); \
  if (!tf.name) return prefix #name;
#define LOOK_UP(name) LOOK_UP_AS("TF_", name)
#define LOOK_UP_EAGER(name) LOOK_UP_AS("TFE_", name)

static const char *look_up_functions(void *library) {
  TFCL_TF_FUNCTIONS(LOOK_UP)
  TFCL_TF_EAGER_FUNCTIONS(LOOK_UP_EAGER)
  return NULL;
}

static const char *look_up_variable_functions(void *library) {
  TFCL_TF_VARIABLE_FUNCTIONS(LOOK_UP)
  return NULL;
}

static void *open_bridge(void) {
  char name[256], path[TFCL_MAX_PATH];
  (void)snprintf(name, sizeof name, "bridge-%s.so", tf.Version());
  return tfcl_installed_path(name, path) ? tfcl_open_library(path, TFCL_OPEN_PLAIN) : NULL;
}

tfcl_status tfcl_load_tensorflow(void) {
  static const char *const names[] = {TFCL_TENSORFLOW_LIBRARIES};
  void *library = NULL;  // If it stays so, the process is searched.
  for (size_t i = 0; i < TFCL_COUNT(names) && !library; i++)
    library = tfcl_open_library(names[i], TFCL_OPEN_IF_LOADED);
  const char *missing = look_up_functions(library);
  if (missing)
    return tfcl_error(TFCL_NOT_FOUND, "this TensorFlow lacks %s; " TFCL_TENSORFLOW_ADVICE, missing);
  if (!look_up_variable_functions(library)) return TFCL_OK;
  void *bridge = open_bridge();
  if (bridge && !look_up_variable_functions(bridge)) return TFCL_OK;
  return tfcl_error(TFCL_NOT_FOUND,
                    "TensorFlow %s gives plugins no access to variables, and this tfcl has no "
                    "bridge to it; " TFCL_TENSORFLOW_ADVICE,
                    tf.Version());
}

tfcl_status tfcl_status_from_tf(TF_Status *from) {
  if (tf.GetCode(from) == TF_OK) return TFCL_OK;
  tfcl_status status = tfcl_error((tfcl_code)tf.GetCode(from), "%s", tf.Message(from));
  tf.SetStatus(from, TF_OK, "");
  return status;
}

tfcl_status tfcl_consume_status(TF_Status *from) {
  tfcl_status status = tfcl_status_from_tf(from);
  tf.DeleteStatus(from);
  return status;
}

void tfcl_status_to_tf(tfcl_status from, TF_Status *to) {
  tf.SetStatus(to, from ? (TF_Code)from->code : TF_OK, from ? from->message : "");
  tfcl_status_free(from);
}

void tfcl_set_op_status(TF_OpKernelContext *context, tfcl_status status) {
  if (status == TFCL_OK) return;
  TF_Status *converted = tf.NewStatus();
  tfcl_status_to_tf(status, converted);
  tf.OpKernelContext_Failure(context, converted);
  tf.DeleteStatus(converted);
}

static const TF_DataType tf_types[TFCL_OP_TYPE_COUNT] = {
    [TFCL_BOOL] = TF_BOOL,           [TFCL_I8] = TF_INT8,
    [TFCL_I16] = TF_INT16,           [TFCL_I32] = TF_INT32,
    [TFCL_I64] = TF_INT64,           [TFCL_U8] = TF_UINT8,
    [TFCL_U16] = TF_UINT16,          [TFCL_U32] = TF_UINT32,
    [TFCL_U64] = TF_UINT64,          [TFCL_F16] = TF_HALF,
    [TFCL_BF16] = TF_BFLOAT16,       [TFCL_F32] = TF_FLOAT,
    [TFCL_F64] = TF_DOUBLE,          [TFCL_C64] = TF_COMPLEX64,
    [TFCL_C128] = TF_COMPLEX128,     [TFCL_F8_E4M3] = TF_FLOAT8_E4M3FN,
    [TFCL_F8_E5M2] = TF_FLOAT8_E5M2,
};

bool tfcl_op_type_from(int tf_type, tfcl_op_type *type) {
  for (*type = 0; *type < TFCL_OP_TYPE_COUNT; ++*type)
    if ((int)tf_types[*type] == tf_type) return true;
  *type = 0;
  return false;
}

bool tfcl_dtype_from(int tf_type, tfcl_dtype *dtype) {
  tfcl_op_type type;
  bool found = tfcl_op_type_from(tf_type, &type) && !tfcl_type_in(type, TFCL_ENCODED);
  *dtype = found ? (tfcl_dtype)type : TFCL_BOOL;
  return found;
}

TF_DataType tfcl_tf_type(int type) { return tf_types[type]; }

tfcl_status tfcl_consume_tensor(const char *op_name, TF_Tensor *source, tfcl_op_type expected,
                                tfcl_tensor *out) {
  tfcl_op_type type;
  bool known = tfcl_op_type_from(tf.TensorType(source), &type);
  bool valid = known && (type == expected || !((1U << type | 1U << expected) & TFCL_ENCODED));
  tfcl_shape shape = TFCL_SCALAR;
  int rank = tf.NumDims(source), limit = TFCL_MAX_RANK - (type == TFCL_C128);
  for (int d = 0; d < rank; d++) tfcl_shape_add(&shape, tf.Dim(source, d));
  *out = (tfcl_tensor){tfcl_encoded_dtype(type), tfcl_encoded_shape(type, shape),
                       tf.TensorData(source)};
  tf.DeleteTensor(source);
  if (!valid) return tfcl_error(TFCL_INVALID_ARGUMENT, "a variable has the wrong type for its op");
  if (rank > limit)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s: tfcl takes at most %d axes, and an input has %d",
                      op_name, limit, rank);
  return TFCL_OK;
}
