// eligibility.c: whether a region can be compiled, as far as that is known before its shapes are.
// What passes here and still fails at its first call runs through the host fallback.
#include "plugin/grappler/regions/region.h"

static bool takes_variable(const tfcl_tf_node *n) {
  return n->op.inputs.count && n->op.inputs.at[0].type == TF_RESOURCE;
}

// A cluster updates a variable's existing buffer, so it cannot initialize or reshape one.
static bool keeps_buffer(const tfcl_tf_region *r, const tfcl_tf_node *assignment) {
  tfcl_edge handle = tfcl_source_of(assignment->inputs.at[0], NULL);
  for (int i = 0; i < assignment->index; i++) {
    const tfcl_tf_node *n = r->graph->nodes.at[i];
    if (!tfcl_op_is(n, "ReadVariableOp")) continue;
    tfcl_edge other = tfcl_source_of(n->inputs.at[0], NULL);
    if (other.src == handle.src && other.output == handle.output)
      return tfcl_assigns_same_shape(r->graph, n, assignment);
  }
  return false;
}

// Why the op cannot be in the region, or null.
static const char *objection_to(tfcl_tf_region *r, const tfcl_tf_node *n) {
  if (tfcl_is_placed_on_cpu(n->node_def)) return "runs on the CPU";
  if (!n->op.def) return "has no formula for its types";
  if (n->op.def->shape_fn) return "has a shape that depends on data";
  if (!tfcl_is_clusterable(r->graph, n)) return "must run by itself";
  if (!tfcl_equal(n->node_def->device, r->device)) return "is on another device";
  if (tfcl_op_is(n, "AssignVariableOp") && !keeps_buffer(r, n)) return "may reshape its variable";
  if (!tfcl_frame_of(n->scope) || tfcl_is_in_body(n->scope)) return NULL;
  bool reads = tfcl_op_is(n, "ReadVariableOp ResourceGather");
  if (n->op.def->flags & TFCL_SEEDED || (takes_variable(n) && !reads))
    return "changes state in the loop's condition";
  // The variable would be locked until the loop ends.
  bool is_flag = reads && n->op.outputs.at[0].type == TF_BOOL;
  return is_flag && r->scope ? "reads a flag that another thread may set" : NULL;
}

static bool is_fully_defined(const tfcl_properties *tensors) {
  const Tf__TensorShapeProto *shape = tensors->count ? tensors->at[0]->shape : NULL;
  for (size_t d = 0; shape && d < shape->n_dim; d++)
    if (shape->dim[d]->size < 0) return false;
  return shape && !shape->unknown_rank;
}

static bool has_size(const tfcl_properties *tensors, int64_t size) {
  for (int k = 0; k < tensors->count; k++)
    for (size_t d = 0; d < tensors->at[k]->shape->n_dim; d++)
      if (tensors->at[k]->shape->dim[d]->size == size) return true;
  return false;
}

// Whether the op makes an unknown size that none of its inputs has. Grappler numbers those.
static bool may_resize(tfcl_tf_graph *graph, const tfcl_tf_node *n) {
  if (!tfcl_op_is(n,
                  "ConcatV2 Concat Pad PadV2 MirrorPad Tile Slice StridedSlice GatherV2 MaxPool "
                  "AvgPool ResizeBilinear ResizeNearestNeighbor"))
    return false;
  tfcl_properties in = tfcl_infer_shapes(graph, n, TFCL_INPUTS);
  tfcl_properties out = tfcl_infer_shapes(graph, n, TFCL_OUTPUTS);
  if (!out.count || out.at[0]->shape->unknown_rank) return true;
  for (size_t d = 0; d < out.at[0]->shape->n_dim; d++) {
    int64_t size = out.at[0]->shape->dim[d]->size;
    if (size == -1 || (size < 0 && !has_size(&in, size))) return true;
  }
  return false;
}

// An op that may resize a loop variable on its way to the next iteration, or null. A product's
// result has the sizes of its weights, so the search ends there.
static const tfcl_tf_node *find_resizer(const tfcl_tf_region *r, const tfcl_tf_node *variable) {
  typedef struct {
    const tfcl_tf_node *node, *resizer;
  } visit;
  tfcl_arena *arena = r->graph->arena;
  tfcl_map seen = {arena};
  TFCL_LIST(visit) pending = {0};
  TFCL_PUSH(arena, pending, (visit){tfcl_source_of(tfcl_next_edge(variable), r->scope).src});
  for (int i = 0; i < pending.count; i++) {
    visit v = pending.at[i];
    if (v.node == variable && v.resizer) return v.resizer;
    if (!tfcl_is_within(v.node->scope, variable->scope) || tfcl_is_loop_variable(v.node) ||
        tfcl_handles_list(v.node) || (v.node->op.def && v.node->op.def->flags & TFCL_SHAPE_ONLY) ||
        tfcl_op_is(v.node,
                   "MatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv2D Conv2DBackpropInput") ||
        tfcl_map_add(&seen, (intptr_t[]){(intptr_t)v.node, !v.resizer}, 2 * sizeof(intptr_t), i) <
            i)
      continue;
    if (!v.resizer && may_resize(r->graph, v.node)) v.resizer = v.node;
    for (int k = 0; k < v.node->inputs.count && !tfcl_is_control_edge(v.node->inputs.at[k]); k++)
      TFCL_PUSH(arena, pending, (visit){tfcl_input_source(r, v.node, k).src, v.resizer});
  }
  return NULL;
}

// The host fallback cannot run a user's kernel, so a loop with one needs proof of its shapes.
static void check_variable(tfcl_tf_region *r, const tfcl_tf_node *n, bool has_user_op) {
  tfcl_op_type type;
  if (n->is_invariant || tfcl_handles_list(n)) return;
  if (!tfcl_op_type_from(tfcl_node_type(n), &type)) {
    TFCL_REFUSE(r, "node %s has a type that the device lacks", n->node_def->name);
    return;
  }
  if (!tfcl_is_loop_variable(n)) return;
  tfcl_properties shape = tfcl_infer_shapes(r->graph, n, TFCL_OUTPUTS);
  if (is_fully_defined(&shape)) return;
  const tfcl_tf_node *resizer = find_resizer(r, n);
  if (resizer)
    TFCL_REFUSE(r, "%s at node %s may change the shape of a loop variable", resizer->node_def->op,
                resizer->node_def->name);
  else if (has_user_op && r->scope)
    TFCL_REFUSE(r, "it has a custom op, and a loop variable whose shape is not known");
}

// A list that a loop pushes to or pops from has no other use in it.
static void check_list_op(tfcl_tf_region *r, const tfcl_tf_node *n) {
  const char *refusal = tfcl_list_plan_of(r, n)->refusal;
  if (refusal) TFCL_REFUSE(r, "%s", refusal);
  if (refusal || tfcl_is_forwarder(n) || tfcl_op_is(n, "Merge") || !tfcl_frame_of(n->scope)) return;
  bool grows = tfcl_op_is(n, "TensorListPushBack TensorListPopBack");
  const tfcl_tf_node *list = n->op.inputs.count ? tfcl_input_source(r, n, 0).src : n;
  bool has_role = tfcl_is_loop_variable(list) && tfcl_is_within(n->scope, list->scope) &&
                  tfcl_role_of(list) != TFCL_IS_CARRIED;
  if (grows != has_role || (has_role && tfcl_source_of(tfcl_next_edge(list), r->scope).src != n))
    TFCL_REFUSE(r, "%s at node %s uses a list whose length changes", n->node_def->op,
                n->node_def->name);
}

static void check_member(tfcl_tf_region *r, const tfcl_tf_node *n) {
  const char *name = n->node_def->name;
  if (!r->graph->is_function && (n->preserved || (!n->needed && !tfcl_is_forwarder(n))))
    TFCL_REFUSE(r, "the Session may feed or skip node %s", name);
  for (int k = 0; k < n->inputs.count; k++)
    if (tfcl_op_is(n->inputs.at[k].src, "Merge") && n->inputs.at[k].output > 0)
      TFCL_REFUSE(r, "node %s asks which branch was taken", name);
  if (tfcl_handles_list(n)) {
    check_list_op(r, n);
  } else if (!tfcl_is_forwarder(n) && !tfcl_op_is(n, "Merge Const")) {
    const char *objection = objection_to(r, n);
    if (objection) TFCL_REFUSE(r, "%s at node %s %s", n->node_def->op, name, objection);
  }
}

void tfcl_check_region(tfcl_tf_region *r) {
  bool has_user_op = false;
  for (int i = 0; i < r->members.count; i++) {
    const tfcl_tf_node *n = r->members.at[i];
    bool computes = !tfcl_is_forwarder(n) && !tfcl_op_is(n, "Merge Const");
    if (!r->device && computes && tfcl_on_device(n->node_def)) r->device = n->node_def->device;
    has_user_op |= n->op.def && n->op.def->flags & TFCL_OPAQUE;
  }
  if (!r->device) TFCL_REFUSE(r, "it runs on the CPU");
  if (r->irregular) TFCL_REFUSE(r, "its nodes do not form a structured loop");
  if (r->graph->has_ref_variables) TFCL_REFUSE(r, "the graph has reference variables");
  for (int i = 0; i < r->members.count && !r->refusal; i++)
    if (!tfcl_handles_list(r->members.at[i])) check_member(r, r->members.at[i]);
  for (int i = 0; i < r->members.count && !r->refusal; i++)
    if (tfcl_op_is(r->members.at[i], "Merge")) check_variable(r, r->members.at[i], has_user_op);
  for (int i = 0; i < r->members.count && !r->refusal; i++)
    if (tfcl_handles_list(r->members.at[i])) check_member(r, r->members.at[i]);
  tfcl_check_constants(r);
}
