// staging.c: runs an executable on copies of the tensors that its kernels cannot reach. Those are
// on another device, since TensorFlow also places float64 ops on one that lacks the type; or they
// are slices that are not aligned as the gpu schedule's vectors need.
#include "runtime/exec/executable.h"

typedef struct {
  tfcl_executable *executable;
  bool offloaded;
  TFCL_LIST(void *) copies;
} staging;

// No vector is read from a single element, such as an assertion's flag.
static bool is_misaligned(const void *address, tfcl_value x) {
  return (uintptr_t)address % TFCL_OPERAND_ALIGNMENT && tfcl_size(x) > 1;
}

// Replaces `*address` by new memory, if the kernels cannot use it.
static tfcl_status stage(staging *s, bool misaligned, int64_t bytes, void **address) {
  if (!s->offloaded && !misaligned) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_alloc(s->executable->device, bytes, address));
  s->copies.at[s->copies.count++] = *address;
  return TFCL_OK;
}

static tfcl_status copy_unless_same(void *destination, const void *source, tfcl_value x) {
  return destination == source ? TFCL_OK : tfcl_copy(destination, source, tfcl_bytes_of(x));
}

static tfcl_status run_staged(tfcl_arena *scratch, staging *s, const tfcl_bindings *caller) {
  const tfcl_plan *plan = &s->executable->plan;
  const tfcl_graph *graph = &plan->graph;
  void **params = tfcl_arena_copy(scratch, caller->params, graph->params.count * sizeof *params);
  void **results =
      tfcl_arena_copy(scratch, caller->results, graph->results.count * sizeof *results);
  void **blocks = TFCL_NEW(scratch, void *, plan->blocks.count);
  s->copies.at =
      TFCL_NEW(scratch, void *, graph->params.count + graph->results.count + plan->blocks.count);
  tfcl_status status = TFCL_OK;
  for (int i = 0; i < graph->params.count; i++) {
    if (graph->params.at[i].on_host || !params[i]) continue;
    tfcl_value x = graph->params.at[i].value;
    TFCL_TRY(stage(s, is_misaligned(params[i], x), tfcl_bytes_of(x), &params[i]));
    TFCL_TRY(copy_unless_same(params[i], caller->params[i], x));
  }
  for (int i = 0; i < graph->results.count; i++) {
    tfcl_value x = graph->results.at[i].value;
    if (graph->results.at[i].to == TFCL_TO_DEVICE)
      TFCL_TRY(stage(s, is_misaligned(results[i], x), tfcl_bytes_of(x), &results[i]));
  }
  for (int i = 0; i < plan->blocks.count; i++) {
    blocks[i] = s->offloaded ? NULL : caller->blocks[i];
    TFCL_TRY(stage(s, false, plan->blocks.at[i], &blocks[i]));
  }
  TFCL_TRY(tfcl_replay(s->executable, &(tfcl_bindings){params, results, blocks}));
  if (s->offloaded)
    TFCL_TRY(tfcl_collect(s->executable, &(tfcl_bindings){params, results, blocks}, NULL));
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *r = &graph->results.at[i];
    if (r->to == TFCL_TO_DEVICE)
      TFCL_TRY(copy_unless_same(caller->results[i], results[i], r->value));
    if (r->to == TFCL_TO_PARAM)
      TFCL_TRY(copy_unless_same(caller->params[r->param], params[r->param], r->value));
  }
done:
  for (int i = 0; i < s->copies.count; i++) tfcl_free(s->copies.at[i]);
  return status;
}

static bool has_misaligned_tensor(const tfcl_graph *graph, const tfcl_bindings *bindings) {
  for (int i = 0; i < graph->params.count; i++)
    if (!graph->params.at[i].on_host &&
        is_misaligned(bindings->params[i], graph->params.at[i].value))
      return true;
  for (int i = 0; i < graph->results.count; i++)
    if (graph->results.at[i].to == TFCL_TO_DEVICE &&
        is_misaligned(bindings->results[i], graph->results.at[i].value))
      return true;
  return false;
}

tfcl_status tfcl_run(tfcl_executable *e, const tfcl_bindings *bindings) {
  if (!e->offloaded &&
      (tfcl_on_cpu(&e->device->target) || !has_misaligned_tensor(&e->plan.graph, bindings)))
    return tfcl_replay(e, bindings);
  return TFCL_WITH_ARENA(run_staged, &(staging){e->offloaded ? e->offloaded : e, e->offloaded},
                         bindings);
}
