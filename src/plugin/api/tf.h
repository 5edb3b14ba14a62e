// tf.h: TensorFlow's C API, looked up at load time. The plugin links against no TensorFlow library,
// so one binary serves every release and a missing function does not fail the import.
#pragma once

#include "base/base.h"

// The ops header is written for C++, and the kernels header defines an object in every includer.
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
extern const size_t TF_InputRange_Args_STRUCT_SIZE TFCL_DEFINED_OFTEN;

#include <tensorflow/c/eager/c_api.h>
#include <tensorflow/c/experimental/grappler/grappler.h>
#include <tensorflow/c/experimental/pluggable_profiler/pluggable_profiler.h>
#include <tensorflow/c/kernels_experimental.h>
#include <tensorflow/c/ops.h>

#include "ops/lib/encodings.h"

// The header that declares this is C++ only.
void TFE_OpSetAttrValueProto(const TFE_Op *op, const char *name, const void *proto, size_t length,
                             TF_Status *status);

#define TFCL_DEVICE_TYPE "OCL"

// clang-format off
#define TFCL_TF_FUNCTIONS(X)                                                                      \
  X(Version) X(NewStatus) X(DeleteStatus) X(SetStatus) X(GetCode) X(Message) X(NewBuffer)         \
  X(DeleteBuffer) X(DeleteTensor) X(TensorType) X(NumDims) X(Dim) X(TensorData) X(TensorByteSize) \
  X(GetAllOpList) X(GetRegisteredKernelsForOp) X(NewOpDefinitionBuilder) X(RegisterOpDefinition)  \
  X(OpDefinitionBuilderAddAttr) X(OpDefinitionBuilderAddInput) X(OpDefinitionBuilderAddOutput)    \
  X(OpDefinitionBuilderSetIsStateful) X(OpDefinitionBuilderSetShapeInferenceFunction)             \
  X(ShapeInferenceContextSetUnknownShape) X(NewKernelBuilder)                                     \
  X(RegisterKernelBuilderWithKernelDef) X(GetDeviceName) X(NewTensor) X(DataTypeSize)             \
  X(OpKernelConstruction_GetNodeDef) X(OpKernelConstruction_Failure) X(OpKernelContext_Failure)   \
  X(GetStream) X(GetInput) X(AllocateOutput) X(AllocateTemp) X(GetNodesToPreserveListSize)        \
  X(GetNodesToPreserveList) X(NewGraphProperties) X(DeleteGraphProperties) X(InferStatically)     \
  X(GetInputPropertiesListSize) X(GetInputPropertiesList) X(GetOutputPropertiesListSize)          \
  X(GetOutputPropertiesList) X(GetFetchNodesListSize) X(GetFetchNodesList) X(AllocateTensor)      \
  X(NumInputs) X(NumOutputs) X(SetOutput) X(TensorElementCount) X(TensorMaybeMove)                 \
  X(ForwardInputOrAllocateOutput) X(ExpectedOutputDataType) X(TensorDefaultAlignment)

// Releases that lack these get them from src/bridge/.
#define TFCL_TF_VARIABLE_FUNCTIONS(X)                                                             \
  X(MaybeLockVariableInputMutexesInOrder) X(GetInputTensorFromVariable) X(AssignRefVariable)      \
  X(ReleaseVariableInputLockHolder) X(OpKernelContext_ForwardRefInputToRefOutput) X(AddNVariant)  \
  X(ZerosLikeVariant)

// These have the prefix TFE_.
#define TFCL_TF_EAGER_FUNCTIONS(X)                                                                \
  X(NewContextOptions) X(ContextOptionsSetConfig) X(DeleteContextOptions) X(NewContext) X(NewOp)  \
  X(DeleteOp) X(OpAddInput) X(OpSetAttrValueProto) X(Execute) X(NewTensorHandle)                  \
  X(DeleteTensorHandle) X(TensorHandleResolve) X(TensorHandleDataType)                            \
  X(TensorHandleCopySharingTensor)
// clang-format on

typedef struct {
#define TFCL_MEMBER(name) __typeof__(TF_##name) *(name);
  TFCL_TF_FUNCTIONS(TFCL_MEMBER)
  TFCL_TF_VARIABLE_FUNCTIONS(TFCL_MEMBER)
#undef TFCL_MEMBER
#define TFCL_MEMBER(name) __typeof__(TFE_##name) *(name);
  TFCL_TF_EAGER_FUNCTIONS(TFCL_MEMBER)
#undef TFCL_MEMBER
} tfcl_tensorflow;

extern tfcl_tensorflow tf;

// Fills `tf`. Call it once, before anything else here.
tfcl_status tfcl_load_tensorflow(void);

// These convert between tfcl_status and TF_Status. The first resets `from`; the second frees it.
tfcl_status tfcl_status_from_tf(TF_Status *from);
void tfcl_status_to_tf(tfcl_status from, TF_Status *to);
tfcl_status tfcl_consume_status(TF_Status *from);  // Converts it and deletes it.

// Fails the OpKernelContext unless the status is TFCL_OK. Frees the status.
void tfcl_set_op_status(TF_OpKernelContext *context, tfcl_status status);

// Converts a TF_Tensor and deletes it. The OpKernelContext, or a locked variable, keeps the data
// alive. It must have an encoded type if and only if `expected` is that type. `op_name` is for
// error messages.
tfcl_status tfcl_consume_tensor(const char *op_name, TF_Tensor *source, tfcl_op_type expected,
                                tfcl_tensor *out);

// These return false if ops, or the IR, lack the TF_DataType.
bool tfcl_op_type_from(int tf_type, tfcl_op_type *type);
bool tfcl_dtype_from(int tf_type, tfcl_dtype *dtype);

// `type` is a tfcl_dtype or a tfcl_op_type.
TF_DataType tfcl_tf_type(int type);
