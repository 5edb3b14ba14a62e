// ceilings.c: measures the roofline, with one kernel that only does arithmetic and one that copies.
#include <math.h>

#include "kernels.h"

enum { ROUNDS = 3, CHAINS = 12, ITERS = 4096, CACHED_BYTES = 8 << 20, UNCACHED_BYTES = 512 << 20 };

static const char source[] =
    "typedef struct { ulong offset[1]; } args;\n"
    "__kernel void arithmetic(__global VECTOR *p, args unused) {\n"
    "  VECTOR x = p[0], y = p[1], sums[CHAINS];\n"
    "  for (int i = 0; i < CHAINS; i++) sums[i] = p[2 + i];\n"
    "  for (int n = 0; n < ITERS; n++) {\n"
    "#pragma unroll\n"
    "    for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * x + y;\n"
    "  }\n"
    "  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];\n"
    "  p[2 + CHAINS + get_global_id(0)] = sums[0];\n"
    "}\n"
    "__kernel void copy(__global VECTOR *p, args unused) {\n"
    "  __global VECTOR *from = p + get_global_id(0) * STEPS, *to = from + get_global_size(0) * "
    "STEPS;\n"
    "  for (int i = 0; i < STEPS; i++) to[i] = from[i] + 1;\n"
    "}\n";

typedef struct {
  tfcl_device *device;
  tfcl_program program;
  void *buffer;
  double budget;
  tfcl_kernel kernel;
  tfcl_launch launch;
} probe;

static tfcl_status launch(void *context) {
  const probe *p = context;
  return tfcl_enqueue(p->device, p->kernel, &p->launch, &p->buffer, 0);
}

// Times a kernel, and raises `rate` to its work-items per second if that is higher.
static tfcl_status measure_rate(probe *p, const char *name, int64_t items, double *rate) {
  int64_t group = p->device->is_gpu ? p->device->target.max_group_size : 1;
  p->launch =
      (tfcl_launch){name, {{items, 1, 1}, {group, 1, 1}}, .cost = INT32_MAX, .operands.count = 1};
  double seconds = 1;
  TFCL_RETURN_IF_ERROR(tfcl_make_kernel(p->program, name, &p->kernel));
  tfcl_status status = tfcl_time_work(p->device, launch, p, p->budget, &seconds);
  tfcl_release_kernel(p->kernel);
  *rate = fmax(*rate, (double)items / seconds);
  return status;
}

tfcl_status measure_ceilings(tfcl_arena *arena, tfcl_device *device, double budget,
                             ceilings *peak) {
  const tfcl_target *target = &device->target;
  int64_t width = device->is_gpu ? 4 : target->vector_width, steps = device->is_gpu ? 1 : 1024;
  int64_t items = target->compute_units * (device->is_gpu ? 16L * target->max_group_size : 64);
  int64_t item_bytes = 2 * steps * width * 4, bytes = UNCACHED_BYTES;
  while (bytes > tfcl_min_i64(target->max_allocation, device->memory / 2)) bytes /= 2;
  const char *text = tfcl_format(
      arena, "#define VECTOR float%d\n#define STEPS %d\n#define CHAINS %d\n#define ITERS %d\n%s",
      (int)width, (int)steps, CHAINS, ITERS, source);
  probe p = {device, .budget = budget};
  tfcl_status status = TFCL_OK;
  TFCL_TRY(tfcl_alloc(device, bytes, &p.buffer));
  TFCL_TRY(tfcl_fill(p.buffer, &(float){0.5F}, sizeof(float), bytes));
  TFCL_TRY(tfcl_build_program(device, text, &p.program));
  *peak = (ceilings){0};
  for (int round = 0; round < ROUNDS; round++) {  // The speed of a shared machine varies.
    TFCL_TRY(measure_rate(&p, "arithmetic", items, &peak->operations));
    TFCL_TRY(measure_rate(&p, "copy", tfcl_min_i64(bytes, CACHED_BYTES) / item_bytes,
                          &peak->cached_bytes));
    TFCL_TRY(measure_rate(&p, "copy", bytes / item_bytes, &peak->bytes));
  }
  peak->operations *= (double)(2L * CHAINS * ITERS * width);
  peak->cached_bytes *= (double)item_bytes;
  peak->bytes *= (double)item_bytes;
done:
  tfcl_release_program(p.program);
  tfcl_free(p.buffer);
  return status;
}
