// fuse.c: groups roots into kernels. In the graph's order, each root tries to join the group of a
// tensor that it reads, or a group that reads the same large tensor. It may if that makes no cycle
// and the larger group still has a body: see body.h for what that takes.
#include "compiler/fusion/fusion.h"
#include "compiler/nest/nest.h"

enum { MAX_MEMBERS = 16, SIBLINGS_TRIED = 3 };

typedef struct {
  tfcl_unit *unit;
  tfcl_ints *readers;  // Per node: the groups that read it from memory.
  int *node_seen, *group_seen, search;
} fuser;

// Adds to `inputs` the tensors in memory that `x` is computed from.
static void find_inputs(fuser *f, tfcl_value x, tfcl_ints *inputs) {
  for (int k = 0; k < tfcl_operands(x); k++) {
    tfcl_value operand = tfcl_is_unfusible(x) ? tfcl_skip_reshape(x->in[k]) : x->in[k];
    if (f->node_seen[operand->id] == f->search) continue;
    f->node_seen[operand->id] = f->search;
    if (tfcl_is_unfusible(x) || tfcl_is_in_memory(f->unit, operand))
      TFCL_PUSH(f->unit->arena, *inputs, (int)operand->id);
    else
      find_inputs(f, operand, inputs);
  }
}

// Whether some other group that `inputs` come from has to wait for `group`.
static bool makes_cycle(fuser *f, const tfcl_ints *inputs, int group, tfcl_arena *scratch) {
  const tfcl_unit *unit = f->unit;
  TFCL_LIST(const tfcl_ints *) stack = {0};
  TFCL_PUSH(scratch, stack, inputs);
  f->search++;
  while (stack.count) {
    const tfcl_ints *next = stack.at[--stack.count];
    for (int i = 0; i < next->count; i++) {
      const tfcl_node_info *fact = &unit->info[next->at[i]];
      if (!fact->root) continue;
      if (fact->fusion == group && next != inputs) return true;
      if (fact->fusion == group || f->group_seen[fact->fusion] == f->search) continue;
      f->group_seen[fact->fusion] = f->search;
      TFCL_PUSH(scratch, stack, &unit->fusions.at[fact->fusion].inputs);
    }
  }
  return false;
}

typedef struct {
  fuser *f;
  const tfcl_ints *inputs;
  int root, group;
  bool allowed;
} proposal;

static tfcl_status judge(tfcl_arena *scratch, void *context) {
  proposal *p = context;
  const tfcl_unit *unit = p->f->unit;
  const tfcl_ints *members = &unit->fusions.at[p->group].members;
  if (members->count == MAX_MEMBERS || tfcl_is_unfusible(unit->graph.nodes.at[members->at[0]]))
    return TFCL_OK;
  if (tfcl_predicate_of(unit, members) != unit->info[p->root].predicate) return TFCL_OK;
  tfcl_ints larger = {0};
  for (int i = 0; i < members->count; i++) TFCL_PUSH(scratch, larger, members->at[i]);
  TFCL_PUSH(scratch, larger, p->root);
  tfcl_nest body;
  p->allowed = tfcl_build_nest(scratch, unit, &larger, TFCL_STORE_ALL, &body) &&
               !makes_cycle(p->f, p->inputs, p->group, scratch);
  return TFCL_OK;
}

static bool may_join(fuser *f, int root, const tfcl_ints *inputs, int group) {
  proposal p = {f, inputs, root, group, false};
  tfcl_status_free(tfcl_with_arena(judge, &p));  // With no memory to judge it, the answer is no.
  return p.allowed;
}

static bool is_product(const tfcl_unit *unit, int group) {
  return unit->graph.nodes.at[unit->fusions.at[group].members.at[0]]->op == TFCL_DOT;
}

// The groups that `x` would gain from joining, best first.
static tfcl_ints find_candidates(fuser *f, tfcl_value x, const tfcl_ints *inputs) {
  const tfcl_unit *unit = f->unit;
  tfcl_ints groups = {0};
  if (x->op == TFCL_DOT || tfcl_is_unfusible(x)) return groups;
  for (int i = 0; i < inputs->count; i++)
    if (unit->info[inputs->at[i]].root)
      tfcl_ints_add(unit->arena, &groups, unit->info[inputs->at[i]].fusion);
  int64_t work = tfcl_size(x->op == TFCL_REDUCE ? x->in[0] : x);
  int64_t large =
      unit->static_shapes ? work / 4 : work;  // A ratio would let sizes shape the kernels.
  for (int i = 0; i < inputs->count; i++) {
    const tfcl_ints *readers = &f->readers[inputs->at[i]];
    if (tfcl_size(unit->graph.nodes.at[inputs->at[i]]) < large) continue;
    for (int r = readers->count - 1; r >= 0 && r >= readers->count - SIBLINGS_TRIED; r--)
      if (!is_product(unit, readers->at[r])) tfcl_ints_add(unit->arena, &groups, readers->at[r]);
  }
  return groups;
}

static void place_root(fuser *f, int root) {
  tfcl_unit *unit = f->unit;
  tfcl_value x = unit->graph.nodes.at[root];
  tfcl_ints inputs = {0};
  f->search++;
  find_inputs(f, x, &inputs);

  tfcl_ints candidates = find_candidates(f, x, &inputs);
  int chosen = x->op == TFCL_OUTPUT ? unit->info[x->in[0]->id].fusion : -1;
  for (int i = 0; i < candidates.count && chosen < 0; i++)
    if (may_join(f, root, &inputs, candidates.at[i])) chosen = candidates.at[i];
  if (chosen < 0) chosen = TFCL_PUSH(unit->arena, unit->fusions, (tfcl_fusion){0});

  tfcl_fusion *group = &unit->fusions.at[chosen];
  TFCL_PUSH(unit->arena, group->members, root);
  unit->info[root].fusion = chosen;
  unit->info[root].stored = unit->info[root].result >= 0 || x->op == TFCL_OUTPUT;
  for (int i = 0; i < inputs.count; i++) {
    tfcl_node_info *input = &unit->info[inputs.at[i]];
    if (input->root && input->fusion == chosen) continue;
    input->stored = input->root;
    tfcl_ints_add(unit->arena, &group->inputs, inputs.at[i]);
    tfcl_ints_add(unit->arena, &f->readers[inputs.at[i]], chosen);
  }
}

void tfcl_fuse(tfcl_unit *unit) {
  int count = unit->graph.nodes.count;
  fuser f = {unit, TFCL_NEW(unit->arena, tfcl_ints, count), TFCL_NEW(unit->arena, int, count),
             TFCL_NEW(unit->arena, int, count), 0};
  for (int i = 0; i < count; i++)
    if (unit->info[i].root) place_root(&f, i);
  // Only now, since a predicate may come later in the graph than the nodes that it decides on.
  for (int g = 0; g < unit->fusions.count; g++) {
    tfcl_fusion *group = &unit->fusions.at[g];
    tfcl_value predicate = tfcl_predicate_of(unit, &group->members);
    if (predicate) tfcl_ints_add(unit->arena, &group->inputs, (int)predicate->id);
  }
}
