// candidates.c: decides which nodes may join a cluster.
#include "plugin/grappler/graph.h"

static bool statically_equal(const Tf__TensorShapeProto *a, const Tf__TensorShapeProto *b) {
  if (a->unknown_rank || b->unknown_rank || a->n_dim != b->n_dim) return false;
  for (size_t d = 0; d < a->n_dim; d++)
    if (a->dim[d]->size < 0 || a->dim[d]->size != b->dim[d]->size) return false;
  return true;
}

bool tfcl_assigns_same_shape(tfcl_tf_graph *graph, const tfcl_tf_node *read,
                             const tfcl_tf_node *assignment) {
  tfcl_properties old = tfcl_infer_shapes(graph, read, TFCL_OUTPUTS);
  tfcl_properties assigned = tfcl_infer_shapes(graph, assignment, TFCL_INPUTS);
  return old.count == 1 && assigned.count == 2 &&
         statically_equal(old.at[0]->shape, assigned.at[1]->shape);
}

// A cluster updates a variable's existing buffer. So an assignment may join only if it neither
// initializes nor reshapes: the variable was read earlier, with the shape of the new value.
static bool keeps_buffer(tfcl_tf_graph *graph, tfcl_map *reads, int position) {
  const tfcl_tf_node *n = graph->nodes.at[position];
  bool is_read = tfcl_op_is(n, "ReadVariableOp");
  if (!is_read && !tfcl_op_is(n, "AssignVariableOp")) return true;
  intptr_t handle[] = {(intptr_t)n->inputs.at[0].src, n->inputs.at[0].output};
  if (is_read) return tfcl_map_add(reads, handle, sizeof handle, position) >= 0;
  int read = tfcl_map_get(reads, handle, sizeof handle);
  return read >= 0 && tfcl_assigns_same_shape(graph, graph->nodes.at[read], n);
}

// A VariableShape does not say whether the device has its variable's type. Another user's may.
static bool has_known_type(const tfcl_tf_node *n) {
  if (!tfcl_op_is(n, "VariableShape")) return true;
  const tfcl_tf_nodes *users = &n->inputs.at[0].src->consumers;
  for (int i = 0; i < users->count; i++)
    if (users->at[i]->op.def && tfcl_op_is(users->at[i], "ReadVariableOp " TFCL_REGION_OP))
      return true;
  return false;
}

static bool may_be_fed(const tfcl_tf_graph *graph, const tfcl_tf_node *n) {
  return n->preserved && !graph->is_function;
}

bool tfcl_is_inlinable(const tfcl_tf_graph *graph, const tfcl_tf_node *n) {
  if (!n->op.def || !tfcl_op_is(n, "Const") || may_be_fed(graph, n)) return false;
  const Tf__TensorProto *tensor = tfcl_node_attr(n->node_def, "value")->tensor;
  return tensor && tfcl_is_small_or_splat(tensor);
}

// The consumer inherits an inlined constant's control inputs, which tie it to its frame and branch.
// Constant folding leaves control edges between constants; these are followed `depth` deep.
static void inherit_control_inputs(tfcl_tf_graph *graph, tfcl_tf_node *n,
                                   const tfcl_tf_node *constant, int depth) {
  for (int c = 0; c < constant->inputs.count; c++) {
    tfcl_edge control = constant->inputs.at[c];
    if (depth && tfcl_is_inlinable(graph, control.src)) {
      inherit_control_inputs(graph, n, control.src, depth - 1);
    } else {
      TFCL_PUSH(graph->arena, n->inputs, control);
      TFCL_PUSH(graph->arena, control.src->consumers, n);
    }
  }
}

static void inline_constants(tfcl_tf_graph *graph, tfcl_tf_node *n) {
  enum { MAX_DEPTH = 4 };
  for (int k = 0; k < n->op.inputs.count; k++) {
    n->inputs.at[k].inlined = tfcl_is_inlinable(graph, n->inputs.at[k].src);
    if (n->inputs.at[k].inlined) inherit_control_inputs(graph, n, n->inputs.at[k].src, MAX_DEPTH);
  }
}

static bool is_host_computable(const tfcl_tf_node *n) {
  if (n->op.def->flags & (TFCL_SHAPE_ONLY | TFCL_SEEDED | TFCL_OPAQUE))
    return n->op.def->flags & TFCL_SHAPE_ONLY;
  for (int k = 0; k < n->op.inputs.count; k++) {
    const tfcl_edge *edge = &n->inputs.at[k];
    bool from_host =
        !edge->src->is_candidate && (edge->src->host_memory || n->op.inputs.at[k].type == TF_INT32);
    if (!edge->inlined && !tfcl_is_host_computable(*edge) && !from_host) return false;
  }
  return true;
}

// A reference input is read when its consumer runs, and clustering would change that time.
static bool has_value_inputs(const tfcl_tf_node *n) {
  if (n->inputs.count < n->op.inputs.count) return false;
  for (int k = 0; k < n->inputs.count; k++) {
    const tfcl_edge *edge = &n->inputs.at[k];
    if ((edge->output == TFCL_CONTROL_SLOT) != (k >= n->op.inputs.count)) return false;
    const Tf__OpDef *tf_op = tfcl_find_tf_op(edge->src->node_def->op);
    if (edge->output != TFCL_CONTROL_SLOT && tf_op && tf_op->n_output_arg &&
        tf_op->output_arg[0]->is_ref)
      return false;
  }
  return true;
}

// A Session keeps one stream per seeded random node across all runs, but runs differ in clusters.
bool tfcl_is_clusterable(const tfcl_tf_graph *graph, const tfcl_tf_node *n) {
  const tfcl_op_def *def = n->op.def;
  if (!def || def->shape_fn || def->flags & TFCL_NO_CLUSTER || tfcl_op_is(n, "Const") ||
      may_be_fed(graph, n) || !has_value_inputs(n))
    return false;
  // Updates of a reference variable change the buffer of an earlier read.
  if (graph->has_ref_variables && tfcl_op_is(n, "GuaranteeConst")) return false;
  if (graph->is_function || !(def->flags & TFCL_SEEDED)) return true;
  return !tfcl_node_attr(n->node_def, "seed")->i && !tfcl_node_attr(n->node_def, "seed2")->i;
}

void tfcl_find_candidates(tfcl_tf_graph *graph) {
  tfcl_map reads = {.arena = graph->arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_tf_node *n = graph->nodes.at[i];
    bool must_join = tfcl_op_is(n, TFCL_REGION_OP) || tfcl_node_attr(n->node_def, TFCL_LIST_ATTR);
    n->is_candidate =
        must_join || (n->needed && tfcl_on_device(n->node_def) && tfcl_is_clusterable(graph, n) &&
                      has_known_type(n) && keeps_buffer(graph, &reads, i));
    if (!n->is_candidate) continue;
    inline_constants(graph, n);
    n->host_computable = is_host_computable(n);
  }
}
