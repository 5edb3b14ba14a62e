// encodings.h: the element types that ops have and the IR lacks: complex numbers and float8.
//
// Between ops such a tensor is *encoded* in an IR type, with TensorFlow's bytes. A formula gets it
// decoded, as a pair of reals or as float32. Decoding what was just encoded gives the original
// values back, so complex ops fuse as real ones do.
#pragma once

#include "ops/lib/complex.h"

// A tfcl_dtype, or one of these.
typedef enum {
  TFCL_C64 = TFCL_DTYPE_COUNT,  // A uint64, whose low half is the real part. That vectorizes well.
  TFCL_C128,                    // float64, with one more last axis of 2.
  TFCL_F8_E4M3,                 // A uint8. It has no infinities, and overflows to NaN.
  TFCL_F8_E5M2,                 // A uint8: the high byte of a float16.
  TFCL_OP_TYPE_COUNT,
} tfcl_op_type;

enum {
  TFCL_COMPLEX = 1 << TFCL_C64 | 1 << TFCL_C128,
  TFCL_FLOAT8 = 1 << TFCL_F8_E4M3 | 1 << TFCL_F8_E5M2,
  TFCL_ENCODED = TFCL_COMPLEX | TFCL_FLOAT8,
  TFCL_NEEDS_FLOAT64 = 1 << TFCL_F64 | 1 << TFCL_C128,
};

static inline bool tfcl_type_in(tfcl_op_type type, uint32_t set) { return set >> type & 1; }
const char *tfcl_op_type_name(tfcl_op_type type);

// The type of a formula's values, and of the encoding.
tfcl_dtype tfcl_decoded_dtype(tfcl_op_type type);
tfcl_dtype tfcl_encoded_dtype(tfcl_op_type type);

int tfcl_float8_fraction_bits(tfcl_op_type type);  // 0 for any other type.

// Convert between a tensor's own shape and that of its encoding.
tfcl_shape tfcl_encoded_shape(tfcl_op_type type, tfcl_shape shape);
tfcl_shape tfcl_decoded_shape(tfcl_op_type type, tfcl_shape shape);

// For a tfcl_dtype, this is `x` itself.
tfcl_complex tfcl_decode(tfcl_builder *b, tfcl_op_type type, tfcl_value x);

// Converts and encodes. A real type drops the imaginary part.
tfcl_value tfcl_encode(tfcl_builder *b, tfcl_op_type type, tfcl_complex z);
