// hoist.c: copies the graph, replacing each constant subexpression that per-call work reads with a
// new parameter. Views stay with their consumers, where they cost nothing.
#include "compiler/rewrite/hoist.h"

#include "ir/builder.h"

// What a value depends on, besides literal constants.
typedef enum { NOTHING, CONSTANTS, CALL_ARGS } dependence;

typedef struct {
  const tfcl_graph *graph;
  const tfcl_target *target;
  tfcl_builder once, always;
  tfcl_ints constants;
  tfcl_map exported;  // From a result of `once` to its parameter in `always`.
  // Per node of the given graph:
  dependence *depends;
  tfcl_value *in_once, *in_always;
} hoister;

static void find_dependences(hoister *h) {
  for (int i = 0; i < h->graph->nodes.count; i++) {
    tfcl_value x = h->graph->nodes.at[i];
    if (x->op == TFCL_PARAM)
      h->depends[i] = h->graph->params.at[x->param].constant ? CONSTANTS : CALL_ARGS;
    for (int k = 0; k < tfcl_operands(x); k++)
      h->depends[i] = tfcl_max_i64(h->depends[i], h->depends[x->in[k]->id]);
  }
}

// The panel width with which to prepack the rhs of the dot `x`, or 0 if it is not to be prepacked.
static int64_t panel_width(const hoister *h, tfcl_value x) {
  if (x->op != TFCL_DOT || x->reduction.batch || h->target->schedule != TFCL_SCHEDULE_CPU ||
      h->depends[x->id] != CALL_ARGS || h->depends[x->in[1]->id] != CONSTANTS ||
      !tfcl_size(x->in[1]))
    return 0;
  tfcl_value source = x->in[1];
  while (tfcl_is_view(source->op)) source = source->in[0];
  if (tfcl_size(x->in[1]) > 2 * tfcl_size(source)) return 0;  // Windows would be too large.
  int64_t width = h->target->vector_width * 4 / tfcl_dtype_size(x->dtype);
  return tfcl_dot_n(x) <= width ? width : 2 * width;
}

static bool is_exported(const hoister *h, tfcl_value x) {
  return h->depends[x->id] == CONSTANTS && x->op != TFCL_PARAM && !tfcl_is_view(x->op) &&
         tfcl_size(x);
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

static tfcl_value pack(tfcl_builder *b, tfcl_value dot, tfcl_value rhs, int64_t panel) {
  int64_t k = tfcl_reduction_length(dot), n = tfcl_dot_n(dot);
  int64_t panels = tfcl_ceil_div(n, panel);
  rhs = tfcl_reshape(b, rhs, TFCL_SHAPE(k, n));
  rhs = tfcl_pad(b, rhs, tfcl_number(b, rhs, 0), TFCL_SHAPE(k, panels * panel),
                 (tfcl_pad_attrs){.axes = 2});
  return tfcl_move_axis(b, tfcl_reshape(b, rhs, TFCL_SHAPE(k, panels, panel)), 1, 0);
}

static tfcl_value copy_to_always(hoister *h, tfcl_value x) {
  if (is_exported(h, x)) return export(h, h->in_once[x->id]);
  tfcl_node node = with_operands(x, h->in_always);
  int64_t panel = panel_width(h, x);
  if (panel) {
    node.reduction.panel = panel;
    node.in[1] = export(h, pack(&h->once, x, h->in_once[x->in[1]->id], panel));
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
  bool any = false;
  for (int i = 0; i < graph->params.count; i++) any = any || graph->params.at[i].constant;
  if (!any) return TFCL_OK;
  hoister h = {graph, target, tfcl_new_builder(arena), tfcl_new_builder(arena),
               .exported = {.arena = arena}};
  h.depends = TFCL_NEW(arena, dependence, graph->nodes.count);
  h.in_once = TFCL_NEW(arena, tfcl_value, graph->nodes.count);
  h.in_always = TFCL_NEW(arena, tfcl_value, graph->nodes.count);
  find_dependences(&h);
  copy_graph(&h, arena);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(&h.once));
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(&h.always));
  *hoisted = (tfcl_hoisted){h.once.graph, h.constants, h.always.graph};
  return TFCL_OK;
}
