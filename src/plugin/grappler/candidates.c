// eligible.c: decides which nodes may be in a cluster.
#include "plugin/grappler/graph.h"

static bool surely_equal(const Tf__Shape *a, const Tf__Shape *b) {
  if (a->unknown_rank || b->unknown_rank || a->n_axes != b->n_axes) return false;
  for (size_t d = 0; d < a->n_axes; d++)
    if (a->axes[d]->size < 0 || a->axes[d]->size != b->axes[d]->size) return false;
  return true;
}

// A cluster writes into the buffer that a variable has. So an assignment may join only if it
// neither initialises nor reshapes: the variable was read earlier, with the shape of the new value.
static bool keeps_buffer(tfcl_tf_graph *graph, tfcl_map *reads, int position) {
  const tfcl_vertex *v = graph->sorted.at[position];
  bool is_read = tfcl_op_is(v, "ReadVariableOp");
  if (!is_read && !tfcl_op_is(v, "AssignVariableOp")) return true;
  intptr_t handle[] = {(intptr_t)v->inputs.at[0].from, v->inputs.at[0].output};
  if (is_read) return tfcl_map_add(reads, handle, sizeof handle, position) >= 0;
  int read = tfcl_map_get(reads, handle, sizeof handle);
  if (read < 0) return false;
  tfcl_inferred old = tfcl_infer(graph, graph->sorted.at[read], TFCL_OF_OUTPUTS);
  tfcl_inferred assigned = tfcl_infer(graph, v, TFCL_OF_INPUTS);
  return old.count == 1 && assigned.count == 2 &&
         surely_equal(old.at[0]->shape, assigned.at[1]->shape);
}

static bool may_be_fed(const tfcl_tf_graph *graph, const tfcl_vertex *v) {
  return v->preserved && !graph->is_function;
}

static bool is_compact_constant(const tfcl_tf_graph *graph, const tfcl_vertex *v) {
  if (!v->ports.def || !tfcl_op_is(v, "Const") || may_be_fed(graph, v)) return false;
  const Tf__Tensor *tensor = tfcl_node_attr(v->node, "value")->tensor;
  return tensor && tfcl_is_compact(tensor);
}

// The reader takes over a constant's control inputs, which tie it to its frame and branch. Folding
// leaves constants that wait for others, and those are looked through.
static void take_controls(tfcl_tf_graph *graph, tfcl_vertex *v, const tfcl_vertex *constant,
                          int depth) {
  for (int c = 0; c < constant->inputs.count; c++) {
    tfcl_edge control = constant->inputs.at[c];
    if (depth && is_compact_constant(graph, control.from)) {
      take_controls(graph, v, control.from, depth - 1);
    } else {
      TFCL_PUSH(graph->arena, v->inputs, control);
      TFCL_PUSH(graph->arena, control.from->readers, v);
    }
  }
}

static void inline_constants(tfcl_tf_graph *graph, tfcl_vertex *v) {
  enum { DEPTH = 4 };
  for (int k = 0; k < v->ports.inputs.count; k++) {
    v->inputs.at[k].inlined = is_compact_constant(graph, v->inputs.at[k].from);
    if (v->inputs.at[k].inlined) take_controls(graph, v, v->inputs.at[k].from, DEPTH);
  }
}

static bool is_known(const tfcl_vertex *v) {
  if (v->ports.def->flags & (TFCL_SHAPE_ONLY | TFCL_SEEDED | TFCL_OPAQUE))
    return v->ports.def->flags & TFCL_SHAPE_ONLY;
  for (int k = 0; k < v->ports.inputs.count; k++) {
    const tfcl_edge *edge = &v->inputs.at[k];
    bool from_host =
        !edge->from->eligible && (edge->from->on_host || v->ports.inputs.at[k].type == TF_INT32);
    if (!edge->inlined && !edge->from->known && !from_host) return false;
  }
  return true;
}

// A reference is read when its user runs, which a cluster would change.
static bool has_plain_inputs(const tfcl_vertex *v) {
  if (v->inputs.count < v->ports.inputs.count) return false;
  for (int k = 0; k < v->inputs.count; k++) {
    const tfcl_edge *edge = &v->inputs.at[k];
    if ((edge->output == TFCL_CONTROL) != (k >= v->ports.inputs.count)) return false;
    const Tf__Op *source = tfcl_schema_of(edge->from->node->op);
    if (edge->output != TFCL_CONTROL && source && source->n_outputs &&
        source->outputs[0]->is_reference)
      return false;
  }
  return true;
}

// A Session gives a random node one stream for all its runs, but each run has its own clusters.
static bool may_join(const tfcl_tf_graph *graph, const tfcl_vertex *v) {
  const tfcl_op_def *def = v->ports.def;
  if (!def || def->shape_fn || def->flags & TFCL_NO_CLUSTER || tfcl_op_is(v, "Const")) return false;
  // Updates of a reference variable change the buffer of an earlier read.
  if (graph->has_references && tfcl_op_is(v, "GuaranteeConst")) return false;
  if (graph->is_function || !(def->flags & TFCL_SEEDED)) return true;
  return !tfcl_node_attr(v->node, "seed")->integer && !tfcl_node_attr(v->node, "seed2")->integer;
}

void tfcl_find_eligible(tfcl_tf_graph *graph) {
  tfcl_map reads = {.arena = graph->arena};
  for (int i = 0; i < graph->sorted.count; i++) {
    tfcl_vertex *v = graph->sorted.at[i];
    v->eligible = v->needed && tfcl_on_device(v->node) && may_join(graph, v) &&
                  !may_be_fed(graph, v) && has_plain_inputs(v) && keeps_buffer(graph, &reads, i);
    if (!v->eligible) continue;
    inline_constants(graph, v);
    v->known = is_known(v);
  }
}
