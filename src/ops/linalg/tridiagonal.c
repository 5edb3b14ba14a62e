// tridiagonal.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_tridiagonal_ops[] = {
    {0},
};
