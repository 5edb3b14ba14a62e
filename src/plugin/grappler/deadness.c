// deadness.c: deadness analysis, which finds the nodes that always execute together. A cluster
// becomes one node, so it must lie in one control-flow frame and be dead or live as a whole. The
// two branches of a `cond` share a frame, but must not share a cluster.
//
// A node's `deadness` is the id of a set of conditions, all of which must hold for it to be live:
// "this predicate took this branch", "inside this loop", "after this loop". A node's set is the
// union of its inputs'. "After this loop" also keeps a cluster from wrapping around a loop and
// waiting for itself through a back edge.
#include "plugin/grappler/graph.h"

typedef struct {
  int64_t subject;  // A node, or a frame's number.
  int64_t output;   // For a branch: which output of that node is the predicate.
  int64_t branch;   // The Switch's output, or one of the values below.
} condition;

enum { IN_FRAME = -1, AFTER_LOOP = -2, OPAQUE = -3 };

typedef struct {
  tfcl_arena *arena;
  tfcl_map frames, condition_ids, set_ids;
  TFCL_LIST(condition) conditions;
  TFCL_LIST(tfcl_ints) sets;  // Each sorted. The first is empty.
} analysis;

static int intern(analysis *c, tfcl_ints set) {
  int id = tfcl_map_add(&c->set_ids, set.at, set.count * sizeof(int), c->sets.count);
  if (id == c->sets.count) TFCL_PUSH(c->arena, c->sets, set);
  return id;
}

static int singleton(analysis *c, condition single) {
  int id = tfcl_map_add(&c->condition_ids, &single, sizeof single, c->conditions.count);
  if (id == c->conditions.count) TFCL_PUSH(c->arena, c->conditions, single);
  tfcl_ints set = {0};
  TFCL_PUSH(c->arena, set, id);
  return intern(c, set);
}

static int set_union(analysis *c, int first, int second) {
  if (first == second || !first || !second) return first ? first : second;
  tfcl_ints a = c->sets.at[first], b = c->sets.at[second], both = {0};
  for (int i = 0, j = 0; i < a.count || j < b.count;) {
    int next = j == b.count || (i < a.count && a.at[i] < b.at[j]) ? a.at[i] : b.at[j];
    i += i < a.count && a.at[i] == next;
    j += j < b.count && b.at[j] == next;
    TFCL_PUSH(c->arena, both, next);
  }
  return intern(c, both);
}

static bool is_switch(const tfcl_tf_node *n) { return tfcl_op_is(n, "Switch RefSwitch _SwitchN"); }

static condition branch_of(const tfcl_tf_node *switch_node, int branch) {
  tfcl_edge predicate = switch_node->inputs.at[1];
  while (tfcl_op_is(predicate.src, "Identity") && !predicate.src->preserved)
    predicate = predicate.src->inputs.at[0];
  return (condition){(intptr_t)predicate.src, predicate.output, branch};
}

static int edge_deadness(analysis *c, tfcl_edge edge) {
  if (edge.inlined) return 0;
  if (!is_switch(edge.src) || edge.output == TFCL_CONTROL_SLOT) return edge.src->deadness;
  return set_union(c, edge.src->deadness, singleton(c, branch_of(edge.src, edge.output)));
}

// If two sets differ only in taking opposite branches of one `cond`, their intersection; else -1.
static int merge_branches(analysis *c, int first, int second) {
  tfcl_ints a = c->sets.at[first], b = c->sets.at[second], shared = {0};
  condition left = {0}, right = {0};
  for (int i = 0; i < a.count; i++)
    if (tfcl_ints_find(&b, a.at[i]) >= 0)
      TFCL_PUSH(c->arena, shared, a.at[i]);
    else
      left = c->conditions.at[a.at[i]];
  for (int i = 0; i < b.count; i++)
    if (tfcl_ints_find(&a, b.at[i]) < 0) right = c->conditions.at[b.at[i]];
  if (a.count != shared.count + 1 || b.count != a.count) return -1;
  const tfcl_tf_node *predicate = (const tfcl_tf_node *)left.subject;  // NOLINT(*-int-to-ptr)
  bool opposite = left.subject == right.subject && left.output == right.output &&
                  left.branch >= 0 && right.branch >= 0 && left.branch + right.branch == 1;
  for (int r = 0; opposite && predicate && r < predicate->consumers.count; r++)
    opposite = !tfcl_op_is(predicate->consumers.at[r], "_SwitchN");  // It has over two branches.
  return opposite ? intern(c, shared) : -1;
}

static int merge_deadness(analysis *c, const tfcl_tf_node *n) {
  int branches[2], count = 0;
  for (int k = 0; k < n->inputs.count; k++) {
    tfcl_edge edge = n->inputs.at[k];
    if (tfcl_op_is(edge.src, "Enter RefEnter") && edge.output != TFCL_CONTROL_SLOT && k == 0 &&
        n->inputs.count > 1 && tfcl_op_is(n->inputs.at[1].src, "NextIteration RefNextIteration"))
      return edge.src->deadness;
    if (edge.output == TFCL_CONTROL_SLOT || count == 2) return -1;
    branches[count++] = edge_deadness(c, edge);
  }
  return count == 2 ? merge_branches(c, branches[0], branches[1]) : -1;
}

static int node_deadness(analysis *c, const tfcl_tf_node *n) {
  int set = -1;
  const Tf__AttrValue *frame =
      tfcl_op_is(n, "Enter RefEnter") ? tfcl_node_attr(n->node_def, "frame_name") : NULL;
  if (frame) {
    int number = tfcl_map_add(&c->frames, frame->s.data, frame->s.len, (int)c->frames.count);
    set = singleton(c, (condition){number, 0, IN_FRAME});
  } else if (tfcl_op_is(n, "Exit RefExit")) {
    if (is_switch(n->inputs.at[0].src))
      set = singleton(c, branch_of(n->inputs.at[0].src, AFTER_LOOP));
  } else if (tfcl_op_is(n, "Merge RefMerge _XlaMerge")) {
    set = merge_deadness(c, n);
  } else if (!tfcl_op_is(n, "ControlTrigger _Recv _HostRecv Recv")) {
    set = 0;
    for (int k = 0; k < n->inputs.count; k++)
      set = set_union(c, set, edge_deadness(c, n->inputs.at[k]));
  }
  return set >= 0 ? set : singleton(c, (condition){(intptr_t)n, 0, OPAQUE});
}

void tfcl_analyze_deadness(tfcl_tf_graph *graph) {
  tfcl_map empty = {.arena = graph->arena};
  analysis c = {graph->arena, empty, empty, empty};
  intern(&c, (tfcl_ints){0});
  for (int i = 0; i < graph->nodes.count; i++)
    graph->nodes.at[i]->deadness = node_deadness(&c, graph->nodes.at[i]);
}
