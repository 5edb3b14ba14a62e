// rewrite.h: the passes that rewrite the graph, in the order they run.
#pragma once

#include "compiler/nest/unit.h"
#include "ir/builder.h"

// Copies the live part of `graph` into `b`. `rule`, if any, builds each node from copied operands.
// The node keeps its id, under which the rule's `unit` has it and its `info`. For a WHILE, the rule
// may give a TUPLE of the final values.
typedef tfcl_value tfcl_rewrite_rule(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit);
void tfcl_rewrite(tfcl_builder *b, const tfcl_graph *graph, tfcl_rewrite_rule *rule,
                  const tfcl_unit *unit);

// Removes empty tensors and identity arithmetic, composes views, and sinks broadcasts.
tfcl_rewrite_rule tfcl_simplify;

// Turns a case whose branches cost less than choosing between them into a select.
tfcl_rewrite_rule tfcl_select_cheap_cases;

// Carries the parts of a concatenation apart, so that their slices are updated in place.
tfcl_rewrite_rule tfcl_split_carried;

// Removes the carried values that nothing needs.
tfcl_rewrite_rule tfcl_prune_loops;

// Moves the work that is not part of a counted loop's recurrence before or after the loop.
tfcl_rewrite_rule tfcl_distribute_loops;

// Readies each block kernel's configurations for the schedule, and drops those that do not fit.
tfcl_rewrite_rule tfcl_fit_blocks;

// Turns the transpose of a dot into a dot of the transposes, which it reads at little cost.
tfcl_rewrite_rule tfcl_swap_transposed_dots;

// On a CPU: prepacks a dot's rhs outside its loop.
// On a GPU: gives half operands to a matrix unit, and makes a product with a vector a reduction.
tfcl_rewrite_rule tfcl_fit_dots;

// The panel width with which to prepack the rhs of the dot `x`, or 0 if it cannot be.
int64_t tfcl_prepacked_panel(const tfcl_target *target, tfcl_value x);
tfcl_value tfcl_prepack(tfcl_builder *b, tfcl_value dot, tfcl_value rhs, int64_t panel);

// Rewrites large 3x3 convolutions to Winograd's method.
tfcl_rewrite_rule tfcl_use_winograd;

// `x` in the half type, if it is only a view of such values after widening; or null.
tfcl_value tfcl_narrow(tfcl_builder *b, tfcl_value x, tfcl_dtype half);

// Replaces a dot's operands by such values, if the target has a matrix unit for them.
void tfcl_narrow_operands(tfcl_builder *b, tfcl_node *dot, const tfcl_target *target);

// Gives dots of bfloat16 values or of bytes to instructions that add several products at once.
tfcl_rewrite_rule tfcl_pack_dots;

// On a GPU: sorts the indices of a large scatter.
tfcl_rewrite_rule tfcl_sort_scatters;

// Turns a long sort into a sort of runs and merges.
tfcl_rewrite_rule tfcl_expand_sorts;

// Has random bits made in the kernel that uses them: on a GPU, and if they are few.
tfcl_rewrite_rule tfcl_inline_random;

// Splits a long reduction or scan with few results into parallel parts.
tfcl_rewrite_rule tfcl_split_reductions;

// For a sum of squared deviations that is split: an equal one that reads its data together with
// their mean, and not after it. Returns null for any other reduction.
tfcl_value tfcl_split_variance(tfcl_builder *b, tfcl_value sum, int64_t split_size,
                               const tfcl_unit *unit);
