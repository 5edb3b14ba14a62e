// test_paths.c: the vendors' matrix units and shuffles, run through their portable stand-ins.
#include <string.h>

#include "compiler/kernel/instructions.h"
#include "harness.h"

typedef struct {
  int x, k;  // Of an element of A, and of B.
  int b_x, b_k;
  int row, column;  // Of an element of C.
} places;

// Where element `e` of lane `l` is, by the formulas in each vendor's documents.
static places documented(const char *name, int l, int e) {
  int g = l / 4, q = l % 4, mma_row = g + 8 * (e / 2), mma_column = 2 * q + e % 2, r = l % 16,
      h = l / 16;
#define IS(names) tfcl_is_one_of(name, names)
  if (IS("mma_f16 mma_bf16"))
    return (places){
        g + 8 * (e / 2 % 2), 2 * q + e % 2 + 8 * (e / 4), g, 2 * q + e % 2 + 8 * (e / 2), mma_row,
        mma_column};
  if (IS("mma_tf32"))
    return (places){g + 8 * (e % 2), q + 4 * (e / 2), g, q + 4 * e, mma_row, mma_column};
  if (IS("mma_k8_f16")) return (places){mma_row, mma_column, g, 2 * q + e, mma_row, mma_column};
  if (IS("wmma_gfx11_f16 wmma_gfx11_bf16")) return (places){r, e, r, e, 2 * e + h, r};
  if (IS("wmma_gfx12_f16 wmma_gfx12_bf16"))
    return (places){r, 8 * (e / 4) + 4 * h + e % 4, r, 8 * (e / 4) + 4 * h + e % 4, 8 * h + e, r};
  if (IS("mfma_f16 mfma_bf16")) return (places){r, 4 * h + e, r, 4 * h + e, 4 * h + e, r};
  if (IS("mfma_tf32")) return (places){r, 2 * h + e, r, 2 * h + e, 4 * h + e, r};
  if (IS("mfma_f32")) return (places){r, h, r, h, 4 * h + e, r};
  if (IS("dpas8_f16 dpas8_bf16")) return (places){e / 2, 2 * l + e % 2, l, e, e, l};
  if (IS("dpas16_f16 dpas16_bf16")) return (places){e, l, l, e, e, l};
  assert_string_equal(name, "dpas16_tf32");
  return (places){2 * e + l / 8, l % 8, l, e, e, l};
}

static void layouts_are_as_the_vendors_document_them(void **state) {
  (void)state;
  for (const tfcl_matrix_unit *unit = tfcl_matrix_units; unit->architectures; unit++) {
    for (int part = 0; part < 3; part++) {
      const tfcl_layout *layout = unit->layouts[part];
      int lanes = tfcl_subgroup_size(unit), count = lanes * tfcl_digit_range(layout->registers);
      assert_int_equal(tfcl_digit_range(layout->items), lanes);
      assert_int_equal(count % (unit->sizes[part % 2] * unit->sizes[part < 2 ? 2 : 1]), 0);
      for (int i = 0; i < 2 * count; i++) {
        int l = i % lanes, e = i % count / lanes, axis = i / count;
        places p = documented(unit->intrinsic.name, l, e);
        int expected[3][2] = {{p.x, p.k}, {p.b_x, p.b_k}, {p.row, p.column}};
        assert_int_equal(
            tfcl_coordinate(layout->items, l, axis) + tfcl_coordinate(layout->registers, e, axis),
            expected[part][axis]);
      }
    }
  }
}

static void pose_as(test *t, tfcl_architecture architecture, tfcl_vendor_path path) {
  tfcl_target *target = &t->device->target;
  if (tfcl_on_cpu(target)) skip();
  target->architecture = architecture, target->paths = 1U << path;
  target->shuffle_width = 32, target->emulate_paths = true;
  target->max_group_size = 128, target->local_bytes = 14 << 10;  // The stand-ins need some more.
}

static tfcl_value operand(test *t, tfcl_dtype dtype, tfcl_shape shape) {
  return tfcl_convert(t->b, input(t, dtype, shape, -1, 1), TFCL_F32);
}

// Rows with the same layouts differ only in their instruction, so they take turns at the problems.
static void every_matrix_units_layout_computes_dots(void **state) {
  test *t = *state;
  for (const tfcl_matrix_unit *unit = tfcl_matrix_units; unit->architectures; unit++) {
    pose_as(t, __builtin_ctz(unit->architectures), unit->path);
    tfcl_dtype dtype = tfcl_path_type(unit->path);
    t->tolerance = unit->path == TFCL_TF32_UNIT ? 5e-3 : 1e-5;
    if (unit->path == TFCL_BF16_UNIT)
      want(t, OP(t, "Conv2D", ATTRS({"padding", .string = "SAME"}),
                 operand(t, dtype, TFCL_SHAPE(1, 5, 7, 8)),
                 operand(t, dtype, TFCL_SHAPE(2, 3, 8, 40))));
    else
      want(t, tfcl_add(
                  t->b, F32(t, 35),
                  OP(t, "MatMul", ATTRS({"transpose_a", 1}), operand(t, dtype, TFCL_SHAPE(37, 40)),
                     operand(t, dtype, TFCL_SHAPE(37, 35)))));
    assert_int_equal(make(t)->plan.paths, 1U << unit->path);
    check(t);
  }
}

// A CPU runs its own instruction. The convolution is large enough for Winograd's method.
static void dots_of_packed_bytes_are_exact_for_either_sign(void **state) {
  test *t = *state;
  if (!tfcl_on_cpu(&t->device->target)) pose_as(t, TFCL_SM_50, TFCL_INT8_UNIT);
  if (!tfcl_packed_fma_of(&t->device->target, 4)) skip();
  t->tolerance = 0;
  for (int i = 0; i < 4; i++) {
    int64_t k = 41 + i;
    tfcl_value in[2];
    for (int side = 0; side < 2; side++) {
      tfcl_shape shape = (i + side) % 2 ? TFCL_SHAPE(2, k, 19) : TFCL_SHAPE(2, 19, k);
      in[side] = tfcl_has_bit(i, side) ? input(t, TFCL_U8, shape, 0, 255)
                                       : input(t, TFCL_I8, shape, -128, 127);
      in[side] = tfcl_convert(t->b, in[side], TFCL_F32);
    }
    want(t, OP(t, "BatchMatMulV2", ATTRS({"adj_x", i % 2}, {"adj_y", i % 2}), in[0], in[1]));
    assert_int_equal(make(t)->plan.paths, 1U << TFCL_INT8_UNIT);
    check_both_modes(t);
  }
  if (is_simulated(t)) return;
  tfcl_value image = input(t, TFCL_U8, TFCL_SHAPE(4, 32, 32, 48), 0, 255);
  tfcl_value filter = input(t, TFCL_I8, TFCL_SHAPE(3, 3, 48, 48), -128, 127);
  want(t, OP(t, "Conv2D", ATTRS({"padding", .string = "SAME"}), tfcl_convert(t->b, image, TFCL_F32),
             tfcl_convert(t->b, filter, TFCL_F32)));
  assert_int_equal(make(t)->plan.paths, 1U << TFCL_INT8_UNIT);
  check(t);
}

static void float32_stays_float32_beside_a_half_unit(void **state) {
  test *t = *state;
  pose_as(t, TFCL_SM_80, TFCL_F16_UNIT);
  want(t, OP(t, "MatMul", NULL, F32(t, 40, 40), operand(t, TFCL_F16, TFCL_SHAPE(40, 40))));
  assert_int_equal(plan_of(t).paths, 0);
}

static void shuffles_give_the_same_bits_as_local_memory(void **state) {
  test *t = *state;
  pose_as(t, TFCL_GFX11, TFCL_SHUFFLES);
  want(t, OP(t, "Softmax", NULL, F32(t, 3, 601)));
  want(t, tfcl_reduce(t->b, TFCL_ADD, input(t, TFCL_I64, TFCL_SHAPE(3, 30), -1e15, 1e15), 2));
  want(t, tfcl_reduce(t->b, TFCL_MIN, input(t, TFCL_I8, TFCL_SHAPE(3, 30), -99, 99), 2));
  want(t, tfcl_reduce(t->b, TFCL_AND, input(t, TFCL_BOOL, TFCL_SHAPE(9, 30), 0.48, 1), 2));
  assert_int_equal(make(t)->plan.paths, 1U << TFCL_SHUFFLES);
  void **shuffled = execute(t, make(t));
  t->device->target.paths = 0;
  void **portable = execute(t, make(t));
  for (int i = 0; i < t->b->graph.results.count; i++)
    assert_memory_equal(shuffled[i], portable[i], tfcl_bytes_of(t->b->graph.results.at[i].value));
  check(t);
}

static void an_instruction_that_does_not_build_costs_only_its_path(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();
  pose_as(t, TFCL_GFX11, TFCL_SHUFFLES);
  t->device->target.emulate_paths = false;
  want(t, OP(t, "Softmax", NULL, F32(t, 3, 100)));
  assert_int_equal(make(t)->plan.paths, 0);
  check(t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(layouts_are_as_the_vendors_document_them),
      LITERAL(every_matrix_units_layout_computes_dots),
      LITERAL(dots_of_packed_bytes_are_exact_for_either_sign),
      LITERAL(float32_stays_float32_beside_a_half_unit),
      LITERAL(shuffles_give_the_same_bits_as_local_memory),
      LITERAL(an_instruction_that_does_not_build_costs_only_its_path),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
