// normalization.h: batch normalisation, for TensorFlow's ops and StableHLO's. The scale, the offset
// and the statistics are vectors along the channels.
#pragma once

#include "ops/lib/formula.h"

typedef struct {
  tfcl_value x;
  int64_t axis;  // Of the channels.
  double epsilon;
} tfcl_batch_norm;

typedef struct {
  tfcl_value mean, variance;
} tfcl_moments;

tfcl_moments tfcl_moments_of(tfcl_builder *b, const tfcl_batch_norm *t);

tfcl_value tfcl_normalize(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_moments m,
                          tfcl_value scale, tfcl_value offset);

// Sets the gradients of x, the scale and the offset. In `training` the moments are those of x, and
// otherwise they are constants.
void tfcl_normalize_grad(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_moments m,
                         tfcl_value scale, tfcl_value dy, bool training, tfcl_value grads[3]);
