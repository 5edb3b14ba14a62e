// ops.h: the table of TensorFlow ops that tfcl runs. It drives kernel registration, clustering,
// tfcl.ops() and the test sweep. Nothing here knows TensorFlow's headers.
#pragma once

#include "ir/builder.h"

typedef struct {
  int64_t count;
  const int64_t *at;
} tfcl_numbers;

// An op's attribute. Only the field for its kind is set.
typedef struct {
  const char *name;
  int64_t integer;  // Also a bool, and a type as a tfcl_dtype.
  double real;
  const char *string;
  tfcl_numbers list;  // Also a shape, with -1 for an unknown size and a count of -1 for any rank.
  tfcl_tensor tensor;
  bool splat;  // The tensor's data is one element, which stands for all.
} tfcl_attr;

typedef TFCL_LIST(tfcl_attr) tfcl_attrs;

// One use of an op. Lists of tensors are flattened.
typedef struct {
  const struct tfcl_op_def *def;
  const tfcl_attrs *attrs;
  int inputs, outputs;
  // A variable is given as its current value; to assign to it, replace that entry.
  tfcl_value *in;
  tfcl_value *out;  // For outputs after the first, which the formula returns.
} tfcl_args;

typedef tfcl_value tfcl_formula_fn(tfcl_builder *b, const tfcl_args *args);

enum {
  TFCL_BUILT_IN = 1,  // TensorFlow's default kernel is right, so the formula is for clusters only.
  TFCL_SHAPE_ONLY = 2,  // It reads its inputs' shapes and not their elements.
};

#define TFCL_ARG(position) (1U << (position))

typedef struct tfcl_op_def {
  const char *name;
  tfcl_formula_fn *lower;
  uint32_t types;  // What the attribute `T` or `dtype` may be. Other type attributes are free.
  int detail;      // For a formula that serves several ops, such as an opcode.
  uint32_t fixed;  // The arguments whose values the formula needs: shapes, axes and the like.
  uint32_t flags;
} tfcl_op_def;

// Null if tfcl has no formula for the op.
const tfcl_op_def *tfcl_find_op(const char *name);

// For listing the table: null after the last.
const tfcl_op_def *tfcl_op_at(int index);
