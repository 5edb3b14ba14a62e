// conformance.c: the check's two graphs, which between them use every template of the schedule and
// every elementwise primitive. They are few and large, since each program costs a driver dearly.
#include "runtime/conformance/conformance.h"

#include <stdio.h>
#include <string.h>

#include "ir/builder.h"
#include "ir/interpret.h"
#include "runtime/bench/benchmark.h"

enum {
  LENGTH = 64,
  LONG_LOOP = 70000,  // Mesa's llvmpipe up to release 22 ends any loop after 65,535 turns.
};

// Far more than OpenCL lets a built-in err by, and far less than a wrong one does.
static const double close = 2e-5, close_in_float64 = 1e-11;

typedef struct {
  const char *name;
  double tolerance;
} expectation;

typedef struct {
  tfcl_builder builder, *b;
  const tfcl_device *device;
  TFCL_LIST(expectation) expected;  // Per result.
} sheet;

static tfcl_value input(sheet *s, tfcl_dtype dtype, tfcl_shape shape) {
  return tfcl_add_param(s->b, dtype, shape, false);
}

static void expect(sheet *s, const char *name, tfcl_value x, double tolerance) {
  tfcl_add_result(s->b, x, TFCL_TO_DEVICE, 0);
  TFCL_PUSH(s->b->arena, s->expected, (expectation){name, tolerance});
}

static void expect_primitive(sheet *s, tfcl_opcode op, tfcl_value x, tfcl_value y) {
  const char *name =
      tfcl_format(s->b->arena, "%s of %s", tfcl_primitives[op].name, tfcl_dtype_name(x->dtype));
  expect(s, name,
         tfcl_primitives[op].operands == 1 ? tfcl_unary(s->b, op, x) : tfcl_binary(s->b, op, x, y),
         x->dtype == TFCL_F64 ? close_in_float64 : close);
}

static void expect_conversion(sheet *s, tfcl_value x, tfcl_dtype to) {
  const char *name =
      tfcl_format(s->b->arena, "%s to %s", tfcl_dtype_name(x->dtype), tfcl_dtype_name(to));
  expect(s, name, tfcl_convert(s->b, x, to), 0);
}

static tfcl_value with(sheet *s, tfcl_opcode op, tfcl_value x, double number) {
  return tfcl_binary(s->b, op, x, tfcl_number(s->b, x, number));
}

// Whole numbers that use all of their bits.
static tfcl_value wide_input(sheet *s, tfcl_dtype dtype) {
  tfcl_value low = tfcl_bitcast(s->b, input(s, TFCL_F32, TFCL_SHAPE(LENGTH)), TFCL_I32);
  return tfcl_mul(s->b, tfcl_convert(s->b, low, dtype),
                  tfcl_integer(s->b, dtype, INT64_C(0x2545F4914F6CDD1D)));
}

static void add_integers(sheet *s, tfcl_dtype dtype) {
  tfcl_value x = wide_input(s, dtype);
  tfcl_value y = with(s, TFCL_SHR, wide_input(s, dtype), 3 * tfcl_dtype_size(dtype));
  for (tfcl_opcode op = TFCL_NEG; op < TFCL_SELECT; op++)
    if (op != TFCL_REPLACE && tfcl_dtype_in(dtype, tfcl_primitives[op].types))
      expect_primitive(s, op, x, y);
  expect_conversion(s, x, TFCL_F32);
  expect_conversion(s, x, TFCL_I8);
}

static void add_floats(sheet *s) {
  tfcl_builder *b = s->b;
  tfcl_value x = input(s, TFCL_F32, TFCL_SHAPE(LENGTH)), y = input(s, TFCL_F32, TFCL_SHAPE(LENGTH));
  tfcl_value wider = with(s, TFCL_MUL, x, 4);
  for (tfcl_opcode op = TFCL_NEG; op < TFCL_SELECT; op++) {
    bool within_one = op == TFCL_ASIN || op == TFCL_ACOS || op == TFCL_ATANH;
    if (op != TFCL_REPLACE && tfcl_dtype_in(TFCL_F32, tfcl_primitives[op].types))
      expect_primitive(s, op, within_one ? x : wider, y);
  }
  tfcl_value some_nans = tfcl_unary(b, TFCL_SQRT, wider);
  expect(s, "max with NaN", tfcl_max(b, y, some_nans), close);
  expect(s, "a choice by NaN", tfcl_select(b, tfcl_ne(b, some_nans, some_nans), x, y), 0);
  tfcl_value whole = tfcl_unary(b, TFCL_CEIL, with(s, TFCL_MUL, tfcl_unary(b, TFCL_ABS, x), 999));
  expect(s, "an exact quotient", tfcl_div(b, with(s, TFCL_MUL, whole, 41), whole), 0);
  expect_conversion(s, with(s, TFCL_MUL, x, 0x1p32), TFCL_I32);
  expect_conversion(s, with(s, TFCL_MUL, x, 0x1p40), TFCL_I64);
  for (tfcl_dtype half = TFCL_F16; half <= TFCL_BF16; half++) {
    expect_conversion(s, wider, half);
    expect_conversion(s, input(s, half, TFCL_SHAPE(LENGTH)), TFCL_F32);
  }
  if (!s->device->has_float64) return;
  static const tfcl_opcode some[] = {TFCL_ADD, TFCL_MUL, TFCL_DIV, TFCL_SQRT, TFCL_EXP};
  x = input(s, TFCL_F64, TFCL_SHAPE(LENGTH)), y = tfcl_convert(b, y, TFCL_F64);
  for (size_t i = 0; i < TFCL_COUNT(some); i++) expect_primitive(s, some[i], x, y);
}

static void add_arithmetic(sheet *s) {
  add_floats(s);
  add_integers(s, TFCL_I32);
  add_integers(s, TFCL_I64);
}

static void add_templates(sheet *s) {
  tfcl_builder *b = s->b;
  expect(s, "a matrix product",
         tfcl_dot(b, input(s, TFCL_F32, TFCL_SHAPE(24, 37)), input(s, TFCL_F32, TFCL_SHAPE(37, 16)),
                  0, 1),
         close);
  expect(s, "a sum that work-items share",
         tfcl_reduce(b, TFCL_ADD, input(s, TFCL_F32, TFCL_SHAPE(3, 1024)), 2), close);
  tfcl_value table = input(s, TFCL_F32, TFCL_SHAPE(10, 7)),
             rows = input(s, TFCL_I64, TFCL_SHAPE(30));
  tfcl_value picked = tfcl_gather(b, table, tfcl_broadcast_along(b, rows, TFCL_SHAPE(30, 7), 0), 0);
  expect(s, "a gather", tfcl_reverse(b, picked, 1), 0);
  expect(s, "a scatter",
         tfcl_scatter(b, TFCL_ADD, table, rows, input(s, TFCL_F32, TFCL_SHAPE(30, 7))), close);
  expect(s, "random bits",
         tfcl_random(b, input(s, TFCL_U64, TFCL_SHAPE(1)), input(s, TFCL_U64, TFCL_SHAPE(2)),
                     TFCL_SHAPE(LENGTH), 0),
         0);
  expect(s, "a sort", tfcl_sort_order(b, input(s, TFCL_U32, TFCL_SHAPE(2, 8)), 8), 0);
  expect(s, "a loop of 70,000 turns",
         tfcl_scan(b, TFCL_ADD, input(s, TFCL_I32, TFCL_SHAPE(LONG_LOOP)), 0), 0);
}

static const struct {
  void (*add_kernels)(sheet *s);
  tfcl_shape_mode sizes;
} parts[TFCL_CHECK_PARTS] = {{add_arithmetic, TFCL_STATIC_SHAPES},
                             {add_templates, TFCL_DYNAMIC_SHAPES}};

typedef struct {
  tfcl_check_request *request;
  tfcl_conformance_result *verdict;
} job;

static tfcl_status compare_results(const sheet *s, const tfcl_benchmark *trial,
                                   tfcl_conformance_result *verdict) {
  const void **right = tfcl_interpret_results(trial->arena, trial->graph, trial->inputs);
  for (int i = 0; i < s->expected.count && !*verdict->fault; i++) {
    tfcl_tensor result;
    TFCL_RETURN_IF_ERROR(tfcl_benchmark_result(trial, i, &result));
    tfcl_status wrong = tfcl_compare(trial->arena, &result, right[i], s->expected.at[i].tolerance);
    if (wrong)
      (void)snprintf(verdict->fault, sizeof verdict->fault, "in %s, %s", s->expected.at[i].name,
                     wrong->message);
    tfcl_status_free(wrong);
  }
  return TFCL_OK;
}

static tfcl_status check_part(tfcl_arena *arena, void *context) {
  const job *j = context;
  tfcl_device *device = &j->request->device;
  sheet s = {tfcl_new_builder(arena), &s.builder, device};
  parts[j->request->part].add_kernels(&s);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(s.b));
  tfcl_benchmark trial = {arena, &s.b->graph, tfcl_random_inputs(arena, &s.b->graph),
                          parts[j->request->part].sizes};
  tfcl_status status = tfcl_begin_benchmark(&trial, device);
  if (status == TFCL_OK) status = compare_results(&s, &trial, j->verdict);
  tfcl_end_benchmark(&trial);
  return status;
}

tfcl_status tfcl_check_conformance(tfcl_check_request *request, tfcl_conformance_result *verdict) {
  tfcl_device *device = &request->device;
  memset(verdict, 0, sizeof *verdict);
  device->memory = INT32_MAX;  // The user's limit is for tensors.
  tfcl_status status = tfcl_with_arena(check_part, &(job){request, verdict});
  tfcl_note_opened_libraries(&device->origin);
  memcpy(verdict->libraries, device->origin.libraries, sizeof verdict->libraries);
  verdict->inconclusive = status && status->code == TFCL_RESOURCE_EXHAUSTED;
  if (!verdict->inconclusive) return status;
  tfcl_status_free(status);
  return TFCL_OK;
}
