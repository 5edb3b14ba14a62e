// harness.c: the fixtures and checks of harness.h.
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "ir/interpret.h"
#include "ir/scalar.h"
#include "ops/table.h"

enum { GUARD = 256, POISON = 0xFF };  // As a float, the poison is NaN.

static int64_t allowed_compiles;

static void start_graph(test *t) {
  t->builder = tfcl_new_builder(&t->arena);
  t->b = &t->builder;
  t->data.count = 0;
}

static int set_up(void **state, tfcl_shape_mode sizes) {
  // The disk cache is the user's, and would hide builds.
  if (!getenv("TFCL_CACHE_SIZE")) tfcl_set_env("TFCL_CACHE_SIZE", "0");
  tfcl_device *devices;
  int count;
  const char *problem = tfcl_list_devices(NULL, &devices, &count);
  test *t = *state = problem ? NULL : calloc(1, sizeof *t);
  if (!t) {
    print_error("%s\n", problem ? problem : "out of memory");
    return -1;
  }
  devices->target.long_indices = getenv("TEST_LONG_INDICES") != NULL;
  devices->target.launch_cycles = 0;  // Tests count launches, on a slow device too.
  *t = (test){.device = devices, .original = devices->target, .sizes = sizes, .tolerance = 1e-5};
  allowed_compiles = INT64_MAX;
  start_graph(t);
  return 0;
}

int set_up_static(void **state) { return set_up(state, TFCL_STATIC_SHAPES); }
int set_up_dynamic(void **state) { return set_up(state, TFCL_DYNAMIC_SHAPES); }

int tear_down(void **state) {
  test *t = *state;
  t->device->target = t->original;
  for (int i = 0; i < t->made.count; i++) tfcl_release(t->made.at[i]);
  tfcl_arena_release(&t->arena);
  free(t);
  return 0;
}

void assert_ok(tfcl_status status) {
  if (status != TFCL_OK) fail_msg("%s", status->message);
}

void assert_fails(tfcl_status status, tfcl_code code, const char *words) {
  if (status == TFCL_OK || status->code != code || !strstr(status->message, words))
    fail_msg("expected error %d with \"%s\", got: %s", code, words,
             status ? status->message : "none");
  tfcl_status_free(status);
}

bool is_simulated(const test *t) { return strstr(t->device->name, "Oclgrind"); }
void forbid_compiles(void) { allowed_compiles = tfcl_counter_value(TFCL_COMPILES); }

tfcl_value given(test *t, tfcl_dtype dtype, tfcl_shape shape, const void *data) {
  TFCL_PUSH(&t->arena, t->data, tfcl_arena_copy(&t->arena, data, tfcl_bytes(dtype, &shape)));
  return tfcl_add_param(t->b, dtype, shape, false);
}

tfcl_value input(test *t, tfcl_dtype dtype, tfcl_shape shape, double low, double high) {
  void *data = tfcl_arena_alloc(&t->arena, tfcl_bytes(dtype, &shape), 1);
  for (int64_t i = 0; i < tfcl_elements(&shape); i++) {
    t->seed = t->seed * 6364136223846793005U + 1442695040888963407U;
    double x = low + (high - low) * (double)(t->seed >> 11) * 0x1p-53;
    tfcl_store_scalar(dtype, data, i,
                      tfcl_scalar_of(dtype, tfcl_dtype_in(dtype, TFCL_FLOATS) ? x : round(x)));
  }
  return given(t, dtype, shape, data);
}

tfcl_value apply_op(test *t, const char *name, const tfcl_attr *attrs, const tfcl_value *inputs) {
  tfcl_attrs list = {0};
  TFCL_LIST(tfcl_value) in = {0};
  for (; attrs && attrs->name; attrs++) TFCL_PUSH(&t->arena, list, *attrs);
  for (; *inputs; inputs++) TFCL_PUSH(&t->arena, in, *inputs);
  tfcl_value out[8];
  const tfcl_op_def *def = tfcl_find_op(name);
  assert_non_null(def);
  return def->lower(t->b,
                    &(tfcl_args){def, &list, in.count, 1, in.at, out, (tfcl_dtype[]){TFCL_F32}});
}

tfcl_value guaranteed(test *t, tfcl_value param) {
  t->b->graph.params.at[param->param].constant = TFCL_GUARANTEED;
  return param;
}

tfcl_value shape_of(test *t, tfcl_value x) {
  return tfcl_vector(t->b, TFCL_I32, x->shape.dims, x->shape.rank);
}

void want(test *t, tfcl_value x) { tfcl_add_result(t->b, x, TFCL_TO_DEVICE, 0); }

void update(test *t, tfcl_value param, tfcl_value x) {
  tfcl_add_result(t->b, x, TFCL_TO_PARAM, (int)param->param);
}

typedef struct {
  char *start;
  int64_t guard, bytes;
} buffer;

typedef TFCL_LIST(buffer) buffers;

// The simulator checks every access itself, and guards would hide out-of-bounds reads from it.
static void *guarded(test *t, buffers *all, int64_t bytes, const void *data) {
  buffer added = {NULL, is_simulated(t) ? 0 : GUARD, bytes};
  int64_t total = bytes + 2 * added.guard;
  char *contents = memset(tfcl_arena_alloc(&t->arena, total, 1), POISON, total);
  if (data) memcpy(contents + added.guard, data, bytes);
  assert_ok(tfcl_alloc(t->device, total, (void **)&added.start));
  assert_ok(tfcl_upload(added.start, contents, total));
  TFCL_PUSH(&t->arena, *all, added);
  return added.start + added.guard;
}

static void check_and_free(test *t, buffer used) {
  unsigned char guards[2 * GUARD];
  assert_ok(tfcl_download(guards, used.start, used.guard));
  assert_ok(tfcl_download(guards + used.guard, used.start + used.guard + used.bytes, used.guard));
  for (int i = 0; i < 2 * used.guard; i++) assert_int_equal(guards[i], POISON);
  assert_ok(tfcl_finish(t->device));
  tfcl_free(used.start);
}

int kernels_in(const tfcl_plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->launches.count; i++) count += plan->launches.at[i].fused_kernels;
  return count;
}

static void **run(test *t, tfcl_executable *executable, void *const *data) {
  const tfcl_plan *plan = &executable->plan;
  const tfcl_graph *graph = &plan->graph;
  buffers all = {0};
  void **params = TFCL_NEW(&t->arena, void *, graph->params.count);
  void **results = TFCL_NEW(&t->arena, void *, graph->results.count);
  void **outputs = TFCL_NEW(&t->arena, void *, graph->results.count);
  void **blocks = TFCL_NEW(&t->arena, void *, plan->blocks.count);
  for (int i = 0; i < graph->params.count; i++)
    params[i] = graph->params.at[i].on_host
                    ? data[i]
                    : guarded(t, &all, tfcl_bytes_of(graph->params.at[i].value), data[i]);
  for (int i = 0; i < plan->blocks.count; i++)
    blocks[i] = guarded(t, &all, plan->blocks.at[i], NULL);
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *r = &graph->results.at[i];
    outputs[i] = tfcl_arena_alloc(&t->arena, tfcl_bytes_of(r->value), 1);
    int donated = r->to == TFCL_TO_PARAM ? r->param : plan->donated.at[i];
    results[i] = r->to == TFCL_TO_HOST ? outputs[i]
                 : donated >= 0        ? params[donated]
                                       : guarded(t, &all, tfcl_bytes_of(r->value), NULL);
  }
  int64_t launches = tfcl_counter_value(TFCL_LAUNCHES);
  assert_ok(tfcl_run(executable, &(tfcl_bindings){params, results, blocks}));
  assert_ok(tfcl_collect(executable, &(tfcl_bindings){params, results, blocks}, NULL));
  bool is_straight = true;
  for (int i = 0; i < plan->commands.count; i++) is_straight &= !plan->commands.at[i].control;
  if (is_straight) assert_int_equal(tfcl_counter_value(TFCL_LAUNCHES) - launches, kernels_in(plan));
  for (int i = 0; i < graph->results.count; i++)
    if (graph->results.at[i].to != TFCL_TO_HOST)
      assert_ok(tfcl_download(outputs[i], results[i], tfcl_bytes_of(graph->results.at[i].value)));
  for (int i = 0; i < all.count; i++) check_and_free(t, all.at[i]);
  return outputs;
}

void **execute(test *t, tfcl_executable *executable) {
  void **data = TFCL_NEW(&t->arena, void *, executable->plan.graph.params.count);
  for (int i = 0; i < t->data.count; i++) data[i] = t->data.at[i];
  if (!executable->packing) return run(t, executable, data);
  void **constants = TFCL_NEW(&t->arena, void *, executable->constants.count);
  for (int i = 0; i < executable->constants.count; i++)
    constants[i] = data[executable->constants.at[i]];
  void **packed = run(t, executable->packing, constants);
  for (int i = 0; i < executable->packing->plan.graph.results.count; i++)
    data[t->data.count + i] = packed[i];
  return run(t, executable, data);
}

static void compare(test *t, int result, const void *actual, const void *expected) {
  tfcl_value x = t->b->graph.results.at[result].value;
  bool real = tfcl_dtype_in(x->dtype, TFCL_FLOATS);
  if (x->dtype == TFCL_BOOL) assert_memory_equal(actual, expected, tfcl_size(x));
  for (int64_t i = 0; i < tfcl_size(x); i++) {
    tfcl_scalar a = tfcl_load_scalar(x->dtype, actual, i),
                e = tfcl_load_scalar(x->dtype, expected, i);
    if (a.i == e.i || (real && isnan(a.f) && isnan(e.f))) continue;
    if (real && isfinite(e.f) && fabs(a.f - e.f) <= t->tolerance * fmax(1, fabs(e.f))) continue;
    fail_msg("element %d of result %d, %s %s, is %.9g and should be %.9g", (int)i, result,
             tfcl_primitives[x->op].name, tfcl_type_text(&t->arena, x), real ? a.f : (double)a.i,
             real ? e.f : (double)e.i);
  }
}

tfcl_executable *make(test *t) {
  tfcl_executable *executable;
  assert_ok(tfcl_builder_status(t->b));
  assert_ok(tfcl_make_executable(t->device, &t->b->graph, t->sizes, NULL, &executable));
  TFCL_PUSH(&t->arena, t->made, executable);
  return executable;
}

void check(test *t) {
  tfcl_executable *executable = make(t);
  assert_true(executable->plan.launches.count > 0);
  assert_true(tfcl_counter_value(TFCL_COMPILES) <= allowed_compiles);
  void **outputs = execute(t, executable);
  const void **expected = tfcl_interpret_results(&t->arena, &t->b->graph, t->data.at);
  for (int i = 0; i < t->b->graph.results.count; i++) compare(t, i, outputs[i], expected[i]);
  start_graph(t);
}

void check_both_modes(test *t) {
  void **outputs[2];
  for (t->sizes = TFCL_STATIC_SHAPES; t->sizes <= TFCL_DYNAMIC_SHAPES; t->sizes++)
    outputs[t->sizes] = execute(t, make(t));
  t->sizes = TFCL_STATIC_SHAPES;
  const void **expected = tfcl_interpret_results(&t->arena, &t->b->graph, t->data.at);
  for (int i = 0; i < t->b->graph.results.count; i++) {
    tfcl_value x = t->b->graph.results.at[i].value;
    if (memcmp(outputs[0][i], outputs[1][i], tfcl_bytes_of(x)) != 0)
      fail_msg("result %d, %s, differs with dynamic shapes", i, tfcl_type_text(&t->arena, x));
    compare(t, i, outputs[0][i], expected[i]);
  }
  start_graph(t);
}

tfcl_plan plan_of(test *t) {
  tfcl_plan plan;

  assert_ok(tfcl_builder_status(t->b));
  assert_ok(tfcl_compile(&t->arena, &t->arena, &t->b->graph, &t->device->target, t->sizes, &plan,
                         &t->listing));
  start_graph(t);
  return plan;
}
