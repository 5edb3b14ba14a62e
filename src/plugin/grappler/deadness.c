// contexts.c: finds which nodes always run together. A cluster is one node, so it lies in one loop
// frame and is dead as a whole; the two arms of a `cond` share a frame and must not share a
// cluster.
//
// A context is a set of conditions, all of which must hold for a node to be live: "this predicate
// took this branch", "inside this loop", "after this loop". A node has the union of its inputs'.
// Being after a loop is a condition of its own, which also keeps a cluster from wrapping around a
// loop and waiting for itself through a back edge.
#include "plugin/grappler/graph.h"

typedef struct {
  int64_t subject;  // A node, or a frame's number.
  int64_t output;   // For a branch: which output of that node is the predicate.
  int64_t which;    // The branch, or one of the following.
} condition;

enum { IN_FRAME = -1, AFTER_LOOP = -2, OPAQUE = -3 };

typedef struct {
  tfcl_arena *arena;
  tfcl_map frames, known_conditions, known_sets;
  TFCL_LIST(condition) conditions;
  TFCL_LIST(tfcl_ints) sets;  // Each sorted. The first is empty.
} contexts;

static int intern(contexts *c, tfcl_ints set) {
  int id = tfcl_map_add(&c->known_sets, set.at, set.count * sizeof(int), c->sets.count);
  if (id == c->sets.count) TFCL_PUSH(c->arena, c->sets, set);
  return id;
}

static int only(contexts *c, condition single) {
  int id = tfcl_map_add(&c->known_conditions, &single, sizeof single, c->conditions.count);
  if (id == c->conditions.count) TFCL_PUSH(c->arena, c->conditions, single);
  tfcl_ints set = {0};
  TFCL_PUSH(c->arena, set, id);
  return intern(c, set);
}

static int join(contexts *c, int first, int second) {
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

static bool is_switch(const tfcl_vertex *v) { return tfcl_op_is(v, "Switch RefSwitch _SwitchN"); }

static condition branch_of(const tfcl_vertex *switch_node, int which) {
  tfcl_edge predicate = switch_node->inputs.at[1];
  while (tfcl_op_is(predicate.from, "Identity") && !predicate.from->preserved)
    predicate = predicate.from->inputs.at[0];
  return (condition){(intptr_t)predicate.from, predicate.output, which};
}

static int context_of_edge(contexts *c, tfcl_edge edge) {
  if (edge.inlined) return 0;
  if (!is_switch(edge.from) || edge.output == TFCL_CONTROL) return edge.from->context;
  return join(c, edge.from->context, only(c, branch_of(edge.from, edge.output)));
}

// If two contexts are the two arms of one `cond` and otherwise equal, what they share; else -1.
static int around_cond(contexts *c, int first, int second) {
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
  const tfcl_vertex *predicate = (const tfcl_vertex *)left.subject;  // NOLINT(*-int-to-ptr)
  bool opposite = left.subject == right.subject && left.output == right.output && left.which >= 0 &&
                  right.which >= 0 && left.which + right.which == 1;
  for (int r = 0; opposite && predicate && r < predicate->readers.count; r++)
    opposite = !tfcl_op_is(predicate->readers.at[r], "_SwitchN");  // It has more than two arms.
  return opposite ? intern(c, shared) : -1;
}

static int context_of_merge(contexts *c, const tfcl_vertex *v) {
  int arms[2], count = 0;
  for (int k = 0; k < v->inputs.count; k++) {
    tfcl_edge edge = v->inputs.at[k];
    if (tfcl_op_is(edge.from, "Enter RefEnter") && edge.output != TFCL_CONTROL && k == 0 &&
        v->inputs.count > 1 && tfcl_op_is(v->inputs.at[1].from, "NextIteration RefNextIteration"))
      return edge.from->context;
    if (edge.output == TFCL_CONTROL || count == 2) return -1;
    arms[count++] = context_of_edge(c, edge);
  }
  return count == 2 ? around_cond(c, arms[0], arms[1]) : -1;
}

static int context_of(contexts *c, const tfcl_vertex *v) {
  int context = -1;
  const Tf__Value *frame =
      tfcl_op_is(v, "Enter RefEnter") ? tfcl_node_attr(v->node, "frame_name") : NULL;
  if (frame) {
    int number =
        tfcl_map_add(&c->frames, frame->string.data, frame->string.len, (int)c->frames.count);
    context = only(c, (condition){number, 0, IN_FRAME});
  } else if (tfcl_op_is(v, "Exit RefExit")) {
    if (is_switch(v->inputs.at[0].from))
      context = only(c, branch_of(v->inputs.at[0].from, AFTER_LOOP));
  } else if (tfcl_op_is(v, "Merge RefMerge _XlaMerge")) {
    context = context_of_merge(c, v);
  } else if (!tfcl_op_is(v, "ControlTrigger _Recv _HostRecv Recv")) {
    context = 0;
    for (int k = 0; k < v->inputs.count; k++)
      context = join(c, context, context_of_edge(c, v->inputs.at[k]));
  }
  return context >= 0 ? context : only(c, (condition){(intptr_t)v, 0, OPAQUE});
}

void tfcl_find_contexts(tfcl_tf_graph *graph) {
  tfcl_map empty = {.arena = graph->arena};
  contexts c = {graph->arena, empty, empty, empty};
  intern(&c, (tfcl_ints){0});
  for (int i = 0; i < graph->sorted.count; i++)
    graph->sorted.at[i]->context = context_of(&c, graph->sorted.at[i]);
}
