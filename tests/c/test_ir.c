// test_ir.c: the builder, the verifier, the printer, the interpreter, and errors in templates.
#include "harness.h"
#include "ir/interpret.h"

static void expect_integers(test *t, tfcl_value x, const int32_t *expected, int count) {
  assert_ok(tfcl_builder_status(t->b));
  assert_int_equal(tfcl_size(x), count);
  x = tfcl_convert(t->b, x, TFCL_I32);
  assert_memory_equal(tfcl_interpret(&t->arena, x, NULL), expected, count * sizeof *expected);
}

#define EXPECT(t, x, ...)                         \
  expect_integers(t, x, (int32_t[]){__VA_ARGS__}, \
                  sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t))

static void the_interpreter_gives_known_answers(void **state) {
  test *t = *state;
  tfcl_builder *b = t->b;
  tfcl_value line = tfcl_iota(b, TFCL_F32, TFCL_SHAPE(6), 0),
             x = tfcl_reshape(b, line, TFCL_SHAPE(2, 3));
  EXPECT(t, tfcl_move_axis(b, x, 0, 1), 0, 3, 1, 4, 2, 5);
  EXPECT(t, tfcl_reduce(b, TFCL_ADD, x, 1), 3, 5, 7);
  EXPECT(t, tfcl_dot(b, x, tfcl_move_axis(b, x, 0, 1), 0, 1), 5, 14, 14, 50);
  EXPECT(t, tfcl_scan(b, TFCL_ADD, x, 1), 0, 1, 3, 3, 7, 12);
  EXPECT(t, tfcl_view(b, line, TFCL_SHAPE(2, 3), (tfcl_view_attrs){{0, 0}, {2, 1}, {1}}), 1, 2, 3,
         3, 4, 5);
  EXPECT(t, tfcl_pad(b, line, tfcl_number(b, x, 9), TFCL_SHAPE(5), (tfcl_pad_attrs){{-1}, {1}}), 9,
         1, 9, 2, 9);
  tfcl_value indices = tfcl_vector(b, TFCL_I32, (int64_t[]){1, 7, 1}, 3);
  EXPECT(t, tfcl_gather(b, line, indices, 0), 1, 5, 1);
  EXPECT(t, tfcl_put(b, TFCL_ADD, line, indices, tfcl_number(b, x, 10)), 0, 21, 2, 3, 4, 5);
}

// The published answer of Philox4x32-10 for a key and counter of zero.
static void philox_gives_the_known_answer(void **state) {
  test *t = *state;
  tfcl_value key = tfcl_vector(t->b, TFCL_U64, (int64_t[]){0}, 1);
  tfcl_value counter = tfcl_vector(t->b, TFCL_U64, (int64_t[]){0, 0}, 2);
  EXPECT(t, tfcl_random(t->b, key, counter, TFCL_SHAPE(4), 0), 0x6627e8d5, (int32_t)0xe169c58d,
         (int32_t)0xbc57ac4c, (int32_t)0x9b00dbd8);
}

static void equal_nodes_are_deduplicated_and_constants_fold(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 3), two = tfcl_number(t->b, x, 2);
  assert_ptr_equal(tfcl_mul(t->b, x, two), tfcl_mul(t->b, x, two));
  assert_ptr_equal(tfcl_add(t->b, two, two), tfcl_number(t->b, x, 4));
  assert_ptr_not_equal(tfcl_number(t->b, x, 0.0), tfcl_number(t->b, x, -0.0));
}

static void the_builder_keeps_the_first_error(void **state) {
  test *t = *state;
  tfcl_value bad = tfcl_add(t->b, F32(t, 2, 3), F32(t, 4));
  tfcl_dot(t->b, bad, bad, 1, 1);
  assert_fails(tfcl_builder_status(t->b), TFCL_INVALID_ARGUMENT, "[2,3] vs. [4]");
}

static void the_verifier_rejects_invalid_nodes(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 4, 4), y = tfcl_unary(t->b, TFCL_NEG, x);
  tfcl_node window = {TFCL_VIEW, TFCL_F32, TFCL_SHAPE(3, 3), {x}, .view = {{0, 0}, {1, 1}}};
  assert_fails(tfcl_verify_node(&t->arena, &window), TFCL_INVALID_ARGUMENT, "view(float32[4,4])");
  tfcl_node mixed = {TFCL_ADD, TFCL_F32, x->shape, {x, tfcl_convert(t->b, x, TFCL_I32)}};
  assert_fails(tfcl_verify_node(&t->arena, &mixed), TFCL_INVALID_ARGUMENT, "add(");
  assert_ok(tfcl_verify(&t->arena, &t->b->graph));
  update(t, x, tfcl_reduce(t->b, TFCL_ADD, y, 1));
  assert_fails(tfcl_verify(&t->arena, &t->b->graph), TFCL_INTERNAL, "result 0");
}

static void the_printer_shows_every_node(void **state) {
  test *t = *state;
  tfcl_value x = F32(t, 2, 3);
  t->b->origin = "Sum";
  want(t, tfcl_reduce(t->b, TFCL_ADD, tfcl_mul(t->b, x, x), 2));
  assert_string_equal(tfcl_graph_text(&t->arena, &t->b->graph),
                      "%0 = float32[2,3] param 0\n"
                      "%1 = float32[2,3] mul %0 %0  // Sum\n"
                      "%2 = float32[2] reduce %1 add axes=[1]  // Sum\n"
                      "return %2\n");
}

static void expect_trait(test *t, tfcl_trait trait, bool present, const char *expected) {
  tfcl_strbuf names = {.arena = &t->arena};
  for (tfcl_opcode op = 0; op < TFCL_OPCODE_COUNT; op++)
    if (tfcl_has(op, trait) == present)
      tfcl_appendf(&names, "%s%s", names.length ? " " : "", tfcl_primitives[op].name);
  assert_string_equal(tfcl_string(&names), expected);
}

static void each_primitive_has_its_traits(void **state) {
  test *t = *state;
  expect_trait(t, TFCL_IS_VIEW, true, "reshape view dynamic_slice pad");
  expect_trait(t, TFCL_IS_COMPARISON, true, "eq ne lt le");
  expect_trait(t, TFCL_IS_COMBINER, true, "add mul max min and or");
  expect_trait(t, TFCL_IS_CUSTOM, true, "kernel output custom");
  expect_trait(t, TFCL_IS_UNFUSIBLE, true,
               "scan scatter sort while tuple get call to_winograd from_winograd winograd_conv "
               "kernel output");
  expect_trait(t, TFCL_IS_ELEMENTWISE, false,
               "param const iota reshape view dynamic_slice pad gather update_slice reduce dot "
               "conditional scan scatter sort random case while counter carried tuple get call "
               "to_winograd from_winograd winograd_conv program_id size load kernel output custom");
  expect_trait(t, TFCL_IS_IN_BLOCK, true, "program_id size load");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(the_interpreter_gives_known_answers),
      LITERAL(philox_gives_the_known_answer),
      LITERAL(equal_nodes_are_deduplicated_and_constants_fold),
      LITERAL(the_builder_keeps_the_first_error),
      LITERAL(the_verifier_rejects_invalid_nodes),
      LITERAL(the_printer_shows_every_node),
      LITERAL(each_primitive_has_its_traits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
