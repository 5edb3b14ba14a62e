// rewrite.h: the passes that rewrite the graph, in the order they run.
#pragma once

#include "compiler/nest/unit.h"
#include "ir/builder.h"

// Copies the live part of `graph` into `b`. `rule` makes each node, given its copied operands.
typedef tfcl_value tfcl_rewrite_rule(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit);
void tfcl_rewrite(tfcl_builder *b, const tfcl_graph *graph, tfcl_rewrite_rule *rule,
                  const tfcl_unit *unit);

// Removes empty tensors and idle arithmetic, joins views, and computes before broadcasting.
tfcl_rewrite_rule tfcl_simplify;

// Gives large 3x3 convolutions to Winograd's method.
tfcl_rewrite_rule tfcl_use_winograd;

// Cuts a long fold with few results into chunks, and a second fold over those.
tfcl_rewrite_rule tfcl_split_reductions;
