// stages.c: an FFT as a dot for each stage. The real and imaginary parts are stacked, so that the
// dot is real, and the twiddle factors are its prologue. As in Stockham's form, each stage adds the
// next digit of the frequency, so no permutation is left at the end.
#include <math.h>

#include "ops/fourier/transform.h"
#include "ops/lib/formula.h"

enum { MAX_TABLE = 1 << 16 };  // More twiddle factors are applied from two smaller tables.

// A DFT of `radix` points as a real matrix [output part, frequency, input part, point], of which
// `shape` may leave out the last parts, frequencies and points.
static tfcl_value dft_matrix(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, int64_t radix,
                             int sign, double scale) {
  tfcl_tensor table = tfcl_new_table(b, dtype, shape);
  for (int64_t i = 0; i < tfcl_elements(&shape); i++) {
    tfcl_shape at = tfcl_unravel_index(&shape, i);
    double value = tfcl_on_circle(sign * at.dims[1] * at.dims[3], radix, at.dims[0] != at.dims[2]);
    tfcl_set_entry(&table, i, at.dims[0] < at.dims[2] ? -scale * value : scale * value);
  }
  return tfcl_table_constant(b, &table);
}

// A stage's operand has these axes, then the digits that are done, with the last stage's first, and
// then one for all axes after the transformed one.
enum { PART, POINT, LINE, REST, DIGITS };

// Multiplies by exp(2 pi i * point * k * step / steps), where k is the position along the other
// axes of `shape`. The parts stay stacked: (re, im) * (cos, cos) + (im, re) * (-sin, sin).
static tfcl_value rotate(tfcl_builder *b, tfcl_value x, tfcl_shape shape, int64_t step,
                         int64_t steps) {
  tfcl_tensor cosines = tfcl_new_table(b, x->dtype, tfcl_with_size(shape, PART, 1));
  tfcl_tensor sines = tfcl_new_table(b, x->dtype, shape);
  int64_t count = tfcl_elements(&cosines.shape), columns = count / shape.dims[POINT];
  for (int64_t i = 0; i < count; i++) {
    int64_t angle = i / columns * (i % columns) * step;
    double sine = tfcl_on_circle(angle, steps, true);
    tfcl_set_entry(&cosines, i, tfcl_on_circle(angle, steps, false));
    tfcl_set_entry(&sines, i, -sine), tfcl_set_entry(&sines, count + i, sine);
  }
  tfcl_value crossed = tfcl_mul(b, tfcl_reverse(b, x, 1U << PART), tfcl_table_constant(b, &sines));
  return tfcl_add(b, tfcl_mul(b, x, tfcl_table_constant(b, &cosines)), crossed);
}

static tfcl_value twiddle(tfcl_builder *b, tfcl_value x, int sign) {
  tfcl_shape high = x->shape;
  int64_t axis = high.rank - 1, low_size = 1;
  high.dims[LINE] = high.dims[REST] = high.dims[axis] = 1;
  tfcl_shape low = high;
  int64_t steps = tfcl_extent(&high, POINT, high.rank);
  for (; steps > MAX_TABLE && axis > DIGITS && low_size * low_size * high.dims[POINT] < steps;
       axis--)
    low_size *= high.dims[axis], high.dims[axis] = 1;
  for (; axis >= DIGITS; axis--) low.dims[axis] = 1;
  x = rotate(b, x, high, sign * low_size, steps);
  return low_size > 1 ? rotate(b, x, low, sign, steps) : x;
}

int64_t tfcl_largest_prime_factor(int64_t n) {
  for (int64_t p = 2; p * p <= n; p++)
    while (n % p == 0 && n > p) n /= p;
  return n;
}

// Spreads `n` evenly over the fewest stages.
static int64_t next_radix(int64_t n) {
  int64_t prime = tfcl_largest_prime_factor(n), stages = 1, radix = 1;
  if (prime > TFCL_MAX_RADIX) return prime;
  for (int64_t reach = TFCL_MAX_RADIX; reach < n; reach *= TFCL_MAX_RADIX) stages++;
  for (int64_t r = 2; r <= TFCL_MAX_RADIX && pow((double)radix, (double)stages) < (double)n; r++)
    if (n % r == 0) radix = r;
  return radix;
}

// Takes and returns [part, line, rest of the points, digits.., inner].
static tfcl_value stage(tfcl_builder *b, tfcl_value x, int64_t radix, int64_t rest,
                        const tfcl_transform *t) {
  int64_t done = t->length / radix / rest, points = tfcl_ceil_div(x->shape.dims[2], rest);
  tfcl_shape padded = tfcl_with_size(x->shape, 2, points * rest);
  x = tfcl_pad(b, x, tfcl_number(b, x, 0), padded, (tfcl_pad_attrs){0});
  tfcl_shape split = tfcl_with_size(padded, 2, rest);
  x = tfcl_move_axis(b, tfcl_reshape(b, x, tfcl_with_axis(&split, 2, points)), 2, POINT);
  if (b->error) return x;
  if (done > 1) x = twiddle(b, x, t->sign);
  bool is_last = rest == 1;
  tfcl_shape shape =
      TFCL_SHAPE(is_last && t->real_output ? 1 : 2,
                 is_last ? tfcl_ceil_div(t->outputs, done) : radix, split.dims[PART], points);
  tfcl_value matrix = dft_matrix(b, x->dtype, shape, radix, t->sign, is_last ? t->scale : 1);
  if (done > 1 || split.dims[split.rank - 1] > 1)
    return tfcl_move_axis(b, tfcl_dot(b, matrix, x, 0, 2), POINT, REST);
  // With nothing inside the points, the new digit must be the dot's last axis.
  x = tfcl_dot(b, tfcl_transpose(b, x, (int64_t[]){LINE, REST, DIGITS, PART, POINT}),
               tfcl_transpose(b, matrix, (int64_t[]){2, 3, 0, 1}), 0, 2);
  return tfcl_transpose(b, x, (int64_t[]){3, 0, 1, 4, 2});
}

tfcl_complex tfcl_fft_by_stages(tfcl_builder *b, tfcl_complex z, const tfcl_transform *t) {
  tfcl_shape shape = z.re->shape;
  tfcl_value x = tfcl_stack(b, (tfcl_value[]){z.re, z.im}, z.im ? 2 : 1, PART);
  int64_t rest = t->length;
  do {
    int64_t radix = next_radix(rest);
    x = stage(b, x, radix, rest /= radix, t);
  } while (rest > 1 && !b->error);
  if (b->error) return z;
  tfcl_value parts[2] = {0};
  shape.dims[1] = tfcl_extent(&x->shape, 2, x->shape.rank - 1);
  for (int k = 0; k < x->shape.dims[PART]; k++)
    parts[k] =
        tfcl_slice(b, tfcl_reshape(b, tfcl_slice(b, x, PART, k, 1), shape), 1, 0, t->outputs);
  return (tfcl_complex){parts[0], parts[1]};
}
