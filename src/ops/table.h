// table.h: the table of TensorFlow ops that tfcl runs. It drives kernel registration, clustering,
// tfcl.ops() and the test sweep.
#pragma once

#include "ops/lib/op_def.h"

// Returns null if tfcl has no formula for the op.
const tfcl_op_def *tfcl_find_op(const char *name);

// Iterates over the table. Returns null past the end.
const tfcl_op_def *tfcl_op_at(int index);

// The formula for an op on the lists of a compiled loop, or null. These ops are not in the table.
const tfcl_op_def *tfcl_find_list_op(const char *name);
