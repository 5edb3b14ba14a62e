// test_math.c: the error bounds of math.cl's float32 functions, over all magnitudes.
#include <float.h>
#include <math.h>
#include <string.h>

#include "harness.h"

enum { STEP = 1021, SAMPLES = (UINT32_MAX / STEP | 7) + 4 };  // Vectors, and a scalar remainder.

static const struct {
  tfcl_opcode op;
  double (*exact)(double);
  double ulps;
} functions[] = {
    {TFCL_EXP, exp, 2}, {TFCL_LOG, log, 2},    {TFCL_TANH, tanh, 2},
    {TFCL_ERF, erf, 3}, {TFCL_ERFC, erfc, 10},
};

static double ulps_apart(float actual, double exact) {
  if (isnan(exact) || isnan(actual)) return isnan(exact) && isnan(actual) ? 0 : INFINITY;
  if (actual == (float)exact || (fabs(exact) < 2 * FLT_MIN && fabsf(actual) < 2 * FLT_MIN))
    return 0;
  return fabs(actual - exact) / ldexp(FLT_EPSILON, ilogb(exact));
}

static void functions_keep_their_error_bounds(void **state) {
  test *t = *state;
  t->device->target.schedule = TFCL_SCHEDULE_CPU;
  float *samples = TFCL_NEW(&t->arena, float, SAMPLES);
  for (uint32_t i = 0, bits = 0; i < SAMPLES; i++, bits += STEP) {
    memcpy(&samples[i], &bits, sizeof bits);
    if (fpclassify(samples[i]) == FP_SUBNORMAL) samples[i] = 0;
  }
  memcpy(samples, (float[]){INFINITY, -INFINITY, NAN, -0.0F, 1, FLT_MAX}, 6 * sizeof(float));
  memcpy(samples + SAMPLES - 3, (float[]){INFINITY, NAN, 0.7F}, 3 * sizeof(float));
  tfcl_value x = given(t, TFCL_F32, TFCL_SHAPE(SAMPLES), samples);
  for (size_t r = 0; r < TFCL_COUNT(functions); r++) want(t, tfcl_unary(t->b, functions[r].op, x));
  tfcl_executable *executable;
  assert_ok(tfcl_make_executable(t->device, &t->b->graph, t->sizes, NULL, &executable));
  void **outputs = execute(t, executable);
  tfcl_release(executable);
  for (size_t r = 0; r < TFCL_COUNT(functions); r++) {
    for (int i = 0; i < SAMPLES; i++) {
      float actual = ((float *)outputs[r])[i];
      double error = ulps_apart(actual, functions[r].exact(samples[i]));
      if (error > functions[r].ulps)
        fail_msg("%s(%.9g) is %.9g, off by %.1f ulps", tfcl_primitives[functions[r].op].name,
                 samples[i], actual, error);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {LITERAL(functions_keep_their_error_bounds)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
