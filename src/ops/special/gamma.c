// gamma.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_gamma_ops[] = {
    {0},
};
