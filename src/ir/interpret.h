// interpret.h: the reference interpreter. It is plain and slow on purpose: kernels are tested
// against it, and it evaluates constants and small host values.
#pragma once

#include "ir/ir.h"

// A value is small, and worth computing on the host, with at most this many elements.
enum { TFCL_SMALL = 64 };

// A flag per node: whether it and all before it have at most `small` elements that the host knows.
bool *tfcl_find_host_values(tfcl_arena *arena, const tfcl_graph *graph, int64_t small);

// The elements of `x`, given those of its operands. `x` is no parameter.
const void *tfcl_interpret_node(tfcl_arena *arena, tfcl_value x, const void *const *operands);

// The elements of `x`, given those of the graph's parameters. Only the parameters that `x` depends
// on are read. If one of those is null, or a user's source is involved, the answer is null.
const void *tfcl_interpret(tfcl_arena *arena, tfcl_value x, void *const *params);

// The elements of each result, given those of all parameters. The graph has no user's source.
const void **tfcl_interpret_results(tfcl_arena *arena, const tfcl_graph *graph,
                                    void *const *params);

// One element of `x`, for checking samples of a large result. Nothing is remembered, so this suits
// shallow graphs alone. They must have no MERGE and no user's source.
tfcl_scalar tfcl_interpret_element(tfcl_value x, int64_t index, void *const *params);
