// main.c: tfcl-run runs, checks and times a StableHLO module on the first OpenCL device that the
// settings select. It needs no TensorFlow.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/system.h"
#include "files.h"
#include "ir/interpret.h"
#include "runtime/autotune/tunings.h"
#include "runtime/bench/benchmark.h"
#include "stablehlo/module.h"

static const char usage[] =
    "usage: tfcl-run MODULE.mlir [INPUT.npy ...] [OPTION ...]\n"
    "Runs a StableHLO module. Give a file for each of its inputs, or none for random ones.\n"
    "  --output FOLDER  save the results there, as 0.npy, 1.npy and so on\n"
    "  --check          compare the results with the reference interpreter's\n"
    "  --tolerance T    how far floats may differ, relative to the largest (1e-4; 16-bit 2e-2)\n"
    "  --bench          time the module, and each of its kernels\n";

enum { SHOWN_ELEMENTS = 6, KERNEL_RUNS = 5 };

static const double bench_seconds = 2;

typedef struct {
  char **files;  // The module, and then the inputs.
  int file_count;
  const char *output;
  bool check, bench;
  double tolerance;  // 0 for the default.

  tfcl_arena *arena;
  tfcl_module module;
  tfcl_builder b;
  tfcl_expectations expectations;  // Each is two more results.
  tfcl_benchmark benchmark;
} job;

static tfcl_status lower(job *j) {
  tfcl_strbuf text = {.arena = j->arena};
  TFCL_RETURN_IF_ERROR(read_file(j->files[0], TFCL_HLO_MAX_TEXT, &text));
  TFCL_RETURN_IF_ERROR(tfcl_status_note(
      tfcl_read_module(j->arena, tfcl_string(&text), text.length, &j->module), "%s", j->files[0]));
  tfcl_builder *b = &j->b;
  *b = tfcl_new_builder(j->arena);
  tfcl_build_module(b, &j->module, &j->expectations);
  for (int k = 0; k < j->expectations.count; k++) {
    tfcl_add_result(b, j->expectations.at[k].actual, TFCL_TO_DEVICE, 0);
    tfcl_add_result(b, j->expectations.at[k].expected, TFCL_TO_DEVICE, 0);
  }
  return tfcl_status_note(tfcl_builder_status(b), "%s", j->files[0]);
}

static tfcl_status read_inputs(job *j) {
  int count = j->module.inputs.count;
  if (j->file_count > 1 && j->file_count != 1 + count)
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the module has %d inputs, and %d were given", count,
                      j->file_count - 1);
  void **inputs = j->file_count > 1 ? TFCL_NEW(j->arena, void *, count)
                                    : tfcl_random_inputs(j->arena, &j->b.graph);
  for (int k = 0; k + 1 < j->file_count; k++)
    TFCL_RETURN_IF_ERROR(read_npy(j->arena, j->files[1 + k], &j->module.inputs.at[k], &inputs[k]));
  j->benchmark = (tfcl_benchmark){j->arena, &j->b.graph, inputs};
  return TFCL_OK;
}

static void print_result(const job *j, int index, const void *data) {
  const tfcl_hlo_type *t = &j->module.outputs.at[index];
  printf("result %d: %s%s =", index, tfcl_op_type_name(tfcl_hlo_element_type(t)),
         tfcl_shape_text(j->arena, &t->shape));
  for (int i = 0; i < tfcl_min_i64(tfcl_elements(&t->shape), SHOWN_ELEMENTS) << t->is_complex; i++)
    printf(!t->is_complex ? " %s"
           : i % 2        ? ",%s)"
                          : " (%s",
           tfcl_scalar_text(j->arena, t->dtype, tfcl_load_scalar(t->dtype, data, i)));
  printf("%s\n", tfcl_elements(&t->shape) > SHOWN_ELEMENTS ? " ..." : "");
}

static tfcl_status output_results(const job *j) {
  if (j->output) tfcl_create_dir(j->output);
  for (int k = 0; k < j->module.outputs.count; k++) {
    tfcl_tensor result;
    TFCL_RETURN_IF_ERROR(tfcl_benchmark_result(&j->benchmark, k, &result));
    print_result(j, k, result.data);
    if (j->output)
      TFCL_RETURN_IF_ERROR(write_npy(j->arena, tfcl_format(j->arena, "%s/%d.npy", j->output, k),
                                     &j->module.outputs.at[k], result.data));
  }
  return TFCL_OK;
}

static double tolerance_for(const job *j, tfcl_dtype dtype) {
  return j->tolerance ? j->tolerance : tfcl_dtype_in(dtype, TFCL_HALVES) ? 2e-2 : 1e-4;
}

static tfcl_status check_expectations(const job *j) {
  for (int k = 0; k < j->expectations.count; k++) {
    tfcl_tensor actual, expected;
    TFCL_RETURN_IF_ERROR(
        tfcl_benchmark_result(&j->benchmark, j->module.outputs.count + 2 * k, &actual));
    TFCL_RETURN_IF_ERROR(
        tfcl_benchmark_result(&j->benchmark, j->module.outputs.count + 2 * k + 1, &expected));
    double tolerance = j->expectations.at[k].exact ? 0 : tolerance_for(j, actual.dtype);
    TFCL_RETURN_IF_ERROR(tfcl_status_note(tfcl_compare(j->arena, &actual, expected.data, tolerance),
                                          "the module's check %d", k));
  }
  if (j->expectations.count) printf("the module's own checks pass\n");
  return TFCL_OK;
}

static tfcl_status check(const job *j) {
  const void **expected = tfcl_interpret_results(j->arena, &j->b.graph, j->benchmark.inputs);
  for (int k = 0; k < j->module.outputs.count; k++) {
    tfcl_tensor result;
    TFCL_RETURN_IF_ERROR(tfcl_benchmark_result(&j->benchmark, k, &result));
    TFCL_RETURN_IF_ERROR(tfcl_status_note(
        tfcl_compare(j->arena, &result, expected[k], tolerance_for(j, result.dtype)), "result %d",
        k));
  }
  printf("the results agree with the interpreter's\n");
  return TFCL_OK;
}

// Kernels are timed within a run, so that each finds the caches as it would. The time of a kernel
// in a loop is that of all its iterations.
static tfcl_status bench(job *j) {
  const tfcl_plan *plan = &j->benchmark.executable->plan;
  double total, *best = TFCL_NEW(j->arena, double, plan->launches.count);
  TFCL_RETURN_IF_ERROR(tfcl_time_benchmark(&j->benchmark, bench_seconds, &total));
  tfcl_bindings timed = j->benchmark.bindings;
  for (int run = 0; run < KERNEL_RUNS; run++) {
    timed.seconds = TFCL_NEW(j->arena, double, plan->launches.count);
    TFCL_RETURN_IF_ERROR(tfcl_replay(j->benchmark.executable, &timed));
    for (int i = 0; i < plan->launches.count; i++)
      best[i] = run ? fmin(best[i], timed.seconds[i]) : timed.seconds[i];
  }
  for (int i = 0; i < plan->launches.count; i++)
    if (best[i] > 0) printf("%10.3f ms  %s\n", 1e3 * best[i], plan->launches.at[i].label);
  printf("%10.3f ms  the whole module, on %s\n", 1e3 * total,
         j->benchmark.executable->device->name);
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *arena, job *j) {
  j->arena = arena;
  TFCL_RETURN_IF_ERROR(lower(j));
  TFCL_RETURN_IF_ERROR(read_inputs(j));
  tfcl_device *devices;
  int count;
  const char *problem = tfcl_list_tuned_devices(&devices, &count);
  if (problem) return tfcl_error(TFCL_NOT_FOUND, "%s", problem);
  tfcl_status status = TFCL_OK;
  TFCL_TRY(tfcl_begin_benchmark(&j->benchmark, devices));
  TFCL_TRY(output_results(j));
  TFCL_TRY(check_expectations(j));
  if (j->check) TFCL_TRY(check(j));
  if (j->bench) TFCL_TRY(bench(j));
done:
  tfcl_end_benchmark(&j->benchmark);
  return status;
}

// The files are gathered at the front of `argv`.
static bool parse_options(int argc, char **argv, job *j) {
  j->files = argv;
  for (int at = 1; at < argc; at++) {
    const char *arg = argv[at];
    if (tfcl_equal(arg, "--check"))
      j->check = true;
    else if (tfcl_equal(arg, "--bench"))
      j->bench = true;
    else if (tfcl_equal(arg, "--output") && at + 1 < argc)
      j->output = argv[++at];
    else if (arg[0] != '-')
      j->files[j->file_count++] = argv[at];
    else if (!tfcl_equal(arg, "--tolerance") || ++at == argc ||
             !((j->tolerance = strtod(argv[at], NULL)) > 0))
      return false;
  }
  return j->file_count > 0;
}

int main(int argc, char **argv) {
  job j = {0};
  tfcl_decode_arguments(argc, argv);
  if (argc == 2 && tfcl_is_one_of(argv[1], "-h --help")) return fputs(usage, stdout) < 0;
  if (!parse_options(argc, argv, &j)) return (void)fputs(usage, stderr), 2;
  tfcl_status status = TFCL_WITH_ARENA(run, &j);
  bool failed = status != TFCL_OK;
  (void)fflush(stdout);
  if (failed)
    tfcl_write_error("tfcl-run: "), tfcl_write_error(status->message), tfcl_write_error("\n");
  tfcl_status_free(status);
  return failed;
}
