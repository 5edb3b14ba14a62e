// library.h: all that a kernel library needs. It links against neither tfcl nor TensorFlow.
//
//   static const tfcl_op ops[] = {
//       {.name = "Hypot", .inputs = "T x, T y", .outputs = "T z", .types = TFCL_FLOATS,
//        .elementwise = "z = hypot(x, y);"},
//   };
//   TFCL_LIBRARY(ops);
//
// tfcl may call a library's functions from several threads at once. Their arguments, and all
// results of `use->tfcl`, are valid only during the call. A library is never unloaded.
#pragma once

#include <stddef.h>

#include "tfcl/types.h"

#ifdef __cplusplus
extern "C" {
#endif

// A library built for another version is rejected. Within a version, members are only appended, to
// tfcl_use, tfcl_functions and tfcl_op.
#define TFCL_INTERFACE_VERSION 1

// One call of an op.
typedef struct {
  const struct tfcl_functions *tfcl;
  int input_count, output_count;
  const tfcl_tensor *inputs;  // `data` is set only for the `cpu` callback.
  tfcl_tensor *outputs;       // Followed by the scratch buffers.
} tfcl_use;

// The first error is recorded, and later calls return placeholders, so callers need not check.
typedef struct tfcl_functions {
  // Makes the op raise InvalidArgumentError.
  void (*fail)(tfcl_use *use, const char *message);
  tfcl_attribute (*attribute)(tfcl_use *use, const char *name);

  // The remaining functions are for formulas.

  // The type and shape of a value.
  tfcl_tensor (*describe)(tfcl_use *use, tfcl_value x);
  // Constants: a scalar of the type of `like`, and a copy of a host tensor.
  tfcl_value (*number)(tfcl_use *use, tfcl_value like, double value);
  tfcl_value (*constant)(tfcl_use *use, const tfcl_tensor *tensor);
  // Each element's index along the axis.
  tfcl_value (*iota)(tfcl_use *use, tfcl_dtype dtype, const tfcl_shape *shape, int axis);

  // Applies an elementwise primitive, such as "exp", "add" or "select". Operands broadcast. Pass
  // null for those that the primitive does not take.
  tfcl_value (*apply)(tfcl_use *use, const char *primitive, tfcl_value x, tfcl_value y,
                      tfcl_value z);
  tfcl_value (*convert)(tfcl_use *use, tfcl_value x, tfcl_dtype dtype);
  tfcl_value (*reshape)(tfcl_use *use, tfcl_value x, const tfcl_shape *shape);
  tfcl_value (*broadcast)(tfcl_use *use, tfcl_value x, const tfcl_shape *shape);
  tfcl_value (*move_axis)(tfcl_use *use, tfcl_value x, int from, int to);
  tfcl_value (*slice)(tfcl_use *use, tfcl_value x, int axis, int64_t start, int64_t size);
  // Element i is x at i, with i[axis] replaced by indices[i], clamped.
  tfcl_value (*gather)(tfcl_use *use, tfcl_value x, tfcl_value indices, int axis);
  // Reduces and removes the axes in the bit mask, with "add", "mul", "max", "min", "and" or "or".
  tfcl_value (*reduce)(tfcl_use *use, const char *primitive, tfcl_value x, uint32_t axes);
  // Multiplies [batch.., M.., K..] by [batch.., K.., N..]. `batch` and `depth` are the numbers of
  // batch and contracting (K) axes.
  tfcl_value (*dot)(tfcl_use *use, tfcl_value x, tfcl_value y, int batch, int depth);

  // Calls a built-in op, such as "RealDiv", and returns its first output. It gets this op's
  // attributes of the same names, and TensorFlow's defaults for the rest.
  tfcl_value (*builtin)(tfcl_use *use, const char *op, const tfcl_value *inputs, int count);
} tfcl_functions;

// An op, for a set of types. Several entries may share a name if their types differ.
typedef struct {
  const char *name;
  const char *inputs, *outputs;  // "T x, int32 index". A name with a capital is a type template.
  const char *attributes;        // "float epsilon = 0, bool exact, int[] axes = [0, 1]".
  uint32_t types;                // The allowed types of the first input. 0 means any.

  // Sets the shapes of the outputs and scratch buffers. They default to the broadcast shape of the
  // inputs; if `shape` is null, the inputs must be broadcastable.
  void (*shape)(tfcl_use *use);

  // The name of the gradient op, in this library. It takes the inputs, then the outputs if it
  // declares them, then the outputs' gradients. It returns a gradient for each float input.
  const char *gradient;

  // The device implementation: set at most one. Each sees float16 and bfloat16 as float32.
  const char *builtin;      // The name of a built-in op.
  const char *elementwise;  // OpenCL C for one element.
  const char *kernel;       // The body of an OpenCL C kernel.
  void (*formula)(tfcl_use *use, const tfcl_value *inputs, tfcl_value *outputs);

  const char *header;   // OpenCL C that comes before `elementwise` or `kernel`.
  const char *scratch;  // For a kernel: extra buffers, declared like the outputs.
  const char *zeroed;   // For a kernel: the buffers that start as zeros, separated by spaces.
  // For a kernel: sets the grid, which defaults to one work-item per element of the first output.
  void (*grid)(tfcl_use *use, tfcl_grid *grid);

  // Computes the outputs on TensorFlow's CPU device. Half types are not upcast here.
  void (*cpu)(tfcl_use *use);
} tfcl_op;

typedef struct {
  uint32_t version;
  size_t op_size, op_count;
  const tfcl_op *ops;
} tfcl_library;

#ifdef _WIN32
extern __declspec(dllexport) const tfcl_library tfcl_this_library;
#else
extern __attribute__((visibility("default"))) const tfcl_library tfcl_this_library;
#endif

// Write this once, after the array of ops.
#define TFCL_LIBRARY(ops)                                                          \
  const tfcl_library tfcl_this_library = {TFCL_INTERFACE_VERSION, sizeof(tfcl_op), \
                                          sizeof(ops) / sizeof(tfcl_op), (ops)}

#ifdef __cplusplus
}
#endif
