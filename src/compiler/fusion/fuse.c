// fuse.c: groups fusion roots into kernels. In topological order, each root tries to join the
// fusion of a producer, or a sibling fusion that reads the same large tensor. That is legal if it
// makes no cycle and the larger fusion still forms a loop nest: see nest.h.
#include "compiler/fusion/fusion.h"
#include "compiler/nest/nest.h"

enum {
  MAX_MEMBERS = 24,
  // Code generation recurses along a chain, on a stack that on Windows may have only a megabyte.
  MAX_CHAIN = 640,
  SIBLINGS_TRIED = 3,
};

typedef struct {
  tfcl_unit *unit;
  tfcl_ints *readers;  // Per node: the fusions that read it from memory.
  int *node_seen, *fusion_seen, epoch;
  tfcl_ints *inputs;  // Per root: the tensors in memory that it is computed from.
  int *last_reader;   // Per node: the last root that reads it other than to update it.
} fuser;

// Adds to `inputs` the tensors in memory that `x` is computed from.
static void find_inputs(fuser *f, tfcl_value x, tfcl_ints *inputs) {
  for (int k = 0; k < tfcl_operands(x); k++) {
    bool from_memory = tfcl_needs_memory(x, k);
    tfcl_value operand = from_memory ? tfcl_skip_reshape(x->in[k]) : x->in[k];
    if (f->node_seen[operand->id] == f->epoch) continue;
    f->node_seen[operand->id] = f->epoch;
    if (operand->op != TFCL_TUPLE && (from_memory || tfcl_is_in_memory(f->unit, operand)))
      TFCL_PUSH(f->unit->arena, *inputs, (int)operand->id);
    else
      find_inputs(f, operand, inputs);
  }
}

// Whether some other fusion that produces one of `inputs` depends on `fusion`.
static bool makes_cycle(fuser *f, const tfcl_ints *inputs, int fusion, tfcl_arena *scratch) {
  const tfcl_unit *unit = f->unit;
  TFCL_LIST(const tfcl_ints *) stack = {0};
  TFCL_PUSH(scratch, stack, inputs);
  f->epoch++;
  while (stack.count) {
    const tfcl_ints *next = stack.at[--stack.count];
    for (int i = 0; i < next->count; i++) {
      const tfcl_node_info *info = &unit->info[next->at[i]];
      if (!info->root) continue;
      if (info->fusion == fusion && next != inputs) return true;
      if (info->fusion == fusion || f->fusion_seen[info->fusion] == f->epoch) continue;
      f->fusion_seen[info->fusion] = f->epoch;
      TFCL_PUSH(scratch, stack, &unit->fusions.at[info->fusion].inputs);
    }
  }
  return false;
}

// An UPDATE_SLICE that is not in place costs a copy of the whole tensor. So its kernel must read no
// other element of that, and no other reader may have to wait for the kernel.
static bool keeps_updates_in_place(const fuser *f, const tfcl_nest *nest,
                                   const tfcl_ints *members) {
  for (int i = 0; i < members->count; i++) {
    tfcl_value x = f->unit->graph.nodes.at[members->at[i]];
    if (x->op != TFCL_UPDATE_SLICE) continue;
    tfcl_value old = tfcl_updated_operand(f->unit, x);
    if (!tfcl_can_store_in_place(nest, x, old) || f->last_reader[old->id] >= members->at[0] ||
        tfcl_ints_find(members, (int)old->id) >= 0)
      return false;
  }
  return true;
}

// A variable's update can wait for a later launch, so it leaves room for work that cannot.
static bool crowds_out(const tfcl_unit *unit, const tfcl_nest *nest, int root) {
  int result = unit->info[root].result;
  return result >= 0 && unit->graph.results.at[result].to == TFCL_TO_PARAM && !unit->region &&
         nest->operands.count > 3 * TFCL_MAX_OPERANDS / 4;
}

// The most instructions in a row that each use the one before.
static int64_t longest_chain(tfcl_arena *scratch, const tfcl_nest *nest) {
  int64_t longest = 0, *lengths = TFCL_NEW(scratch, int64_t, nest->instrs.count);
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *x = &nest->instrs.at[i];
    for (size_t k = 0; k < TFCL_COUNT(x->in); k++)
      if (x->in[k] >= 0) lengths[i] = tfcl_max_i64(lengths[i], lengths[x->in[k]]);
    for (int k = 0; k < x->term_count; k++)
      lengths[i] = tfcl_max_i64(lengths[i], lengths[x->terms[k].of]);
    longest = tfcl_max_i64(longest, ++lengths[i]);
  }
  return longest;
}

// Sets `legal` if `root`, which reads `inputs`, may join the fusion.
static tfcl_status check_legality(tfcl_arena *scratch, fuser *f, int root, const tfcl_ints *inputs,
                                  int fusion, bool *legal) {
  const tfcl_unit *unit = f->unit;
  const tfcl_ints *members = &unit->fusions.at[fusion].members;
  tfcl_value first = unit->graph.nodes.at[members->at[0]];
  if (members->count == MAX_MEMBERS || tfcl_is_unfusible(first) ||
      tfcl_barrier_of(first) != tfcl_barrier_of(unit->graph.nodes.at[root]) ||
      tfcl_predicate_of(unit, members) != unit->info[root].predicate)
    return TFCL_OK;
  tfcl_ints larger = {members->at, members->count, members->count};  // Pushing makes a copy.
  TFCL_PUSH(scratch, larger, root);
  tfcl_nest nest;
  *legal = tfcl_build_nest(scratch, unit, &larger, TFCL_STORE_ALL, &nest) &&
           longest_chain(scratch, &nest) <= MAX_CHAIN && !crowds_out(unit, &nest, root) &&
           keeps_updates_in_place(f, &nest, &larger) && !makes_cycle(f, inputs, fusion, scratch);
  return TFCL_OK;
}

static bool may_join(fuser *f, int root, const tfcl_ints *inputs, int fusion) {
  bool legal = false;  // Also if memory runs out.
  tfcl_status_free(TFCL_WITH_ARENA(check_legality, f, root, inputs, fusion, &legal));
  return legal;
}

static bool is_dot(const tfcl_unit *unit, int fusion) {
  return unit->graph.nodes.at[unit->fusions.at[fusion].members.at[0]]->op == TFCL_DOT;
}

static void add_readers(const fuser *f, int node, tfcl_ints *fusions) {
  const tfcl_ints *readers = &f->readers[node];
  for (int r = readers->count - 1; r >= 0 && r >= readers->count - SIBLINGS_TRIED; r--)
    if (!is_dot(f->unit, readers->at[r])) tfcl_ints_add(f->unit->arena, fusions, readers->at[r]);
}

// The fusions that `x` would gain from joining: producers first, then siblings. The partial
// results of one kernel count as one tensor.
static tfcl_ints find_candidates(fuser *f, tfcl_value x, const tfcl_ints *inputs) {
  const tfcl_unit *unit = f->unit;
  tfcl_ints fusions = {0};
  if (x->op == TFCL_DOT || tfcl_is_unfusible(x)) return fusions;
  for (int i = 0; i < inputs->count; i++)
    if (unit->info[inputs->at[i]].root)
      tfcl_ints_add(unit->arena, &fusions, unit->info[inputs->at[i]].fusion);
  int64_t large = tfcl_size(x->op == TFCL_REDUCE ? x->in[0] : tfcl_computed_part(x)) / 4;
  for (int i = 0; i < inputs->count; i++) {
    tfcl_value input = unit->graph.nodes.at[inputs->at[i]];
    if (tfcl_size(input) >= large) add_readers(f, inputs->at[i], &fusions);
    if (input->op != TFCL_REDUCE || !input->reduction.split_size) continue;
    const tfcl_ints *partials = &unit->fusions.at[unit->info[input->id].fusion].members;
    for (int m = 0; m < partials->count; m++) add_readers(f, partials->at[m], &fusions);
  }
  // In a loop, a launch saved is gain enough.
  for (int i = unit->fusions.count - 1; unit->region && i >= 0; i--)
    if (i >= unit->fusions.count - 2 * SIBLINGS_TRIED && !is_dot(unit, i))
      tfcl_ints_add(unit->arena, &fusions, i);
  return fusions;
}

static void assign_root(fuser *f, int root) {
  tfcl_unit *unit = f->unit;
  tfcl_value x = unit->graph.nodes.at[root];
  tfcl_ints inputs = f->inputs[root], candidates = find_candidates(f, x, &inputs);
  bool is_output = x->op == TFCL_OUTPUT || x->op == TFCL_GET;
  int chosen = is_output ? unit->info[x->in[0]->id].fusion : -1;
  for (int i = 0; i < candidates.count && chosen < 0; i++)
    if (may_join(f, root, &inputs, candidates.at[i])) chosen = candidates.at[i];
  if (chosen < 0) chosen = TFCL_PUSH(unit->arena, unit->fusions, (tfcl_fusion){0});

  tfcl_fusion *fusion = &unit->fusions.at[chosen];
  TFCL_PUSH(unit->arena, fusion->members, root);
  unit->info[root].fusion = chosen;
  unit->info[root].stored = unit->info[root].result >= 0 || is_output;
  for (int i = 0; i < inputs.count; i++) {
    tfcl_node_info *input = &unit->info[inputs.at[i]];
    if (input->root && input->fusion == chosen) continue;
    input->stored = input->root;
    tfcl_ints_add(unit->arena, &fusion->inputs, inputs.at[i]);
    tfcl_ints_add(unit->arena, &f->readers[inputs.at[i]], chosen);
  }
}

static void find_all_inputs(fuser *f) {
  const tfcl_unit *unit = f->unit;
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    f->last_reader[i] = -1, f->epoch++;
    if (unit->info[i].root) find_inputs(f, x, &f->inputs[i]);
    for (int k = x->op == TFCL_UPDATE_SLICE; k < f->inputs[i].count; k++)
      f->last_reader[f->inputs[i].at[k]] = i;
  }
}

void tfcl_fuse(tfcl_unit *unit) {
  int count = unit->graph.nodes.count;
  fuser f = {unit,
             TFCL_NEW(unit->arena, tfcl_ints, count),
             TFCL_NEW(unit->arena, int, count),
             TFCL_NEW(unit->arena, int, count),
             0,
             TFCL_NEW(unit->arena, tfcl_ints, count),
             TFCL_NEW(unit->arena, int, count)};
  find_all_inputs(&f);
  for (int i = 0; i < count; i++)
    if (unit->info[i].root) assign_root(&f, i);
  // Predicates are added last, since one may come later in the graph than the nodes that it guards.
  for (int id = 0; id < unit->fusions.count; id++) {
    tfcl_fusion *fusion = &unit->fusions.at[id];
    tfcl_value predicate = tfcl_predicate_of(unit, &fusion->members);
    if (predicate) tfcl_ints_add(unit->arena, &fusion->inputs, (int)predicate->id);
    for (int i = 0; i < fusion->inputs.count; i++) unit->info[fusion->inputs.at[i]].readers++;
  }
}
