// list_sets.h: groups the nodes that one TensorList passes through.
#pragma once

#include "plugin/grappler/graph.h"

// A union-find set. Only the root's entry is filled in.
typedef struct {
  int parent;
  int type;            // Of the elements, or 0.
  bool escapes;        // It reaches a preserved node, or an op of another kind.
  bool random_access;  // It is not only pushed and popped.
  bool summed;         // It passes through an AddN or a ZerosLike.
  bool compiled;       // Its nodes have TFCL_LIST_ATTR.
  char *device;        // An OpenCL device that has one of the nodes, or null.
} tfcl_list_set;

// An entry per node. Sets each node's `index`.
tfcl_list_set *tfcl_find_list_sets(const tfcl_tf_graph *graph);
tfcl_list_set *tfcl_list_set_of(tfcl_list_set *all, const tfcl_tf_node *n);

// Whether the node takes or gives a list, or for all that is known some other variant.
bool tfcl_handles_list(const tfcl_tf_node *n);

// An argument of a list op. For another op, or a control edge, it is empty.
const Tf__ArgDef *tfcl_list_arg(const tfcl_tf_node *n, tfcl_side side, int k);
