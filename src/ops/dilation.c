// dilation.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_dilation_ops[] = {
    {0},
};
