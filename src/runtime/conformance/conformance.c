// conformance.c: the check's two graphs, which together use each main kind of kernel and every
// elementwise primitive. They are few and large, since each program is slow to build.
#include "runtime/conformance/conformance.h"

#include <stdio.h>
#include <string.h>

#include "ir/builder.h"
#include "ir/interpret.h"
#include "runtime/bench/benchmark.h"

enum {
  LENGTH = 64,
  LONG_LOOP = 70000,  // Mesa's llvmpipe up to release 22 ends any loop after 65,535 iterations.
};

// Far above the error that OpenCL allows a built-in, and far below that of a broken one.
static const double tolerance32 = 2e-5, tolerance64 = 1e-11;

typedef struct {
  const char *name;
  double tolerance;
} expectation;

typedef struct {
  tfcl_builder builder, *b;
  const tfcl_device *device;
  TFCL_LIST(expectation) expected;  // Per result.
} suite;

static tfcl_value input(suite *s, tfcl_dtype dtype, tfcl_shape shape) {
  return tfcl_add_param(s->b, dtype, shape, false);
}

static void expect(suite *s, const char *name, tfcl_value x, double tolerance) {
  tfcl_add_result(s->b, x, TFCL_TO_DEVICE, 0);
  TFCL_PUSH(s->b->arena, s->expected, (expectation){name, tolerance});
}

static void expect_primitive(suite *s, tfcl_opcode op, tfcl_value x, tfcl_value y) {
  const char *name =
      tfcl_format(s->b->arena, "%s of %s", tfcl_primitives[op].name, tfcl_dtype_name(x->dtype));
  expect(s, name,
         tfcl_primitives[op].operands == 1 ? tfcl_unary(s->b, op, x) : tfcl_binary(s->b, op, x, y),
         x->dtype == TFCL_F64 ? tolerance64 : tolerance32);
}

static void expect_conversion(suite *s, tfcl_value x, tfcl_dtype to) {
  const char *name =
      tfcl_format(s->b->arena, "%s to %s", tfcl_dtype_name(x->dtype), tfcl_dtype_name(to));
  expect(s, name, tfcl_convert(s->b, x, to), 0);
}

static tfcl_value with_scalar(suite *s, tfcl_opcode op, tfcl_value x, double number) {
  return tfcl_binary(s->b, op, x, tfcl_number(s->b, x, number));
}

// Random integers that use all of their bits.
static tfcl_value wide_input(suite *s, tfcl_dtype dtype) {
  tfcl_value low = tfcl_bitcast(s->b, input(s, TFCL_F32, TFCL_SHAPE(LENGTH)), TFCL_I32);
  return tfcl_mul(s->b, tfcl_convert(s->b, low, dtype),
                  tfcl_integer(s->b, dtype, INT64_C(0x2545F4914F6CDD1D)));
}

static void add_integers(suite *s, tfcl_dtype dtype) {
  tfcl_value x = wide_input(s, dtype);
  tfcl_value y = with_scalar(s, TFCL_SHR, wide_input(s, dtype), 3 * tfcl_dtype_size(dtype));
  for (tfcl_opcode op = TFCL_NEG; op < TFCL_SELECT; op++)
    if (op != TFCL_REPLACE && tfcl_dtype_in(dtype, tfcl_primitives[op].types))
      expect_primitive(s, op, x, y);
  expect_conversion(s, x, TFCL_F32);
  expect_conversion(s, x, TFCL_I8);
}

static void add_floats(suite *s) {
  tfcl_builder *b = s->b;
  tfcl_value x = input(s, TFCL_F32, TFCL_SHAPE(LENGTH)), y = input(s, TFCL_F32, TFCL_SHAPE(LENGTH));
  tfcl_value scaled = with_scalar(s, TFCL_MUL, x, 4);
  for (tfcl_opcode op = TFCL_NEG; op < TFCL_SELECT; op++) {
    bool unit_domain = op == TFCL_ASIN || op == TFCL_ACOS || op == TFCL_ATANH;
    if (op != TFCL_REPLACE && tfcl_dtype_in(TFCL_F32, tfcl_primitives[op].types))
      expect_primitive(s, op, unit_domain ? x : scaled, y);
  }
  tfcl_value some_nans = tfcl_unary(b, TFCL_SQRT, scaled);
  expect(s, "max with NaN", tfcl_max(b, y, some_nans), tolerance32);
  expect(s, "a select on NaN", tfcl_select(b, tfcl_ne(b, some_nans, some_nans), x, y), 0);
  tfcl_value integers =
      tfcl_unary(b, TFCL_CEIL, with_scalar(s, TFCL_MUL, tfcl_unary(b, TFCL_ABS, x), 999));
  expect(s, "an exact quotient", tfcl_div(b, with_scalar(s, TFCL_MUL, integers, 41), integers), 0);
  expect_conversion(s, with_scalar(s, TFCL_MUL, x, 0x1p32), TFCL_I32);
  expect_conversion(s, with_scalar(s, TFCL_MUL, x, 0x1p40), TFCL_I64);
  for (tfcl_dtype half = TFCL_F16; half <= TFCL_BF16; half++) {
    expect_conversion(s, scaled, half);
    expect_conversion(s, input(s, half, TFCL_SHAPE(LENGTH)), TFCL_F32);
  }
  if (!s->device->has_float64) return;
  static const tfcl_opcode f64_ops[] = {TFCL_ADD, TFCL_MUL, TFCL_DIV, TFCL_SQRT, TFCL_EXP};
  x = input(s, TFCL_F64, TFCL_SHAPE(LENGTH)), y = tfcl_convert(b, y, TFCL_F64);
  for (size_t i = 0; i < TFCL_COUNT(f64_ops); i++) expect_primitive(s, f64_ops[i], x, y);
}

static void add_arithmetic(suite *s) {
  add_floats(s);
  add_integers(s, TFCL_I32);
  add_integers(s, TFCL_I64);
}

static void add_templates(suite *s) {
  tfcl_builder *b = s->b;
  expect(s, "a matmul",
         tfcl_dot(b, input(s, TFCL_F32, TFCL_SHAPE(24, 37)), input(s, TFCL_F32, TFCL_SHAPE(37, 16)),
                  0, 1),
         tolerance32);
  expect(s, "a work-group reduction",
         tfcl_reduce(b, TFCL_ADD, input(s, TFCL_F32, TFCL_SHAPE(3, 1024)), 2), tolerance32);
  tfcl_value table = input(s, TFCL_F32, TFCL_SHAPE(10, 7)),
             rows = input(s, TFCL_I64, TFCL_SHAPE(30));
  tfcl_value gathered =
      tfcl_gather(b, table, tfcl_broadcast_along(b, rows, TFCL_SHAPE(30, 7), 0), 0);
  expect(s, "a gather", tfcl_reverse(b, gathered, 1), 0);
  expect(s, "a scatter",
         tfcl_scatter(b, TFCL_ADD, table, rows, input(s, TFCL_F32, TFCL_SHAPE(30, 7)),
                      TFCL_ANY_DUPLICATES),
         tolerance32);
  expect(s, "random bits",
         tfcl_random(b, input(s, TFCL_U64, TFCL_SHAPE(1)), input(s, TFCL_U64, TFCL_SHAPE(2)),
                     TFCL_SHAPE(LENGTH), 0),
         0);
  expect(s, "a sort", tfcl_sort_order(b, input(s, TFCL_U32, TFCL_SHAPE(2, 8)), 8), 0);
  // A scatter does not split a row's XORs, so one work-item does them all.
  expect(s, "a loop of 70,000 iterations",
         tfcl_scatter(b, TFCL_XOR, input(s, TFCL_I32, TFCL_SHAPE(1, 1)),
                      tfcl_splat(b, TFCL_I64, TFCL_SHAPE(LONG_LOOP), (tfcl_scalar){0}),
                      tfcl_bitcast(b, input(s, TFCL_F32, TFCL_SHAPE(LONG_LOOP, 1)), TFCL_I32),
                      TFCL_ADJACENT_DUPLICATES),
         0);
}

static const struct {
  void (*add_kernels)(suite *s);
  tfcl_shape_mode shape_mode;
} parts[TFCL_CHECK_PARTS] = {{add_arithmetic, TFCL_STATIC_SHAPES},
                             {add_templates, TFCL_DYNAMIC_SHAPES}};

static tfcl_status compare_results(const suite *s, const tfcl_benchmark *bench,
                                   tfcl_conformance_result *result) {
  const void **expected = tfcl_interpret_results(bench->arena, bench->graph, bench->inputs);
  for (int i = 0; i < s->expected.count && !*result->fault; i++) {
    tfcl_tensor actual;
    TFCL_RETURN_IF_ERROR(tfcl_benchmark_result(bench, i, &actual));
    tfcl_status mismatch =
        tfcl_compare(bench->arena, &actual, expected[i], s->expected.at[i].tolerance);
    if (mismatch)
      (void)snprintf(result->fault, sizeof result->fault, "in %s, %s", s->expected.at[i].name,
                     mismatch->message);
    tfcl_status_free(mismatch);
  }
  return TFCL_OK;
}

static tfcl_status check_part(tfcl_arena *arena, tfcl_device *device, int part,
                              tfcl_conformance_result *result) {
  suite s = {tfcl_new_builder(arena), &s.builder, device};
  parts[part].add_kernels(&s);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(s.b));
  tfcl_benchmark bench = {arena, &s.b->graph, tfcl_random_inputs(arena, &s.b->graph),
                          parts[part].shape_mode};
  tfcl_status status = tfcl_begin_benchmark(&bench, device);
  if (status == TFCL_OK) status = compare_results(&s, &bench, result);
  tfcl_end_benchmark(&bench);
  return status;
}

tfcl_status tfcl_check_conformance(tfcl_check_request *request, tfcl_conformance_result *result) {
  tfcl_device *device = &request->device;
  memset(result, 0, sizeof *result);
  device->memory = INT32_MAX;  // TFCL_MEMORY_LIMIT applies only to the user's tensors.
  device->target.paths = 0;
  bool is_path = request->part >= TFCL_CHECK_PARTS;
  tfcl_status status =
      is_path ? TFCL_WITH_ARENA(tfcl_check_path, device, request->part - TFCL_CHECK_PARTS)
              : TFCL_WITH_ARENA(check_part, device, request->part, result);
  tfcl_record_loaded_libraries(&device->origin);
  memcpy(result->libraries, device->origin.libraries, sizeof result->libraries);
  result->inconclusive = status && status->code == TFCL_RESOURCE_EXHAUSTED;
  if (!result->inconclusive) return status;
  tfcl_status_free(status);
  return TFCL_OK;
}
