// roots.c: decides which nodes are computed once. Every other node is recomputed inside each kernel
// that uses it, which is right when that is cheaper than a trip through memory.
//
// Sizes that are arguments must not decide, so then any padding or broadcast counts as a large one.
#include "compiler/fusion/fusion.h"

enum {
  CHEAP = 8,         // The cost up to which a node with several users is recomputed.
  MAX_TENSORS = 12,  // What one inlined expression may read, and
  MAX_NODES = 160,   // how large it may be.
};

// How a node is used, looking through the views and conversions between it and its users.
typedef struct {
  int users;
  bool reread;  // Some user reads each element several times.
} demand;

// What computing a node involves, counting all that is inlined into it.
typedef struct {
  int cost, tensors, nodes;
  double bytes;
} burden;

// A value that is rounded to a half type is better kept after the rounding than before.
static bool is_transparent(tfcl_value x) {
  return tfcl_is_view(x->op) || (x->op == TFCL_CONVERT && !tfcl_dtype_in(x->dtype, TFCL_HALVES));
}

static bool broadcasts(tfcl_value x) {
  for (int d = 0; x->op == TFCL_VIEW && d < x->shape.rank; d++)
    if (x->view.axis[d] < 0 && x->shape.dims[d] > 1) return true;
  return false;
}

static bool rereads(const tfcl_unit *unit, tfcl_value user, tfcl_value operand) {
  if (user->op == TFCL_DOT || (!unit->static_shapes && broadcasts(user))) return true;
  if (user->op == TFCL_PAD)
    return !unit->static_shapes || tfcl_size(user) / 2 >= tfcl_size(operand);
  return (user->op == TFCL_VIEW || user->op == TFCL_GATHER) && tfcl_size(user) > tfcl_size(operand);
}

// The padded tensor under a convolution's windows, if that is better made once. A processor's tile
// then reads it in place, and need not copy each element for every tap.
static tfcl_value padded_image(const tfcl_unit *unit, tfcl_value x) {
  if (x->op != TFCL_DOT || !unit->static_shapes || unit->target->schedule != TFCL_SCHEDULE_CPU ||
      x->in[0]->op != TFCL_VIEW || unit->info[x->id].predicate)
    return NULL;
  tfcl_value image = tfcl_skip_reshape(x->in[0]->in[0]);
  while (image->op == TFCL_VIEW) image = tfcl_skip_reshape(image->in[0]);
  return image->op == TFCL_PAD && tfcl_size(x->in[0]) > 3 * tfcl_size(image) / 2 ? image : NULL;
}

static demand *find_demands(tfcl_unit *unit) {
  demand *demands = TFCL_NEW(unit->arena, demand, unit->graph.nodes.count);
  for (int i = unit->graph.nodes.count - 1; i >= 0; i--) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *fact = &unit->info[i];
    if (!fact->live) continue;
    fact->root = fact->root || fact->result >= 0 || tfcl_is_reduction(x) || tfcl_is_unfusible(x) ||
                 x->op == TFCL_CONDITIONAL;
    if (padded_image(unit, x)) unit->info[padded_image(unit, x)->id].root = true;
    demand passed = is_transparent(x) && !fact->root ? demands[i] : (demand){.users = 1};
    for (int k = 0; k < tfcl_operands(x); k++) {
      if (k && x->in[k] == x->in[k - 1]) continue;
      if (k && x->op == TFCL_SLICE) passed = (demand){.users = 1};  // Its start is read once.
      demand *operand = &demands[x->in[k]->id];
      operand->users = (int)tfcl_min_i64(2, operand->users + passed.users);
      operand->reread = operand->reread || passed.reread || rereads(unit, x, x->in[k]);
      tfcl_value source = tfcl_skip_reshape(x->in[k]);
      bool in_memory = tfcl_is_unfusible(x) || (x->op == TFCL_CONDITIONAL && k != 1);
      if (in_memory && !tfcl_is_input(source)) unit->info[source->id].root = true;
    }
  }
  return demands;
}

static burden burden_of(const tfcl_unit *unit, const burden *burdens, tfcl_value x) {
  burden total = {.cost = tfcl_primitives[x->op].cost, .nodes = 1};
  for (int k = 0; k < tfcl_operands(x); k++) {
    tfcl_value operand = x->in[k];
    if (k && operand == x->in[k - 1]) continue;
    burden part = burdens[operand->id];
    if (unit->info[operand->id].root || tfcl_is_input(operand))
      part = (burden){.tensors = 1, .bytes = (double)tfcl_bytes_of(operand)};
    total.cost += part.cost;
    total.tensors += part.tensors;
    total.nodes += part.nodes;
    total.bytes += part.bytes;
  }
  // A slice reads only its share.
  if ((x->op == TFCL_VIEW || x->op == TFCL_SLICE) && tfcl_size(x) < tfcl_size(x->in[0]))
    total.bytes *= (double)tfcl_size(x) / (double)tfcl_size(x->in[0]);

  if (!unit->static_shapes && broadcasts(x)) total.bytes = 0;
  return total;
}

static tfcl_value heaviest_operand(const tfcl_unit *unit, const burden *burdens, tfcl_value x) {
  tfcl_value heaviest = NULL;
  for (int k = 0; k < tfcl_operands(x); k++) {
    tfcl_value operand = x->in[k];
    if (unit->info[operand->id].root || !tfcl_operands(operand)) continue;
    if (!heaviest || burdens[operand->id].nodes > burdens[heaviest->id].nodes) heaviest = operand;
  }
  return heaviest;
}

static bool worth_keeping(tfcl_value x, demand wanted, burden work) {
  if (is_transparent(x) || !tfcl_operands(x)) return false;
  if (wanted.reread) return work.tensors > 0 || work.cost > CHEAP;
  double bytes = (double)tfcl_bytes_of(x);
  return wanted.users > 1 && (work.cost > CHEAP || work.bytes > 1.25 * bytes);
}

void tfcl_choose_fusion_roots(tfcl_unit *unit) {
  const demand *demands = find_demands(unit);
  burden *burdens = TFCL_NEW(unit->arena, burden, unit->graph.nodes.count);
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    if (!unit->info[i].live) continue;
    burdens[i] = burden_of(unit, burdens, x);
    while (burdens[i].tensors > MAX_TENSORS || burdens[i].nodes > MAX_NODES) {
      tfcl_value heaviest = heaviest_operand(unit, burdens, x);
      if (!heaviest) break;  // A user's op may read that many by itself.
      unit->info[heaviest->id].root = true;
      burdens[i] = burden_of(unit, burdens, x);
    }
    if (worth_keeping(x, demands[i], burdens[i])) unit->info[i].root = true;
  }
}
