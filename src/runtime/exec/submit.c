// submit.c: a deferred run keeps its device addresses, and copies of its host parameters. Its
// memory may be reused meanwhile, since all later work stays behind it.
//
// The interpreter also predicts a small run's integer results, such as a seed, so that an op which
// gives them to the host need not wait for any build.
#include "runtime/exec/submit.h"

#include <stdlib.h>

#include "device/deferred.h"
#include "ir/interpret.h"
#include "runtime/exec/background.h"
#include "runtime/exec/failures.h"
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
  const tfcl_write *writes = run->work.writes.at;
  for (int i = 0; i < graph->results.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_upload(writes[i].address, values[i], writes[i].bytes));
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

static void copy_bindings(deferred_run *run, const tfcl_bindings *from) {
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
}

// One per result. It is empty if no kernel computes that.
static void list_writes(deferred_run *run) {
  const tfcl_plan *plan = &run->executable->plan;
  for (int i = 0; i < plan->graph.results.count; i++) {
    const tfcl_result *r = &plan->graph.results.at[i];
    tfcl_write write = {0};
    if (r->to != TFCL_TO_HOST)
      write = (tfcl_write){tfcl_result_address(&plan->graph, i, &run->bindings),
                           tfcl_bytes_of(r->value)};
    TFCL_PUSH(&run->arena, run->work.writes, write);
  }
  for (int i = 0; i < plan->downloads.count; i++) {
    const tfcl_transfer *t = &plan->downloads.at[i];
    run->work.writes.at[t->index] =
        (tfcl_write){tfcl_slice_address(&run->bindings, t->slice), t->bytes};
  }
}

// Nothing is predicted from a value whose assertion has failed, or may have.
static tfcl_status predict(tfcl_arena *scratch, deferred_run *run) {
  const tfcl_executable *e = run->executable;
  const tfcl_graph *graph = &e->graph;
  void **params = TFCL_NEW(scratch, void *, graph->params.count);
  for (int i = 0; i < graph->params.count; i++) {
    const void *address = params[i] = run->bindings.params[i];
    int64_t bytes = tfcl_bytes_of(graph->params.at[i].value);
    if (graph->params.at[i].on_host) continue;
    params[i] = TFCL_NEW(scratch, int64_t, tfcl_ceil_div(bytes, sizeof(int64_t)));
    if (i == e->reporting.device_param) continue;
    tfcl_last_write last = tfcl_find_last_write(e->device, params[i], address, bytes);
    if (last == TFCL_KNOWN_WRITE) continue;
    if (last == TFCL_UNKNOWN_WRITE || tfcl_flags_of(address, bytes)) return TFCL_OK;
    TFCL_RETURN_IF_ERROR(tfcl_download_now(params[i], address, bytes));
  }
  const void **values = tfcl_interpret_results(scratch, graph, params);
  int count = graph->results.count;
  if (e->reporting.device_param >= 0 && *(const int64_t *)values[count - 1]) return TFCL_OK;
  for (tfcl_write *w = run->work.writes.at; w < run->work.writes.at + count; w++)
    w->data = tfcl_arena_copy(&run->arena, *values++, w->bytes);
  return TFCL_OK;
}

static tfcl_status prepare(tfcl_arena *scratch, deferred_run *run, const tfcl_bindings *bindings) {
  copy_bindings(run, bindings);
  list_writes(run);
  if (run->executable->predictable) TFCL_RETURN_IF_ERROR(predict(scratch, run));
  run->work.bytes = (int64_t)(sizeof *run + tfcl_arena_bytes(&run->arena));
  return TFCL_OK;
}

tfcl_status tfcl_submit(tfcl_executable *e, const tfcl_bindings *bindings) {
  if (!e->deferrable || !(tfcl_must_defer(e->device) || e->unbuilt)) return tfcl_run(e, bindings);
  deferred_run *run = malloc(sizeof *run);
  if (!run) return tfcl_out_of_memory();
  *run = (deferred_run){{enqueue, would_wait, destroy}, tfcl_retain(e)};
  tfcl_status status = TFCL_WITH_ARENA(prepare, run, bindings);
  if (status != TFCL_OK) {
    destroy(&run->work);
    return status;
  }
  tfcl_note_results(&e->plan.graph, bindings);
  TFCL_RETURN_IF_ERROR(tfcl_defer(e->device, &run->work));
  return tfcl_tracing() ? tfcl_enqueue_deferred(e->device) : TFCL_OK;
}
