// empty_rows.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_empty_row_ops[] = {
    {0},
};
