// rewrite.h: the passes that rewrite the graph, in the order they run.
#pragma once

#include "compiler/nest/unit.h"
#include "ir/builder.h"

// Copies the live part of `graph` into `b`. `rule`, if any, builds each node from copied operands.
typedef tfcl_value tfcl_rewrite_rule(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit);
void tfcl_rewrite(tfcl_builder *b, const tfcl_graph *graph, tfcl_rewrite_rule *rule,
                  const tfcl_unit *unit);

// Removes empty tensors and identity arithmetic, composes views, and sinks broadcasts.
tfcl_rewrite_rule tfcl_simplify;

// Rewrites large 3x3 convolutions to Winograd's method.
tfcl_rewrite_rule tfcl_use_winograd;

// Splits a long reduction with few results into partial reductions and a final one.
tfcl_rewrite_rule tfcl_split_reductions;
