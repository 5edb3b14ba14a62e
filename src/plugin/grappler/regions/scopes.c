// scopes.c: a node lies in the innermost of its inputs' scopes. An Enter leads into a frame and a
// Switch into a branch, and an Exit or a Merge leads out again.
#include "plugin/grappler/regions/scopes.h"

#include <string.h>

typedef struct {
  tfcl_arena *arena;
  tfcl_map by_key;
  tfcl_scopes all;
  bool changed, irregular;
} finder;

bool tfcl_is_within(const tfcl_scope *inner, const tfcl_scope *outer) {
  while (inner && inner != outer) inner = inner->parent;
  return inner == outer;
}

tfcl_scope *tfcl_frame_of(tfcl_scope *scope) {
  while (scope && !scope->name) scope = scope->parent;
  return scope;
}

bool tfcl_is_in_body(const tfcl_scope *scope) {
  while (scope && !scope->name && !tfcl_is_loop_body(scope)) scope = scope->parent;
  return tfcl_is_loop_body(scope);
}

static bool is_switch(const tfcl_tf_node *n) {
  return tfcl_op_is(n, "Switch RefSwitch _SwitchN") && n->inputs.count >= 2;
}

tfcl_scope *tfcl_scope_of_edge(tfcl_edge edge) {
  bool branches = edge.output >= 0 && edge.output < edge.src->branch_count;
  return branches ? edge.src->branches[edge.output] : edge.src->scope;
}

static const tfcl_tf_node *input_from(const tfcl_tf_node *n, const char *ops) {
  for (int k = 0; k < n->inputs.count && k < 2; k++)
    if (tfcl_op_is(n->inputs.at[k].src, ops) && !tfcl_is_control_edge(n->inputs.at[k]))
      return n->inputs.at[k].src;
  return NULL;
}

bool tfcl_is_loop_variable(const tfcl_tf_node *n) {
  return tfcl_op_is(n, "Merge") && input_from(n, "Enter") && input_from(n, "NextIteration");
}

tfcl_edge tfcl_initial_edge(const tfcl_tf_node *merge) {
  return input_from(merge, "Enter")->inputs.at[0];
}

tfcl_edge tfcl_next_edge(const tfcl_tf_node *merge) {
  return input_from(merge, "NextIteration")->inputs.at[0];
}

bool tfcl_is_forwarder(const tfcl_tf_node *n) {
  return n->is_invariant ||
         tfcl_op_is(n, "Identity IdentityN NoOp Enter Exit Switch _SwitchN NextIteration LoopCond");
}

tfcl_edge tfcl_source_of(tfcl_edge edge, const tfcl_scope *scope) {
  for (const tfcl_tf_node *n = edge.src; tfcl_is_within(n->scope, scope) && tfcl_is_forwarder(n);
       n = edge.src)
    edge = n->is_invariant ? tfcl_initial_edge(n)
                           : n->inputs.at[tfcl_op_is(n, "IdentityN") ? edge.output : 0];
  return edge;
}

static void mark_irregular(finder *f, tfcl_scope *scope) {
  *(scope ? &scope->irregular : &f->irregular) = true;
}

static tfcl_scope *inner_of(finder *f, tfcl_scope *a, tfcl_scope *b) {
  if (tfcl_is_within(a, b)) return a;
  if (!tfcl_is_within(b, a)) mark_irregular(f, a), mark_irregular(f, b);
  return b;
}

static tfcl_scope *find_scope(finder *f, const void *key, size_t length, tfcl_scope fresh) {
  int at = tfcl_map_add(&f->by_key, key, length, f->all.count);
  if (at == f->all.count)
    TFCL_PUSH(f->arena, f->all, tfcl_arena_copy(f->arena, &fresh, sizeof fresh));
  return f->all.at[at];
}

// A frame lies in the innermost scope that any of its values comes from.
static tfcl_scope *enter_frame(finder *f, const tfcl_tf_node *n, tfcl_scope *outer) {
  const char *name = tfcl_string_attr(f->arena, n->node_def, "frame_name");
  if (!name) name = "";
  tfcl_scope *frame = find_scope(f, name, strlen(name), (tfcl_scope){outer, name});
  if (tfcl_is_within(outer, frame))
    frame->irregular = true;
  else if (frame->parent != outer && tfcl_is_within(outer, frame->parent))
    frame->parent = outer, f->changed = true;
  return frame;
}

static void add_branches(finder *f, tfcl_tf_node *n) {
  tfcl_edge selector = n->inputs.at[1];
  while (tfcl_op_is(selector.src, "Identity")) selector = selector.src->inputs.at[0];
  const Tf__AttrValue *outputs = tfcl_node_attr(n->node_def, "num_outs");
  n->branch_count = outputs ? (int)outputs->i : 2;
  n->branches = TFCL_NEW(f->arena, tfcl_scope *, n->branch_count);
  for (int k = 0; k < n->branch_count; k++) {
    intptr_t key[] = {(intptr_t)n->scope, (intptr_t)selector.src, selector.output, k,
                      n->branch_count};
    n->branches[k] = find_scope(f, key, sizeof key,
                                (tfcl_scope){n->scope, .selector = selector, .index = k,
                                             .branches = n->branch_count, .by_index = outputs});
  }
}

// The Merge of a conditional has one input from each branch.
static tfcl_scope *leave_branches(finder *f, const tfcl_tf_node *n) {
  tfcl_scope *first = tfcl_scope_of_edge(n->inputs.at[0]);
  int count = 0;
  bool regular = first && !first->name && !tfcl_is_loop_body(first);
  for (; count < n->inputs.count && !tfcl_is_control_edge(n->inputs.at[count]); count++) {
    const tfcl_scope *other = tfcl_scope_of_edge(n->inputs.at[count]);
    regular = regular && other && other->parent == first->parent &&
              other->selector.src == first->selector.src &&
              other->selector.output == first->selector.output;
    for (int k = 0; k < count && regular; k++)
      regular = other != tfcl_scope_of_edge(n->inputs.at[k]);
  }
  if (regular && count == first->branches) return first->parent;
  mark_irregular(f, first);
  return first && !first->name && !tfcl_is_loop_body(first) ? first->parent : first;
}

static tfcl_scope *scope_of(finder *f, const tfcl_tf_node *n) {
  if (tfcl_op_is(n, "Merge") && n->inputs.count && !tfcl_is_loop_variable(n))
    return leave_branches(f, n);
  tfcl_scope *scope = NULL;
  for (int k = 0; k < n->inputs.count; k++)
    if (!tfcl_op_is(n->inputs.at[k].src, "NextIteration RefNextIteration"))
      scope = inner_of(f, scope, tfcl_scope_of_edge(n->inputs.at[k]));
  if (tfcl_op_is(n, "Enter RefEnter")) return enter_frame(f, n, scope);
  bool is_last = tfcl_is_loop_body(scope) && !scope->index;  // The branch for a false condition.
  if (tfcl_op_is(n, "Exit RefExit") != is_last) mark_irregular(f, scope);
  tfcl_scope *frame = tfcl_frame_of(scope);
  return tfcl_op_is(n, "Exit RefExit") && frame ? frame->parent : scope;
}

static void add_to_frame(finder *f, tfcl_tf_node *n) {
  tfcl_scope *frame = tfcl_frame_of(n->scope);
  if (!frame) return;
  if (tfcl_op_is(n, "Enter")) TFCL_PUSH(f->arena, frame->enters, n);
  if (tfcl_is_loop_variable(n)) TFCL_PUSH(f->arena, frame->variables, n);
  if (!tfcl_op_is(n, "LoopCond")) return;
  frame->irregular |= frame->condition || n->scope != frame;
  frame->condition = n;
}

// Finding one may show another to be invariant, that passes through it in an inner loop.
static void find_invariants(const tfcl_scopes *frames) {
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < frames->count; i++) {
      for (int k = 0; k < frames->at[i]->variables.count; k++) {
        tfcl_tf_node *n = frames->at[i]->variables.at[k];
        if (!n->is_invariant && tfcl_source_of(tfcl_next_edge(n), frames->at[i]).src == n)
          changed = n->is_invariant = true;
      }
    }
  }
}

tfcl_scopes tfcl_find_scopes(tfcl_tf_graph *graph, bool *irregular) {
  finder f = {graph->arena, {graph->arena}, .changed = true};
  while (f.changed) {
    f.changed = f.irregular = false;
    for (int i = 0; i < f.all.count; i++) f.all.at[i]->irregular = false;
    for (int i = 0; i < graph->nodes.count; i++) {
      tfcl_tf_node *n = graph->nodes.at[i];
      n->scope = scope_of(&f, n);
      if (is_switch(n)) add_branches(&f, n);
    }
  }
  for (int i = 0; i < graph->nodes.count; i++) add_to_frame(&f, graph->nodes.at[i]);
  tfcl_scopes frames = {0};
  for (int i = 0; i < f.all.count; i++) {
    tfcl_scope *scope = f.all.at[i];
    scope->irregular |= scope->name && !scope->condition;
    for (tfcl_scope *outer = scope; outer && scope->irregular; outer = outer->parent)
      mark_irregular(&f, outer->parent);
    if (scope->name) TFCL_PUSH(graph->arena, frames, scope);
  }
  find_invariants(&frames);
  *irregular = f.irregular;
  return frames;
}
