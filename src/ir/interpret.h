// interpret.h: the reference interpreter. It is plain and slow on purpose: kernels are tested
// against it, and it evaluates constants and small host values.
#pragma once

#include "ir/ir.h"

// The most elements that a value may have to be constant-folded or computed on the host.
enum { TFCL_SMALL = 64 };

// Whether a node's value follows from its operands' alone, in a bounded time.
static inline bool tfcl_is_interpretable(tfcl_opcode op) {
  return !tfcl_has(op, TFCL_IS_CUSTOM | TFCL_IS_CONTROL | TFCL_IS_IN_BLOCK);
}

// Per node: whether it and all its ancestors are known to the host and within `max_elements`.
bool *tfcl_find_host_values(tfcl_arena *arena, const tfcl_graph *graph, int64_t max_elements);

// Evaluates one node, other than a parameter, from the elements of its operands.
const void *tfcl_interpret_node(tfcl_arena *arena, tfcl_value x, const void *const *operands);

// Evaluates `x` from the graph's parameters, reading only those that it depends on. Returns null if
// one of those is null, or if `x` depends on a user's source or on a loop.
const void *tfcl_interpret(tfcl_arena *arena, tfcl_value x, void *const *params);

// Evaluates every result from all parameters, running loops and block kernels. The graph must have
// no user's source.
const void **tfcl_interpret_results(tfcl_arena *arena, const tfcl_graph *graph,
                                    void *const *params);

// Evaluates one element of `x`, to check samples of a large result. Nothing is memoized, so this
// suits only shallow graphs. They must have no loop and no user's source.
tfcl_scalar tfcl_interpret_element(tfcl_value x, int64_t index, void *const *params);
