// products.c: a family of ops.
#include "ops/lib/formula.h"

const tfcl_op_def tfcl_sparse_product_ops[] = {
    {0},
};
