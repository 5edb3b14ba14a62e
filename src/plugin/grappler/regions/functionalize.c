// functionalize.c: writes a region as one TfclRegion node. Like a cluster it has the attributes
// `computation` and `results`, and its steps may be those of loops and branches: see
// ops/lib/steps.h. `inputs` and `outputs` list the types, and whether each is a compile-time
// constant.
#include "plugin/grappler/regions/region.h"
#include "plugin/lowering/steps.h"

typedef TFCL_LIST(tfcl_edge) edges;
typedef TFCL_LIST(char *) strings;

typedef struct {
  tfcl_tf_region *r;
  tfcl_arena *arena;
  tfcl_step_writer steps;
  // Per node of the graph:
  bool *done;
  tfcl_wire *wires;  // Of its first output. A step of -1 means that it has none yet.
  edges inputs, outputs;
  tfcl_ints input_types, output_types;
} writer;

static int add_edge(tfcl_arena *arena, edges *list, tfcl_ints *types, tfcl_edge edge, int type) {
  for (int i = 0; i < list->count; i++)
    if (list->at[i].src == edge.src && list->at[i].output == edge.output) return i;
  TFCL_PUSH(arena, *types, type);
  return TFCL_PUSH(arena, *list, edge);
}

// The type of what a forwarder or a Merge passes on. For a list, that of its elements.
static int passed_type(const writer *w, const tfcl_tf_node *n) {
  return tfcl_handles_list(n) ? tfcl_list_set_of(w->r->sets, n)->type : tfcl_node_type(n);
}

// A constant is written where it is used, so that it needs no place in the order.
static tfcl_wire wire_of(writer *w, tfcl_edge edge, int type) {
  edge = tfcl_source_of(edge, w->r->scope);
  if (!tfcl_is_member(w->r, edge.src))
    return (tfcl_wire){-1, add_edge(w->arena, &w->inputs, &w->input_types, edge, type)};
  if (tfcl_op_is(edge.src, "Const"))
    return (tfcl_wire){tfcl_write_step(&w->steps, edge.src->node_def, (tfcl_wires){0}, -1)};
  tfcl_wire first = w->wires[edge.src->index];
  return (tfcl_wire){first.step, first.output + edge.output};
}

static Tf__NodeDef *control_node(const writer *w, tfcl_step_kind kind, const char *name) {
  return tfcl_new_node_def(w->arena, name, tfcl_control_steps[kind].name, NULL);
}

static tfcl_wire selector_of(writer *w, const tfcl_scope *branch) {
  return wire_of(w, branch->selector, branch->by_index ? TF_INT32 : TF_BOOL);
}

// The GATE for the steps of a scope, or -1. Those in a loop are gated by the loop's start.
static int gate_of(writer *w, tfcl_scope *scope) {
  if (!scope || scope->name || tfcl_is_loop_body(scope)) return -1;
  if (scope->gate) return scope->gate - 1;
  int outer = gate_of(w, scope->parent);
  Tf__NodeDef *node = control_node(w, TFCL_GATE, "gate");
  tfcl_add_int_attr(w->arena, node, "index", scope->index);
  tfcl_add_int_attr(w->arena, node, "branches", scope->branches);
  tfcl_wire selector = selector_of(w, scope);
  scope->gate = 1 + tfcl_write_step(&w->steps, node, (tfcl_wires){&selector, 1}, outer);
  return scope->gate - 1;
}

static void write_node(writer *w, const tfcl_tf_node *n) {
  const Tf__NodeDef *node = n->node_def;
  tfcl_wires in = {0};
  if (tfcl_op_is(n, "Merge")) {
    const tfcl_scope *first = tfcl_scope_of_edge(n->inputs.at[0]);
    in = (tfcl_wires){TFCL_NEW(w->arena, tfcl_wire, 1 + first->branches), 1 + first->branches};
    in.at[0] = selector_of(w, first);
    for (int k = 0; k < first->branches; k++)
      in.at[1 + tfcl_scope_of_edge(n->inputs.at[k])->index] =
          wire_of(w, n->inputs.at[k], passed_type(w, n));
    node = control_node(w, TFCL_MERGE, node->name);
  }
  for (int k = 0; k < n->op.inputs.count; k++) {
    tfcl_wire wire = wire_of(w, n->inputs.at[k], n->op.inputs.at[k].type);
    TFCL_PUSH(w->arena, in, wire);
  }
  int gate = gate_of(w, n->scope);
  w->wires[n->index] = (tfcl_wire){tfcl_write_step(&w->steps, node, in, gate)};
}

static bool is_ready(const writer *w, const tfcl_tf_node *n) {
  for (int k = 0; k < n->inputs.count; k++) {
    const tfcl_tf_node *src = n->inputs.at[k].src;
    if (!w->done[src->index] && !tfcl_op_is(src, "NextIteration")) return false;
  }
  return true;
}

static void write_loop(writer *w, tfcl_scope *frame);

// Writes the nodes of a frame's condition or of its body, or with a null frame those outside all
// loops. An inner loop is written once all that enters it has been.
static void write_nodes(writer *w, const tfcl_scope *frame, bool body) {
  for (bool progress = true; progress;) {
    progress = false;
    for (int i = 0; i < w->r->members.count; i++) {
      const tfcl_tf_node *n = w->r->members.at[i];
      bool enters = tfcl_op_is(n, "Enter"), ready = !w->done[n->index] && is_ready(w, n);
      tfcl_scope *scope = enters ? n->scope->parent : n->scope;
      if (!ready || tfcl_frame_of(scope) != frame || tfcl_is_in_body(scope) != body) continue;
      for (int k = 0; enters && k < n->scope->enters.count; k++)
        ready = ready && is_ready(w, n->scope->enters.at[k]);
      if (!ready) continue;
      if (enters)
        write_loop(w, n->scope);
      else if (!tfcl_is_forwarder(n) && !tfcl_is_loop_variable(n) && !tfcl_op_is(n, "Const"))
        write_node(w, n);
      progress = w->done[n->index] = true;
    }
  }
}

// Writes the start or the end of a loop, whose outputs then stand for the loop's variables.
static void write_variables(writer *w, const tfcl_scope *frame, tfcl_step_kind kind, int gate) {
  Tf__NodeDef *node = control_node(w, kind, frame->name);
  Tf__ListValue *roles = tfcl_add_list_attr(w->arena, node, "roles");
  roles->i = TFCL_NEW(w->arena, int64_t, frame->variables.count);
  tfcl_wires in = {0};
  for (int k = 0; k < frame->variables.count; k++) {
    const tfcl_tf_node *n = frame->variables.at[k];
    if (n->is_invariant) continue;
    tfcl_wire wire = wire_of(w, kind == TFCL_LOOP_START ? tfcl_initial_edge(n) : tfcl_next_edge(n),
                             passed_type(w, n));
    TFCL_PUSH(w->arena, in, wire);
    roles->i[roles->n_i++] = tfcl_role_of(n);
  }
  tfcl_wire wire = {tfcl_write_step(&w->steps, node, in, gate)};
  for (int k = 0; k < frame->variables.count; k++)
    if (!frame->variables.at[k]->is_invariant)
      w->wires[frame->variables.at[k]->index] = wire, wire.output++;
}

static void write_loop(writer *w, tfcl_scope *frame) {
  write_variables(w, frame, TFCL_LOOP_START, frame == w->r->scope ? -1 : gate_of(w, frame->parent));
  for (int k = 0; k < frame->enters.count; k++) w->done[frame->enters.at[k]->index] = true;
  write_nodes(w, frame, false);
  tfcl_wire condition = wire_of(w, frame->condition->inputs.at[0], TF_BOOL);
  tfcl_write_step(&w->steps, control_node(w, TFCL_LOOP_TEST, frame->name),
                  (tfcl_wires){&condition, 1}, -1);
  write_nodes(w, frame, true);
  write_variables(w, frame, TFCL_LOOP_END, -1);
}

static char *input_name(tfcl_arena *arena, const char *node, int output) {
  return output < 0 ? tfcl_format(arena, "^%s", node) : tfcl_format(arena, "%s:%d", node, output);
}

// Has a node outside the region read the region's outputs, or what the region only passes on.
static void redirect(writer *w, const tfcl_tf_node *n, const char *name) {
  Tf__NodeDef *node = n->node_def;
  strings inputs = {node->input, (int)node->n_input, (int)node->n_input};
  for (int k = 0; k < n->inputs.count; k++) {
    tfcl_edge edge = n->inputs.at[k];
    if (!tfcl_is_within(edge.src->scope, w->r->scope) || !tfcl_is_member(w->r, edge.src)) continue;
    int output = TFCL_CONTROL_SLOT;
    if (!tfcl_is_control_edge(edge)) edge = tfcl_source_of(edge, w->r->scope);
    if (!tfcl_is_control_edge(edge) && !tfcl_is_member(w->r, edge.src)) {
      inputs.at[k] = input_name(w->arena, edge.src->node_def->name, edge.output);
      TFCL_PUSH(w->arena, inputs, input_name(w->arena, name, TFCL_CONTROL_SLOT));
      continue;
    }
    if (!tfcl_is_control_edge(edge))
      output = add_edge(w->arena, &w->outputs, &w->output_types, edge, passed_type(w, n));
    inputs.at[k] = input_name(w->arena, name, output);
  }
  node->input = inputs.at, node->n_input = inputs.count;
}

static void write_types(const writer *w, Tf__NodeDef *node, const char *name, const edges *list,
                        const tfcl_ints *types) {
  Tf__ListValue *attr = tfcl_add_list_attr(w->arena, node, name);
  attr->n_type = attr->n_i = list->count;
  attr->type = types->at, attr->i = TFCL_NEW(w->arena, int64_t, list->count);
  for (int i = 0; i < list->count; i++)
    for (int c = 0; c < w->r->constants.count; c++)
      attr->i[i] |= w->r->constants.at[c].src == list->at[i].src &&
                    w->r->constants.at[c].output == list->at[i].output;
}

// The region waits for all that any member read or waited for, and is dead if any of that is.
static void connect(const writer *w, Tf__NodeDef *node) {
  strings names = {0};
  tfcl_map seen = {w->arena};
  for (int i = 0; i < w->inputs.count; i++) {
    const tfcl_edge *edge = &w->inputs.at[i];
    TFCL_PUSH(w->arena, names, input_name(w->arena, edge->src->node_def->name, edge->output));
    tfcl_map_add(&seen, &edge->src, sizeof(void *), 0);
  }
  for (int i = 0; i < w->r->members.count; i++) {
    const tfcl_tf_node *n = w->r->members.at[i];
    for (int k = 0; k < n->inputs.count; k++) {
      const tfcl_tf_node *src = n->inputs.at[k].src;
      bool outside = !tfcl_is_within(src->scope, w->r->scope) || !tfcl_is_member(w->r, src);
      if (outside && tfcl_map_add(&seen, &src, sizeof(void *), names.count + 1) == names.count + 1)
        TFCL_PUSH(w->arena, names, input_name(w->arena, src->node_def->name, TFCL_CONTROL_SLOT));
    }
  }
  node->input = names.at, node->n_input = names.count;
}

Tf__NodeDef *tfcl_functionalize(tfcl_tf_region *r) {
  tfcl_arena *arena = r->graph->arena;
  const tfcl_tf_nodes *nodes = &r->graph->nodes;
  writer w = {r,
              arena,
              {arena},
              TFCL_NEW(arena, bool, nodes->count),
              TFCL_NEW(arena, tfcl_wire, nodes->count)};
  for (int i = 0; i < nodes->count; i++) w.done[i] = true;
  for (int i = 0; i < r->members.count; i++) w.done[r->members.at[i]->index] = false;
  if (r->scope)
    write_loop(&w, r->scope);
  else
    write_nodes(&w, NULL, false);
  const char *name = tfcl_format(arena, "%s/tfcl_region", r->scope ? r->scope->name : "function");
  Tf__NodeDef *node = tfcl_new_node_def(arena, name, TFCL_REGION_OP, r->device);
  for (int i = 0; i < nodes->count; i++) {
    const tfcl_tf_node *n = nodes->at[i];
    if (!tfcl_is_within(n->scope, r->scope) || tfcl_op_is(n, "_Retval")) redirect(&w, n, name);
  }
  Tf__ListValue *results = tfcl_add_list_attr(arena, node, "results");
  results->i = TFCL_NEW(arena, int64_t, 2L * w.outputs.count);
  for (int i = 0; i < w.outputs.count; i++) {
    tfcl_wire wire = wire_of(&w, w.outputs.at[i], 0);
    results->i[results->n_i++] = wire.step, results->i[results->n_i++] = wire.output;
  }
  tfcl_add_bytes_attr(arena, node, "computation", tfcl_serialize_steps(&w.steps));
  write_types(&w, node, "inputs", &w.inputs, &w.input_types);
  write_types(&w, node, "outputs", &w.outputs, &w.output_types);
  connect(&w, node);
  return node;
}
