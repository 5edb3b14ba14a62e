// replay.c: enqueues an executable's plan on its device, and collects the host results.
#include <string.h>

#include "base/progress.h"
#include "base/system.h"
#include "device/deferred.h"
#include "ir/control.h"
#include "ir/interpret.h"
#include "runtime/exec/candidates.h"
#include "runtime/exec/trace.h"

enum { COMMANDS_PER_FLUSH = 32, ITERATIONS_PER_WATCH = 256, MAX_PERSISTENT_COST = 50000000 };

// After Ctrl-C a loop has this long to end by itself, so that a training step is not cut in half.
static const double GRACE_SECONDS = 1;

typedef struct {
  tfcl_executable *executable;
  const tfcl_bindings *outermost;
  int64_t counters[TFCL_MAX_LOOP_DEPTH];
  int depth, unflushed;
  int64_t iterations;  // Of all loops.
  double interrupted_at;
} replay;

void *tfcl_slice_address(const tfcl_bindings *bindings, tfcl_buffer_slice slice) {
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
  return tfcl_upload(tfcl_slice_address(bindings, plan->staging_slice), staging,
                     plan->staging_bytes);
}

static tfcl_status launch(tfcl_executable *executable, int index, const tfcl_bindings *bindings) {
  tfcl_launch repeated = executable->plan.launches.at[index], *l = &repeated;
  if (bindings->iterations > 1) {
    l->iterations = bindings->iterations;
    l->cost *= l->iterations, l->fused_kernels *= (int)l->iterations;
    if (l->grid.items[0] > 1) l->grid.items[0] *= l->iterations;
  }
  void *operands[TFCL_MAX_OPERANDS];
  for (int i = 0; i < l->operands.count; i++)
    operands[i] = tfcl_slice_address(bindings, l->operands.at[i]);
  tfcl_kernel kernel = tfcl_kernel_on(executable->kernels[index], executable->device);
  return tfcl_enqueue(executable->device, kernel, l, operands, bindings->counter);
}

static tfcl_status time_launch(tfcl_executable *executable, int index,
                               const tfcl_bindings *bindings, double *seconds) {
  TFCL_RETURN_IF_ERROR(tfcl_finish(executable->device));
  double start = tfcl_now();
  TFCL_RETURN_IF_ERROR(launch(executable, index, bindings));
  TFCL_RETURN_IF_ERROR(tfcl_finish(executable->device));
  *seconds = tfcl_now() - start;
  return TFCL_OK;
}

static tfcl_status run_launch(const replay *r, int first, const tfcl_bindings *bindings) {
  tfcl_executable *executable = r->executable;
  int best;
  TFCL_RETURN_IF_ERROR(tfcl_best_candidate(executable, first, bindings, time_launch, &best));
  if (!tfcl_tracing() && !r->outermost->seconds) return launch(executable, best, bindings);
  double seconds = 0;
  TFCL_RETURN_IF_ERROR(time_launch(executable, best, bindings, &seconds));
  if (r->outermost->seconds) r->outermost->seconds[best] += seconds;
  if (tfcl_tracing())
    tfcl_trace_kernel(&executable->plan.launches.at[best], executable->device->found_index,
                      seconds);
  return TFCL_OK;
}

static tfcl_status run_commands(replay *r, const tfcl_commands *commands,
                                const tfcl_bindings *bindings);

// Reads a loop's limit or a branch's condition.
static tfcl_status read_selector(tfcl_arena *scratch, replay *r, const tfcl_control *control,
                                 const tfcl_bindings *bindings, void *value, int bytes) {
  if (!control->on_host)
    return tfcl_download(value, tfcl_slice_address(bindings, control->on_device), bytes);
  int count = r->executable->plan.graph.params.count;
  void **params = TFCL_NEW(scratch, void *, count + TFCL_MAX_LOOP_DEPTH);
  for (int i = 0; i < count; i++) params[i] = r->outermost->params[i];
  for (int d = 0; d < r->depth; d++) params[count + d] = &r->counters[d];
  memcpy(value, tfcl_interpret(scratch, control->on_host, params), bytes);
  return TFCL_OK;
}

// A region's parameters and blocks, some of which trade places after each run of it.
typedef struct {
  const tfcl_region_plan *plan;
  void **params, **blocks;
} bound_region;

static bound_region bind(tfcl_arena *scratch, const tfcl_region_plan *plan,
                         const tfcl_bindings *outer) {
  bound_region region = {plan, TFCL_NEW(scratch, void *, plan->params.count),
                         TFCL_NEW(scratch, void *, plan->blocks.count)};
  for (int i = 0; i < plan->params.count; i++)
    region.params[i] = tfcl_slice_address(outer, plan->params.at[i]);
  for (int i = 0; i < plan->blocks.count; i++)
    region.blocks[i] = tfcl_slice_address(outer, plan->blocks.at[i]);
  return region;
}

static tfcl_status run_region(replay *r, const bound_region *region, int64_t counter,
                              int64_t iterations) {
  TFCL_RETURN_IF_ERROR(
      run_commands(r, &region->plan->commands,
                   &(tfcl_bindings){region->params, NULL, region->blocks, counter, iterations}));
  for (int i = 0; i < region->plan->swaps.count; i++) {
    const tfcl_swap *swap = &region->plan->swaps.at[i];
    void *next = region->blocks[swap->block];
    region->blocks[swap->block] = region->params[swap->param];
    region->params[swap->param] = next;
  }
  return TFCL_OK;
}

// After an odd number of swaps, the final values are in the blocks.
static tfcl_status unbind(const bound_region *region, const tfcl_bindings *outer) {
  for (int i = 0; i < region->plan->swaps.count; i++) {
    const tfcl_swap *swap = &region->plan->swaps.at[i];
    TFCL_RETURN_IF_ERROR(tfcl_copy(tfcl_slice_address(outer, region->plan->params.at[swap->param]),
                                   region->params[swap->param], swap->bytes));
  }
  return TFCL_OK;
}

// Keeps the device fed and the queue short, and ends the run on Ctrl-C.
static tfcl_status end_iterations(replay *r, int64_t count) {
  if ((r->iterations += count) % ITERATIONS_PER_WATCH < count) tfcl_watch_for_interrupts();
  if (!tfcl_is_interrupted())
    r->interrupted_at = 0;
  else if (r->interrupted_at == 0)
    r->interrupted_at = tfcl_now();
  else if (tfcl_now() - r->interrupted_at > GRACE_SECONDS)
    return tfcl_error(TFCL_CANCELLED, "a loop was interrupted");
  if (r->unflushed < COMMANDS_PER_FLUSH) return TFCL_OK;
  r->unflushed = 0;
  return tfcl_flush(r->executable->device, COMMANDS_PER_FLUSH);
}

// How many iterations one launch may run: several if the body is a persistent kernel that needs
// nothing of the host between them.
static int64_t iterations_at_once(const replay *r, const tfcl_control *control) {
  const tfcl_region_plan *body = &control->regions[0];
  if (control->has_condition || body->swaps.count || body->commands.count != 1 ||
      body->commands.at->kind != TFCL_LAUNCH || tfcl_tracing() || r->outermost->seconds)
    return 1;
  const tfcl_launch *l = &r->executable->plan.launches.at[body->commands.at->launch];
  return l->iterations ? tfcl_clamp(MAX_PERSISTENT_COST / (l->cost + 1), 1, ITERATIONS_PER_WATCH)
                       : 1;
}

static tfcl_status run_loop(tfcl_arena *scratch, replay *r, const tfcl_control *control,
                            const tfcl_bindings *bindings) {
  int64_t limit = 0, *counter = &r->counters[r->depth];
  TFCL_RETURN_IF_ERROR(read_selector(scratch, r, control, bindings, &limit, sizeof limit));
  bound_region body = bind(scratch, &control->regions[0], bindings);
  r->depth++;
  int64_t step = iterations_at_once(r, control);
  for (*counter = 0; *counter < limit; *counter += step) {
    step = tfcl_min_i64(step, limit - *counter);
    bool goes_on = true;
    if (control->has_condition) TFCL_RETURN_IF_ERROR(tfcl_download(&goes_on, body.params[0], 1));
    if (!goes_on) break;
    TFCL_RETURN_IF_ERROR(run_region(r, &body, *counter, step));
    TFCL_RETURN_IF_ERROR(end_iterations(r, step));
  }
  r->depth--;
  return unbind(&body, bindings);
}

static tfcl_status run_branch(tfcl_arena *scratch, replay *r, const tfcl_control *control,
                              const tfcl_bindings *bindings) {
  bool holds = false;
  TFCL_RETURN_IF_ERROR(read_selector(scratch, r, control, bindings, &holds, sizeof holds));
  bound_region branch = bind(scratch, &control->regions[!holds], bindings);
  TFCL_RETURN_IF_ERROR(run_region(r, &branch, bindings->counter, 1));
  return unbind(&branch, bindings);
}

static tfcl_status run_commands(replay *r, const tfcl_commands *commands,
                                const tfcl_bindings *bindings) {
  for (int i = 0; i < commands->count; i++, r->unflushed++) {
    const tfcl_command *c = &commands->at[i];
    if (c->kind == TFCL_LAUNCH)
      TFCL_RETURN_IF_ERROR(run_launch(r, c->launch, bindings));
    else if (c->kind == TFCL_COPY)
      TFCL_RETURN_IF_ERROR(tfcl_copy(tfcl_slice_address(bindings, c->to),
                                     tfcl_slice_address(bindings, c->from), c->bytes));
    else
      TFCL_RETURN_IF_ERROR(
          TFCL_WITH_ARENA(c->kind == TFCL_LOOP ? run_loop : run_branch, r, c->control, bindings));
  }
  return TFCL_OK;
}

void tfcl_note_results(const tfcl_graph *graph, const tfcl_bindings *bindings) {
  for (int i = 0; i < graph->results.count; i++)
    if (graph->results.at[i].to != TFCL_TO_HOST)
      tfcl_note_write(tfcl_result_address(graph, i, bindings),
                      tfcl_bytes_of(graph->results.at[i].value));
}

tfcl_status tfcl_replay(tfcl_executable *executable, const tfcl_bindings *bindings) {
  const tfcl_plan *plan = &executable->plan;
  tfcl_note_results(&plan->graph, bindings);
  for (int i = 0; i < plan->uploads.count; i++) {
    const tfcl_transfer *t = &plan->uploads.at[i];
    TFCL_RETURN_IF_ERROR(
        tfcl_upload(tfcl_slice_address(bindings, t->slice), source_of(bindings, t), t->bytes));
  }
  if (plan->staging_bytes) TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(upload_staged, plan, bindings));
  return run_commands(&(replay){executable, bindings}, &plan->commands, bindings);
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

tfcl_status tfcl_end_run(tfcl_executable *e) {
  if (!e->plan.launches.count || tfcl_must_defer(e->device)) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_flush(e->device, e->plan.launches.count));
  // A driver may finish compiling at a kernel's first launch, and crash if the process exits then.
  bool has_new_kernels = e->origins.built || e->origins.loaded || e->sources;
  return has_new_kernels && !atomic_exchange(&e->has_run, true) ? tfcl_finish(e->device) : TFCL_OK;
}

tfcl_status tfcl_collect(tfcl_executable *executable, const tfcl_bindings *bindings, bool *waited) {
  const tfcl_plan *plan = &executable->plan;
  TFCL_RETURN_IF_ERROR(tfcl_end_run(executable));
  for (int i = 0; i < plan->downloads.count; i++) {
    const tfcl_transfer *t = &plan->downloads.at[i];
    void *to = bindings->results[t->index], *from = tfcl_slice_address(bindings, t->slice);
    if (tfcl_find_last_write(executable->device, to, from, t->bytes) == TFCL_KNOWN_WRITE) continue;
    TFCL_RETURN_IF_ERROR(tfcl_download(to, from, t->bytes));
    if (waited) *waited = true;
  }
  return plan->interpreted.count ? TFCL_WITH_ARENA(interpret_results, plan, bindings) : TFCL_OK;
}
