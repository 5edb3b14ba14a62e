// regions.c: replaces each outermost loop that can be compiled with one node. Any other loop stays
// TensorFlow's, with clusters inside it. A list is compiled only if every loop that has it is, so
// that a loop and its gradient go together.
#include "plugin/grappler/regions/region.h"

// tfcl.compile() puts this on the results of a function that must be compiled whole.
#define WHOLE_ATTR "_tfcl_whole"

typedef struct {
  tfcl_tf_graph *graph;
  tfcl_list_set *sets;
  tfcl_list_plan *lists;
  TFCL_LIST(tfcl_tf_region) regions;  // The whole function, if it is one, and then each frame.
} planner;

static void add_region(planner *p, tfcl_scope *scope, bool irregular) {
  tfcl_tf_region r = {p->graph, p->sets, p->lists, scope, irregular};
  for (int i = 0; i < p->graph->nodes.count; i++) {
    tfcl_tf_node *n = p->graph->nodes.at[i];
    if (tfcl_is_within(n->scope, scope) && tfcl_is_member(&r, n))
      TFCL_PUSH(p->graph->arena, r.members, n);
  }
  TFCL_PUSH(p->graph->arena, p->regions, r);
}

// The outermost region that is not refused and has the scope, or null.
static tfcl_tf_region *region_of(const planner *p, const tfcl_scope *scope) {
  tfcl_tf_region *found = NULL;
  for (tfcl_tf_region *r = p->regions.at; r < p->regions.at + p->regions.count; r++)
    if (!r->refusal && tfcl_is_within(scope, r->scope) &&
        (!found || tfcl_is_within(found->scope, r->scope)))
      found = r;
  return found;
}

static bool is_chosen(const planner *p, const tfcl_tf_region *r) {
  return region_of(p, r->scope) == r;
}

static tfcl_list_plan *plan_of(const planner *p, const tfcl_tf_node *n) {
  return &p->lists[tfcl_list_set_of(p->sets, n) - p->sets];
}

// Gives each list op its formula, and refuses the lists that have an op without one.
static void resolve_lists(const planner *p) {
  tfcl_arena *arena = p->graph->arena;
  for (int i = 0; i < p->graph->nodes.count; i++) {
    tfcl_tf_node *n = p->graph->nodes.at[i];
    if (!tfcl_handles_list(n)) continue;
    const tfcl_list_set *set = tfcl_list_set_of(p->sets, n);
    tfcl_list_plan *plan = plan_of(p, n);
    n->op = tfcl_resolve_list_op(arena, n->node_def, set->type);
    if (set->type == TF_VARIANT)
      plan->refusal = "it is, or is in, a loop whose gradient keeps a list of lists";
    else if (!n->op.def && !tfcl_is_forwarder(n) && !tfcl_op_is(n, "Merge"))
      plan->refusal = tfcl_format(arena, "%s at node %s has no formula, or resizes a list",
                                  n->node_def->op, n->node_def->name);
    else if (!plan->refusal && (set->escapes || (!n->needed && !p->graph->is_function)))
      plan->refusal = "one of its lists is also used outside this function";
  }
}

// Refuses the lists that pass through control flow of TensorFlow's. Returns whether any is new.
static bool refuse_shared_lists(const planner *p) {
  bool changed = false;
  for (int i = 0; i < p->graph->nodes.count; i++) {
    const tfcl_tf_node *n = p->graph->nodes.at[i];
    if (!tfcl_handles_list(n) || n->op.def || plan_of(p, n)->refusal) continue;
    if (region_of(p, tfcl_op_is(n, "Exit") ? n->inputs.at[0].src->scope : n->scope)) continue;
    plan_of(p, n)->refusal = "it shares a list with a loop or a branch that is not compiled";
    changed = true;
  }
  return changed;
}

static int count_constant_lists(const planner *p) {
  int count = 0;
  for (int i = 0; i < p->graph->nodes.count; i++) count += p->graph->nodes.at[i]->holds_constants;
  return count;
}

// Each finding about one region may bear on another, so this repeats until there is none.
static void choose_regions(planner *p) {
  for (bool changed = true; changed;) {
    int constant_lists = count_constant_lists(p);
    changed = false;
    for (tfcl_tf_region *r = p->regions.at + p->regions.count; r-- > p->regions.at;) {
      if (!is_chosen(p, r)) continue;
      r->constants.count = 0, r->known = (tfcl_map){p->graph->arena};
      tfcl_check_region(r);
      changed |= r->refusal != NULL;
    }
    changed = changed || count_constant_lists(p) > constant_lists || refuse_shared_lists(p);
  }
}

static void mark_compiled_lists(const planner *p) {
  const tfcl_tf_nodes *nodes = &p->graph->nodes;
  for (int i = 0; i < nodes->count; i++) {
    const tfcl_tf_region *r =
        tfcl_handles_list(nodes->at[i]) ? region_of(p, nodes->at[i]->scope) : NULL;
    if (r) plan_of(p, nodes->at[i])->device = r->device;
  }
  for (int i = 0; i < nodes->count; i++) {
    const tfcl_tf_node *n = nodes->at[i];
    if (!tfcl_handles_list(n) || !plan_of(p, n)->device) continue;
    n->node_def->device = plan_of(p, n)->device;
    tfcl_set_type_attr(p->graph->arena, n->node_def, TFCL_LIST_ATTR,
                       tfcl_list_set_of(p->sets, n)->type);
  }
}

// Takes out of the graph what a region's node has replaced. Its Exits stay, as identities, and its
// large constants move outside. A member that must be preserved becomes a NoOp after the node.
static void remove_replaced(const tfcl_tf_region *r, const Tf__NodeDef *region) {
  tfcl_arena *arena = r->graph->arena;
  char *after = tfcl_format(arena, "^%s", region->name);
  for (int i = 0; i < r->graph->nodes.count; i++) {
    const tfcl_tf_node *n = r->graph->nodes.at[i];
    Tf__NodeDef *node = n->node_def;
    if (!tfcl_is_within(n->scope, r->scope)) {
      if (n->inputs.count && tfcl_is_within(n->inputs.at[0].src->scope, r->scope))
        node->op = "Identity";
    } else if (tfcl_is_member(r, n)) {
      *node = *tfcl_new_node_def(arena, node->name, n->preserved ? "NoOp" : "", r->device);
      node->input = tfcl_arena_copy(arena, &after, sizeof after), node->n_input = 1;
    } else if (tfcl_op_is(n, "Const")) {
      node->n_input = 0;
    }
  }
}

static tfcl_status replace_regions(const planner *p) {
  tfcl_tf_graph *graph = p->graph;
  tfcl_node_defs kept = {0};
  TFCL_LIST(tfcl_tf_region *) chosen = {0};
  for (tfcl_tf_region *r = p->regions.at; r < p->regions.at + p->regions.count; r++) {
    if (is_chosen(p, r)) TFCL_PUSH(graph->arena, chosen, r);
    if (!region_of(p, r->scope) && r->device)
      tfcl_appendf(&graph->host_loops, "%s: %s\n", r->scope ? r->scope->name : "the function",
                   r->refusal);
  }
  mark_compiled_lists(p);
  for (int i = 0; i < chosen.count; i++) {
    Tf__NodeDef *node = tfcl_functionalize(chosen.at[i]);
    TFCL_PUSH(graph->arena, kept, node);
  }
  for (int i = 0; i < chosen.count; i++) remove_replaced(chosen.at[i], kept.at[i]);
  return tfcl_reindex_graph(graph, kept);
}

tfcl_status tfcl_outline_regions(tfcl_tf_graph *graph) {
  bool has_loop = false, has_branch = false, whole = false, irregular;
  graph->host_loops.arena = graph->arena;
  for (int i = 0; i < graph->nodes.count; i++) {
    has_loop |= tfcl_op_is(graph->nodes.at[i], "LoopCond");
    has_branch |= tfcl_op_is(graph->nodes.at[i], "Switch _SwitchN");
    whole |= tfcl_node_attr(graph->nodes.at[i]->node_def, WHOLE_ATTR) != NULL;
  }
  if (graph->is_clustered || !(has_loop || (whole && has_branch))) return TFCL_OK;
  tfcl_scopes frames = tfcl_find_scopes(graph, &irregular);
  planner p = {graph, tfcl_find_list_sets(graph),
               TFCL_NEW(graph->arena, tfcl_list_plan, graph->nodes.count)};
  for (int i = 0; i < graph->nodes.count && whole && !p.regions.count; i++)
    if (graph->nodes.at[i]->branch_count && !graph->nodes.at[i]->scope)
      add_region(&p, NULL, irregular);
  for (int i = 0; i < frames.count; i++) add_region(&p, frames.at[i], frames.at[i]->irregular);
  resolve_lists(&p);
  choose_regions(&p);
  return replace_regions(&p);
}
