// load_or_build.c: loads cached binaries, and partitions the remaining kernels into programs.
#include "runtime/cache/load_or_build.h"

#include <string.h>

#include "base/counters.h"
#include "base/log.h"
#include "base/system.h"
#include "compiler/print/print.h"
#include "device/workers.h"
#include "runtime/cache/disk_cache.h"

// Build times, as the bytes of text that take as long. Each program has an overhead, but small ones
// lose less work to an interrupt, keep more cores busy, and do not crash mobile GPUs' compilers.
enum { PROGRAM_COST = 8000, KERNEL_COST = 16000, MAX_COST = 16 * KERNEL_COST };

typedef struct {
  tfcl_device *device;
  tfcl_kernel_request *requests;
  int count;
  tfcl_kernel_origins *origins;
  tfcl_build_job *jobs;
  tfcl_strbuf *names;  // Per job.
  bool *uses_paths;    // Likewise.
} batch;

// Creates the requested kernels that `program` has, counts them in `created`, and releases it.
static tfcl_status create_kernels(const batch *r, tfcl_program program, const char *names,
                                  int *created) {
  tfcl_status status = TFCL_OK;
  for (int i = 0; i < r->count && status == TFCL_OK; i++) {
    tfcl_kernel_request *request = &r->requests[i];
    if (request->kernel || !tfcl_is_one_of(request->source.name, names)) continue;
    status = request->source.selector
                 ? tfcl_make_dispatcher(r->device, program, &request->kernel)
                 : tfcl_make_kernel(program, request->source.name, &request->kernel);
    *created += status == TFCL_OK;
  }
  tfcl_release_program(program);
  return status;
}

static tfcl_cached_program program_from_peer(tfcl_arena *arena, const batch *r, tfcl_kernel peer) {
  tfcl_program program = tfcl_program_of(peer);
  if (!program) return (tfcl_cached_program){0};
  tfcl_strbuf names = {.arena = arena};
  for (int i = 0; i < r->count; i++)
    if (r->requests[i].peer && tfcl_program_of(r->requests[i].peer) == program)
      tfcl_appendf(&names, "%s ", r->requests[i].source.name);
  return (tfcl_cached_program){tfcl_string(&names), tfcl_binary_of(arena, program)};
}

static tfcl_status try_load(tfcl_arena *scratch, const batch *r,
                            const tfcl_kernel_request *request) {
  tfcl_cached_program found;
  if (request->peer)
    found = program_from_peer(scratch, r, request->peer);
  else if (!tfcl_disk_find(scratch, &r->device->compiler, request->source.name, &found))
    return TFCL_OK;
  if (!found.binary.length) return TFCL_OK;  // The driver gave no binary.
  tfcl_program program;
  TFCL_RETURN_IF_ERROR(tfcl_load_program(r->device, found.binary, &program));
  return create_kernels(r, program, found.names, &r->origins->loaded);
}

static tfcl_status build_in_process(tfcl_arena *scratch, const batch *r, int job,
                                    tfcl_program *program) {
  TFCL_RETURN_IF_ERROR(tfcl_build_program(r->device, r->jobs[job].source, program));
  if (tfcl_get_settings()->cache_size)
    tfcl_disk_add(&r->device->compiler,
                  (tfcl_cached_program){r->names[job].data, tfcl_binary_of(scratch, *program)});
  return TFCL_OK;
}

static tfcl_status on_job_done(void *context, int job, tfcl_blob binary) {
  batch *r = context;
  tfcl_program program = NULL;
  if (binary.length) tfcl_status_free(tfcl_load_program(r->device, binary, &program));
  if (program) {
    tfcl_disk_add(&r->device->compiler, (tfcl_cached_program){r->names[job].data, binary});
  } else if (r->uses_paths[job] && !tfcl_is_worker()) {
    return tfcl_error(TFCL_INTERNAL, "tfcl-build could not build a vendor's instructions");
  } else {
    tfcl_log(TFCL_LOG_COMPILES, "building in this process, since tfcl-build gave no usable binary");
    tfcl_status status = TFCL_WITH_ARENA(build_in_process, r, job, &program);
    if (status && status->code == TFCL_INTERNAL && r->jobs[job].custom)
      status->code = TFCL_INVALID_ARGUMENT;
    if (!program) return status;
    tfcl_status_free(status);
  }
  tfcl_count(TFCL_COMPILES, 1);
  tfcl_count(TFCL_KERNELS_BUILT, r->jobs[job].kernels);
  return create_kernels(r, program, r->names[job].data, &r->origins->built);
}

static void log_misses(tfcl_arena *arena, const batch *r) {
  const char *last = "";
  for (int i = 0; i < r->count && tfcl_logging(TFCL_LOG_COMPILES); i++) {
    const tfcl_kernel_source *source = &r->requests[i].source;
    if (r->requests[i].kernel) continue;
    const char *reason = tfcl_disk_explain_miss(arena, &r->device->compiler, source->name);
    if (!tfcl_equal(reason, last))
      tfcl_log(TFCL_LOG_COMPILES, "building the kernel for %s: %s", source->label, last = reason);
    tfcl_log(TFCL_LOG_SOURCE, "the kernel for %s:\n%s", source->label, source->text);
  }
}

static int64_t build_cost(const tfcl_kernel_source *source) {
  return (int64_t)strlen(source->text) + (source->selector ? 0 : KERNEL_COST);
}

static int count_shared_jobs(const batch *r) {
  int64_t kernels = 0, cost = 0;
  int least = r->requests->source.selector ? 1 : 2;  // Two __kernels outweigh a program's overhead.
  for (const tfcl_kernel_request *request = r->requests; request < r->requests + r->count;
       request++)
    if (!request->kernel && !request->source.custom)
      kernels++, cost += build_cost(&request->source);
  int64_t wanted = tfcl_round_up(tfcl_ceil_div(cost, MAX_COST), tfcl_worker_count(r->device));
  return (int)tfcl_min_i64(tfcl_ceil_div(kernels, least),
                           tfcl_min_i64(wanted, tfcl_ceil_div(cost, PROGRAM_COST)));
}

// Each kernel joins the program that costs least so far. A custom kernel gets its own.
static int partition_into_jobs(tfcl_arena *arena, batch *r) {
  typedef struct {
    TFCL_LIST(tfcl_kernel_source) sources;
    int64_t cost;
  } program;
  int shared = count_shared_jobs(r), count = shared;
  program *programs = TFCL_NEW(arena, program, r->count);
  r->jobs = TFCL_NEW(arena, tfcl_build_job, r->count);
  r->names = TFCL_NEW(arena, tfcl_strbuf, r->count);
  r->uses_paths = TFCL_NEW(arena, bool, r->count);
  for (int i = 0; i < r->count; i++) {
    const tfcl_kernel_source *source = &r->requests[i].source;
    if (r->requests[i].kernel) continue;
    int job = source->custom ? count++ : 0;
    for (int j = 1; j < shared && !source->custom; j++)
      if (programs[j].cost < programs[job].cost) job = j;
    TFCL_PUSH(arena, programs[job].sources, *source);
    programs[job].cost += build_cost(source);
    r->names[job].arena = arena;
    tfcl_appendf(&r->names[job], "%s ", source->name);
    r->uses_paths[job] |= source->uses_paths;
  }
  for (int job = 0; job < count; job++) {
    const program *p = &programs[job];
    r->jobs[job] = (tfcl_build_job){tfcl_print_program(arena, p->sources.at, p->sources.count),
                                    p->sources.count, job >= shared};
  }
  return count;
}

tfcl_status tfcl_load_or_build(tfcl_arena *scratch, tfcl_device *device,
                               tfcl_kernel_request *requests, int count,
                               tfcl_kernel_origins *origins) {
  batch r = {device, requests, count, origins};
  int loaded = origins->loaded;
  for (int i = 0; i < count; i++)
    if (!requests[i].kernel) tfcl_status_free(TFCL_WITH_ARENA(try_load, &r, &requests[i]));
  tfcl_count(TFCL_KERNELS_LOADED, origins->loaded - loaded);
  log_misses(scratch, &r);
  int jobs = partition_into_jobs(scratch, &r);
  return jobs ? tfcl_build_in_workers(device, r.jobs, jobs, on_job_done, &r) : TFCL_OK;
}
