// pass.h: the Grappler optimizer, which replaces each cluster of nodes with one TfclCluster node.
#pragma once

#include "plugin/api/tf.h"

// host_ops.c: whether the op computes, as opposed to forwarding, storing or describing tensors.
bool tfcl_is_math(const char *op);

void tfcl_optimize_graph(void *unused, const TF_Buffer *input, const TF_GrapplerItem *item,
                         TF_Buffer *output, TF_Status *status);
