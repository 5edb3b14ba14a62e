// lu.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_lu_ops[] = {
    {0},
};
