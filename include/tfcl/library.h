// library.h: all that a kernel library needs. It links against neither tfcl nor TensorFlow.
//
//   static const tfcl_op ops[] = {
//       {.name = "Hypot", .inputs = "T x, T y", .outputs = "T z", .types = TFCL_FLOATS,
//        .elementwise = "z = hypot(x, y);"},
//   };
//   TFCL_LIBRARY(ops);
//
// tfcl may call a library's functions from several threads at once. What it passes to one, and
// what that gets from `use->tfcl`, lasts for the call. A library is never unloaded.
#pragma once

#include <stddef.h>

#include "tfcl/types.h"

#ifdef __cplusplus
extern "C" {
#endif

// A library of another version is refused. Within one, members are only added, at the ends of
// tfcl_use, tfcl_functions and tfcl_op.
#define TFCL_INTERFACE_VERSION 1

// One use of an op.
typedef struct {
  const struct tfcl_functions *tfcl;
  int input_count, output_count;
  const tfcl_tensor *inputs;  // Only `cpu` gets data.
  tfcl_tensor *outputs;       // Followed by the scratch buffers.
} tfcl_use;

// The first error is kept, and later calls give harmless answers, so there is nothing to check.
typedef struct tfcl_functions {
  // Makes the op raise InvalidArgumentError.
  void (*fail)(tfcl_use *use, const char *message);
  tfcl_attribute (*attribute)(tfcl_use *use, const char *name);

  // The rest is for formulas.

  // The type and shape of a value.
  tfcl_tensor (*describe)(tfcl_use *use, tfcl_value x);
  // A scalar of the type of `like`, and a copy of a tensor on the host.
  tfcl_value (*number)(tfcl_use *use, tfcl_value like, double value);
  tfcl_value (*constant)(tfcl_use *use, const tfcl_tensor *tensor);
  // Each element's index along the axis.
  tfcl_value (*iota)(tfcl_use *use, tfcl_dtype dtype, const tfcl_shape *shape, int axis);

  // An elementwise primitive by name, such as "exp", "add" or "select". Operands broadcast, and
  // those that the primitive does not have are null.
  tfcl_value (*apply)(tfcl_use *use, const char *primitive, tfcl_value x, tfcl_value y,
                      tfcl_value z);
  tfcl_value (*convert)(tfcl_use *use, tfcl_value x, tfcl_dtype dtype);
  tfcl_value (*reshape)(tfcl_use *use, tfcl_value x, const tfcl_shape *shape);
  tfcl_value (*broadcast)(tfcl_use *use, tfcl_value x, const tfcl_shape *shape);
  tfcl_value (*move_axis)(tfcl_use *use, tfcl_value x, int from, int to);
  tfcl_value (*slice)(tfcl_use *use, tfcl_value x, int axis, int64_t start, int64_t size);
  // Element i is x at i, with i[axis] replaced by indices[i], clamped.
  tfcl_value (*gather)(tfcl_use *use, tfcl_value x, tfcl_value indices, int axis);
  // Folds the axes in the bit mask with "add", "mul", "max", "min", "and" or "or", and drops them.
  tfcl_value (*reduce)(tfcl_use *use, const char *primitive, tfcl_value x, uint32_t axes);
  // [batch.., rows.., depth..] by [batch.., depth.., columns..]; the numbers count axes.
  tfcl_value (*dot)(tfcl_use *use, tfcl_value x, tfcl_value y, int batch, int depth);

  // The first output of one of tfcl's own ops, such as "RealDiv". Its attributes are this op's of
  // the same names, or else TensorFlow's defaults.
  tfcl_value (*builtin)(tfcl_use *use, const char *op, const tfcl_value *inputs, int count);
} tfcl_functions;

// An op, in some types. Several entries may have one name, for different types.
typedef struct {
  const char *name;
  const char *inputs, *outputs;  // "T x, int32 index". A name with a capital is a type template.
  const char *attributes;        // "float epsilon = 0, bool exact, int[] axes = [0, 1]".
  uint32_t types;                // The set that the first input's type is in. 0 means any.

  // Sets the shapes of the outputs and scratch buffers. They start as the shape that the inputs
  // broadcast to; with no such function there must be one.
  void (*shape)(tfcl_use *use);

  // The name of an op in this library. It takes the inputs, then the outputs if it has room for
  // them, then the outputs' gradients, and gives a gradient for each input that is a float.
  const char *gradient;

  // At most one of these four runs on the device. Each has float16 and bfloat16 as float32.
  const char *builtin;      // The name of one of tfcl's own ops.
  const char *elementwise;  // OpenCL C for one element.
  const char *kernel;       // The body of an OpenCL C kernel.
  void (*formula)(tfcl_use *use, const tfcl_value *inputs, tfcl_value *outputs);

  const char *header;   // OpenCL C that comes before `elementwise` or `kernel`.
  const char *scratch;  // For a kernel: more buffers, declared as the outputs are.
  const char *zeroed;   // For a kernel: the buffers that start as zeros, separated by spaces.
  // For a kernel. The grid starts as one work-item per element of the first output.
  void (*grid)(tfcl_use *use, tfcl_grid *grid);

  // Fills in the outputs on the CPU device. Elements have their own types.
  void (*cpu)(tfcl_use *use);
} tfcl_op;

typedef struct {
  uint32_t version;
  size_t op_size, op_count;
  const tfcl_op *ops;
} tfcl_library;

extern __attribute__((visibility("default"))) const tfcl_library tfcl_this_library;

// Write this once, after the array of ops.
#define TFCL_LIBRARY(ops)                                                          \
  const tfcl_library tfcl_this_library = {TFCL_INTERFACE_VERSION, sizeof(tfcl_op), \
                                          sizeof(ops) / sizeof(tfcl_op), (ops)}

#ifdef __cplusplus
}
#endif
