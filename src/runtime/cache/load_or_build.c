// load_or_build.c: loads the binaries that there are, and shares the remaining kernels out among
// programs.
#include "runtime/cache/load_or_build.h"

#include <string.h>

#include "base/counters.h"
#include "base/log.h"
#include "device/workers.h"
#include "runtime/cache/disk_cache.h"

// A program costs a driver about as much as two kernels. But a small one is lost less dearly to an
// interrupt, keeps more cores busy, and does not crash the compilers of mobile GPUs.
enum { FEWEST_KERNELS = 2, MOST_KERNELS = 16 };

typedef struct {
  tfcl_device *device;
  tfcl_kernel_request *needs;
  int count;
  tfcl_kernel_origins *supply;
  const tfcl_kernel_request *current;

  tfcl_build_job *jobs;
  tfcl_strbuf *names;    // Per job.
  int job;               // The one that has just finished,
  tfcl_program program;  // and what it has become.
} request;

// Meets the needs that `program` has kernels for, and releases it. Adds their number to `met`.
static tfcl_status take_kernels(const request *r, tfcl_program program, const char *names,
                                int *met) {
  tfcl_status status = TFCL_OK;
  for (int i = 0; i < r->count && status == TFCL_OK; i++) {
    tfcl_kernel_request *need = &r->needs[i];
    if (need->kernel || !tfcl_is_one_of(need->source.name, names)) continue;
    status = tfcl_make_kernel(program, need->source.name, &need->kernel);
    *met += status == TFCL_OK;
  }
  tfcl_release_program(program);
  return status;
}

static tfcl_cached_program from_twin(tfcl_arena *arena, const request *r) {
  tfcl_program program = tfcl_program_of(r->current->twin);
  if (!program) return (tfcl_cached_program){0};
  tfcl_strbuf names = {.arena = arena};
  for (int i = 0; i < r->count; i++)
    if (r->needs[i].twin && tfcl_program_of(r->needs[i].twin) == program)
      tfcl_appendf(&names, "%s ", r->needs[i].source.name);
  return (tfcl_cached_program){tfcl_string(&names), tfcl_binary_of(arena, program)};
}

static tfcl_status load_current(tfcl_arena *scratch, void *context) {
  const request *r = context;
  tfcl_cached_program found;
  if (r->current->twin)
    found = from_twin(scratch, r);
  else if (!tfcl_disk_find(scratch, &r->device->compiler, r->current->source.name, &found))
    return TFCL_OK;
  if (!found.binary.length) return TFCL_OK;  // The driver would not say.
  tfcl_program program;
  TFCL_RETURN_IF_ERROR(tfcl_load_program(r->device, found.binary, &program));
  return take_kernels(r, program, found.names, &r->supply->loaded);
}

static tfcl_status build_here(tfcl_arena *scratch, void *context) {
  request *r = context;
  TFCL_RETURN_IF_ERROR(tfcl_build_program(r->device, r->jobs[r->job].source, &r->program));
  if (tfcl_get_settings()->cache_size)
    tfcl_disk_add(&r->device->compiler, (tfcl_cached_program){r->names[r->job].data,
                                                              tfcl_binary_of(scratch, r->program)});
  return TFCL_OK;
}

static tfcl_status take_job(void *context, int job, tfcl_blob binary) {
  request *r = context;
  r->job = job, r->program = NULL;
  if (binary.length) tfcl_status_free(tfcl_load_program(r->device, binary, &r->program));
  if (r->program) {
    tfcl_disk_add(&r->device->compiler, (tfcl_cached_program){r->names[job].data, binary});
  } else {
    tfcl_log(TFCL_LOG_COMPILES, "building in this process, since tfcl-build gave no usable binary");
    tfcl_status status = tfcl_with_arena(build_here, r);
    if (status && status->code == TFCL_INTERNAL && r->jobs[job].custom)
      status->code = TFCL_INVALID_ARGUMENT;
    if (!r->program) return status;
    tfcl_status_free(status);
  }
  tfcl_count(TFCL_COMPILES, 1);
  tfcl_count(TFCL_KERNELS_BUILT, r->jobs[job].kernels);
  return take_kernels(r, r->program, r->names[job].data, &r->supply->built);
}

static void log_misses(tfcl_arena *arena, const request *r) {
  const char *last = "";
  for (int i = 0; i < r->count && tfcl_logging(TFCL_LOG_COMPILES); i++) {
    const tfcl_kernel_source *source = &r->needs[i].source;
    if (r->needs[i].kernel) continue;
    const char *reason = tfcl_disk_explain_miss(arena, &r->device->compiler, source->name);
    if (!tfcl_equal(reason, last))
      tfcl_log(TFCL_LOG_COMPILES, "building the kernel for %s: %s", source->label, last = reason);
    tfcl_log(TFCL_LOG_SOURCE, "the kernel for %s:\n%s", source->label, source->text);
  }
}

// Each kernel joins the program that is shortest so far. One with a user's text gets its own.
static int form_jobs(tfcl_arena *arena, request *r) {
  int missing = 0, builders = tfcl_worker_count(r->device);
  for (int i = 0; i < r->count; i++) missing += !r->needs[i].kernel && !r->needs[i].source.custom;
  int shared = (int)tfcl_min_i64(tfcl_round_up(tfcl_ceil_div(missing, MOST_KERNELS), builders),
                                 tfcl_ceil_div(missing, FEWEST_KERNELS));
  int count = shared;
  tfcl_strbuf *sources = TFCL_NEW(arena, tfcl_strbuf, r->count);
  r->jobs = TFCL_NEW(arena, tfcl_build_job, r->count);
  r->names = TFCL_NEW(arena, tfcl_strbuf, r->count);
  for (int i = 0; i < r->count; i++) {
    const tfcl_kernel_source *source = &r->needs[i].source;
    if (r->needs[i].kernel) continue;
    int job = source->custom ? count++ : 0;
    for (int j = 1; j < shared && !source->custom; j++)
      if (sources[j].length < sources[job].length) job = j;
    sources[job].arena = r->names[job].arena = arena;
    tfcl_append(&sources[job], source->text, strlen(source->text));
    tfcl_appendf(&r->names[job], "%s ", source->name);
    r->jobs[job] = (tfcl_build_job){sources[job].data, r->jobs[job].kernels + 1, source->custom};
  }
  return count;
}

static tfcl_status supply_all(tfcl_arena *scratch, void *context) {
  request *r = context;
  int loaded = r->supply->loaded;
  for (r->current = r->needs; r->current < r->needs + r->count; r->current++)
    if (!r->current->kernel)
      tfcl_status_free(tfcl_with_arena(load_current, r));  // Then it is built.
  tfcl_count(TFCL_KERNELS_LOADED, r->supply->loaded - loaded);
  log_misses(scratch, r);
  int jobs = form_jobs(scratch, r);
  return jobs ? tfcl_build_in_workers(r->device, r->jobs, jobs, take_job, r) : TFCL_OK;
}

tfcl_status tfcl_load_or_build(tfcl_device *device, tfcl_kernel_request *needs, int count,
                               tfcl_kernel_origins *supply) {
  return tfcl_with_arena(supply_all, &(request){device, needs, count, supply});
}
