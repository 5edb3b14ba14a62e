// clblast.c: CLBlast's SGEMM as a baseline. It is looked up at run time, so that the benchmark
// starts on a machine without it. Its convolution takes another layout, and is not timed.
#include "device/driver.h"
#include "kernels.h"

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };

static int (*sgemm)(int layout, int a_transpose, int b_transpose, size_t m, size_t n, size_t k,
                    float alpha, cl_mem a, size_t a_offset, size_t a_stride, cl_mem b,
                    size_t b_offset, size_t b_stride, float beta, cl_mem c, size_t c_offset,
                    size_t c_stride, cl_command_queue *queue, cl_event *event);

typedef struct {
  const tfcl_problem *problem;
  tfcl_location a, b, c;
} gemm_args;

static tfcl_status run_gemm(void *context) {
  const gemm_args *p = context;
  size_t m = p->problem->sizes[0], k = p->problem->sizes[1], n = p->problem->sizes[2];
  bool transpose_a = tfcl_equal(p->problem->kind, "product-tn");
  bool transpose_b = tfcl_equal(p->problem->kind, "product-nt");
  cl_command_queue queue = p->a.device->driver->queue;
  p->a.device->driver->enqueued++;  // Or tfcl_finish() would consider the queue idle.
  int code =
      sgemm(ROW_MAJOR, transpose_a ? TRANSPOSE : NO_TRANSPOSE,
            transpose_b ? TRANSPOSE : NO_TRANSPOSE, m, n, k, 1, p->a.buffer, 0, transpose_a ? m : k,
            p->b.buffer, 0, transpose_b ? k : n, 0, p->c.buffer, 0, n, &queue, NULL);
  return code ? tfcl_error(TFCL_INTERNAL, "CLBlast reported error %d", code) : TFCL_OK;
}

tfcl_status time_clblast(const tfcl_problem *problem, tfcl_benchmark *benchmark, double budget,
                         double *seconds) {
  *seconds = 0;
  void *library = sgemm ? NULL : tfcl_open_library(TFCL_CLBLAST_LIBRARY, TFCL_OPEN_PLAIN);
  if (library) *(void **)&sgemm = tfcl_find_symbol(library, "CLBlastSgemm");
  if (!sgemm || !tfcl_starts_with(problem->kind, "product")) return TFCL_OK;
  gemm_args p = {problem};
  TFCL_RETURN_IF_ERROR(tfcl_locate(benchmark->bindings.params[0], 1, &p.a));
  TFCL_RETURN_IF_ERROR(tfcl_locate(benchmark->bindings.params[1], 1, &p.b));
  TFCL_RETURN_IF_ERROR(tfcl_locate(benchmark->bindings.results[0], 1, &p.c));
  TFCL_RETURN_IF_ERROR(
      tfcl_fill(benchmark->bindings.results[0], "", 1, 4 * problem->sizes[0] * problem->sizes[2]));
  TFCL_RETURN_IF_ERROR(run_gemm(&p));  // It compiles at its first call.
  TFCL_RETURN_IF_ERROR(tfcl_finish(p.a.device));
  return tfcl_time_work(p.a.device, run_gemm, &p, budget, seconds);
}
