// submit.c: a deferred run keeps its device addresses, and copies of its host parameters. Its
// memory may be reused meanwhile, since all later work stays behind it.
#include "runtime/exec/submit.h"

#include <stdlib.h>

#include "device/deferred.h"
#include "ir/interpret.h"
#include "runtime/exec/background.h"
#include "runtime/exec/trace.h"

typedef struct {
  tfcl_deferred work;
  tfcl_executable *executable;
  tfcl_bindings bindings;
  tfcl_arena arena;
} deferred_run;

// The op has long returned, so its results must come from somewhere although a kernel is unusable.
static tfcl_status interpret(tfcl_arena *scratch, const deferred_run *run) {
  const tfcl_graph *graph = &run->executable->graph;
  void **params = TFCL_NEW(scratch, void *, graph->params.count);
  for (int i = 0; i < graph->params.count; i++) {
    int64_t bytes = tfcl_bytes_of(graph->params.at[i].value);
    params[i] = run->bindings.params[i];
    if (graph->params.at[i].on_host) continue;
    params[i] = tfcl_arena_alloc(scratch, bytes, 1);
    TFCL_RETURN_IF_ERROR(tfcl_download(params[i], run->bindings.params[i], bytes));
  }
  const void **values = tfcl_interpret_results(scratch, graph, params);
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *r = &graph->results.at[i];
    if (r->to != TFCL_TO_HOST)
      TFCL_RETURN_IF_ERROR(tfcl_upload(tfcl_result_address(graph, i, &run->bindings), values[i],
                                       tfcl_bytes_of(r->value)));
  }
  return TFCL_OK;
}

static tfcl_status enqueue(tfcl_deferred *work) {
  deferred_run *run = (deferred_run *)work;
  tfcl_executable *e = run->executable;
  TFCL_RETURN_IF_ERROR(tfcl_await_kernels(e));
  if (e->fault) return TFCL_WITH_ARENA(interpret, run);
  TFCL_RETURN_IF_ERROR(tfcl_run(e, &run->bindings));
  return tfcl_end_run(e);
}

static bool would_wait(const tfcl_deferred *work) {
  return ((const deferred_run *)work)->executable->unbuilt;
}

static void destroy(tfcl_deferred *work) {
  deferred_run *run = (deferred_run *)work;
  tfcl_release(run->executable);
  tfcl_arena_release(&run->arena);
  free(run);
}

static tfcl_status copy_bindings(tfcl_arena *scratch, deferred_run *run,
                                 const tfcl_bindings *from) {
  const tfcl_plan *plan = &run->executable->plan;
  const tfcl_graph *graph = &plan->graph;
  tfcl_arena *arena = &run->arena;
  void **params = tfcl_arena_copy(arena, from->params, graph->params.count * sizeof(void *));
  for (int i = 0; i < graph->params.count; i++)
    if (graph->params.at[i].on_host)
      params[i] = tfcl_arena_copy(arena, params[i], tfcl_bytes_of(graph->params.at[i].value));
  run->bindings = (tfcl_bindings){
      params, tfcl_arena_copy(arena, from->results, graph->results.count * sizeof(void *)),
      tfcl_arena_copy(arena, from->blocks, plan->blocks.count * sizeof(void *))};
  run->work.bytes = (int64_t)(sizeof *run + tfcl_arena_bytes(arena));
  (void)scratch;
  return TFCL_OK;
}

tfcl_status tfcl_submit(tfcl_executable *e, const tfcl_bindings *bindings) {
  if (!e->deferrable || !(tfcl_must_defer(e->device) || e->unbuilt)) return tfcl_run(e, bindings);
  deferred_run *run = malloc(sizeof *run);
  if (!run) return tfcl_out_of_memory();
  *run = (deferred_run){{enqueue, would_wait, destroy}, tfcl_retain(e)};
  tfcl_status status = TFCL_WITH_ARENA(copy_bindings, run, bindings);
  if (status != TFCL_OK) {
    destroy(&run->work);
    return status;
  }
  tfcl_note_results(&e->plan.graph, bindings);
  TFCL_RETURN_IF_ERROR(tfcl_defer(e->device, &run->work));
  return tfcl_tracing() ? tfcl_enqueue_deferred(e->device) : TFCL_OK;
}
