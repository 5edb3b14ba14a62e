// offload.c: runs an executable on tensors that are on another device. TensorFlow has one kernel
// registry for all OpenCL devices, so it also places float64 ops on one that lacks the type.
#include "runtime/exec/executable.h"

static tfcl_status copy_in(const tfcl_executable *e, const tfcl_bindings *caller, void **params,
                           void **results, void **blocks) {
  const tfcl_plan *plan = &e->plan;
  for (int i = 0; i < plan->graph.params.count; i++) {
    int64_t bytes = tfcl_bytes_of(plan->graph.params.at[i].value);
    if (plan->graph.params.at[i].on_host) params[i] = caller->params[i];
    if (params[i] || !caller->params[i]) continue;
    TFCL_RETURN_IF_ERROR(tfcl_alloc(e->device, bytes, &params[i]));
    TFCL_RETURN_IF_ERROR(tfcl_copy(params[i], caller->params[i], bytes));
  }
  for (int i = 0; i < plan->graph.results.count; i++) {
    const tfcl_result *result = &plan->graph.results.at[i];
    if (result->to == TFCL_TO_HOST) results[i] = caller->results[i];
    if (result->to == TFCL_TO_DEVICE)
      TFCL_RETURN_IF_ERROR(tfcl_alloc(e->device, tfcl_bytes_of(result->value), &results[i]));
  }
  for (int i = 0; i < plan->blocks.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_alloc(e->device, plan->blocks.at[i], &blocks[i]));
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *scratch, tfcl_executable *e, const tfcl_bindings *caller) {
  const tfcl_graph *graph = &e->plan.graph;
  void **params = TFCL_NEW(scratch, void *, graph->params.count);
  void **results = TFCL_NEW(scratch, void *, graph->results.count);
  void **blocks = TFCL_NEW(scratch, void *, e->plan.blocks.count);
  tfcl_bindings local = {params, results, blocks};
  tfcl_status status = TFCL_OK;
  TFCL_TRY(copy_in(e, caller, params, results, blocks));
  TFCL_TRY(tfcl_replay(e, &local));
  TFCL_TRY(tfcl_collect(e, &local));
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *r = &graph->results.at[i];
    int64_t bytes = tfcl_bytes_of(r->value);
    if (r->to == TFCL_TO_DEVICE) TFCL_TRY(tfcl_copy(caller->results[i], results[i], bytes));
    if (r->to == TFCL_TO_PARAM)
      TFCL_TRY(tfcl_copy(caller->params[r->param], params[r->param], bytes));
  }
done:
  for (int i = 0; i < graph->params.count; i++)
    if (!graph->params.at[i].on_host) tfcl_free(params[i]);
  for (int i = 0; i < graph->results.count; i++)
    if (graph->results.at[i].to == TFCL_TO_DEVICE) tfcl_free(results[i]);
  for (int i = 0; i < e->plan.blocks.count; i++) tfcl_free(blocks[i]);
  return status;
}

tfcl_status tfcl_run(tfcl_executable *executable, const tfcl_bindings *bindings) {
  return executable->offloaded ? TFCL_WITH_ARENA(run, executable->offloaded, bindings)
                               : tfcl_replay(executable, bindings);
}
