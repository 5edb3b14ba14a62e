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

// On a GPU: gives half operands to a matrix unit, and makes a product with a vector a reduction.
tfcl_rewrite_rule tfcl_fit_dots;

// Rewrites large 3x3 convolutions to Winograd's method.
tfcl_rewrite_rule tfcl_use_winograd;

// On a GPU: sorts the indices of a large scatter.
tfcl_rewrite_rule tfcl_sort_scatters;

// Turns a long sort into a sort of runs and merges.
tfcl_rewrite_rule tfcl_expand_sorts;

// Splits a long reduction or scan with few results into parallel parts.
tfcl_rewrite_rule tfcl_split_reductions;
