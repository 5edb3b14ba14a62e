// graph.h: the graph pass's view of a GraphDef, and the pass's stages in the order they run.
#pragma once

#include "base/map.h"
#include "plugin/api/node_def.h"

enum { TFCL_CONTROL_SLOT = -1 };

typedef struct {
  struct tfcl_tf_node *src;
  int output;    // Or TFCL_CONTROL_SLOT for a control edge.
  bool inlined;  // `src` is a constant that is copied into the consumer's cluster.
} tfcl_edge;

typedef TFCL_LIST(struct tfcl_tf_node *) tfcl_tf_nodes;

typedef struct tfcl_tf_node {
  Tf__NodeDef *node_def;
  TFCL_LIST(tfcl_edge) inputs;  // Data edges first, as in the NodeDef.
  tfcl_tf_nodes consumers;      // One per edge, except for loop back edges.
  bool preserved;               // In Grappler's nodes to preserve.
  bool needed;                  // Sure to be executed.
  tfcl_resolved_op op;

  struct tfcl_scope *scope;      // The innermost loop or branch that it is in, or null.
  struct tfcl_scope **branches;  // For a Switch: the scope of each output.
  int branch_count;
  bool is_invariant;     // A loop's Merge, whose value never changes.
  bool holds_constants;  // A loop's Merge for a list, whose elements another loop needs as such.

  bool host_memory;      // It forwards a loop counter in host memory.
  bool is_candidate;     // It may join a cluster.
  bool host_computable;  // Its value depends only on shapes and host inputs.
  bool is_alias;         // It only forwards a variable, or a tensor from outside its cluster.
  int deadness;  // Equal for nodes that are in one control-flow frame and are dead together.
  int level;     // See clustering.c.
  int cluster;   // Or -1.
  int index;     // Set by each stage that needs it: its position in the graph or its cluster.
} tfcl_tf_node;

typedef TFCL_LIST(Tf__NodeDef *) tfcl_node_defs;

typedef struct {
  tfcl_tf_nodes members;
  char *device;
} tfcl_cluster;

typedef struct {
  tfcl_arena *arena;
  const TF_GrapplerItem *item;  // Null outside the pass, for a graph that is only indexed.
  TF_Status *status;
  TF_GraphProperties *properties;  // Null until shapes are inferred. The pass deletes it.
  Tf__GraphDef *graph_def;
  tfcl_tf_nodes nodes;  // In topological order, ignoring back edges.
  tfcl_map by_name;
  bool is_function;        // Otherwise a Session's graph, where any preserved node may be fed.
  bool has_ref_variables;  // Those of TensorFlow 1.
  bool is_clustered;       // This is the pass's second run.
  TFCL_LIST(tfcl_cluster) clusters;
  tfcl_strbuf host_loops;  // A line for each loop that is left to TensorFlow, with the reason.
  tfcl_strbuf host_ops;    // The ops that do tensor math on the host, each followed by a space.
} tfcl_tf_graph;

// host_ops.c: whether the op computes, as opposed to forwarding, storing or describing tensors.
bool tfcl_is_math(const char *op);

static inline bool tfcl_op_is(const tfcl_tf_node *n, const char *ops) {
  return tfcl_is_one_of(n->node_def->op, ops);
}

static inline bool tfcl_is_control_edge(tfcl_edge edge) { return edge.output == TFCL_CONTROL_SLOT; }

// Whether the tensor's value depends only on shapes and host inputs.
static inline bool tfcl_is_host_computable(tfcl_edge edge) {
  const tfcl_node_args *outputs = &edge.src->op.outputs;
  return edge.src->host_computable ||
         (edge.output < outputs->count && outputs->at[edge.output].is_const);
}

// The node's attribute `T`, or 0.
static inline int tfcl_node_type(const tfcl_tf_node *n) {
  const Tf__AttrValue *type = tfcl_node_attr(n->node_def, "T");
  return type ? type->type : 0;
}

// Returns null unless the node is placed on an OpenCL device; else the "OCL" in its device string.
const char *tfcl_on_device(const Tf__NodeDef *node);
bool tfcl_is_placed_on_cpu(const Tf__NodeDef *node);

// graph.c: sets `graph_def`, and indexes it.
tfcl_status tfcl_parse_graph(tfcl_tf_graph *graph, const TF_Buffer *bytes);

// Rebuilds `nodes` and `by_name` after `graph_def` has changed.
tfcl_status tfcl_index_graph(tfcl_tf_graph *graph);

// Likewise, after removing the nodes whose op has been set to "", and adding others.
tfcl_status tfcl_reindex_graph(tfcl_tf_graph *graph, tfcl_node_defs added);

// The types and shapes of a node's inputs or outputs. Grappler's shape inference is slow, so it
// runs on first use.
typedef TFCL_LIST(const Tf__TensorProperties *) tfcl_properties;
typedef enum { TFCL_INPUTS, TFCL_OUTPUTS } tfcl_side;
tfcl_properties tfcl_infer_shapes(tfcl_tf_graph *graph, const tfcl_tf_node *n, tfcl_side side);

// Overrides the OpKernel's memory types: the inputs or outputs in `mask` are in host memory.
void tfcl_use_host_memory(tfcl_arena *arena, Tf__NodeDef *node, tfcl_side side, uint32_t mask);

// candidates.c: whether the node's op and inputs allow it in a cluster.
bool tfcl_is_clusterable(const tfcl_tf_graph *graph, const tfcl_tf_node *n);
bool tfcl_is_inlinable(const tfcl_tf_graph *graph, const tfcl_tf_node *n);

// Whether an AssignVariableOp is known to give the shape that a ReadVariableOp has read.
bool tfcl_assigns_same_shape(tfcl_tf_graph *graph, const tfcl_tf_node *read,
                             const tfcl_tf_node *assignment);

// The stages. Each has a file of its own, whose opening comment describes it.
tfcl_status tfcl_substitute_custom_ops(tfcl_tf_graph *graph);  // Replaces calls of fallbacks.
tfcl_status tfcl_restore_sums(tfcl_tf_graph *graph);           // Makes AddN nodes again.
tfcl_status tfcl_outline_regions(tfcl_tf_graph *graph);        // Replaces loops by single nodes.
tfcl_status tfcl_place_tensor_lists(tfcl_tf_graph *graph);     // May insert Casts.
void tfcl_repair_placement(tfcl_tf_graph *graph);              // Changes nodes' devices.
void tfcl_find_host_ops(tfcl_tf_graph *graph);                 // Sets `host_ops`.
void tfcl_place_loop_counters(tfcl_tf_graph *graph);           // Sets `host_memory`.
void tfcl_find_candidates(tfcl_tf_graph *graph);               // Also finds constants to inline.
void tfcl_analyze_deadness(tfcl_tf_graph *graph);              // Sets `deadness`.
void tfcl_place_aliases(tfcl_tf_graph *graph);                 // May change or drop candidates.
void tfcl_form_clusters(tfcl_tf_graph *graph);                 // Sets `clusters`.
void tfcl_outline_clusters(tfcl_tf_graph *graph);              // Rewrites `graph_def`.
