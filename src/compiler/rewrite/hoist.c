// hoist.c: copies the graph, replacing each constant subexpression that per-call work reads with a
// new parameter. Views stay with their consumers, where they cost nothing.
#include "compiler/rewrite/hoist.h"

#include "compiler/rewrite/rewrite.h"

// What a value depends on, besides literal constants.
typedef enum { NOTHING, VARIABLES, CONSTANTS, CALL_ARGS } dependence;

enum { MAX_FOLDED_VARIABLE_BYTES = 64 << 10, CHEAP = 4 };

typedef struct {
  const tfcl_graph *graph;
  const tfcl_target *target;
  tfcl_builder once, always;
  tfcl_ints constants;
  tfcl_map exported;  // From a result of `once` to its parameter in `always`.
  // Per node of the given graph:
  dependence *depends;
  bool *costly;  // It takes more than a few instructions, so no kernel would inline it for free.
  tfcl_value *in_once, *in_always;
} hoister;

static void find_dependences(hoister *h) {
  for (int i = 0; i < h->graph->nodes.count; i++) {
    tfcl_value x = h->graph->nodes.at[i];
    static const dependence of_param[] = {CALL_ARGS, VARIABLES, CONSTANTS};
    if (x->op == TFCL_PARAM) h->depends[i] = of_param[h->graph->params.at[x->param].constant];
    h->costly[i] = tfcl_primitives[x->op].cost > CHEAP || tfcl_is_reduction(x);
    if (tfcl_is_control(x->op)) h->depends[i] = CALL_ARGS;
    for (int k = 0; k < tfcl_operands(x); k++) {
      h->depends[i] = tfcl_max_i64(h->depends[i], h->depends[x->in[k]->id]);
      h->costly[i] |= h->costly[x->in[k]->id];
    }
    if (h->depends[i] == VARIABLES &&
        (tfcl_bytes_of(x) > MAX_FOLDED_VARIABLE_BYTES || tfcl_is_custom(x->op)))
      h->depends[i] = CALL_ARGS;
  }
}

// The panel width with which to prepack the rhs of the dot `x`, or 0 if it is not to be prepacked.
static int64_t panel_width(const hoister *h, tfcl_value x) {
  bool reused =
      x->op == TFCL_DOT && h->depends[x->id] == CALL_ARGS && h->depends[x->in[1]->id] == CONSTANTS;
  return reused ? tfcl_prepacked_panel(h->target, x) : 0;
}

static bool is_exported(const hoister *h, tfcl_value x) {
  bool kept =
      h->depends[x->id] == CONSTANTS || (h->depends[x->id] == VARIABLES && h->costly[x->id]);
  return kept && x->op != TFCL_PARAM && !tfcl_is_view(x->op) && tfcl_size(x);
}

// Flags the nodes that belong in each of the two graphs.
static void partition(const hoister *h, bool *for_once, bool *for_always) {
  const tfcl_graph *graph = h->graph;
  for (int i = 0; i < graph->results.count; i++) for_always[graph->results.at[i].value->id] = true;
  if (graph->guard) for_always[graph->guard->id] = true;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = graph->nodes.at[i];
    if (!for_always[i]) continue;
    if (is_exported(h, x)) for_once[i] = true;
    for (int k = 0; k < tfcl_operands(x) && !is_exported(h, x); k++)
      (k == 1 && panel_width(h, x) ? for_once : for_always)[x->in[k]->id] = true;
  }
  tfcl_mark_operands(graph, for_once);
}

static tfcl_node with_operands(tfcl_value x, const tfcl_value *copies) {
  tfcl_node node = *x;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (copies[x->in[k]->id]) node.in[k] = copies[x->in[k]->id];
  return node;
}

static tfcl_value copy_to_once(hoister *h, tfcl_value x) {
  if (x->op != TFCL_PARAM) return tfcl_add_node(&h->once, with_operands(x, h->in_once));
  TFCL_PUSH(h->once.arena, h->constants, (int)x->param);
  return tfcl_add_param(&h->once, x->dtype, x->shape, false);
}

static tfcl_value export(hoister *h, tfcl_value x) {
  int next = h->always.graph.params.count;
  int param = tfcl_map_add(&h->exported, &x->id, sizeof x->id, next);
  if (param < next) return h->always.graph.params.at[param].value;
  tfcl_add_result(&h->once, x, TFCL_TO_DEVICE, 0);
  return tfcl_add_param(&h->always, x->dtype, x->shape, false);
}

static tfcl_value copy_to_always(hoister *h, tfcl_value x) {
  if (is_exported(h, x)) return export(h, h->in_once[x->id]);
  tfcl_node node = with_operands(x, h->in_always);
  int64_t panel = panel_width(h, x);
  if (panel) {
    node.reduction.panel = panel;
    node.in[1] = export(h, tfcl_prepack(&h->once, x, h->in_once[x->in[1]->id], panel));
  }
  return tfcl_add_node(&h->always, node);
}

static void copy_graph(hoister *h, tfcl_arena *arena) {
  const tfcl_graph *graph = h->graph;
  bool *for_once = TFCL_NEW(arena, bool, graph->nodes.count);
  bool *for_always = TFCL_NEW(arena, bool, graph->nodes.count);
  partition(h, for_once, for_always);
  for (int i = 0; i < graph->params.count; i++) {
    tfcl_value x = graph->params.at[i].value;
    h->in_always[x->id] =
        tfcl_add_param(&h->always, x->dtype, x->shape, graph->params.at[i].on_host);
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    h->once.origin = h->always.origin = graph->origins.at[i];
    if (for_once[i]) h->in_once[i] = copy_to_once(h, graph->nodes.at[i]);
    if (for_always[i] && !h->in_always[i]) h->in_always[i] = copy_to_always(h, graph->nodes.at[i]);
  }
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    tfcl_add_result(&h->always, h->in_always[result->value->id], result->to, result->param);
  }
  if (graph->guard) h->always.graph.guard = h->in_always[graph->guard->id];
}

tfcl_status tfcl_hoist(tfcl_arena *arena, const tfcl_graph *graph, const tfcl_target *target,
                       tfcl_hoisted *hoisted) {
  *hoisted = (tfcl_hoisted){.always = *graph};
  hoister h = {graph, target, tfcl_new_builder(arena), tfcl_new_builder(arena),
               .exported = {.arena = arena}};
  h.depends = TFCL_NEW(arena, dependence, graph->nodes.count);
  h.costly = TFCL_NEW(arena, bool, graph->nodes.count);
  h.in_once = TFCL_NEW(arena, tfcl_value, graph->nodes.count);
  h.in_always = TFCL_NEW(arena, tfcl_value, graph->nodes.count);
  find_dependences(&h);
  bool any = false;
  for (int i = 0; i < graph->nodes.count; i++)
    any = any || h.depends[i] == CONSTANTS || is_exported(&h, graph->nodes.at[i]);
  if (!any) return TFCL_OK;
  copy_graph(&h, arena);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(&h.once));
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(&h.always));
  *hoisted = (tfcl_hoisted){h.once.graph, h.constants, h.always.graph};
  return TFCL_OK;
}
