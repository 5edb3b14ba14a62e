// computation.h: a list of ops wired together, before any shape is known: an eager op or a cluster.
#pragma once

#include "ops/lib/op_def.h"

typedef enum {
  TFCL_VARIABLE_INPUT,  // Device memory that the computation may overwrite.
  TFCL_DEVICE_INPUT,
  TFCL_HOST_INPUT,
  TFCL_CONST_INPUT,  // On the host, and formulas may ask for its value.
  TFCL_STATE_INPUT,  // On the host, and the computation gives its next value.
} tfcl_input_kind;

typedef struct {
  int step;    // An earlier step, or -1 for the computation's inputs.
  int output;  // Which of its outputs, or which input.
} tfcl_wire;

// The flag of a node from a function with jit_compile=True, which sets the builder's `unchecked`.
#define TFCL_UNCHECKED_ATTR "_tfcl_unchecked"

typedef struct {
  const tfcl_op_def *def;
  const char *name;  // For errors.
  tfcl_attrs attrs;
  TFCL_LIST(tfcl_wire) inputs;
  TFCL_LIST(tfcl_dtype) outputs;
  bool is_shape_fn;  // It runs the op's `measure` in place of its `lower`.
} tfcl_step;

typedef struct {
  tfcl_wire wire;
  bool on_host;
} tfcl_output;

typedef struct {
  TFCL_LIST(tfcl_input_kind) inputs;
  TFCL_LIST(tfcl_step) steps;  // In an order that respects data and control edges.
  TFCL_LIST(tfcl_output) outputs;
  bool is_cluster;
  tfcl_ints guaranteed;  // The inputs that are guaranteed to be constants.
} tfcl_computation;

// Sets `constants`, from the steps.
void tfcl_find_constants(tfcl_arena *arena, tfcl_computation *computation);

// Whether the argument is a constant whose elements are compiled in. Its data must be on the host.
bool tfcl_is_folded(const tfcl_computation *computation, int input, const tfcl_tensor *argument);

// Writes the computation's graph for these arguments, of which only fixed and folded ones need
// data. The graph has a parameter per input; its results are the outputs, the states, and the
// variables assigned. What formulas learn of fixed inputs becomes its assumption, except that an
// eager op's small ones are simply constants.
// `aliases` gives for each input the first input that is the same variable, or the input itself.
tfcl_status tfcl_lower(tfcl_builder *b, const tfcl_computation *computation,
                       const tfcl_tensor *arguments, const int *aliases);

// Lowers the steps on values of the builder's graph, as part of a formula.
void tfcl_inline(tfcl_builder *b, const tfcl_computation *computation, const tfcl_value *inputs,
                 tfcl_value *outputs);
