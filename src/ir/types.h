// types.h: operations on dtypes, shapes and scalars.
#pragma once

#include "base/text.h"
#include "tfcl/types.h"

static inline bool tfcl_dtype_in(tfcl_dtype dtype, uint32_t set) { return set >> dtype & 1; }
const char *tfcl_dtype_name(tfcl_dtype dtype);
int tfcl_dtype_size(tfcl_dtype dtype);

// The integer types of a size in bytes.
static inline tfcl_dtype tfcl_signed_type(int size) { return TFCL_I8 + __builtin_ctz(size); }
static inline tfcl_dtype tfcl_unsigned_type(int size) { return TFCL_U8 + __builtin_ctz(size); }

// Maps float16 and bfloat16 to float32, and any other type to itself.
static inline tfcl_dtype tfcl_wide_type(tfcl_dtype dtype) {
  return tfcl_dtype_in(dtype, TFCL_HALVES) ? TFCL_F32 : dtype;
}

// How many bits of a float's significand are stored, and its largest finite value.
int tfcl_fraction_bits(tfcl_dtype dtype);
double tfcl_largest_float(tfcl_dtype dtype);

#define TFCL_SCALAR ((tfcl_shape){0})
#define TFCL_SHAPE(...) \
  ((tfcl_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

// The product of dims[from] to dims[to - 1], and of all of them. Both saturate at INT64_MAX.
int64_t tfcl_extent(const tfcl_shape *shape, int64_t from, int64_t to);
int64_t tfcl_elements(const tfcl_shape *shape);

// The type for positions among `count` elements. It leaves room to step a little past the end.
static inline tfcl_dtype tfcl_index_type(int64_t count) {
  return count > INT32_MAX - (1 << 24) ? TFCL_I64 : TFCL_I32;
}

bool tfcl_same_shape(const tfcl_shape *a, const tfcl_shape *b);

// Append dimensions. Past TFCL_MAX_RANK the last dimension becomes TFCL_TOO_MANY_AXES, which the
// verifier rejects, so formulas need not check the rank.
#define TFCL_TOO_MANY_AXES INT64_MIN
void tfcl_shape_add(tfcl_shape *shape, int64_t size);
void tfcl_shape_extend(tfcl_shape *shape, const tfcl_shape *source, int64_t from, int64_t to);

// "[2,3]".
const char *tfcl_shape_text(tfcl_arena *arena, const tfcl_shape *shape);

// One element: a float in `f`, rounded to its type, or else an integer extended to 64 bits in `i`.
typedef union {
  double f;
  int64_t i;
} tfcl_scalar;

tfcl_scalar tfcl_load_scalar(tfcl_dtype dtype, const void *data, int64_t index);
void tfcl_store_scalar(tfcl_dtype dtype, void *data, int64_t index, tfcl_scalar value);

// Saturates at INT64_MAX.
int64_t tfcl_bytes(tfcl_dtype dtype, const tfcl_shape *shape);

// Convert between a row-major position in `shape` and an index per axis.
tfcl_shape tfcl_unravel_index(const tfcl_shape *shape, int64_t position);
int64_t tfcl_ravel_index(const tfcl_shape *shape, const tfcl_shape *index);
