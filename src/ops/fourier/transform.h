// transform.h: a one-dimensional transform, and the two ways to compute it with dots.
//
// Both are Cooley and Tukey's FFT with large radices. Each stage is a product with a small DFT
// matrix, so it gets the dot's tiles and vectors, and a line of 4096 points takes two.
#pragma once

#include "ops/lib/complex.h"

enum { TFCL_MAX_RADIX = 64 };

// It is applied to the middle axis of [lines, points, inner]. Missing points are zeros.
typedef struct {
  int64_t length, outputs;  // Only the first `outputs` frequencies are wanted.
  int sign;                 // Of the exponent.
  double scale;
  bool real_output;
} tfcl_transform;

// stages.c: a kernel for each stage. Each prime factor of the length costs its square.
tfcl_complex tfcl_fft_by_stages(tfcl_builder *b, tfcl_complex z, const tfcl_transform *t);
int64_t tfcl_largest_prime_factor(int64_t n);

// short_lines.c: one block kernel. Returns a pair of nulls unless the lines are short, contiguous,
// and take two stages.
tfcl_complex tfcl_fft_of_short_lines(tfcl_builder *b, tfcl_complex z, const tfcl_transform *t);

// tables.c: constants that are computed in float64 on the host.

// The cosine or the sine of `step / steps` of a turn. Quarter turns are exact.
double tfcl_on_circle(int64_t step, int64_t steps, bool sine);

tfcl_tensor tfcl_new_table(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape);
void tfcl_set_entry(tfcl_tensor *table, int64_t position, double value);
tfcl_value tfcl_table_constant(tfcl_builder *b, const tfcl_tensor *table);
