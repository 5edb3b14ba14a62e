// computation.h: a DAG of ops whose shapes are not yet known: one eager op, or a cluster.
#pragma once

#include "ops/lib/steps.h"

typedef enum {
  TFCL_VARIABLE_INPUT,  // Device memory that the computation may overwrite.
  TFCL_DEVICE_INPUT,
  TFCL_HOST_INPUT,
  TFCL_CONST_INPUT,  // On the host, and a compile-time constant: formulas may read it.
  TFCL_STATE_INPUT,  // On the host; the computation also returns its next value.
} tfcl_input_kind;

typedef struct {
  tfcl_wire wire;
  bool on_host;
} tfcl_output;

typedef struct {
  TFCL_LIST(tfcl_input_kind) inputs;
  TFCL_LIST(tfcl_step) steps;  // Topologically sorted by data and control edges.
  TFCL_LIST(tfcl_output) outputs;
  bool is_cluster;
  tfcl_ints guaranteed;       // The inputs that feed a GuaranteeConst.
  tfcl_op_types input_types;  // As in a step.
} tfcl_computation;

bool tfcl_has_loop(const tfcl_computation *computation);

// Fills in `guaranteed` from the steps.
void tfcl_find_constants(tfcl_arena *arena, tfcl_computation *computation);

// Fills in `input_types` from the steps. A step that does not know its variable's type learns it.
void tfcl_find_input_types(tfcl_arena *arena, tfcl_computation *computation);

// Whether the argument is folded into the graph as a constant. If so, its data must be on the host.
bool tfcl_is_folded(const tfcl_computation *computation, int input, const tfcl_tensor *argument);

// Builds the IR graph for these arguments. Only compile-time constants and folded arguments need
// data. The graph has one parameter per input; its results are the outputs, the next states, and
// the assigned variables. Whatever formulas read from compile-time constants becomes the graph's
// guard, except that an eager op's small ones are folded. `aliases` maps each input to the first
// input that is the same variable, or to itself.
tfcl_status tfcl_lower(tfcl_builder *b, const tfcl_computation *computation,
                       const tfcl_tensor *arguments, const int *aliases);

// Inlines the computation into the formula being lowered. Errors go to the builder.
void tfcl_inline(tfcl_builder *b, const tfcl_computation *computation, const tfcl_value *inputs,
                 tfcl_value *outputs);
