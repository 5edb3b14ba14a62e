// region.h: a loop that is to become one node, with all that is nested in it; or for
// tfcl.compile(), a whole function.
#pragma once

#include "ops/lib/steps.h"
#include "plugin/grappler/list_sets.h"
#include "plugin/grappler/regions/scopes.h"

// What the regions of a graph have found out about one list.
typedef struct {
  const char *refusal;  // Why it cannot be compiled, or null.
  char *device;         // That of a region that has it, once they are chosen.
} tfcl_list_plan;

typedef struct {
  tfcl_tf_graph *graph;
  tfcl_list_set *sets;
  tfcl_list_plan *lists;  // Parallel to `sets`.
  tfcl_scope *scope;      // The loop's frame, or null.
  bool irregular;
  tfcl_tf_nodes members;  // In topological order.
  char *device;
  // The tensors from outside that must be compile-time constants, and the loop variables whose
  // final values are.
  TFCL_LIST(tfcl_edge) constants;
  tfcl_map known;       // The nodes whose values have been required as constants.
  const char *refusal;  // Why it cannot be compiled, or null.
} tfcl_tf_region;

static inline tfcl_list_plan *tfcl_list_plan_of(const tfcl_tf_region *r, const tfcl_tf_node *n) {
  return &r->lists[tfcl_list_set_of(r->sets, n) - r->sets];
}

// A small constant counts as a member wherever it is. A large one stays outside, where it is
// uploaded once.
static inline bool tfcl_is_member(const tfcl_tf_region *r, const tfcl_tf_node *n) {
  if (tfcl_op_is(n, "Const")) return tfcl_is_inlinable(r->graph, n);
  return tfcl_is_within(n->scope, r->scope) && !tfcl_op_is(n, "Placeholder _Arg _Retval");
}

static inline tfcl_edge tfcl_input_source(const tfcl_tf_region *r, const tfcl_tf_node *n, int k) {
  return tfcl_source_of(n->inputs.at[k], r->scope);
}

// Records why the region cannot be compiled, unless a reason is recorded already.
#define TFCL_REFUSE(r, ...) \
  ((r)->refusal = (r)->refusal ? (r)->refusal : tfcl_format((r)->graph->arena, __VA_ARGS__))

// constants.c: checks that each compile-time constant of a member is the same in every iteration.
void tfcl_check_constants(tfcl_tf_region *r);

// The role of a loop's variable.
tfcl_loop_role tfcl_role_of(const tfcl_tf_node *variable);

// eligibility.c: sets `device`, and `refusal` unless all members can be compiled.
void tfcl_check_region(tfcl_tf_region *r);

// functionalize.c: makes the region's node, and has the rest of the graph read from it.
Tf__NodeDef *tfcl_functionalize(tfcl_tf_region *r);
