// fft.c: transforms one axis after another, and uses Bluestein's method for a length with a large
// prime factor.
#include "ops/fourier/fft.h"

#include "ops/fourier/transform.h"
#include "ops/lib/formula.h"

enum { MAX_PRIME = 256 };  // Up to here a dot costs less than Bluestein's three transforms.

static tfcl_complex cooley_tukey(tfcl_builder *b, tfcl_complex z, const tfcl_transform *t) {
  tfcl_complex y = tfcl_fft_of_short_lines(b, z, t);
  return y.re ? y : tfcl_fft_by_stages(b, z, t);
}

// exp(sign * pi i * k^2 / length) for `count` values of k from `first` on, as [1, count, 1].
static tfcl_complex chirp(tfcl_builder *b, tfcl_dtype dtype, int64_t first, int64_t count, int sign,
                          int64_t length) {
  tfcl_value parts[2];
  for (int part = 0; part < 2; part++) {
    tfcl_tensor table = tfcl_new_table(b, dtype, TFCL_SHAPE(1, count, 1));
    for (int64_t i = 0; i < count; i++)
      tfcl_set_entry(&table, i, tfcl_on_circle(sign * (first + i) * (first + i), 2 * length, part));
    parts[part] = tfcl_table_constant(b, &table);
  }
  return (tfcl_complex){parts[0], parts[1]};
}

// Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution between two products with a
// chirp. The convolution may have any length that is large enough.
static tfcl_complex bluestein(tfcl_builder *b, tfcl_complex z, const tfcl_transform *t) {
  tfcl_dtype dtype = z.re->dtype;
  int64_t points = z.re->shape.dims[1], span = points + t->outputs - 1, size = 1;
  while (8 * size < span) size *= 2;
  size = tfcl_ceil_div(span, size) * size;
  tfcl_transform forward = {size, size, -1, 1}, inverse = {size, span, 1, t->scale / (double)size};
  z = cooley_tukey(b, tfcl_complex_mul(b, z, chirp(b, dtype, 0, points, t->sign, t->length)),
                   &forward);
  tfcl_complex filter = chirp(b, dtype, 1 - points, span, -t->sign, t->length);
  z = cooley_tukey(b, tfcl_complex_mul(b, z, cooley_tukey(b, filter, &forward)), &inverse);
  z = TFCL_MAP_PARTS(tfcl_slice, b, z, 1, points - 1, t->outputs);
  z = tfcl_complex_mul(b, z, chirp(b, dtype, 0, t->outputs, t->sign, t->length));
  return t->real_output ? tfcl_as_complex(z.re) : z;
}

static tfcl_complex transform_axis(tfcl_builder *b, tfcl_complex z, int64_t axis,
                                   const tfcl_transform *t) {
  if (b->error) return z;
  tfcl_shape shape = z.re->shape;
  tfcl_shape lines = TFCL_SHAPE(tfcl_extent(&shape, 0, axis), shape.dims[axis],
                                tfcl_extent(&shape, axis + 1, shape.rank));
  z = TFCL_MAP_PARTS(tfcl_reshape, b, z, lines);
  z = (tfcl_largest_prime_factor(t->length) > MAX_PRIME ? bluestein : cooley_tukey)(b, z, t);
  return TFCL_MAP_PARTS(tfcl_reshape, b, z, tfcl_with_size(shape, axis, t->outputs));
}

// In a real signal's spectrum, each frequency but 0 and length / 2 also stands for its mirror
// image.
static tfcl_complex count_mirror_images(tfcl_builder *b, tfcl_complex z, int64_t length) {
  tfcl_value k = tfcl_iota(b, TFCL_I64, TFCL_SHAPE(z.re->shape.dims[z.re->shape.rank - 1]), 0);
  tfcl_value is_single =
      tfcl_eq(b, tfcl_binary(b, TFCL_REM, tfcl_scaled(b, k, 2), tfcl_integer(b, TFCL_I64, length)),
              tfcl_number(b, k, 0));
  tfcl_value count = tfcl_where_else(b, is_single, tfcl_number(b, z.re, 1), 2);
  return TFCL_MAP_PARTS(tfcl_mul, b, z, count);
}

tfcl_complex tfcl_fft(tfcl_builder *b, tfcl_fft_kind kind, tfcl_complex z,
                      const tfcl_shape *lengths) {
  if (!tfcl_require_min_rank(b, z.re, (int)lengths->rank, "the input")) return z;
  tfcl_shape shape = z.re->shape;
  int64_t first = shape.rank - lengths->rank, last = shape.rank - 1;
  for (int64_t d = first; d <= last; d++) {
    int64_t length = lengths->dims[d - first], half = length ? length / 2 + 1 : 0;
    int64_t needed = kind == TFCL_IRFFT && d == last ? half : length;
    z = TFCL_MAP_PARTS(tfcl_slice, b, z, d, 0, tfcl_min_i64(needed, shape.dims[d]));
    shape.dims[d] = kind == TFCL_RFFT && d == last ? half : length;
    if (length > INT32_MAX / 4) tfcl_fail(b, TFCL_UNIMPLEMENTED, "the transform is too long");
  }
  if (b->error || !tfcl_size(z.re)) {
    tfcl_value zeros = tfcl_zeros(b, z.re->dtype, shape);
    return (tfcl_complex){zeros, kind == TFCL_IRFFT ? NULL : zeros};
  }
  bool is_inverse = kind == TFCL_IFFT || kind == TFCL_IRFFT;
  for (int64_t i = 0; i < lengths->rank && !b->error; i++) {
    int64_t axis = kind == TFCL_IRFFT ? first + i : last - i, length = lengths->dims[axis - first];
    tfcl_transform t = {length, shape.dims[axis], is_inverse ? 1 : -1,
                        is_inverse ? 1 / (double)length : 1, kind == TFCL_IRFFT && axis == last};
    z = transform_axis(b, t.real_output ? count_mirror_images(b, z, length) : z, axis, &t);
  }
  return z;
}
