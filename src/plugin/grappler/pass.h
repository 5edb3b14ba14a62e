// pass.h: the Grappler optimizer, which replaces each cluster of nodes with one TfclCluster node.
#pragma once

#include "plugin/api/tf.h"

void tfcl_optimize_graph(void *unused, const TF_Buffer *input, const TF_GrapplerItem *item,
                         TF_Buffer *output, TF_Status *status);
