// types.c: properties of dtypes, shape arithmetic, and loads and stores of scalars.
#include "ir/types.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
  const char *name;
  int size, fraction_bits;
} dtypes[TFCL_DTYPE_COUNT] = {
    [TFCL_BOOL] = {"bool", 1},        [TFCL_I8] = {"int8", 1},
    [TFCL_I16] = {"int16", 2},        [TFCL_I32] = {"int32", 4},
    [TFCL_I64] = {"int64", 8},        [TFCL_U8] = {"uint8", 1},
    [TFCL_U16] = {"uint16", 2},       [TFCL_U32] = {"uint32", 4},
    [TFCL_U64] = {"uint64", 8},       [TFCL_F16] = {"float16", 2, 10},
    [TFCL_BF16] = {"bfloat16", 2, 7}, [TFCL_F32] = {"float32", 4, 23},
    [TFCL_F64] = {"float64", 8, 52},
};

const char *tfcl_dtype_name(tfcl_dtype dtype) { return dtypes[dtype].name; }
int tfcl_dtype_size(tfcl_dtype dtype) { return dtypes[dtype].size; }

int tfcl_fraction_bits(tfcl_dtype dtype) { return dtypes[dtype].fraction_bits; }

static int exponent_bias(tfcl_dtype dtype) {
  return (1 << (8 * dtypes[dtype].size - dtypes[dtype].fraction_bits - 2)) - 1;
}

double tfcl_largest_float(tfcl_dtype dtype) {
  return ldexp(2 - ldexp(1, -tfcl_fraction_bits(dtype)), exponent_bias(dtype));
}

static int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t tfcl_extent(const tfcl_shape *shape, int64_t from, int64_t to) {
  int64_t product = 1;
  for (int64_t d = from; d < to; d++) product = saturating_product(product, shape->dims[d]);
  return product;
}

int64_t tfcl_elements(const tfcl_shape *shape) { return tfcl_extent(shape, 0, shape->rank); }

int64_t tfcl_bytes(tfcl_dtype dtype, const tfcl_shape *shape) {
  return saturating_product(tfcl_elements(shape), tfcl_dtype_size(dtype));
}

bool tfcl_same_shape(const tfcl_shape *a, const tfcl_shape *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

void tfcl_shape_add(tfcl_shape *shape, int64_t size) {
  if (shape->rank < TFCL_MAX_RANK)
    shape->dims[shape->rank++] = size;
  else
    shape->dims[TFCL_MAX_RANK - 1] = TFCL_TOO_MANY_AXES;
}

void tfcl_shape_extend(tfcl_shape *shape, const tfcl_shape *source, int64_t from, int64_t to) {
  for (int64_t d = from; d < to; d++) tfcl_shape_add(shape, source->dims[d]);
}

const char *tfcl_shape_text(tfcl_arena *arena, const tfcl_shape *shape) {
  tfcl_strbuf text = {.arena = arena};
  for (int d = 0; d < shape->rank; d++)
    tfcl_appendf(&text, "%s%" PRId64, d ? "," : "", shape->dims[d]);
  return tfcl_format(arena, "[%s]", tfcl_string(&text));
}

enum { HALF_SIGN = 0x8000 };

static double from_half(tfcl_dtype dtype, int bits) {
  int width = tfcl_fraction_bits(dtype), bias = exponent_bias(dtype);
  int exponent = (bits & ~HALF_SIGN) >> width, fraction = bits & ((1 << width) - 1);
  double magnitude = exponent ? ldexp(fraction + (1 << width), exponent - bias - width)
                              : ldexp(fraction, 1 - bias - width);
  if (exponent > 2 * bias) magnitude = fraction ? NAN : INFINITY;
  return bits & HALF_SIGN ? -magnitude : magnitude;
}

// Rounds to nearest, ties to even. A significand that rounds up carries into the exponent.
static int to_half(tfcl_dtype dtype, float x) {
  int width = tfcl_fraction_bits(dtype), bias = exponent_bias(dtype);
  int sign = signbit(x) ? HALF_SIGN : 0, infinity = (2 * bias + 1) << width;
  if (!isfinite(x)) return sign | infinity | (isnan(x) ? 1 << (width - 1) : 0);
  int exponent = (int)tfcl_max_i64(ilogbf(x), 1 - bias);
  int bits = ((exponent + bias - 1) << width) + (int)rint(ldexp(fabsf(x), width - exponent));
  return sign | (int)tfcl_min_i64(bits, infinity);
}

// Tensors inside a serialized graph are not aligned, hence the copies. Hosts are little-endian.
tfcl_scalar tfcl_load_scalar(tfcl_dtype dtype, const void *data, int64_t index) {
  int size = tfcl_dtype_size(dtype), unused = 64 - 8 * size;
  union {
    float f32;
    tfcl_scalar wide;
  } value = {.wide.i = 0};
  memcpy(&value, (const char *)data + index * size, size);
  if (dtype == TFCL_F32) return (tfcl_scalar){.f = value.f32};
  if (tfcl_dtype_in(dtype, TFCL_HALVES))
    return (tfcl_scalar){.f = from_half(dtype, (int)value.wide.i)};
  if (dtype == TFCL_BOOL) return (tfcl_scalar){.i = value.wide.i != 0};
  if (tfcl_dtype_in(dtype, TFCL_SIGNED))
    return (tfcl_scalar){.i = (int64_t)((uint64_t)value.wide.i << unused) >> unused};
  return value.wide;
}

void tfcl_store_scalar(tfcl_dtype dtype, void *data, int64_t index, tfcl_scalar value) {
  int size = tfcl_dtype_size(dtype);
  if (tfcl_dtype_in(dtype, TFCL_HALVES)) value.i = to_half(dtype, (float)value.f);
  float f32 = dtype == TFCL_F32 ? (float)value.f : 0;
  memcpy((char *)data + index * size, dtype == TFCL_F32 ? (void *)&f32 : (void *)&value, size);
}

tfcl_shape tfcl_unravel_index(const tfcl_shape *shape, int64_t position) {
  tfcl_shape index = {.rank = shape->rank};
  for (int64_t d = shape->rank - 1; d >= 0; position /= shape->dims[d--])
    index.dims[d] = position % shape->dims[d];
  return index;
}

int64_t tfcl_ravel_index(const tfcl_shape *shape, const tfcl_shape *index) {
  int64_t position = 0;
  for (int d = 0; d < shape->rank; d++) position = position * shape->dims[d] + index->dims[d];
  return position;
}
