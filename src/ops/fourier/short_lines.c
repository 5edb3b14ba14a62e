// short_lines.c: the FFT of a short line as a block kernel, which reads and writes it only once.
//
// The line is a matrix of `radix` rows. Its transpose times a DFT matrix is the first stage, and
// another DFT matrix times that, after the twiddle factors, is the spectrum in row-major order.
#include "ops/fourier/transform.h"
#include "ops/lib/pair_kernel.h"

enum {
  MIN_LENGTH = 128,
  MAX_BYTES = 8192,  // Of one part of a line. Its tiles then fit in 32 KiB of local memory.
  VECTOR = 16,
};

// scale * exp(2 pi i * sign * row * column / steps).
static tfcl_complex roots(tfcl_builder *b, tfcl_dtype dtype, int64_t rows, int64_t columns,
                          int64_t steps, int sign, double scale) {
  tfcl_value parts[2];
  for (int part = 0; part < 2; part++) {
    tfcl_tensor table = tfcl_new_table(b, dtype, TFCL_SHAPE(rows, columns));
    for (int64_t i = 0; i < rows * columns; i++)
      tfcl_set_entry(&table, i,
                     scale * tfcl_on_circle(sign * (i / columns) * (i % columns), steps, part));
    parts[part] = tfcl_table_constant(b, &table);
  }
  return (tfcl_complex){parts[0], parts[1]};
}

// The first stage's radix that takes the fewest vector operations, or 0 if there is none.
static int64_t choose_radix(tfcl_complex z, const tfcl_transform *t) {
  int64_t best = 0, least = INT64_MAX;
  for (int64_t radix = 2; radix <= TFCL_MAX_RADIX; radix++) {
    int64_t rest = t->length / radix;
    if (t->length % radix || rest > TFCL_MAX_RADIX) continue;
    int64_t first = z.re->shape.dims[1] * (z.im ? 2 : 1);
    int64_t second = tfcl_ceil_div(t->outputs, radix) * rest * (t->real_output ? 1 : 2);
    int64_t cost = tfcl_ceil_div(radix, VECTOR) * (first + second);
    if (cost <= least) best = radix, least = cost;
  }
  return best;
}

// The current line, as [rest, points].
static tfcl_value load_line(tfcl_builder *b, tfcl_value lines, int64_t points, int64_t rest) {
  tfcl_value at[] = {tfcl_program_id(b, 0),
                     tfcl_index_tile(b, tfcl_integer(b, TFCL_I32, 0), points * rest)};
  tfcl_value line = tfcl_load_tile(b, lines, at);
  return tfcl_move_axis(b, tfcl_reshape(b, line, TFCL_SHAPE(points, rest)), 0, 1);
}

static tfcl_complex transform_line(tfcl_builder *b, tfcl_complex lines, int64_t radix,
                                   const tfcl_transform *t) {
  tfcl_dtype dtype = lines.re->dtype;
  int64_t rest = t->length / radix, points = tfcl_ceil_div(lines.re->shape.dims[1], rest);
  int64_t rows = tfcl_ceil_div(t->outputs, radix);
  tfcl_complex z = TFCL_MAP_PARTS(load_line, b, lines, points, rest);
  z = tfcl_complex_contract(b, z, roots(b, dtype, points, radix, radix, t->sign, 1), 0, 1);
  z = tfcl_complex_mul(b, z, roots(b, dtype, rest, radix, t->length, t->sign, t->scale));
  z = tfcl_complex_contract(b, roots(b, dtype, rows, rest, rest, t->sign, 1), z, 0, 1);
  if (t->real_output) z.im = NULL;
  z = TFCL_MAP_PARTS(tfcl_reshape, b, z, TFCL_SHAPE(1, rows * radix));
  return TFCL_MAP_PARTS(tfcl_slice, b, z, 1, 0, t->outputs);
}

tfcl_complex tfcl_fft_of_short_lines(tfcl_builder *b, tfcl_complex z, const tfcl_transform *t) {
  tfcl_shape shape = z.re->shape;
  int64_t radix = choose_radix(z, t);
  if (b->error || !radix || shape.dims[2] > 1 || t->length < MIN_LENGTH ||
      t->length * tfcl_dtype_size(z.re->dtype) > MAX_BYTES || shape.dims[0] > INT32_MAX / t->length)
    return (tfcl_complex){0};
  z = TFCL_MAP_PARTS(tfcl_reshape, b, z, tfcl_collapse(&shape, 1, 3));
  tfcl_pair_kernel k = tfcl_begin_pair_kernel(b, "fft");
  tfcl_pair_result(&k, transform_line(&k.body, tfcl_pair_input(&k, z), radix, t), &z);
  tfcl_end_pair_kernel(&k, TFCL_SHAPE(shape.dims[0]), TFCL_SHAPE(1));
  return TFCL_MAP_PARTS(tfcl_reshape, b, z, tfcl_with_size(shape, 1, t->outputs));
}
