// svd.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_svd_ops[] = {
    {0},
};
