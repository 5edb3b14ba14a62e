// roots.c: chooses the fusion roots, the nodes that are computed once. Every other node is
// recomputed in each kernel that uses it, which pays when that is cheaper than a store and a load.
// The choice may set the order of a reduction, so it is the same with static and dynamic shapes.
#include "compiler/fusion/fusion.h"
#include "ir/interpret.h"

enum {
  CHEAP = 8,         // The cost up to which a node with several users is recomputed.
  NARROW = 128,      // The most rows or columns that one tile of a dot covers.
  MAX_TENSORS = 12,  // The most tensors that one inlined expression may read.
  MAX_NODES = 160,   // The most nodes that it may have.
};

// How a node is used, looking through the views and conversions between it and its users.
typedef struct {
  int users;
  bool reread;  // Some user reads each element several times.
  bool packs;   // It is an operand of a packed dot, or part of the bit operations that make one.
  bool table;   // A scatter updates it.
} usage;

// The cost of computing a node, including everything inlined into it.
typedef struct {
  int cost, tensors, nodes;
  double bytes;
  bool random;  // It makes random bits.
  bool transposes, reads_table;
} fusion_cost;

// A dot with a narrow constant matrix, such as a DFT's, has one tile along it, and so reads its
// other operand once.
static bool has_narrow_constant(tfcl_value dot, int side) {
  tfcl_value x = dot->in[side]->op == TFCL_VIEW ? dot->in[side]->in[0] : dot->in[side];
  return x->op == TFCL_CONST && tfcl_size(x) > TFCL_SMALL &&
         (side ? tfcl_dot_n(dot) : tfcl_dot_m(dot)) <= NARROW;
}

static bool rereads(tfcl_value user, tfcl_value operand) {
  if (user->op == TFCL_DOT) return !has_narrow_constant(user, operand == user->in[0]);
  if (user->op == TFCL_SCATTER) return operand == user->in[1];
  if (user->op == TFCL_RANDOM) return tfcl_size(user) > 4;
  if (user->op == TFCL_PAD) return tfcl_size(user) / 2 >= tfcl_size(operand);
  return (user->op == TFCL_VIEW || user->op == TFCL_GATHER) && tfcl_size(user) > tfcl_size(operand);
}

// The padded image under a convolution's windows, if that is better materialized. The CPU's
// register tile then reads it in place, and need not pack each element once per filter tap.
static tfcl_value padded_image(const tfcl_unit *unit, tfcl_value x) {
  if (x->op != TFCL_DOT || !tfcl_on_cpu(unit->target) || x->in[0]->op != TFCL_VIEW ||
      unit->info[x->id].predicate)
    return NULL;
  tfcl_value image = tfcl_skip_reshape(x->in[0]->in[0]);
  while (image->op == TFCL_VIEW) image = tfcl_skip_reshape(image->in[0]);
  return image->op == TFCL_PAD && tfcl_size(x->in[0]) > 3 * tfcl_size(image) / 2 ? image : NULL;
}

static bool is_packing(tfcl_value x) {
  if (x->op == TFCL_CONVERT) return x->dtype == TFCL_U32;
  return x->op == TFCL_BITCAST || x->op == TFCL_OR || x->op == TFCL_XOR || x->op == TFCL_SHL ||
         x->op == TFCL_SHR;
}

// A dot makes its operands' words as it copies them to scratch memory.
static bool is_transparent(tfcl_value x, usage use) { return tfcl_is_transparent(x) || use.packs; }

static usage *find_usages(tfcl_unit *unit) {
  usage *usages = TFCL_NEW(unit->arena, usage, unit->graph.nodes.count);
  for (int i = unit->graph.nodes.count - 1; i >= 0; i--) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *info = &unit->info[i];
    if (!info->live) continue;
    info->root = (info->root || info->result >= 0 || tfcl_is_reduction(x) || tfcl_is_unfusible(x) ||
                  tfcl_updated_operand(unit, x) || tfcl_barrier_of(x)) &&
                 x->op != TFCL_TUPLE;
    if (padded_image(unit, x)) unit->info[padded_image(unit, x)->id].root = true;
    usage passed = is_transparent(x, usages[i]) && !info->root ? usages[i] : (usage){.users = 1};
    for (int k = 0; k < tfcl_operands(x); k++) {
      if (k && x->in[k] == x->in[k - 1]) continue;
      if (k && x->op == TFCL_DYNAMIC_SLICE)
        passed = (usage){.users = 1};  // Its start is read once.
      usage *operand = &usages[x->in[k]->id];
      operand->users = (int)tfcl_min_i64(2, operand->users + passed.users);
      operand->reread = operand->reread || passed.reread || rereads(x, x->in[k]);
      operand->packs |=
          (x->op == TFCL_DOT ? x->reduction.packed : usages[i].packs) && is_packing(x->in[k]);
      tfcl_value source = tfcl_skip_reshape(x->in[k]);
      bool in_memory = tfcl_needs_memory(x, k) || (x->op == TFCL_CONDITIONAL && k != 1);
      if (in_memory && !tfcl_is_input(source)) unit->info[source->id].root = true;
      usages[source->id].table |= x->op == TFCL_SCATTER && k == 0;
    }
  }
  return usages;
}

static bool broadcasts_last_axis(tfcl_value x) {
  return x->op == TFCL_VIEW && x->shape.rank && x->view.axis[x->shape.rank - 1] < 0;
}

// A gather of whole rows reads adjacent elements, as any load does.
static int own_cost(tfcl_value x) {
  bool rows = x->op == TFCL_GATHER && x->axis < x->shape.rank - 1 && broadcasts_last_axis(x->in[1]);
  return rows ? 1 : tfcl_primitives[x->op].cost;
}

static fusion_cost cost_of(const tfcl_unit *unit, const usage *usages, const fusion_cost *costs,
                           tfcl_value x) {
  fusion_cost total = {.cost = own_cost(x),
                       .nodes = 1,
                       .random = x->op == TFCL_RANDOM,
                       .transposes = tfcl_is_transposed(x) && !broadcasts_last_axis(x)};
  for (int k = 0; k < tfcl_operands(x); k++) {
    tfcl_value operand = x->in[k];
    if (k && operand == x->in[k - 1]) continue;
    fusion_cost part = costs[operand->id];
    if (unit->info[operand->id].root || tfcl_is_input(operand))
      part = (fusion_cost){.tensors = 1, .bytes = (double)tfcl_bytes_of(operand)};
    total.cost += part.cost;
    total.tensors += part.tensors;
    total.nodes += part.nodes;
    total.bytes += part.bytes;
    total.random |= part.random;
    total.transposes |= part.transposes;
    total.reads_table |= part.reads_table || usages[operand->id].table;
  }
  // A slice reads only part of its operand.
  if ((x->op == TFCL_VIEW || x->op == TFCL_DYNAMIC_SLICE) && tfcl_size(x) < tfcl_size(x->in[0]))
    total.bytes *= (double)tfcl_size(x) / (double)tfcl_size(x->in[0]);
  // A part of a complex64 is half of a word, whose other half is nearly always read too.
  if (x->op == TFCL_CONVERT && x->dtype == TFCL_U32 && x->in[0]->dtype == TFCL_U64)
    total.bytes /= 2;
  return total;
}

static tfcl_value largest_operand(const tfcl_unit *unit, const fusion_cost *costs, tfcl_value x) {
  tfcl_value largest = NULL;
  for (int k = 0; k < tfcl_operands(x); k++) {
    tfcl_value operand = x->in[k];
    if (unit->info[operand->id].root || !tfcl_operands(operand)) continue;
    if (!largest || costs[operand->id].nodes > costs[largest->id].nodes) largest = operand;
  }
  return largest;
}

static bool should_materialize(tfcl_value x, usage use, fusion_cost work) {
  if (is_transparent(x, use) || !tfcl_operands(x) || x->op == TFCL_TUPLE) return false;
  if (tfcl_size(x) == 1 && !work.tensors) return false;  // A function of a loop's counter.
  if (use.reread) return work.tensors > 0 || work.cost > CHEAP;
  if (work.random && x->dtype == TFCL_BOOL) return false;     // A dropout mask is made again.
  if (!work.tensors && work.cost <= 4 * CHEAP) return false;  // So is a function of indices.
  double bytes = (double)tfcl_bytes_of(x);
  return use.users > 1 && (work.cost > CHEAP || work.bytes > 1.25 * bytes);
}

// Whether `x` is computed from `tensor` without passing through memory.
static bool inlines_read(const tfcl_unit *unit, tfcl_value x, tfcl_value tensor) {
  for (int k = 0; k < tfcl_operands(x) && x != tensor && !unit->info[x->id].root; k++)
    if (inlines_read(unit, x->in[k], tensor)) return true;
  return x == tensor;
}

// A kernel cannot update a tensor in place while it reads other elements of it.
static void separate_reads(tfcl_unit *unit, tfcl_value update) {
  for (int k = 1; k < 3; k++)
    if (inlines_read(unit, update->in[k], tfcl_skip_reshape(update->in[0])))
      unit->info[tfcl_skip_reshape(update->in[k])->id].root = true;
}

// A scatter visits its updates one after another, so it computes only those that are cheap and in
// order. If it may work in place, it reads no scatter's table, which would then have to be copied.
static void separate_from_scatter(tfcl_unit *unit, const fusion_cost *costs, tfcl_value scatter) {
  for (int k = 1; k < 3; k++) {
    tfcl_value x = tfcl_skip_reshape(scatter->in[k]);
    fusion_cost work = costs[x->id];
    if (work.cost > CHEAP || work.transposes ||
        (work.reads_table && !tfcl_is_splat(scatter->in[0])))
      unit->info[x->id].root = true;
  }
}

void tfcl_choose_fusion_roots(tfcl_unit *unit) {
  const usage *usages = find_usages(unit);
  fusion_cost *costs = TFCL_NEW(unit->arena, fusion_cost, unit->graph.nodes.count);
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    if (!unit->info[i].live) continue;
    if (x->op == TFCL_SCATTER) separate_from_scatter(unit, costs, x);
    costs[i] = cost_of(unit, usages, costs, x);
    while ((!tfcl_is_unfusible(x) || x->op == TFCL_SCATTER) &&
           (costs[i].tensors > MAX_TENSORS || costs[i].nodes > MAX_NODES)) {
      tfcl_value largest = largest_operand(unit, costs, x);
      if (!largest) break;  // A custom op may have that many operands itself.
      unit->info[largest->id].root = true;
      costs[i] = cost_of(unit, usages, costs, x);
    }
    if (should_materialize(x, usages[i], costs[i])) unit->info[i].root = true;
    if (x->op == TFCL_UPDATE_SLICE) separate_reads(unit, x);
  }
}
