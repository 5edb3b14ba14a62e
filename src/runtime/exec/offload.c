// offload.c: copies a run's tensors to the executable's device, and its results back.
#include "runtime/exec/offload.h"

tfcl_device *tfcl_device_with_float64(void) {
  tfcl_device *devices;
  int count;
  tfcl_list_devices(&devices, &count);
  for (int i = 0; i < count; i++)
    if (devices[i].has_float64) return &devices[i];
  return NULL;
}

typedef struct {
  tfcl_executable *executable;
  const tfcl_bindings *caller;
  void **params, **results, **blocks;
} offloaded_run;

static tfcl_status copy_in(const offloaded_run *r) {
  tfcl_device *device = r->executable->device;
  const tfcl_plan *plan = &r->executable->plan;
  for (int i = 0; i < plan->graph.params.count; i++) {
    const tfcl_param *param = &plan->graph.params.at[i];
    if (param->on_host) r->params[i] = r->caller->params[i];
    if (param->on_host || !r->caller->params[i]) continue;
    TFCL_RETURN_IF_ERROR(tfcl_alloc(device, tfcl_bytes_of(param->value), &r->params[i]));
    TFCL_RETURN_IF_ERROR(
        tfcl_copy(r->params[i], r->caller->params[i], tfcl_bytes_of(param->value)));
  }
  for (int i = 0; i < plan->graph.results.count; i++) {
    const tfcl_result *result = &plan->graph.results.at[i];
    if (result->to == TFCL_TO_HOST) r->results[i] = r->caller->results[i];
    if (result->to == TFCL_TO_DEVICE)
      TFCL_RETURN_IF_ERROR(tfcl_alloc(device, tfcl_bytes_of(result->value), &r->results[i]));
  }
  for (int i = 0; i < plan->blocks.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_alloc(device, plan->blocks.at[i], &r->blocks[i]));
  return TFCL_OK;
}

static tfcl_status copy_out(const offloaded_run *r) {
  const tfcl_graph *graph = &r->executable->plan.graph;
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    int64_t bytes = tfcl_bytes_of(result->value);
    if (result->to == TFCL_TO_DEVICE)
      TFCL_RETURN_IF_ERROR(tfcl_copy(r->caller->results[i], r->results[i], bytes));
    if (result->to == TFCL_TO_PARAM)
      TFCL_RETURN_IF_ERROR(
          tfcl_copy(r->caller->params[result->param], r->params[result->param], bytes));
  }
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *scratch, void *context) {
  offloaded_run *r = context;
  const tfcl_plan *plan = &r->executable->plan;
  r->params = TFCL_NEW(scratch, void *, plan->graph.params.count);
  r->results = TFCL_NEW(scratch, void *, plan->graph.results.count);
  r->blocks = TFCL_NEW(scratch, void *, plan->blocks.count);
  tfcl_bindings local = {r->params, r->results, r->blocks};
  tfcl_status status = TFCL_OK;
  TFCL_TRY(copy_in(r));
  TFCL_TRY(tfcl_replay(r->executable, &local));
  TFCL_TRY(tfcl_collect(r->executable, &local));
  TFCL_TRY(copy_out(r));
done:
  for (int i = 0; i < plan->graph.params.count; i++)
    if (!plan->graph.params.at[i].on_host) tfcl_free(r->params[i]);
  for (int i = 0; i < plan->graph.results.count; i++)
    if (plan->graph.results.at[i].to == TFCL_TO_DEVICE) tfcl_free(r->results[i]);
  for (int i = 0; i < plan->blocks.count; i++) tfcl_free(r->blocks[i]);
  return status;
}

tfcl_status tfcl_run_offloaded(tfcl_executable *executable, const tfcl_bindings *bindings) {
  return tfcl_with_arena(run, &(offloaded_run){executable, bindings});
}
