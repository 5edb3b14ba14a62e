// op_def.h: an op's table entry, and its formula's arguments. Independent of TensorFlow's headers.
#pragma once

#include "ops/lib/encodings.h"

typedef struct {
  int64_t count;
  const int64_t *at;
} tfcl_int_list;

// An op's attribute. Only the field for its kind is set.
typedef struct {
  const char *name;
  int64_t integer;  // Also holds a bool.
  double real;
  const char *string;
  tfcl_int_list list;  // Also a shape: -1 is an unknown size, and a count of -1 an unknown rank.
  tfcl_tensor tensor;  // Encoded. Also a list of floats.
  bool splat;          // The tensor's data is a single element, repeated over its shape.
  tfcl_op_type type;   // Also that of a tensor's elements.
} tfcl_attr;

typedef TFCL_LIST(tfcl_attr) tfcl_attrs;

// The arguments of one call of an op. Lists of tensors are flattened.
typedef struct {
  const struct tfcl_op_def *def;
  const tfcl_attrs *attrs;
  int inputs, outputs;
  // A variable is passed as its current value; to assign to it, replace that entry. Half types are
  // upcast to float32 and results rounded back, unless the op accepts bools or is TFCL_NO_UPCAST.
  tfcl_value *in;
  tfcl_value *out;          // The formula returns output 0, and stores the others here.
  const tfcl_dtype *types;  // The output types. The caller converts the results to them.
  // Of a complex input or output, the lists above have the real part and these the imaginary one.
  // Other entries are null, and so may the lists be. See tfcl_complex_input().
  tfcl_value *imag_in, *imag_out;
  const tfcl_op_type *op_types;  // The output types before decoding, if any may be encoded.
} tfcl_args;

typedef tfcl_value tfcl_formula_fn(tfcl_builder *b, const tfcl_args *args);

enum {
  TFCL_CLUSTER_ONLY = 1,  // Only for clusters: eagerly, TensorFlow's default kernel is used.
  TFCL_SHAPE_ONLY = 2,    // Reads only its inputs' shapes, not their elements.
  TFCL_NO_UPCAST = 4,     // Gets float16 and bfloat16 inputs unconverted.
  TFCL_NO_CLUSTER = 8,    // Never joins a cluster.
  // Has an extra last input, which it assigns to: the node's Philox state, an int64[3].
  TFCL_SEEDED = 16,
  // Updates its first input in place, although that is a plain tensor, and returns it.
  TFCL_IN_PLACE_INPUT = 32,
  TFCL_USES_FLOAT64 = 64,  // Computes in float64 for any type, so it needs a device with float64.
  TFCL_OPAQUE = 128,       // User-defined, so the interpreter may be unable to evaluate it.
  // Its `shape_fn` also sets out[1], an int64 tensor that stays where the first input is. `lower`
  // gets that after the sizes, so that the work is not done twice.
  TFCL_SHAPE_FN_PASSES_ON = 256,
  TFCL_MAY_PAD = 512,  // With the attribute pad_to_max_output_size, its `shape_fn` is not used.
  // The call waits for its assertions, since programs catch them: a matrix is singular, say.
  TFCL_RAISES_AT_ONCE = 1024,
  TFCL_NO_DECODING = 2048,  // Gets and returns complex tensors encoded.
};

// For a row's `types`. With TFCL_COMPLEX, the formula handles both parts of complex numbers. With
// TFCL_BY_PARTS it is linear, or only moves elements, and is called on each part in turn.
enum {
  TFCL_BY_PARTS = TFCL_COMPLEX | 1 << TFCL_OP_TYPE_COUNT,
  TFCL_MOVABLE = TFCL_ANY_TYPE | TFCL_BY_PARTS,
  TFCL_ADDITIVE = TFCL_NUMBERS | TFCL_BY_PARTS,
  TFCL_INEXACT = TFCL_FLOATS | TFCL_COMPLEX,
};

#define TFCL_ARG(position) (1U << (position))

typedef struct tfcl_op_def {
  const char *name;
  tfcl_formula_fn *lower;  // Null if the plugin has a hand-written kernel for the op.
  uint32_t types;          // The types allowed for its main type attribute, such as `T`.
  int variant;             // Selects the op, if the formula serves several: an opcode, say.
  uint32_t const_args;  // The TFCL_ARG() mask of compile-time constants, such as shapes and axes.
  uint32_t flags;
  // The dynamic shape function, for an op whose shapes or errors depend on device data; it is never
  // clustered. The host waits for the int64 results, which `lower` gets as a last constant input.
  tfcl_formula_fn *shape_fn;
  const char *identity;  // Distinguishes user-defined formulas for the same op.
  // The types for which TensorFlow's own kernel is much the faster on a CPU, and so runs there.
  uint32_t host_types;
  int64_t host_above;  // If not 0: so it is in any type, if the first input's last axis is longer.
} tfcl_op_def;
