// harness.h: builds a graph, runs it on the device, and compares it with the interpreter. Data is
// seeded, and each buffer lies between guard bytes that must survive. Every parameter that the plan
// can use as a donated buffer is donated. With TEST_LONG_INDICES set, all indices have 64 bits.
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/counters.h"
#include "compiler/compile.h"
#include "ops/lib/indexing.h"
#include "runtime/exec/executable.h"

typedef struct {
  tfcl_arena arena;
  tfcl_device *device;
  tfcl_target original;  // A test may change the device's target; it is restored afterwards.
  tfcl_shape_mode sizes;
  tfcl_builder builder, *b;
  TFCL_LIST(void *) data;             // Per parameter.
  tfcl_listing listing;               // Of the latest plan_of().
  TFCL_LIST(tfcl_executable *) made;  // Kept alive, with their kernels, until the test ends.
  uint64_t seed;
  double tolerance;  // Relative to the larger of 1 and the expected value.
} test;

int set_up_static(void **state);
int set_up_dynamic(void **state);
int tear_down(void **state);

#define LITERAL(f) \
  { #f " with static shapes", f, set_up_static, tear_down, NULL }
#define DYNAMIC(f) \
  { #f " with dynamic shapes", f, set_up_dynamic, tear_down, NULL }
#define BOTH(f) LITERAL(f), DYNAMIC(f)

#define F32(t, ...) input(t, TFCL_F32, TFCL_SHAPE(__VA_ARGS__), -1, 1)
#define LIST(attr, ...)                                                                            \
  {                                                                                                \
    attr, .list = { sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__} } \
  }
#define ATTRS(...) ((tfcl_attr[]){__VA_ARGS__, {0}})
#define OP(t, name, attrs, ...) apply_op(t, name, attrs, (tfcl_value[]){__VA_ARGS__, NULL})

// A device parameter with random elements from `low` to `high`, or with the given ones.
tfcl_value input(test *t, tfcl_dtype dtype, tfcl_shape shape, double low, double high);
tfcl_value given(test *t, tfcl_dtype dtype, tfcl_shape shape, const void *data);

// Lowers a TensorFlow op, and returns its first output. `attrs` may be null; both lists end with 0.
tfcl_value apply_op(test *t, const char *name, const tfcl_attr *attrs, const tfcl_value *inputs);

// Marks a parameter as a guaranteed constant.
tfcl_value guaranteed(test *t, tfcl_value param);

// The shape of `x` as a constant.
tfcl_value shape_of(test *t, tfcl_value x);

void want(test *t, tfcl_value x);
void update(test *t, tfcl_value param, tfcl_value x);

// Compiles the graph. The executable lasts as long as the test.
tfcl_executable *make(test *t);

// Runs the graph, and returns the elements of each result.
void **execute(test *t, tfcl_executable *executable);

// Compiles and runs the graph, checks every result, and starts a new graph.
void check(test *t);

// check(), which also requires the same bits with static and with dynamic shapes.
void check_both_modes(test *t);

// Only compiles the graph, and starts a new one. The plan lasts as long as the test.
tfcl_plan plan_of(test *t);

// Counts each kernel of a horizontally fused launch separately.
int kernels_in(const tfcl_plan *plan);

// From here on, the test fails if it builds a kernel.
void forbid_compiles(void);

// Whether the device is a simulator, for which large cases take too long.
bool is_simulated(const test *t);

void assert_ok(tfcl_status status);
void assert_fails(tfcl_status status, tfcl_code code, const char *words);
