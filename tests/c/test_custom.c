// test_custom.c: users' source, without TensorFlow. The interpreter cannot run it, so each test
// compares it with the same math in primitives.
#include <string.h>

#include "harness.h"
#include "ops/custom/custom.h"
#include "ops/lib/formula.h"

static tfcl_custom *declare(test *t, const tfcl_op *op, tfcl_args *args, tfcl_value x,
                            tfcl_value y) {
  *args = (tfcl_args){.inputs = 2,
                      1,
                      tfcl_arena_copy(&t->arena, (tfcl_value[]){x, y}, 2 * sizeof(void *)),
                      TFCL_NEW(&t->arena, tfcl_value, 2),
                      &x->dtype};
  return tfcl_declare_custom(t->b, op, args);
}

// Runs the graph, whose results are pairs that must be equal. Returns how many launches it has.
static int run_pairs(test *t) {
  tfcl_executable *executable = make(t);
  void **outputs = execute(t, executable);
  for (int i = 0; i < t->b->graph.results.count; i += 2) {
    tfcl_value x = t->b->graph.results.at[i].value;
    assert_memory_equal(outputs[i], outputs[i + 1], tfcl_bytes_of(x));
  }
  return executable->plan.launches.count;
}

static void elementwise_source_fuses_and_is_right_at_vector_edges(void **state) {
  test *t = *state;
  const tfcl_op op = {"pick", "T x, T y", "T z", "float gain = 0.75",
                      .elementwise = "z = x < y ? gain * x : y"};
  tfcl_value x = F32(t, 3, 2, 37), y = F32(t, 3, 1, 1);
  tfcl_args args;
  tfcl_lower_elementwise(t->b, declare(t, &op, &args, tfcl_neg(t->b, x), y), &args, false);
  want(t, tfcl_plus(t->b, args.out[0], 1));
  x = tfcl_neg(t->b, x);
  want(t,
       tfcl_plus(t->b, tfcl_select(t->b, tfcl_lt(t->b, x, y), tfcl_scaled(t->b, x, 0.75), y), 1));
  assert_int_equal(run_pairs(t), 1);
}

static void a_kernel_stays_in_its_grid_and_adds_atomically(void **state) {
  test *t = *state;
  if (is_simulated(t)) skip();  // It reports the atomic loop's first plain read as a race.
  const tfcl_op op = {"total", "T x, T y", "T z", .zeroed = "z",
                      .kernel =
                          "int i = get_global_id(0), j = get_global_id(1);\n"
                          "tfcl_atomic_add(z + j, x[j * get_global_size(0) + i] * y[0]);"};
  tfcl_value x = tfcl_convert(t->b, input(t, TFCL_I32, TFCL_SHAPE(5, 77), -9, 9), TFCL_F32);
  tfcl_args args;
  tfcl_custom *custom = declare(t, &op, &args, x, tfcl_number(t->b, x, 2));
  custom->configurations.at[0].outputs.at[0].shape = TFCL_SHAPE(5);
  custom->configurations.at[0].grid = (tfcl_grid){{77, 5, 1}};
  tfcl_lower_kernel(t->b, custom, &args, true);
  want(t, args.out[0]);
  want(t, tfcl_scaled(t->b, tfcl_reduce(t->b, TFCL_ADD, x, 2), 2));
  want(t, args.out[1]);
  want(t, tfcl_zeros(t->b, TFCL_BOOL, TFCL_SHAPE(1)));
  run_pairs(t);
}

static void declarations_accept_only_names_and_numbers(void **state) {
  test *t = *state;
  tfcl_declarations list =
      tfcl_parse_declarations(t->b, " T x ,float[] w=[ 1.5,-2e3 ], bool on = true");
  assert_int_equal(list.count, 3);
  assert_true(list.at[1].value.count == 2 && list.at[1].value.reals[1] == -2000);
  assert_int_equal(list.at[2].value.integer, 1);
  static const char *const bad[] = {
      "T", "T x;", "T x y", "T 1x", "int n = x", "int[] n = [1", "int[] n = 1", "T x, T x", "T x,"};
  for (size_t i = 0; i < TFCL_COUNT(bad); i++) {
    tfcl_builder b = tfcl_new_builder(&t->arena);
    tfcl_parse_declarations(&b, bad[i]);
    assert_non_null(b.error);
  }
}

// A process whose locale has a decimal comma would print one.
static void float_literals_have_no_decimal_point(void **state) {
  test *t = *state;
  want(t, tfcl_scaled(t->b, F32(t, 100), -1.5));
  plan_of(t);
  assert_non_null(strstr(t->listing.sources.at[0].text, "(-0x3p-1f)"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      BOTH(elementwise_source_fuses_and_is_right_at_vector_edges),
      BOTH(a_kernel_stays_in_its_grid_and_adds_atomically),
      LITERAL(declarations_accept_only_names_and_numbers),
      LITERAL(float_literals_have_no_decimal_point),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
