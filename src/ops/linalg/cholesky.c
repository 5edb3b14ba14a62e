// cholesky.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_cholesky_ops[] = {
    {0},
};
