// main.c: tfcl-bench checks and times single kernels on the first OpenCL device that the settings
// select. It needs no TensorFlow and no file beside it.
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"
#include "runtime/autotune/tunings.h"

static const char usage[] =
    "usage: tfcl-bench [--seconds S] [--alone] [--ceilings] [PROBLEM ...]\n"
    "  --seconds S  how long to time each kernel (0.3)\n"
    "  --alone      leave CLBlast out\n"
    "  --ceilings   only measure the device's ceilings\n"
    "  PROBLEM      such as \"product 512 64 512\"; without one, a list of usual ones\n";

static const char *const default_problems[] = {
    "product 1024 1024 1024",
    "product-tn 1024 1024 1024",
    "product-nt 1024 1024 1024",
    "product 1000 333 777",
    "product 128 784 512",
    "product-nt 32 512 128",
    "product 1 2048 1000",
    "product 12544 64 64",
    "product 1024 1024 1024 float16",
    "conv 4 224 3 64 7 2",
    "conv 64 32 16 16 3 1",
    "conv-input 64 32 16 16 3 1",
    "conv-filter 64 32 16 16 3 1",
    "conv 64 16 32 64 3 2",
    "conv 4 28 128 128 3 1",
    "conv-input 4 28 128 128 3 1",
    "conv-filter 4 28 128 128 3 1",
    "conv 4 7 512 512 3 1",
    "conv 4 14 1024 256 1 1",
    "conv 4 28 128 128 3 1 bfloat16",
    "depthwise 4 56 144 1 3 1",
    "sum-rows 4096 1024",
    "sum-columns 65536 64",
    "softmax 4096 1024",
    "add 4096 1024",
    "tanh 4096 1024",
    "transpose 2048 2048",
};

static const double tolerance = 1e-4;

typedef struct {
  tfcl_device *device;
  double budget;
  bool skip_clblast;
  ceilings peak;
  const char *line;
} bench;

// The minimum memory traffic of a kernel.
static double bytes_of(const tfcl_graph *graph) {
  int64_t bytes = tfcl_bytes_of(graph->results.at[0].value);
  for (int i = 0; i < graph->params.count; i++) bytes += tfcl_bytes_of(graph->params.at[i].value);
  return (double)bytes;
}

static void print_row(const bench *b, const tfcl_problem *problem, double bytes, double seconds,
                      double clblast_seconds) {
  double operations = (double)problem->operations;
  double arithmetic = operations / b->peak.operations, traffic = bytes / b->peak.bytes;
  bool compute_bound = arithmetic > traffic;
  printf("%-30s %9.3f %9.1f %-7s %7.0f%%", b->line, 1e3 * seconds,
         1e-9 * (compute_bound ? operations : bytes) / seconds, compute_bound ? "GFLOP/s" : "GB/s",
         100 * (compute_bound ? arithmetic : traffic) / seconds);
  if (clblast_seconds > 0)
    printf(" %11.3f %7.1f", 1e3 * clblast_seconds, clblast_seconds / seconds);
  printf("\n");
}

static tfcl_status run_problem(tfcl_arena *arena, bench *b) {
  tfcl_builder builder = tfcl_new_builder(arena);
  tfcl_problem problem = tfcl_build_problem(&builder, b->line);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(&builder));
  tfcl_benchmark benchmark = {arena, &builder.graph, tfcl_random_inputs(arena, &builder.graph)};
  tfcl_status status = TFCL_OK;
  double seconds, clblast_seconds = 0;
  TFCL_TRY(tfcl_begin_benchmark(&benchmark, b->device));
  if (benchmark.executable->device->compiles_only) goto done;
  TFCL_TRY(tfcl_check_benchmark(
      &benchmark,
      tfcl_has_bit(benchmark.executable->plan.paths, TFCL_TF32_UNIT) ? 2e-3 : tolerance));
  TFCL_TRY(tfcl_time_benchmark(&benchmark, b->budget, &seconds));
  if (!b->skip_clblast && problem.dtype == TFCL_F32)
    TFCL_TRY(time_clblast(&problem, &benchmark, b->budget, &clblast_seconds));
  if (clblast_seconds > 0)
    TFCL_TRY(tfcl_status_note(tfcl_check_benchmark(&benchmark, tolerance), "CLBlast"));
  print_row(b, &problem, bytes_of(&builder.graph), seconds, clblast_seconds);
done:
  tfcl_end_benchmark(&benchmark);
  return status;
}

static tfcl_status measure_device(tfcl_arena *arena, bench *b) {
  int count;
  const char *problem = tfcl_list_tuned_devices(&b->device, &count);
  if (problem) return tfcl_error(TFCL_NOT_FOUND, "%s", problem);
  printf("%s, %d units, the %s schedule\n", b->device->name, b->device->target.compute_units,
         b->device->target.schedule == TFCL_SCHEDULE_CPU ? "cpu" : "gpu");
  (void)fflush(stdout);
  if (b->device->compiles_only) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(measure_ceilings(arena, b->device, b->budget, &b->peak));
  printf("ceilings: %.1f GFLOP/s, %.1f GB/s from memory, %.1f GB/s within 8 MiB\n",
         1e-9 * b->peak.operations, 1e-9 * b->peak.bytes, 1e-9 * b->peak.cached_bytes);
  return TFCL_OK;
}

static bool succeeds(tfcl_status (*work)(tfcl_arena *, bench *), bench *b) {
  tfcl_status status = TFCL_WITH_ARENA(work, b);
  bool succeeded = status == TFCL_OK;
  (void)fflush(stdout);
  if (!succeeded) (void)fprintf(stderr, "%s: %s\n", b->line, status->message);
  tfcl_status_free(status);
  return succeeded;
}

int main(int argc, char **argv) {
  bench b = {.budget = 0.3, .line = "tfcl-bench"};
  bool only_ceilings = false;
  int at = 1;
  for (; at < argc && argv[at][0] == '-'; at++) {
    if (tfcl_equal(argv[at], "--alone"))
      b.skip_clblast = true;
    else if (tfcl_equal(argv[at], "--ceilings"))
      only_ceilings = true;
    else if (!tfcl_equal(argv[at], "--seconds") || ++at == argc ||
             !((b.budget = strtod(argv[at], NULL)) > 0))
      return (void)fputs(usage, stderr), 2;
  }
  if (!succeeds(measure_device, &b)) return 1;
  if (only_ceilings) return 0;
  printf("%-30s %9s %17s %8s %11s %7s\n", "", "ms", "rate", "ceiling", "CLBlast ms", "/ tfcl");
  int failures = 0, count = at < argc ? argc - at : (int)TFCL_COUNT(default_problems);
  for (int i = 0; i < count; i++) {
    b.line = at < argc ? argv[at + i] : default_problems[i];
    failures += !succeeds(run_problem, &b);
  }
  return failures > 0;
}
