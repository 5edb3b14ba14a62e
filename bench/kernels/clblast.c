// clblast.c: CLBlast's matrix product as a peer. It is looked up at run time, so that the benchmark
// starts on a machine without it. Its convolution takes another layout, and is left out.
#include <dlfcn.h>

#include "device/driver.h"
#include "kernels.h"

enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

static int (*sgemm)(int layout, int a_way, int b_way, size_t m, size_t n, size_t k, float alpha,
                    cl_mem a, size_t a_offset, size_t a_stride, cl_mem b, size_t b_offset,
                    size_t b_stride, float beta, cl_mem c, size_t c_offset, size_t c_stride,
                    cl_command_queue *queue, cl_event *event);

typedef struct {
  const tfcl_problem *problem;
  tfcl_location a, b, c;
} product;

static tfcl_status multiply(void *context) {
  const product *p = context;
  size_t m = p->problem->sizes[0], k = p->problem->sizes[1], n = p->problem->sizes[2];
  bool left = tfcl_equal(p->problem->kind, "product-tn");
  bool right = tfcl_equal(p->problem->kind, "product-nt");
  cl_command_queue queue = p->a.device->driver->queue;
  p->a.device->driver->begun++;  // Or tfcl_finish() would take the queue for empty.
  int code = sgemm(ROW_MAJOR, left ? TRANSPOSED : AS_IT_IS, right ? TRANSPOSED : AS_IT_IS, m, n, k,
                   1, p->a.buffer, 0, left ? m : k, p->b.buffer, 0, right ? k : n, 0, p->c.buffer,
                   0, n, &queue, NULL);
  return code ? tfcl_error(TFCL_INTERNAL, "CLBlast reported error %d", code) : TFCL_OK;
}

tfcl_status time_clblast(const tfcl_problem *problem, tfcl_benchmark *trial, double budget,
                         double *seconds) {
  *seconds = 0;
  void *library = sgemm ? NULL : dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library) *(void **)&sgemm = dlsym(library, "CLBlastSgemm");
  if (!sgemm || !tfcl_starts_with(problem->kind, "product")) return TFCL_OK;
  product p = {problem};
  TFCL_RETURN_IF_ERROR(tfcl_locate(trial->bindings.params[0], 1, &p.a));
  TFCL_RETURN_IF_ERROR(tfcl_locate(trial->bindings.params[1], 1, &p.b));
  TFCL_RETURN_IF_ERROR(tfcl_locate(trial->bindings.results[0], 1, &p.c));
  TFCL_RETURN_IF_ERROR(
      tfcl_fill(trial->bindings.results[0], "", 1, 4 * problem->sizes[0] * problem->sizes[2]));
  TFCL_RETURN_IF_ERROR(multiply(&p));  // It compiles at its first call.
  TFCL_RETURN_IF_ERROR(tfcl_finish(p.a.device));
  return tfcl_time_work(p.a.device, multiply, &p, budget, seconds);
}
