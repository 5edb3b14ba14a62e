// steps.h: the steps of a computation, and their lowering.
#pragma once

#include "ops/lib/op_def.h"

// A reference to a value: an output of a step, or an input of the computation.
typedef struct {
  int step;    // An earlier step, or -1 for the computation's inputs.
  int output;  // The index of that output or input.
} tfcl_wire;

typedef TFCL_LIST(tfcl_wire) tfcl_wires;

typedef TFCL_LIST(tfcl_op_type) tfcl_op_types;

// The input type of a step that reads only a variable's shape, and does not state its type.
#define TFCL_UNSTATED_TYPE TFCL_OP_TYPE_COUNT

// Marks a node of a jit_compile=True function. It sets the builder's `unchecked`.
#define TFCL_UNCHECKED_ATTR "_tfcl_unchecked"

// A loop is a range of steps: its start, those of its condition, its test, its body, and its end.
typedef enum {
  TFCL_OP_STEP,
  TFCL_LOOP_START,  // (initial values) -> the current ones. Its attribute `roles` has one for each.
  TFCL_LOOP_TEST,   // (condition).
  TFCL_LOOP_END,    // (next values) -> the final ones.
  TFCL_GATE,        // (selector) -> whether it selects branch `index` of `branches`.
  TFCL_MERGE,       // (selector, a value from each branch) -> the selected one.
} tfcl_step_kind;

// A list that each iteration pushes to or pops from changes its length, so it is not carried.
typedef enum { TFCL_IS_CARRIED, TFCL_IS_PUSHED, TFCL_IS_POPPED } tfcl_loop_role;

typedef struct {
  const tfcl_op_def *def;
  const char *name;  // The node's name, for error messages.
  tfcl_attrs attrs;
  tfcl_wires inputs;
  tfcl_op_types outputs;
  tfcl_op_types input_types;  // Only encoded types matter, and without any it may be empty.
  bool is_shape_fn;           // Call the op's `shape_fn` instead of its `lower`.
  tfcl_step_kind kind;
  int gate;          // If not 0, one more than the index of the GATE without which it does not run.
  const void *node;  // What the front end imported it from.
} tfcl_step;

// The definition for each kind of step but an op's, under the name of a like op of TensorFlow's.
extern const tfcl_op_def tfcl_control_steps[TFCL_MERGE + 1];

// The index of the test or the end of the loop that starts at `start`.
int tfcl_find_loop_step(const tfcl_step *steps, int start, tfcl_step_kind kind);

// The branch that the value of a selector takes. For a bool, that is the value.
static inline int64_t tfcl_selected_branch(int64_t selector, int64_t branches) {
  return selector >= 0 && selector < branches ? selector : branches - 1;
}

typedef struct {
  const tfcl_step *steps;
  const int *aliases;    // Per input: the first that is the same variable, or itself.
  tfcl_values inputs;    // For a variable, its latest value.
  tfcl_value **outputs;  // Per step. Null if it does not run.
} tfcl_environment;

tfcl_value *tfcl_wire_value(const tfcl_environment *env, tfcl_wire wire);

// call_formula.c: lowers an op's step on encoded inputs, and returns its encoded outputs. If it
// assigns to a variable, that entry of `in` is replaced.
tfcl_value *tfcl_call_formula(tfcl_builder *b, const tfcl_step *step, tfcl_value *in);

// Lowers the steps in [from, to). Errors go to the builder, and name the step.
void tfcl_lower_steps(tfcl_builder *b, tfcl_environment *env, int from, int to);
