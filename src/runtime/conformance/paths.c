// paths.c: the check of a vendor path. It must build, match the portable kernel and beat it.
#include "runtime/bench/benchmark.h"
#include "runtime/bench/problems.h"
#include "runtime/conformance/conformance.h"

static const double timing_seconds = 0.05;

typedef struct {
  tfcl_device *device;
  tfcl_vendor_path path;
} path_check;

// Gives the problem's result, and unless `seconds` is null its time.
static tfcl_status run_with(tfcl_benchmark bench, tfcl_device *device, uint32_t paths,
                            tfcl_tensor *values, double *seconds) {
  device->target.paths = paths;
  tfcl_status status = tfcl_begin_benchmark(&bench, device);
  if (status == TFCL_OK && bench.executable->plan.paths != paths)
    status = tfcl_error(TFCL_INTERNAL, "the driver cannot build or launch it");
  if (status == TFCL_OK) status = tfcl_benchmark_result(&bench, 0, values);
  if (status == TFCL_OK && seconds) status = tfcl_time_benchmark(&bench, timing_seconds, seconds);
  tfcl_end_benchmark(&bench);
  return status;
}

static tfcl_status compare(tfcl_arena *arena, const path_check *c, const char *problem,
                           bool timed) {
  tfcl_builder b = tfcl_new_builder(arena);
  tfcl_build_problem(&b, problem);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(&b));
  tfcl_benchmark bench = {arena, &b.graph, tfcl_random_inputs(arena, &b.graph)};
  tfcl_tensor own, portable;
  double own_seconds = 0, portable_seconds = 0;
  TFCL_RETURN_IF_ERROR(
      run_with(bench, c->device, 1U << c->path, &own, timed ? &own_seconds : NULL));
  TFCL_RETURN_IF_ERROR(run_with(bench, c->device, 0, &portable, timed ? &portable_seconds : NULL));
  TFCL_RETURN_IF_ERROR(
      tfcl_compare(arena, &own, portable.data, c->path == TFCL_TF32_UNIT ? 2e-3 : 1e-4));
  if (!timed || own_seconds < portable_seconds) return TFCL_OK;
  return tfcl_error(TFCL_INTERNAL, "it takes %.2f times as long as the portable kernel",
                    own_seconds / portable_seconds);
}

// The first problem has ragged edges, and the second fills the device.
tfcl_status tfcl_check_path(tfcl_arena *arena, tfcl_device *device, tfcl_vendor_path path) {
  path_check c = {device, path};
  int units = device->target.compute_units;
  const char *type = tfcl_dtype_name(tfcl_path_type(path));
  bool shuffles = path == TFCL_SHUFFLES;
  TFCL_RETURN_IF_ERROR(compare(
      arena, &c, shuffles ? "softmax 37 1001" : tfcl_format(arena, "product-tn 67 46 38 %s", type),
      false));
  return compare(arena, &c,
                 shuffles ? tfcl_format(arena, "softmax %d 128", 128 * units)
                          : tfcl_format(arena, "product %d 1024 1024 %s",
                                        128 * (int)tfcl_ceil_div(units, 4), type),
                 true);
}
