// distributions.h: random samples from a Philox stream, matching TensorFlow's CPU kernels.
#pragma once

#include "ops/lib/formula.h"

// TensorFlow advances the counter by this much for each sample that an op generates.
enum { TFCL_PHILOX_SKIP = 256 };

typedef struct {
  tfcl_value key, counter;
} tfcl_philox;

// Packs each pair of uint32 into one uint64.
tfcl_value tfcl_pack_u64(tfcl_builder *b, tfcl_value words, bool high_first);

// The stream of a stateless op, from its seed of two integers.
tfcl_philox tfcl_seed_philox(tfcl_builder *b, tfcl_value seed);

// A Philox state is two counter words, then the key. Returns it, and skips `count` samples.
tfcl_philox tfcl_advance_philox(tfcl_builder *b, tfcl_value *state, tfcl_value count);

// A matrix of unsigned integers as wide as `dtype`, each made of one or two 32-bit words. If
// `spacing` is not 0, each row starts that many counters after the previous one.
tfcl_value tfcl_random_bits(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, tfcl_shape shape,
                            int64_t spacing);

// Each returns at least `count` samples, in row-major order, in a tensor of unspecified shape.
tfcl_value tfcl_random_uniform(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, int64_t count);
tfcl_value tfcl_random_normal(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, int64_t count);
tfcl_value tfcl_truncated_normal(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, int64_t count);

// Returns `count` float64 samples, cycling through the elements of `alpha`.
tfcl_value tfcl_random_gamma(tfcl_builder *b, tfcl_philox rng, tfcl_value alpha, int64_t count);
