// offload.c: gives each tensor of a run a copy on the executable's own device.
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
  const tfcl_bindings *given;
  void **params, **results, **blocks;
} visit;

static tfcl_status copy_over(const visit *v) {
  tfcl_device *device = v->executable->device;
  const tfcl_plan *plan = &v->executable->plan;
  for (int i = 0; i < plan->graph.params.count; i++) {
    const tfcl_param *param = &plan->graph.params.at[i];
    if (param->on_host) v->params[i] = v->given->params[i];
    if (param->on_host || !v->given->params[i]) continue;
    TFCL_RETURN_IF_ERROR(tfcl_alloc(device, tfcl_bytes_of(param->value), &v->params[i]));
    TFCL_RETURN_IF_ERROR(tfcl_copy(v->params[i], v->given->params[i], tfcl_bytes_of(param->value)));
  }
  for (int i = 0; i < plan->graph.results.count; i++) {
    const tfcl_result *result = &plan->graph.results.at[i];
    if (result->to == TFCL_TO_HOST) v->results[i] = v->given->results[i];
    if (result->to == TFCL_TO_DEVICE)
      TFCL_RETURN_IF_ERROR(tfcl_alloc(device, tfcl_bytes_of(result->value), &v->results[i]));
  }
  for (int i = 0; i < plan->blocks.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_alloc(device, plan->blocks.at[i], &v->blocks[i]));
  return TFCL_OK;
}

static tfcl_status copy_back(const visit *v) {
  const tfcl_graph *graph = &v->executable->plan.graph;
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    int64_t bytes = tfcl_bytes_of(result->value);
    if (result->to == TFCL_TO_DEVICE)
      TFCL_RETURN_IF_ERROR(tfcl_copy(v->given->results[i], v->results[i], bytes));
    if (result->to == TFCL_TO_PARAM)
      TFCL_RETURN_IF_ERROR(
          tfcl_copy(v->given->params[result->param], v->params[result->param], bytes));
  }
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *scratch, void *context) {
  visit *v = context;
  const tfcl_plan *plan = &v->executable->plan;
  v->params = TFCL_NEW(scratch, void *, plan->graph.params.count);
  v->results = TFCL_NEW(scratch, void *, plan->graph.results.count);
  v->blocks = TFCL_NEW(scratch, void *, plan->blocks.count);
  tfcl_bindings own = {v->params, v->results, v->blocks};
  tfcl_status status = TFCL_OK;
  TFCL_TRY(copy_over(v));
  TFCL_TRY(tfcl_replay(v->executable, &own));
  TFCL_TRY(tfcl_collect(v->executable, &own));
  TFCL_TRY(copy_back(v));
done:
  for (int i = 0; i < plan->graph.params.count; i++)
    if (!plan->graph.params.at[i].on_host) tfcl_free(v->params[i]);
  for (int i = 0; i < plan->graph.results.count; i++)
    if (plan->graph.results.at[i].to == TFCL_TO_DEVICE) tfcl_free(v->results[i]);
  for (int i = 0; i < plan->blocks.count; i++) tfcl_free(v->blocks[i]);
  return status;
}

tfcl_status tfcl_run_offloaded(tfcl_executable *executable, const tfcl_bindings *bindings) {
  return tfcl_with_arena(run, &(visit){executable, bindings});
}
