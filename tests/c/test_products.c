// test_products.c: matmuls and convolutions, against the interpreter.
#include <string.h>

#include "compiler/gpu/tile_config.h"
#include "compiler/kernel/instructions.h"
#include "harness.h"
#include "ir/winograd.h"
#include "ops/lib/arithmetic.h"
#include "runtime/bench/benchmark.h"
#include "runtime/bench/problems.h"

// M, K and N on both sides of the tile, strip and block sizes of both schedules.
static const int64_t edges[][3] = {{5, 3, 7},    {6, 16, 16},  {7, 17, 17},
                                   {49, 15, 33}, {65, 5, 63},  {13, 257, 9},
                                   {3, 33, 129}, {390, 9, 18}, {2, 1100, 3}};

// The last cases cross only the cpu schedule's blocks, and would take a simulator minutes.
static size_t edge_count(const test *t) { return is_simulated(t) ? 5 : TFCL_COUNT(edges); }

static void dots_are_right_at_tile_edges(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  for (size_t i = 0; i < edge_count(t); i++) {
    int64_t m = edges[i][0], k = edges[i][1], n = edges[i][2];
    want(t, OP(t, "MatMul", NULL, F32(t, m, k), F32(t, k, n)));
    want(t, OP(t, "MatMul", ATTRS({"transpose_a", 1}), F32(t, k, m), F32(t, k, n)));
    want(t, OP(t, "MatMul", ATTRS({"transpose_b", 1}), F32(t, m, k), F32(t, n, k)));
    check(t);
  }
}

static void dots_with_epilogues_are_right_at_tile_edges(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  for (size_t i = 0; i < edge_count(t); i++) {
    int64_t m = edges[i][0], k = edges[i][1], n = edges[i][2];
    bool left = i % 3 == 1, right = i % 2;
    tfcl_value y = OP(t, "MatMul", ATTRS({"transpose_a", left}, {"transpose_b", right}),
                      left ? F32(t, k, m) : F32(t, m, k), right ? F32(t, n, k) : F32(t, k, n));
    y = tfcl_add(t->b, y, F32(t, n));
    want(t, y);
    want(t, tfcl_max(t->b, y, F32(t, m, 1)));
  }
  check(t);
}

static void dots_with_prepacked_constants_are_right(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  for (size_t i = 0; i < edge_count(t); i++) {
    int64_t m = edges[i][0], k = edges[i][1], n = edges[i][2];
    tfcl_value w = guaranteed(t, F32(t, n, k)), bias = guaranteed(t, F32(t, n));
    tfcl_value y = OP(t, "MatMul", ATTRS({"transpose_b", 1}), F32(t, m, k), tfcl_mul(t->b, w, w));
    want(t, tfcl_add(t->b, y, tfcl_unary(t->b, TFCL_EXP, bias)));
  }
  want(t, OP(t, "Conv2D", ATTRS(LIST("strides", 1, 1, 1, 1), {"padding", .string = "SAME"}),
             F32(t, 1, 5, 4, 3), guaranteed(t, F32(t, 3, 3, 3, 5))));
  if (!is_simulated(t))
    want(t, OP(t, "MatMul", NULL, F32(t, 2, 5000), guaranteed(t, F32(t, 5000, 3))));
  const tfcl_executable *executable = make(t);
  assert_true(executable->packing->plan.graph.results.count >= 2 * (int)edge_count(t));
  check(t);
}

static void degenerate_and_batched_dots_are_right(void **state) {
  test *t = *state;
  want(t, OP(t, "MatMul", NULL, F32(t, 1, 20), F32(t, 20, 19)));
  want(t, OP(t, "MatMul", NULL, F32(t, 20, 19), F32(t, 19, 1)));
  want(t, OP(t, "MatMul", NULL, F32(t, 9, 1), F32(t, 1, 19)));
  want(t, OP(t, "BatchMatMulV2", NULL, F32(t, 2, 1, 7, 5), F32(t, 3, 5, 9)));
  want(t, tfcl_dot(t->b, F32(t, 7, 5), tfcl_move_axis(t->b, F32(t, 3, 5, 10), 0, 1), 0, 1));
  want(t, tfcl_reduce(t->b, TFCL_ADD, tfcl_dot(t->b, F32(t, 2, 3, 4, 5), F32(t, 2, 3, 5, 6), 2, 1),
                      3));
  if (t->device->has_float64)
    want(t, tfcl_dot(t->b, input(t, TFCL_F64, TFCL_SHAPE(7, 11), -1, 1),
                     input(t, TFCL_F64, TFCL_SHAPE(11, 13), -1, 1), 0, 1));
  check(t);
}

static void want_convolution(test *t, const tfcl_attr *attrs, tfcl_value x, tfcl_value filter) {
  tfcl_value y = OP(t, "Conv2D", attrs, x, filter), dy = input(t, TFCL_F32, y->shape, -1, 1);
  want(t, y);
  want(t, OP(t, "Conv2DBackpropInput", attrs, shape_of(t, x), filter, dy));
  want(t, OP(t, "Conv2DBackpropFilter", attrs, x, shape_of(t, filter), dy));
}

#define SAME \
  { "padding", .string = "SAME" }
#define VALID \
  { "padding", .string = "VALID" }

static void convolutions_and_their_gradients_are_right(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  want_convolution(t, ATTRS(SAME), F32(t, 2, 5, 6, 16), F32(t, 3, 3, 16, 8));
  want_convolution(t, ATTRS(SAME, LIST("strides", 1, 2, 2, 1)), F32(t, 2, 8, 7, 3),
                   F32(t, 3, 3, 3, 17));
  want_convolution(t, ATTRS(VALID, LIST("dilations", 1, 2, 1, 1), LIST("strides", 1, 1, 3, 1)),
                   F32(t, 1, 7, 9, 10), F32(t, 2, 2, 5, 6));
  check(t);
}

static void few_channels_do_not_make_a_dots_n_small(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  want_convolution(t, ATTRS(SAME), F32(t, 1, 4, 6, 16), F32(t, 2, 5, 16, 3));
  want_convolution(t, ATTRS(VALID), F32(t, 1, 4, 6, 3), F32(t, 2, 5, 3, 16));
  int dots = 0;
  for (int i = 0; i < t->b->graph.nodes.count; i++) {
    tfcl_value dot = t->b->graph.nodes.at[i];
    bool replaces = false;
    for (int k = i; k < t->b->graph.nodes.count; k++)
      replaces |=
          t->b->graph.nodes.at[k]->op == TFCL_CONDITIONAL && t->b->graph.nodes.at[k]->in[1] == dot;
    if (dot->op != TFCL_DOT || replaces) continue;
    const tfcl_shape *rhs = &dot->in[1]->shape;
    assert_in_range(tfcl_extent(rhs, dot->reduction.batch + dot->reduction.contracting, rhs->rank),
                    15, 16);
    dots++;
  }
  assert_int_equal(dots, 6);
  check(t);
}

static int count_kernels_with(test *t, const char *words) {
  tfcl_plan plan;
  assert_ok(tfcl_compile(&t->arena, &t->arena, &t->b->graph, &t->device->target, t->sizes, &plan,
                         &t->listing));
  int count = 0;
  for (int i = 0; i < t->listing.sources.count; i++)
    count += strstr(t->listing.sources.at[i].text, words) != NULL;
  return count;
}

static void winograds_transforms_are_right_at_the_images_edges(void **state) {
  test *t = *state;
  t->tolerance = 1e-4;
  for (int64_t points = 4; points <= 6; points += 2) {
    tfcl_node to = {TFCL_TO_WINOGRAD, TFCL_F32, .in = {F32(t, 2, 5, 7, 19)}};
    to.winograd = (tfcl_winograd_attrs){points, points, {1, 0}, {3, 4}};
    to.shape = tfcl_winograd_shape(&to.winograd, &to.in[0]->shape);
    tfcl_node from = {TFCL_FROM_WINOGRAD, TFCL_F32, to.in[0]->shape, {tfcl_add_node(t->b, to)}};
    from.winograd = (tfcl_winograd_attrs){points, points - 2, .count = {3, 4}};
    want(t, from.in[0]);
    want(t, tfcl_add_node(t->b, from));
  }
  check(t);
}

// Checks a sample of the elements, since the interpreter would take minutes for all.
static void check_samples(test *t) {
  tfcl_benchmark benchmark = {&t->arena, &t->b->graph, t->data.at};
  assert_ok(tfcl_begin_benchmark(&benchmark, t->device));
  assert_ok(tfcl_check_benchmark(&benchmark, 1e-5));
  tfcl_end_benchmark(&benchmark);
}

static void large_convolutions_use_winograds_method_and_are_right(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  int64_t images = t->device->target.schedule == TFCL_SCHEDULE_CPU ? 4 : 16;
  want_convolution(t, ATTRS(SAME), F32(t, images, 23, 30, 130), F32(t, 3, 3, 130, 150));
  want_convolution(t, ATTRS(VALID), F32(t, 90, 4, 4, 200), F32(t, 3, 3, 200, 210));
  assert_in_range(count_kernels_with(t, " partial"), 3, 18);
  check_samples(t);
  t->device->target.use_winograd = false;
  assert_int_equal(count_kernels_with(t, " partial"), 0);
}

// The kernels that are expected to do nothing, and that test a condition in memory.
static int count_early_exits(test *t) {
  tfcl_plan plan;
  assert_ok(tfcl_compile(&t->arena, &t->arena, &t->b->graph, &t->device->target, t->sizes, &plan,
                         &t->listing));
  const char *condition = t->device->target.long_indices ? "[0L]) != 0" : "[0]) != 0";
  int count = 0;
  for (int i = 0; i < plan.launches.count; i++)
    count += !plan.launches.at[i].bytes && strstr(t->listing.sources.at[i].text, condition);
  return count;
}

// The first conditional works in place. The second cannot, since its first operand is a parameter.
static void a_conditional_computes_its_replacement_only_when_that_is_needed(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  for (int holds = 0; holds < 2; holds++) {
    tfcl_value x = F32(t, 9, 70), usual = OP(t, "MatMul", NULL, x, F32(t, 70, 20));
    tfcl_value rare = OP(t, "MatMul", NULL, OP(t, "Softmax", NULL, x), F32(t, 70, 20));
    tfcl_value condition = tfcl_lt(t->b, tfcl_reduce(t->b, TFCL_MAX, usual, 3),
                                   tfcl_number(t->b, x, holds ? 1e9 : -1e9));
    want(t, tfcl_conditional(t->b, condition, rare, usual));
    want(t, tfcl_conditional(t->b, tfcl_unary(t->b, TFCL_NOT, condition), tfcl_neg(t->b, x), x));
    assert_int_equal(count_early_exits(t), 2);
    check(t);
  }
}

static tfcl_tensor first_result(test *t) {
  tfcl_benchmark benchmark = {&t->arena, &t->b->graph, t->data.at};
  tfcl_tensor result;
  assert_ok(tfcl_begin_benchmark(&benchmark, t->device));
  assert_ok(tfcl_benchmark_result(&benchmark, 0, &result));
  tfcl_end_benchmark(&benchmark);
  return result;
}

// Channels fill no whole vectors, and the images' edges cut tiles. A second kernel may transform an
// operand beforehand.
static void the_cpu_schedule_fuses_winograds_method_into_one_kernel(void **state) {
  test *t = *state;
  tfcl_target *target = &t->device->target;
  if (target->schedule != TFCL_SCHEDULE_CPU || target->local_bytes < 512 << 10) skip();
  static const struct {
    const char *line;
    int width, kernels;
  } cases[] = {{"conv 5 45 21 32 3 1", 16, 2},
               {"conv 3 50 37 30 3 1", 8, 1},
               {"conv 3 7 304 275 3 1", 8, 2},
               {"conv-input 2 61 48 19 3 1", 4, 2},
               {"conv-filter 7 39 21 37 3 1", 16, 1}};
  target->local_bytes = 512 << 10;
  target->compute_units = 2;
  for (size_t i = 0; i < TFCL_COUNT(cases); i++) {
    t->builder = tfcl_new_builder(&t->arena);
    tfcl_build_problem(t->b, cases[i].line);
    t->data.at = tfcl_random_inputs(&t->arena, &t->b->graph);
    target->vector_width = cases[i].width;
    target->use_winograd = true;
    int kernels = count_kernels_with(t, " partial");
    if (count_kernels_with(t, target->long_indices ? "for (long point" : "for (int point") != 1 ||
        kernels != cases[i].kernels)
      fail_msg("%s has %d kernels with transforms, or none with all steps", cases[i].line, kernels);
    tfcl_tensor fused = first_result(t);
    target->use_winograd = false;
    assert_ok(tfcl_compare(&t->arena, &fused, first_result(t).data, 1e-5));
  }
}

static void large_dots_are_right_with_every_operand_layout(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  static const char *const lines[] = {"product 3 700 1001",        "product 301 2500 203",
                                      "product-tn 300 900 530",    "product-tn 50 600 40",
                                      "product-nt 77 2300 150",    "conv 2 37 3 20 7 2",
                                      "conv-filter 9 20 5 16 5 1", "conv-input 2 19 24 40 3 2",
                                      "product 61 333 1001",       "conv 1 7 40 90 3 1"};
  for (int width = 4; width <= 16; width *= 2) {
    t->device->target.vector_width = width;
    tfcl_builder b = tfcl_new_builder(&t->arena);
    for (size_t i = 0; i < TFCL_COUNT(lines); i++) tfcl_build_problem(&b, lines[i]);
    t->builder = b;
    t->data.at = tfcl_random_inputs(&t->arena, &b.graph);
    check_samples(t);
  }
}

static void the_last_block_of_a_long_dot_is_several_tasks(void **state) {
  test *t = *state;
  tfcl_target *target = &t->device->target;
  // Blocks this tall are chosen for a cache of 1 MiB, and need a third of that.
  if (target->local_bytes < 384 << 10 || target->schedule != TFCL_SCHEDULE_CPU) skip();
  t->tolerance = 5e-5;
  target->local_bytes = 1 << 20;
  target->compute_units = 1;
  target->vector_width = 4;
  want(t, tfcl_dot(t->b, F32(t, 2, 397, 200), F32(t, 2, 200, 61), 1, 1));
  assert_int_equal(make(t)->plan.launches.at[0].grid.items[0], 1 + 3);
  check(t);
}

// Each size is the batch, the height, and the input and output channels.
static void convolutions_have_the_same_bits_with_dynamic_shapes(void **state) {
  static const int64_t sizes[][4] = {{2, 5, 3, 4}, {2, 3, 3, 16}, {2, 4, 33, 5}, {4, 14, 32, 32}};
  test *t = *state;
  t->tolerance = 2e-4;
  for (size_t i = 0; i < (is_simulated(t) ? 1 : TFCL_COUNT(sizes)); i++) {
    const int64_t *s = sizes[i];
    want_convolution(t, ATTRS(SAME), F32(t, s[0], s[1], s[1] + 1, s[2]), F32(t, 3, 3, s[2], s[3]));
  }
  check_both_modes(t);
}

static void dots_have_the_same_bits_with_dynamic_shapes(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  t->tolerance = 2e-4;
  want(t, OP(t, "MatMul", NULL, F32(t, 33, 700), F32(t, 700, 70)));
  want(t, OP(t, "MatMul", ATTRS({"transpose_a", 1}), F32(t, 3000, 20), F32(t, 3000, 24)));
  want(t, tfcl_unary(t->b, TFCL_SIN,
                     OP(t, "MatMul", ATTRS({"transpose_b", 1}), F32(t, 5, 300), F32(t, 6, 300))));
  check_both_modes(t);
}

static void a_vector_times_a_matrix_is_right_in_every_layout(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  want(t, OP(t, "MatMul", NULL, F32(t, 1, 72), F32(t, 72, 20)));
  want(t, OP(t, "MatMul", ATTRS({"transpose_b", 1}), F32(t, 1, 72), F32(t, 20, 72)));
  want(t, OP(t, "MatMul", NULL, F32(t, 20, 72), F32(t, 72, 1)));
  want(t, OP(t, "MatMul", ATTRS({"transpose_a", 1}), F32(t, 72, 20), F32(t, 72, 1)));
  want(t, OP(t, "BatchMatMulV2", ATTRS({"adj_y", 1}), F32(t, 3, 2, 40), F32(t, 3, 4, 40)));
  check(t);
}

static void strided_depthwise_gradients_are_right(void **state) {
  test *t = *state;
  const tfcl_attr *attrs = ATTRS(SAME, LIST("strides", 1, 2, 2, 1));
  tfcl_value x = F32(t, 2, 7, 8, 4), filter = F32(t, 3, 3, 4, 2), dy = F32(t, 2, 4, 4, 8);
  want(t, OP(t, "DepthwiseConv2dNative", attrs, x, filter));
  want(t, OP(t, "DepthwiseConv2dNativeBackpropInput", attrs, shape_of(t, x), filter, dy));
  want(t, OP(t, "DepthwiseConv2dNativeBackpropFilter", attrs, x, shape_of(t, filter), dy));
  check(t);
}

// On one compute unit this is enough for a work-item to take several windows.
static void overlapping_windows_are_right(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  t->device->target.compute_units = 1;
  want(t, OP(t, "DepthwiseConv2dNative", ATTRS(SAME), F32(t, 2, 20, 28, 16), F32(t, 3, 3, 16, 1)));
  check_both_modes(t);
}

static void a_long_filter_gradient_is_split(void **state) {
  test *t = *state;
  t->tolerance = 2e-4;
  int64_t side = is_simulated(t) ? 14 : 27;
  tfcl_value x = F32(t, 3, side, side, 2);
  want(t, OP(t, "Conv2DBackpropFilter", ATTRS(SAME), x,
             tfcl_vector(t->b, TFCL_I32, (int64_t[]){3, 3, 2, 3}, 4), F32(t, 3, side, side, 3)));
  check(t);
}

static void other_devices_limits_are_respected(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  for (int width = 4; width <= 16; width *= 4) {
    tfcl_target *target = &t->device->target;
    target->vector_width = width;
    target->max_group_size = 8 * width;
    target->local_bytes = 16 << 10;
    target->compute_units = 3;
    want(t, OP(t, "MatMul", ATTRS({"transpose_a", width == 4}), F32(t, 70, 70), F32(t, 70, 40)));
    want(t, OP(t, "Softmax", NULL, F32(t, 3, 300)));
    check(t);
  }
}

static void extreme_gpu_tile_configs_are_right(void **state) {
  static const tfcl_gpu_tile_config configs[] = {{{1, 1, 1, 1, 1, 1, 1, 1, 1}},
                                                 {{2, 4, 16, 4, 4, 2, 64, 2, 64}},
                                                 {{4, 1, 2, 16, 64, 16, 2, 1, 2}},
                                                 {{2, 32, 8, 2, 8, 2, 8, 2, 1}}};
  test *t = *state;
  tfcl_target *target = &t->device->target;
  t->tolerance = 5e-5;
  if (target->schedule != TFCL_SCHEDULE_GPU) skip();
  for (size_t i = 0; i < TFCL_COUNT(configs); i++) {
    tfcl_tuning *tunings = TFCL_NEW(&t->arena, tfcl_tuning, TFCL_KIND_COUNT);
    for (tfcl_kernel_kind kind = 0; kind < TFCL_KIND_COUNT; kind++) {
      memcpy(tunings[kind].name, tfcl_kind_names[kind], strlen(tfcl_kind_names[kind]));
      tunings[kind].config = configs[i];
    }
    target->tunings = tunings, target->tuning_count = TFCL_KIND_COUNT;
    tfcl_value dot = OP(t, "MatMul", ATTRS({"transpose_a", i % 2}), F32(t, 37, 37), F32(t, 37, 35));
    assert_memory_equal(tfcl_gpu_config_of(target, dot).params, configs[i].params,
                        TFCL_TILE_PARAM_COUNT);
    want(t, dot);
    want(t, OP(t, "MatMul", NULL, F32(t, 2, 600), F32(t, 600, 3)));
    want(t, OP(t, "Softmax", NULL, F32(t, 3, 70)));
    want(t, tfcl_max(t->b, F32(t, 5, 1), tfcl_move_axis(t->b, F32(t, 48, 5), 0, 1)));
    if (t->device->has_float64)
      want(t, tfcl_dot(t->b, input(t, TFCL_F64, TFCL_SHAPE(7, 11), -1, 1),
                       input(t, TFCL_F64, TFCL_SHAPE(11, 13), -1, 1), 0, 1));
    check(t);
  }
}

static int count_nodes(const test *t, bool (*matches)(tfcl_value)) {
  int count = 0;
  for (int i = 0; i < t->listing.unsplit.nodes.count; i++)
    count += matches(t->listing.unsplit.nodes.at[i]);
  return count;
}

static bool is_dot(tfcl_value x) { return x->op == TFCL_DOT; }

static tfcl_value widened(test *t, tfcl_dtype dtype, tfcl_shape shape, double low, double high) {
  return tfcl_convert(t->b, input(t, dtype, shape, low, high),
                      dtype == TFCL_BF16 ? TFCL_F32 : TFCL_I32);
}

// The sums pass 2^24, beyond which one float32 dot would round them.
static void dots_of_bytes_are_exact(void **state) {
  test *t = *state;
  int64_t k = is_simulated(t) ? 300 : 2102, m = is_simulated(t) ? 2 : 9, n = 19;
  tfcl_value x = widened(t, TFCL_I8, TFCL_SHAPE(m, k), -128, -100);
  tfcl_value factors[] = {widened(t, TFCL_I8, TFCL_SHAPE(k, n), -128, -100),
                          widened(t, TFCL_U8, TFCL_SHAPE(k, n), 200, 255)};
  for (int i = 0; i < 2; i++) {
    want(t, tfcl_contract(t->b, x, factors[i], 0, 1));
    want(t, tfcl_masked_contract(t->b, x, NULL, factors[i], NULL, 0, 1));
  }
  void **sums = execute(t, make(t));
  for (int i = 0; i < 4; i += 2) assert_memory_equal(sums[i], sums[i + 1], m * n * sizeof(int32_t));
  plan_of(t);
  assert_true(count_nodes(t, is_dot) >= 2);
}

static void a_cpus_bfloat16_unit_computes_dots_in_every_layout(void **state) {
  test *t = *state;
  if (!tfcl_packed_fma_of(&t->device->target, 2)) skip();
  t->tolerance = 5e-5;
  for (int layout = 0; layout < 4; layout++) {
    bool left = layout & 1, right = layout & 2;
    want(t, OP(t, "MatMul", ATTRS({"transpose_a", left}, {"transpose_b", right}),
               widened(t, TFCL_BF16, left ? TFCL_SHAPE(530, 21) : TFCL_SHAPE(21, 530), -1, 1),
               widened(t, TFCL_BF16, right ? TFCL_SHAPE(45, 530) : TFCL_SHAPE(530, 45), -1, 1)));
  }
  want(t, OP(t, "Conv2D", ATTRS(LIST("strides", 1, 2, 2, 1), {"padding", .string = "SAME"}),
             widened(t, TFCL_BF16, TFCL_SHAPE(2, 9, 7, 6), -1, 1),
             widened(t, TFCL_BF16, TFCL_SHAPE(3, 3, 6, 11), -1, 1)));
  const tfcl_plan *plan = &make(t)->plan;
  assert_int_equal(plan->paths, 1U << TFCL_BF16_UNIT);
  assert_int_equal(kernels_in(plan), 5);  // Each dot pairs its own operands.
  check_both_modes(t);
}

static void a_transposed_dot_is_one_kernel(void **state) {
  test *t = *state;
  tfcl_value y = tfcl_dot(t->b, F32(t, 2, 19, 5), F32(t, 2, 5, 21), 1, 1);
  want(t, tfcl_add(t->b, tfcl_move_axis(t->b, y, 1, 2), F32(t, 19)));
  assert_int_equal(kernels_in(&make(t)->plan), 1);
  check(t);
}

static void a_wide_window_with_few_filters_is_right(void **state) {
  test *t = *state;
  t->tolerance = 5e-5;
  tfcl_attr *valid = ATTRS(LIST("strides", 1, 1, 1, 1), {"padding", .string = "VALID"});
  tfcl_value sizes = tfcl_vector(t->b, TFCL_I32, (int64_t[]){1, 6, 8, 7}, 4);
  want(t, OP(t, "Conv2DBackpropInput", valid, sizes, F32(t, 2, 5, 7, 33), F32(t, 1, 5, 4, 33)));
  for (int i = 0; i < t->b->graph.nodes.count; i++)  // The window's 5 columns have joined N.
    if (is_dot(t->b->graph.nodes.at[i]))
      assert_int_equal(tfcl_dot_n(t->b->graph.nodes.at[i]), 5 * 7);
  check(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DYNAMIC(dots_are_right_at_tile_edges),
      LITERAL(dots_with_epilogues_are_right_at_tile_edges),
      BOTH(degenerate_and_batched_dots_are_right),
      BOTH(convolutions_and_their_gradients_are_right),
      BOTH(few_channels_do_not_make_a_dots_n_small),
      LITERAL(winograds_transforms_are_right_at_the_images_edges),
      BOTH(a_conditional_computes_its_replacement_only_when_that_is_needed),
      LITERAL(large_convolutions_use_winograds_method_and_are_right),
      LITERAL(the_cpu_schedule_fuses_winograds_method_into_one_kernel),
      LITERAL(large_dots_are_right_with_every_operand_layout),
      BOTH(the_last_block_of_a_long_dot_is_several_tasks),
      LITERAL(convolutions_have_the_same_bits_with_dynamic_shapes),
      LITERAL(dots_have_the_same_bits_with_dynamic_shapes),
      LITERAL(a_vector_times_a_matrix_is_right_in_every_layout),
      LITERAL(strided_depthwise_gradients_are_right),
      BOTH(dots_of_bytes_are_exact),
      LITERAL(a_cpus_bfloat16_unit_computes_dots_in_every_layout),
      BOTH(a_transposed_dot_is_one_kernel),
      BOTH(a_wide_window_with_few_filters_is_right),
      LITERAL(overlapping_windows_are_right),
      BOTH(dots_with_prepacked_constants_are_right),
      BOTH(a_long_filter_gradient_is_split),
      LITERAL(other_devices_limits_are_respected),
      LITERAL(extreme_gpu_tile_configs_are_right),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
