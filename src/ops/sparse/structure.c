// structure.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_sparse_structure_ops[] = {
    {0},
};
