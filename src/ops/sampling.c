// sampling.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_sampling_ops[] = {
    {0},
};
