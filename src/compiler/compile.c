// compile.c: runs the passes, and decides which results the host computes.
#include "compiler/compile.h"

#include "compiler/commands.h"
#include "compiler/fusion/fusion.h"
#include "compiler/outline.h"
#include "compiler/rewrite/attention/fuse.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/interpret.h"

// Adds a second node with the value of `x`, bypassing the builder's deduplication.
static tfcl_value add_copy(tfcl_unit *unit, tfcl_value x) {
  return tfcl_append_node(unit->arena, &unit->graph,
                          tfcl_make_node(TFCL_RESHAPE, x->dtype, x->shape, x, NULL), "copy");
}

// Gives each result that the device computes a node of its own, and marks the live nodes.
static void assign_results(tfcl_unit *unit, const tfcl_plan *plan) {
  tfcl_graph *graph = &unit->graph;
  int capacity = graph->nodes.count + graph->results.count;
  bool *live = TFCL_NEW(unit->arena, bool, capacity);
  unit->info = TFCL_NEW(unit->arena, tfcl_node_info, capacity);
  for (int i = 0; i < capacity; i++) unit->info[i].result = -1;
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    tfcl_value x = tfcl_skip_reshape(result->value);
    bool unchanged = result->to == TFCL_TO_PARAM && x == graph->params.at[result->param].value;
    bool interpreted = !unit->region && tfcl_ints_find(&plan->interpreted, i) >= 0;
    if (unchanged || interpreted || !tfcl_size(x)) continue;
    if (tfcl_is_input(x) || tfcl_is_splat(x) || live[x->id]) x = add_copy(unit, x);
    unit->info[x->id].result = i;
    live[x->id] = true;
  }
  tfcl_mark_operands(graph, live);
  for (int i = 0; i < graph->nodes.count; i++) unit->info[i].live = live[i];
}

// Thousands of plans may be cached, so a plan keeps only the part of the graph that the host needs.
static void keep_host_graph(const tfcl_unit *unit, tfcl_builder *b, tfcl_arena *arena,
                            tfcl_plan *plan) {
  // With dynamic shapes only shape-sized values count, so one that grows has its kernel already.
  const bool *on_host = tfcl_find_host_values(unit->arena, &b->graph,
                                              unit->static_shapes ? TFCL_SMALL : TFCL_MAX_RANK);
  tfcl_graph full = b->graph;
  b->graph.results.at = TFCL_NEW(b->arena, tfcl_result, full.results.count);
  for (int i = 0; i < full.results.count; i++) {
    tfcl_result result = full.results.at[i];
    if (result.to == TFCL_TO_HOST && on_host[result.value->id])
      TFCL_PUSH(arena, plan->interpreted, i);
    else if (result.to == TFCL_TO_PARAM)
      result.value = full.params.at[result.param].value;
    else
      result.value = tfcl_splat(b, result.value->dtype, result.value->shape, (tfcl_scalar){0});
    b->graph.results.at[i] = result;
  }
  tfcl_builder kept = tfcl_new_builder(arena);
  kept.cse.arena = b->arena;
  tfcl_rewrite(&kept, &b->graph, NULL, unit);
  plan->graph = kept.graph;
}

static tfcl_status compile_unit(tfcl_unit *unit, tfcl_arena *arena, tfcl_plan *plan,
                                tfcl_listing *listing) {
  assign_results(unit, plan);
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    if (x->op != TFCL_CALL || !unit->info[i].live) continue;
    const tfcl_call_site *site = tfcl_call_site_of(unit, x);
    for (int c = 0; c < site->callee_count; c++)
      TFCL_RETURN_IF_ERROR(compile_unit(site->callees[c].unit, arena, plan, listing));
  }
  tfcl_find_predicates(unit);
  tfcl_choose_fusion_roots(unit);
  tfcl_fuse(unit);
  tfcl_order_fusions(unit);
  TFCL_RETURN_IF_ERROR(tfcl_assign_buffers(unit, arena, plan));
  return tfcl_emit_commands(unit, arena, plan, listing);
}

static bool has_regions(const tfcl_graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++)
    if (graph->nodes.at[i]->op == TFCL_WHILE || graph->nodes.at[i]->op == TFCL_CASE) return true;
  return false;
}

// Applies each rule in turn to the builder's graph. The list ends with null.
static tfcl_status apply(tfcl_builder *b, const tfcl_unit *unit, tfcl_rewrite_rule *const *rules) {
  for (; *rules && !b->error; rules++) {
    tfcl_graph graph = b->graph;
    *b = tfcl_new_builder(unit->arena);
    tfcl_rewrite(b, &graph, *rules, unit);
  }
  return tfcl_builder_status(b);
}

#define APPLY(b, unit, ...) \
  TFCL_RETURN_IF_ERROR(apply(b, unit, (tfcl_rewrite_rule *const[]){__VA_ARGS__, NULL}))

tfcl_status tfcl_compile(tfcl_arena *arena, tfcl_arena *scratch, const tfcl_graph *graph,
                         const tfcl_target *target, tfcl_shape_mode mode, tfcl_plan *plan,
                         tfcl_listing *listing) {
  tfcl_unit unit = {scratch, target, mode == TFCL_STATIC_SHAPES};
  TFCL_RETURN_IF_ERROR(tfcl_verify(scratch, graph));
  tfcl_builder b = {.graph = *graph};
  APPLY(&b, &unit, tfcl_simplify);
  // Pruning one loop may free values of an earlier one, which the next pruning finds.
  if (has_regions(&b.graph))
    APPLY(&b, &unit, tfcl_select_cheap_cases, tfcl_split_carried, tfcl_prune_loops,
          tfcl_distribute_loops, tfcl_prune_loops, tfcl_prune_loops, tfcl_simplify);
  tfcl_builder simplified = b;
  if (tfcl_fuse_attention(&b, &unit)) APPLY(&b, &unit, tfcl_simplify);
  APPLY(&b, &unit, tfcl_fit_blocks, tfcl_swap_transposed_dots, tfcl_fit_dots, tfcl_use_winograd,
        tfcl_pack_dots, tfcl_sort_scatters, tfcl_expand_sorts, tfcl_inline_random);
  *listing = (tfcl_listing){simplified.graph, .unsplit = b.graph};
  APPLY(&b, &unit, tfcl_split_reductions);
  *plan = (tfcl_plan){0};
  keep_host_graph(&unit, &simplified, arena, plan);
  unit.graph = b.graph;
  if (has_regions(&b.graph)) TFCL_RETURN_IF_ERROR(tfcl_outline(&unit, &b.graph, arena));
  return compile_unit(&unit, arena, plan, listing);
}
