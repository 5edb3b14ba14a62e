// scopes.h: recovers the nesting of loops and branches from TensorFlow's dataflow form of them.
#pragma once

#include "plugin/grappler/graph.h"

// A loop's frame holds its condition. Its body is the branch of that frame for a true condition.
typedef struct tfcl_scope {
  struct tfcl_scope *parent;
  // For a frame:
  const char *name;
  tfcl_tf_nodes enters, variables;  // Each variable is the Merge of a value that it carries.
  tfcl_tf_node *condition;
  // For a branch:
  tfcl_edge selector;
  int index, branches;
  bool by_index;  // The selector is an int32, and not a bool.
  int gate;       // While a region is written: one more than the index of its GATE step, or 0.

  bool irregular;  // Some edge enters or leaves it as no structured program's would.
} tfcl_scope;

typedef TFCL_LIST(tfcl_scope *) tfcl_scopes;

// Sets each node's `scope` and `is_invariant`. Returns the frames, outer ones before inner.
tfcl_scopes tfcl_find_scopes(tfcl_tf_graph *graph, bool *irregular);

// Whether `inner` is `outer` or lies in it. Null stands for the whole graph.
bool tfcl_is_within(const tfcl_scope *inner, const tfcl_scope *outer);

// The innermost frame that is `scope` or holds it, or null.
tfcl_scope *tfcl_frame_of(tfcl_scope *scope);

static inline bool tfcl_is_loop_body(const tfcl_scope *scope) {
  return scope && !scope->name && tfcl_op_is(scope->selector.src, "LoopCond");
}

// Whether the scope lies in the body of its innermost loop, and not in its condition.
bool tfcl_is_in_body(const tfcl_scope *scope);

// The scope in which an edge's value exists. For a Switch's output, that is one of its branches.
tfcl_scope *tfcl_scope_of_edge(tfcl_edge edge);

// Whether the node is the Merge of a value that a loop carries.
bool tfcl_is_loop_variable(const tfcl_tf_node *n);

// For such a Merge: the edge into its Enter, and the edge into its NextIteration.
tfcl_edge tfcl_initial_edge(const tfcl_tf_node *merge);
tfcl_edge tfcl_next_edge(const tfcl_tf_node *merge);

// Whether the node only passes on a value, or a control dependency.
bool tfcl_is_forwarder(const tfcl_tf_node *n);

// Follows an edge back through forwarders, as long as they lie in `scope`.
tfcl_edge tfcl_source_of(tfcl_edge edge, const tfcl_scope *scope);
