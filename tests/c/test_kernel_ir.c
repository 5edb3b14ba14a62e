// test_kernel_ir.c: the kernel IR's simplifications and its verifier. Nothing here runs on a
// device.
#include "compiler/kernel/notation.h"
#undef OP
#include "harness.h"

static const tfcl_target gpu = {TFCL_SCHEDULE_GPU, .max_group_size = 256, .local_bytes = 1 << 10};

static tfcl_kernel_builder *new_kernel(test *t, bool static_shapes) {
  tfcl_kernel_builder *k = tfcl_new_kernel(&t->arena, &gpu, static_shapes);
  k->granule = 8;
  tfcl_k_add_operand(k, TFCL_I32, true);
  tfcl_k_add_operand(k, TFCL_I32, false);
  return k;
}

static int64_t value_of(tfcl_expr x, int64_t group, int64_t item) {
  int64_t in[32] = {0}, sum = x->imm;
  for (int i = 0; i < x->count; i++) in[i] = value_of(x->in[i], group, item);
  switch (x->kind) {
    case TFCL_K_GROUP: return group;
    case TFCL_K_ITEM: return item;
    case TFCL_K_PRODUCT: return in[0] * in[1];
    case TFCL_K_QUOTIENT:
      if (x->count == 2) return in[0] / in[1];
      return (int64_t)((unsigned __int128)in[0] * 2 * (uint64_t)in[1] >>
                       8 * tfcl_dtype_size(x->dtype) >> in[2]);
    case TFCL_K_REMAINDER: return x->count == 2 ? in[0] % in[1] : in[0] - in[2] * in[1];
    case TFCL_K_APPLY: return x->op == TFCL_LT ? in[0] < in[1] : tfcl_min_i64(in[0], in[1]);
    case TFCL_K_SUM:
      for (int i = 0; i < x->count; i++) sum += in[i] * x->scales[i];
      return sum;
    default: return x->imm;
  }
}

static int64_t pick(test *t, int64_t count) {
  t->seed = t->seed * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(t->seed >> 33) % count;
}

static void simplified_indices_keep_their_values_and_bounds(void **state) {
  static const int64_t sizes[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 31, 64, 96};
  test *t = *state;
  for (int round = 0; round < 3000; round++) {
    tfcl_kernel_builder *k = new_kernel(t, round % 2);
    if (round % 4 > 1) k->index_type = TFCL_I64;
    int64_t items = 1 << pick(t, 5), group = pick(t, 50), item = pick(t, items),
            values[12] = {group, item};
    tfcl_expr made[12] = {tfcl_k_launch(k, 50, items)};
    made[1] = tfcl_k_item(k);
    for (int i = 2; i < 12; i++) {
      int64_t a = pick(t, i), b = pick(t, i), size = sizes[pick(t, TFCL_COUNT(sizes))];
      tfcl_expr other = pick(t, 2) ? INT(size) : SIZE(size);
      switch (values[a] > 1 << 20 ? 2 : pick(t, 5)) {
        case 0:
          made[i] = INDEX(made[a], other, made[b]), values[i] = values[a] * size + values[b];
          break;
        case 1: made[i] = ADD(made[a], other), values[i] = values[a] + size; break;
        case 2: made[i] = DIV(made[a], other), values[i] = values[a] / size; break;
        case 3: made[i] = MOD(made[a], other), values[i] = values[a] % size; break;
        default:
          made[i] = tfcl_k_binary(k, TFCL_MIN, made[a], other),
          values[i] = tfcl_min_i64(values[a], size);
      }
      assert_int_equal(value_of(made[i], group, item), values[i]);
      assert_true(made[i]->low <= values[i] && values[i] <= made[i]->high);
      assert_int_equal(made[i]->multiple ? values[i] % made[i]->multiple : values[i], 0);
      assert_int_equal(value_of(LESS(made[i], other), group, item), values[i] < size);
    }
  }
}

static void division_by_an_argument_is_exact_up_to_the_largest_index(void **state) {
  test *t = *state;
  for (int round = 0; round < 3000; round++) {
    tfcl_kernel_builder *k = new_kernel(t, false);
    int64_t divisor = 1 + pick(t, (INT64_C(1) << (1 + round % 31)) - 1);
    if (round % 2) k->index_type = TFCL_I64, divisor = (divisor << pick(t, 30)) + pick(t, 3);
    int64_t multiple = tfcl_k_largest_index(k) / divisor * divisor;
    tfcl_expr quotient = DIV(tfcl_k_launch(k, 1, 1), SIZE(divisor));
    for (int below = 0; below < 2; below++)
      assert_int_equal(value_of(quotient, multiple - below, 0), (multiple - below) / divisor);
  }
}

static void a_division_within_a_tile_is_the_same_for_the_whole_group(void **state) {
  tfcl_kernel_builder *k = new_kernel(*state, true);
  tfcl_expr position = MUL(tfcl_k_launch(k, 1000, 16), 16);
  assert_true(DIV(ADD(position, tfcl_k_item(k)), 48)->uniform);
  assert_false(DIV(ADD(position, tfcl_k_item(k)), 40)->uniform);
}

static void pure_values_are_shared_and_leave_loops_but_not_branches(void **state) {
  tfcl_kernel_builder *k = new_kernel(*state, true);
  tfcl_k_launch(k, 1, 64);
  tfcl_expr item = tfcl_k_item(k);
  FOR (i, 0, 9, 1) {
    assert_ptr_equal(LOAD(OPERAND(0), item, 1), LOAD(OPERAND(0), item, 1));
    assert_ptr_equal(LOAD(OPERAND(0), item, 1)->block, k->root);
    assert_ptr_not_equal(LOAD(OPERAND(1), item, 1), LOAD(OPERAND(1), item, 1));
    IF (LESS(item, 3)) assert_ptr_equal(LOAD(OPERAND(0), 7, 1)->block, k->block);
  }
  assert_null(tfcl_k_verify(k));
}

static void the_verifier_rejects_what_would_hang_or_miscompute(void **state) {
  static const char *const errors[] = {
      "some work-items do not reach a barrier, a shuffle or a matrix instruction",
      "it needs too much local memory", "an operand has the wrong type",
      "a value is used outside its block"};
  for (size_t fault = 0; fault < TFCL_COUNT(errors); fault++) {
    tfcl_kernel_builder *k = new_kernel(*state, true);
    tfcl_k_launch(k, 1, 64);
    tfcl_expr inner = NULL;
    IF (LESS(tfcl_k_item(k), 3)) {
      inner = LOAD(OPERAND(0), 0, 1);
      if (fault == 0) BARRIER();
    }
    if (fault == 1) tfcl_k_local(k, TFCL_F32, 257);
    if (fault == 2) STORE(OPERAND(0), 0, INT(1));
    if (fault == 3) STORE(OPERAND(1), 0, inner);
    assert_string_equal(tfcl_k_verify(k), errors[fault]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(simplified_indices_keep_their_values_and_bounds),
      LITERAL(division_by_an_argument_is_exact_up_to_the_largest_index),
      LITERAL(a_division_within_a_tile_is_the_same_for_the_whole_group),
      LITERAL(pure_values_are_shared_and_leave_loops_but_not_branches),
      LITERAL(the_verifier_rejects_what_would_hang_or_miscompute),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
