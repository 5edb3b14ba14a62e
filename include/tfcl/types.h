// types.h: the element types, shapes and tensors that tfcl shares with kernel libraries.
// Enum values and struct layouts never change within an interface version.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  TFCL_BOOL,
  TFCL_I8,
  TFCL_I16,
  TFCL_I32,
  TFCL_I64,
  TFCL_U8,
  TFCL_U16,
  TFCL_U32,
  TFCL_U64,
  TFCL_F16,
  TFCL_BF16,
  TFCL_F32,
  TFCL_F64,
  TFCL_DTYPE_COUNT,
} tfcl_dtype;

// Sets of element types, as bit masks. The set of only float32 is `1 << TFCL_F32`.
enum {
  TFCL_BOOLS = 1 << TFCL_BOOL,
  TFCL_SIGNED = 1 << TFCL_I8 | 1 << TFCL_I16 | 1 << TFCL_I32 | 1 << TFCL_I64,
  TFCL_UNSIGNED = 1 << TFCL_U8 | 1 << TFCL_U16 | 1 << TFCL_U32 | 1 << TFCL_U64,
  TFCL_INTEGERS = TFCL_SIGNED | TFCL_UNSIGNED,
  TFCL_HALVES = 1 << TFCL_F16 | 1 << TFCL_BF16,  // Computed in float32, and rounded afterwards.
  TFCL_FLOATS = TFCL_HALVES | 1 << TFCL_F32 | 1 << TFCL_F64,
  TFCL_NUMBERS = TFCL_INTEGERS | TFCL_FLOATS,
  TFCL_ANY_TYPE = TFCL_NUMBERS | TFCL_BOOLS,
};

enum { TFCL_MAX_RANK = 16 };

typedef struct {
  int64_t rank;  // 64 bits wide, so that shapes have no padding and can be compared bytewise.
  int64_t dims[TFCL_MAX_RANK];
} tfcl_shape;

// A dense row-major tensor. It does not own its data.
typedef struct {
  tfcl_dtype dtype;
  tfcl_shape shape;
  void *data;
} tfcl_tensor;

// A symbolic tensor in a formula: a node of the IR graph.
typedef const struct tfcl_node *tfcl_value;

// A kernel's global and local work sizes. If `group` is all zeros, tfcl chooses the work-group
// size, and the kernel must not depend on it.
typedef struct {
  int64_t items[3], group[3];
} tfcl_grid;

// The value of an op's attribute. Numbers are given as both integer and real; a bool is 0 or 1.
typedef struct {
  int64_t integer;
  double real;
  int64_t count;  // The length of a list attribute.
  const int64_t *integers;
  const double *reals;
} tfcl_attribute;
