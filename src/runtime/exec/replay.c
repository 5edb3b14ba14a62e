// replay.c: enqueues an executable's plan on its device, and collects the host results.
#include <string.h>

#include "base/system.h"
#include "ir/interpret.h"
#include "runtime/exec/candidates.h"
#include "runtime/exec/trace.h"

static char *address_of(const tfcl_bindings *bindings, tfcl_buffer_slice slice) {
  void *const *list = slice.kind == TFCL_IN_PARAM    ? bindings->params
                      : slice.kind == TFCL_IN_RESULT ? bindings->results
                                                     : bindings->blocks;
  return (char *)list[slice.index] + slice.offset;
}

static const void *source_of(const tfcl_bindings *bindings, const tfcl_transfer *upload) {
  return upload->data ? upload->data : bindings->params[upload->index];
}

static tfcl_status upload_staged(tfcl_arena *scratch, const tfcl_plan *plan,
                                 const tfcl_bindings *bindings) {
  char *staging = tfcl_arena_alloc(scratch, plan->staging_bytes, 1);
  for (int i = 0; i < plan->staged.count; i++) {
    const tfcl_transfer *t = &plan->staged.at[i];
    memcpy(staging + t->slice.offset, source_of(bindings, t), t->bytes);
  }
  return tfcl_upload(address_of(bindings, plan->staging_slice), staging, plan->staging_bytes);
}

static tfcl_status launch(tfcl_executable *executable, int index, const tfcl_bindings *bindings) {
  const tfcl_launch *l = &executable->plan.launches.at[index];
  void *operands[TFCL_MAX_OPERANDS];
  for (int i = 0; i < l->operands.count; i++) operands[i] = address_of(bindings, l->operands.at[i]);
  tfcl_kernel kernel = tfcl_kernel_on(executable->kernels[index], executable->device);
  return tfcl_enqueue(executable->device, kernel, l, operands);
}

tfcl_status tfcl_time_launch(tfcl_executable *executable, int index, const tfcl_bindings *bindings,
                             double *seconds) {
  TFCL_RETURN_IF_ERROR(tfcl_finish(executable->device));
  double start = tfcl_now();
  TFCL_RETURN_IF_ERROR(launch(executable, index, bindings));
  TFCL_RETURN_IF_ERROR(tfcl_finish(executable->device));
  *seconds = tfcl_now() - start;
  return TFCL_OK;
}

tfcl_status tfcl_replay(tfcl_executable *executable, const tfcl_bindings *bindings) {
  const tfcl_plan *plan = &executable->plan;
  for (int i = 0; i < plan->uploads.count; i++) {
    const tfcl_transfer *t = &plan->uploads.at[i];
    TFCL_RETURN_IF_ERROR(
        tfcl_upload(address_of(bindings, t->slice), source_of(bindings, t), t->bytes));
  }
  if (plan->staging_bytes) TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(upload_staged, plan, bindings));
  bool timed = tfcl_tracing();
  for (int i = 0, best; i < plan->launches.count; i += 1 + plan->launches.at[i].alternatives) {
    TFCL_RETURN_IF_ERROR(tfcl_best_candidate(executable, i, bindings, tfcl_time_launch, &best));
    double seconds = 0;
    TFCL_RETURN_IF_ERROR(timed ? tfcl_time_launch(executable, best, bindings, &seconds)
                               : launch(executable, best, bindings));
    if (timed) tfcl_trace_kernel(plan->launches.at[best].label, seconds);
  }
  for (int i = 0; i < plan->write_backs.count; i++) {
    const tfcl_transfer *t = &plan->write_backs.at[i];
    TFCL_RETURN_IF_ERROR(
        tfcl_copy(bindings->params[t->index], address_of(bindings, t->slice), t->bytes));
  }
  return TFCL_OK;
}

static tfcl_status interpret_results(tfcl_arena *scratch, const tfcl_plan *plan,
                                     const tfcl_bindings *bindings) {
  for (int i = 0; i < plan->interpreted.count; i++) {
    int result = plan->interpreted.at[i];
    tfcl_value x = plan->graph.results.at[result].value;
    if (tfcl_size(x))
      memcpy(bindings->results[result], tfcl_interpret(scratch, x, bindings->params),
             tfcl_bytes_of(x));
  }
  return TFCL_OK;
}

tfcl_status tfcl_collect(tfcl_executable *executable, const tfcl_bindings *bindings) {
  const tfcl_plan *plan = &executable->plan;
  if (plan->launches.count)
    TFCL_RETURN_IF_ERROR(tfcl_flush(executable->device, plan->launches.count));
  // A driver may finish compiling at a kernel's first launch, and crash if the process exits then.
  if ((executable->origins.built || executable->origins.loaded) &&
      !atomic_exchange(&executable->has_run, true))
    TFCL_RETURN_IF_ERROR(tfcl_finish(executable->device));
  for (int i = 0; i < plan->downloads.count; i++) {
    const tfcl_transfer *t = &plan->downloads.at[i];
    TFCL_RETURN_IF_ERROR(
        tfcl_download(bindings->results[t->index], address_of(bindings, t->slice), t->bytes));
  }
  return plan->interpreted.count ? TFCL_WITH_ARENA(interpret_results, plan, bindings) : TFCL_OK;
}
