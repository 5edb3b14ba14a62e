// distributions.h: random numbers from a stream of Philox, as TensorFlow's CPU kernels make them.
#pragma once

#include "ops/lib/formula.h"

// TensorFlow sets this many counters aside for each number that an op draws.
enum { TFCL_RESERVED = 256 };

typedef struct {
  tfcl_value key, counter;
} tfcl_stream;

// Joins each two uint32 into one uint64.
tfcl_value tfcl_join_halves(tfcl_builder *b, tfcl_value words, bool high_first);

// [rows, count] unsigned integers as wide as `dtype`, each from one word or two. If there is a
// `spacing`, it is that of the rows.
tfcl_value tfcl_draw_bits(tfcl_builder *b, tfcl_stream s, tfcl_dtype dtype, tfcl_shape shape,
                          int64_t spacing);

// These give at least `count` numbers, in order, in a tensor of any shape.
tfcl_value tfcl_draw_uniform(tfcl_builder *b, tfcl_stream s, tfcl_dtype dtype, int64_t count);
tfcl_value tfcl_draw_normal(tfcl_builder *b, tfcl_stream s, tfcl_dtype dtype, int64_t count);
tfcl_value tfcl_draw_truncated(tfcl_builder *b, tfcl_stream s, tfcl_dtype dtype, int64_t count);

// In float64, cycling through the elements of `alpha`.
tfcl_value tfcl_draw_gamma(tfcl_builder *b, tfcl_stream s, tfcl_value alpha, int64_t count);
