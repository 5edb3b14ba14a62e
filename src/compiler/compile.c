// compile.c: runs the passes, and decides which results the host computes.
#include "compiler/compile.h"

#include "compiler/fusion/fusion.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/schedule.h"
#include "ir/interpret.h"

// Adds a second node with the value of `x`, bypassing the builder's deduplication.
static tfcl_value add_copy(tfcl_unit *unit, tfcl_value x) {
  tfcl_node copy = {TFCL_RESHAPE, x->dtype, x->shape, .in = {x}, .id = unit->graph.nodes.count};
  TFCL_PUSH(unit->arena, unit->graph.nodes, tfcl_arena_copy(unit->arena, &copy, sizeof copy));
  TFCL_PUSH(unit->arena, unit->graph.origins, "copy");
  return unit->graph.nodes.at[copy.id];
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
    if (unchanged || !tfcl_size(x) || tfcl_ints_find(&plan->interpreted, i) >= 0) continue;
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

tfcl_status tfcl_compile(tfcl_arena *arena, tfcl_arena *scratch, const tfcl_graph *graph,
                         const tfcl_target *target, tfcl_shape_mode mode, tfcl_plan *plan,
                         tfcl_listing *listing) {
  tfcl_unit unit = {
      .arena = scratch, .target = target, .static_shapes = mode == TFCL_STATIC_SHAPES};
  tfcl_rewrite_rule *const rules[] = {tfcl_simplify,      tfcl_fit_dots,     tfcl_use_winograd,
                                      tfcl_sort_scatters, tfcl_expand_sorts, tfcl_split_reductions};
  tfcl_builder stages[TFCL_COUNT(rules)];
  TFCL_RETURN_IF_ERROR(tfcl_verify(scratch, graph));
  for (size_t i = 0; i < TFCL_COUNT(rules); graph = &stages[i++].graph) {
    stages[i] = tfcl_new_builder(scratch);
    tfcl_rewrite(&stages[i], graph, rules[i], &unit);
    TFCL_RETURN_IF_ERROR(tfcl_builder_status(&stages[i]));
  }
  unit.graph = *graph;
  *listing = (tfcl_listing){stages[0].graph, .unsplit = stages[TFCL_COUNT(rules) - 2].graph};
  *plan = (tfcl_plan){0};
  keep_host_graph(&unit, &stages[0], arena, plan);

  assign_results(&unit, plan);
  tfcl_find_predicates(&unit);
  tfcl_choose_fusion_roots(&unit);
  tfcl_fuse(&unit);
  tfcl_order_fusions(&unit);
  TFCL_RETURN_IF_ERROR(tfcl_assign_buffers(&unit, arena, plan));
  tfcl_emitted_list kernels = {0};
  for (int i = 0; i < unit.fusions.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_emit_fusion(&unit, &unit.fusions.at[i], &kernels));
  for (int first = 0, count; first < kernels.count; first += count) {
    count = tfcl_fuse_horizontally(&unit, &kernels, first);
    tfcl_add_launch(&unit, &kernels.at[first], count, arena, plan, listing);
  }
  return TFCL_OK;
}
