// candidates.c: autotunes a custom kernel. A kernel writes to no input and its buffers are filled
// anew for each launch, so running it repeatedly is harmless.
#include "runtime/exec/candidates.h"

#include <math.h>

#include "base/counters.h"
#include "base/log.h"
#include "runtime/cache/disk_cache.h"

enum { TIMED_RUNS = 4 };  // The first may include the driver's deferred compilation.

static tfcl_status load_candidate(tfcl_executable *e, const tfcl_kernel_source *sources,
                                  int index) {
  tfcl_status status =
      tfcl_get_kernels(e->device, &sources[index], 1, &e->kernels[index], &e->origins);
  if (status == TFCL_OK)
    status = tfcl_check_launch(e->device, tfcl_kernel_on(e->kernels[index], e->device),
                               &e->plan.launches.at[index]);
  if (status == TFCL_OK) return TFCL_OK;
  tfcl_unref_kernel(e->kernels[index]);
  e->kernels[index] = NULL;
  return status;
}

tfcl_status tfcl_prepare_candidates(tfcl_executable *e, const tfcl_kernel_source *sources,
                                    int first) {
  const tfcl_launch *launch = &e->plan.launches.at[first];
  int64_t stored = tfcl_disk_find_tuning(&e->device->compiler, launch->tuning_key);
  e->best[first] = -1;
  if (stored >= 0 && stored <= launch->alternatives) {
    tfcl_status_free(load_candidate(e, sources, first + (int)stored));
    if (e->kernels[first + stored]) e->best[first] = first + (int)stored;
  }
  if (e->best[first] >= 0) return TFCL_OK;
  tfcl_status failure = TFCL_OK;
  int usable = 0;
  for (int i = first + launch->alternatives; i >= first; i--) {
    tfcl_status status = load_candidate(e, sources, i);
    usable += status == TFCL_OK;
    if (status == TFCL_OK) continue;
    tfcl_log(TFCL_LOG_COMPILES, "skipping configuration %d: %s", i - first, status->message);
    tfcl_status_free(failure);
    failure = status;
    if (failure->code == TFCL_CANCELLED) return failure;
  }
  if (!usable) return failure;
  tfcl_status_free(failure);
  return TFCL_OK;
}

tfcl_status tfcl_best_candidate(tfcl_executable *e, int first, const tfcl_bindings *bindings,
                                tfcl_launch_timer *time_launch, int *best) {
  const tfcl_launch *launch = &e->plan.launches.at[first];
  *best = launch->alternatives ? e->best[first] : first;
  if (*best >= 0) return TFCL_OK;
  double best_seconds = INFINITY;
  for (int run = 0; run < TIMED_RUNS; run++) {
    for (int i = first; i <= first + launch->alternatives; i++) {
      double seconds = INFINITY;
      if (e->kernels[i]) TFCL_RETURN_IF_ERROR(time_launch(e, i, bindings, &seconds));
      if (seconds < best_seconds) best_seconds = seconds, *best = i;
    }
  }
  e->best[first] = *best;
  tfcl_count(TFCL_TUNINGS, 1);
  tfcl_log(TFCL_LOG_COMPILES, "tuned %s: configuration %d takes %.3f ms", launch->label,
           *best - first, 1e3 * best_seconds);
  tfcl_disk_add_tuning(&e->device->compiler, launch->tuning_key, *best - first);
  return TFCL_OK;
}
