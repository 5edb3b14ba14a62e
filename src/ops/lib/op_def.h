// op_def.h: the definition of an op, and the arguments that its formula gets. Nothing here knows
// TensorFlow's headers.
#pragma once

#include "ir/builder.h"

typedef struct {
  int64_t count;
  const int64_t *at;
} tfcl_int_list;

// An op's attribute. Only the field for its kind is set.
typedef struct {
  const char *name;
  int64_t integer;  // Also a bool, and a type as a tfcl_dtype.
  double real;
  const char *string;
  tfcl_int_list list;  // Also a shape, with -1 for an unknown size and a count of -1 for any rank.
  tfcl_tensor tensor;  // Also a list of floats.
  bool splat;          // The tensor's data is one element, which stands for all.
} tfcl_attr;

typedef TFCL_LIST(tfcl_attr) tfcl_attrs;

// One use of an op. Lists of tensors are flattened.
typedef struct {
  const struct tfcl_op_def *def;
  const tfcl_attrs *attrs;
  int inputs, outputs;
  // A variable is given as its current value; to assign to it, replace that entry. Halves are given
  // as float32, and results are rounded afterwards, unless the op takes bools or is TFCL_NO_UPCAST.
  tfcl_value *in;
  tfcl_value *out;          // For outputs after the first, which the formula returns.
  const tfcl_dtype *types;  // What the outputs are converted to.
} tfcl_args;

typedef tfcl_value tfcl_formula_fn(tfcl_builder *b, const tfcl_args *args);

enum {
  TFCL_CLUSTER_ONLY =
      1,  // TensorFlow's default kernel is right, so the formula is for clusters only.
  TFCL_SHAPE_ONLY = 2,  // It reads its inputs' shapes and not their elements.
  TFCL_NO_UPCAST = 4,   // It takes halves as they are.
  TFCL_NO_CLUSTER = 8,  // It never joins a cluster.
  // It has one more input, which it assigns to: the node's own state of Philox, as an int64 [3].
  TFCL_SEEDED = 16,
  // It treats its first input as a variable, though that is a plain tensor, and gives that tensor.
  TFCL_IN_PLACE_INPUT = 32,
  TFCL_USES_FLOAT64 = 64,  // Whatever its types, so it is left to the CPU if no device has that.
  TFCL_OPAQUE = 128,       // It is a user's, so the host may be unable to work out its value.
};

#define TFCL_ARG(position) (1U << (position))

typedef struct tfcl_op_def {
  const char *name;
  tfcl_formula_fn *lower;  // Null if the plugin has a kernel of its own for the op.
  uint32_t types;          // What its main type attribute may be, such as `T`. The others are free.
  int variant;             // For a formula that serves several ops, such as an opcode.
  uint32_t const_args;  // The arguments whose values the formula needs: shapes, axes and the like.
  uint32_t flags;
  // For an op whose shapes or errors depend on device data: gives int64s that the host waits for,
  // and that `lower` then has as one more fixed input. Such an op never joins a cluster.
  tfcl_formula_fn *shape_fn;
  const char *identity;  // For a user's formula: tells it from others for the same op.
} tfcl_op_def;
