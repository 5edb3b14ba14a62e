// background.c: the list of unbuilt executables, and the thread that empties it. That thread is
// only ever ahead of need: whoever waits for a kernel builds what is still missing.
#include "runtime/exec/background.h"

#include "base/log.h"
#include "base/progress.h"
#include "base/system.h"
#include "base/threads.h"

static struct {
  tfcl_mutex lock;
  tfcl_cond thread_ended;
  tfcl_executable *unbuilt;  // A list through `next_unbuilt`, of references.
  bool has_thread;
  atomic_bool allowed;
} state;

// Removes from the list all that are on the device of the first. The caller holds the lock.
static tfcl_executable *take_batch(void) {
  tfcl_executable *batch = NULL;
  for (tfcl_executable **link = &state.unbuilt, *e; (e = *link);) {
    if (batch && e->device != batch->device)
      link = &e->next_unbuilt;
    else
      *link = e->next_unbuilt, e->next_unbuilt = batch, batch = e;
  }
  return batch;
}

static tfcl_status build_together(tfcl_arena *scratch, const tfcl_executable *batch) {
  TFCL_LIST(tfcl_kernel_source) sources = {0};
  TFCL_LIST(tfcl_shared_kernel *) kernels = {0};
  for (const tfcl_executable *e = batch; e; e = e->next_unbuilt)
    for (int i = 0; i < e->plan.launches.count; i++)
      TFCL_PUSH(scratch, sources, e->sources[i]), TFCL_PUSH(scratch, kernels, e->kernels[i]);
  double start = tfcl_now();
  tfcl_kernel_origins origins = {0};
  TFCL_RETURN_IF_ERROR(
      tfcl_make_ready(batch->device, sources.at, sources.count, kernels.at, &origins));
  if (origins.built || origins.loaded)
    tfcl_log(TFCL_LOG_COMPILES, "eager ops' kernels: %d built and %d loaded, in %.2f s",
             origins.built, origins.loaded, tfcl_now() - start);
  return TFCL_OK;
}

// Another kernel may be what failed, so an executable's fault is found when it is awaited alone.
static void build_batch(tfcl_executable *batch) {
  tfcl_status_free(TFCL_WITH_ARENA(build_together, batch));
  for (tfcl_executable *next; batch; batch = next) {
    next = batch->next_unbuilt;
    if (tfcl_can_launch(batch)) batch->unbuilt = false;
    tfcl_release(batch);
  }
}

static void run_thread(void) {
  tfcl_lock(&state.lock);
  for (tfcl_executable *batch; (batch = take_batch());) {
    tfcl_unlock(&state.lock);
    build_batch(batch);
    tfcl_lock(&state.lock);
  }
  state.has_thread = false;
  tfcl_notify_all(&state.thread_ended);
  tfcl_unlock(&state.lock);
}

void tfcl_build_in_background(tfcl_executable *executable) {
  tfcl_lock(&state.lock);
  executable->next_unbuilt = state.unbuilt, state.unbuilt = tfcl_retain(executable);
  if (state.allowed && !state.has_thread) state.has_thread = tfcl_start_thread(run_thread);
  tfcl_unlock(&state.lock);
}

void tfcl_allow_background_builds(bool allowed) {
  state.allowed = allowed;
  if (allowed || tfcl_is_forked()) return;
  tfcl_lock(&state.lock);
  tfcl_set_interrupted(true);
  while (state.has_thread) tfcl_wait(&state.thread_ended, &state.lock);
  tfcl_set_interrupted(false);
  tfcl_unlock(&state.lock);
}

bool tfcl_builds_in_background(void) { return state.allowed; }

tfcl_status tfcl_await_kernels(tfcl_executable *e) {
  if (!e->unbuilt || e->fault) return TFCL_OK;
  tfcl_watch_for_interrupts();
  tfcl_count_waiters(1);
  tfcl_lock(&state.lock);
  tfcl_executable *batch = take_batch();
  tfcl_unlock(&state.lock);
  if (batch) build_batch(batch);
  tfcl_status status = tfcl_make_ready(e->device, e->sources, e->plan.launches.count, e->kernels,
                                       &(tfcl_kernel_origins){0});
  tfcl_count_waiters(-1);
  if (status && status->code == TFCL_CANCELLED) return status;
  e->unbuilt = !tfcl_can_launch(e);
  e->fault = e->unbuilt;
  if (e->fault && atomic_exchange(&state.allowed, false)) {
    tfcl_warn("eager ops now wait for their kernels, and those queued so far may be slow: %s",
              status ? status->message : "a kernel's work-groups are too large");
  }
  tfcl_status_free(status);
  return TFCL_OK;
}
