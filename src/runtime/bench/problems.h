// problems.h: single ops, described in a line, for tuning and benchmarks.
#pragma once

#include "ir/builder.h"

typedef struct {
  const char *kind;
  int64_t sizes[6];
  tfcl_dtype dtype;
  int64_t operations;  // Multiplications and additions, in the direct algorithm.
} tfcl_problem;

// Adds the parameters and the result that `line` describes. Errors are the builder's.
//   product M K N; product-tn and product-nt have one operand transposed.
//   conv BATCH SIDE CHANNELS FILTERS WINDOW STRIDE; conv-input and conv-filter are its gradients.
//   depthwise BATCH SIDE CHANNELS MULTIPLIER WINDOW STRIDE
//   sum-rows, sum-columns, softmax, add, tanh or transpose, with ROWS COLUMNS
// The parameters are float32, unless the line ends in float16 or bfloat16. The result always is.
tfcl_problem tfcl_build_problem(tfcl_builder *b, const char *line);
