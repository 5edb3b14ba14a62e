// normalization.h: batch normalization, shared by TensorFlow's ops and StableHLO's. The scale,
// offset, mean and variance are vectors with one element per channel.
#pragma once

#include "ops/lib/formula.h"

typedef struct {
  tfcl_value x;
  int64_t axis;  // The channel axis.
  double epsilon;
} tfcl_batch_norm;

typedef struct {
  tfcl_value mean, variance;
} tfcl_moments;

tfcl_moments tfcl_batch_moments(tfcl_builder *b, const tfcl_batch_norm *bn);

tfcl_value tfcl_normalize(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_moments m,
                          tfcl_value scale, tfcl_value offset);

// Sets `grads` to the gradients of x, the scale and the offset. If `training`, the moments are
// functions of x; otherwise they are constants.
void tfcl_normalize_grad(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_moments m,
                         tfcl_value scale, tfcl_value dy, bool training, tfcl_value grads[3]);
