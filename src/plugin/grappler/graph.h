// graph.h: a TensorFlow graph as the pass sees it, and the pass's stages in the order they run.
#pragma once

#include "base/map.h"
#include "plugin/api/node_def.h"

enum { TFCL_CONTROL = -1 };

typedef struct {
  struct tfcl_vertex *from;
  int output;    // Or TFCL_CONTROL.
  bool inlined;  // A constant that the reader's cluster keeps a copy of; it orders nothing.
} tfcl_edge;

typedef struct tfcl_vertex {
  Tf__Node *node;
  TFCL_LIST(tfcl_edge) inputs;              // Data first, as in the node.
  TFCL_LIST(struct tfcl_vertex *) readers;  // Once per edge, but not a loop's back edge.
  bool preserved;                           // TensorFlow refers to it by name.
  bool needed;                              // It is sure to run.
  tfcl_interface ports;

  bool on_host;   // It passes a counter on in host memory.
  bool eligible;  // It may be in a cluster.
  bool known;     // Its value follows from shapes and host inputs, with no device data.
  bool alias;     // It only hands on a variable, or a tensor from outside.
  int context;    // Equal for nodes that run in the same frame and are dead together.
  int level;
  int cluster;  // Or -1.
  int step;     // Its place in that cluster's computation.
} tfcl_vertex;

typedef TFCL_LIST(tfcl_vertex *) tfcl_vertices;

typedef struct {
  tfcl_vertices members;
  char *device;
} tfcl_cluster;

typedef struct {
  tfcl_arena *arena;
  const TF_GrapplerItem *item;
  TF_Status *status;
  TF_GraphProperties *properties;  // Once shapes have been inferred. The pass deletes them.
  Tf__Graph *message;
  tfcl_vertices sorted;  // Every node after its inputs, back edges aside.
  tfcl_map by_name;
  bool is_function;     // Otherwise it is a Session's, and any preserved node may be fed.
  bool has_references;  // To variables of TensorFlow 1.
  TFCL_LIST(tfcl_cluster) clusters;
  tfcl_strbuf fallbacks;  // The ops that do tensor math on the host, with a space after each.
} tfcl_tf_graph;

static inline bool tfcl_op_is(const tfcl_vertex *v, const char *ops) {
  return tfcl_is_one_of(v->node->op, ops);
}

// If the node is placed on an OpenCL device, where that type's name stands in its device string.
const char *tfcl_on_device(const Tf__Node *node);
bool tfcl_on_cpu(const Tf__Node *node);

// graph.c.
tfcl_status tfcl_read_graph(tfcl_tf_graph *graph, const TF_Buffer *bytes);

// Finds the vertices again, after the message's nodes have changed.
tfcl_status tfcl_index_graph(tfcl_tf_graph *graph);

// What TensorFlow's shape inference finds for a node's tensors. That is slow, so it is run on
// demand.
typedef TFCL_LIST(const Tf__TensorProperties *) tfcl_inferred;
typedef enum { TFCL_OF_INPUTS, TFCL_OF_OUTPUTS } tfcl_side;
tfcl_inferred tfcl_infer(tfcl_tf_graph *graph, const tfcl_vertex *v, tfcl_side side);

// Overrides the node's kernel: the inputs or outputs in the bit mask are in host memory.
void tfcl_use_host_memory(tfcl_arena *arena, Tf__Node *node, tfcl_side side, uint32_t which);

// swaps.c: puts custom ops in the place of the calls to their fallbacks, where they can run.
tfcl_status tfcl_swap_in_kernels(tfcl_tf_graph *graph);

// lists.c: keeps lists from being copied between host and device in each turn of a loop.
tfcl_status tfcl_place_lists(tfcl_tf_graph *graph);

// placement.c: repairs the nodes that could not run where they are.
void tfcl_repair_placement(tfcl_tf_graph *graph);

// fallbacks.c: sets `fallbacks`, for tfcl.explain() and TFCL_DEBUG.
void tfcl_find_fallbacks(tfcl_tf_graph *graph);

// counters.c: sets `on_host`.
void tfcl_find_counters(tfcl_tf_graph *graph);

// eligible.c: sets `eligible`, `inlined` and `known`.
void tfcl_find_eligible(tfcl_tf_graph *graph);

// contexts.c.
void tfcl_find_contexts(tfcl_tf_graph *graph);

// aliases.c: sets `alias`, and moves those to their readers' context or out of the clusters.
void tfcl_place_aliases(tfcl_tf_graph *graph);

// clusters.c.
void tfcl_form_clusters(tfcl_tf_graph *graph);

// outline.c: replaces each cluster's nodes in the message with one node.
void tfcl_outline_clusters(tfcl_tf_graph *graph);
