// work.h: how much work a kernel is. `first` is its first fusion root.
#pragma once

#include "compiler/nest/nest.h"

// In nanoseconds on one core.
int64_t tfcl_estimate_cost(const tfcl_nest *nest, tfcl_value first);

// Sets the launch's `bytes` and `flops`. Each elementwise primitive on floats is one operation.
void tfcl_count_work(const tfcl_nest *nest, tfcl_value first, tfcl_launch *launch);
