// computation.h: a list of ops wired together, before any shape is known: an eager op or a cluster.
#pragma once

#include "ops/ops.h"

typedef enum {
  TFCL_VARIABLE_INPUT,  // Device memory that the computation may overwrite.
  TFCL_DEVICE_INPUT,
  TFCL_HOST_INPUT,
  TFCL_FIXED_INPUT,  // On the host, and compiled in: another value is another executable.
} tfcl_input_kind;

typedef struct {
  int step;    // An earlier step, or -1 for the computation's inputs.
  int output;  // Which of its outputs, or which input.
} tfcl_wire;

typedef struct {
  const tfcl_op_def *def;
  const char *name;  // For errors.
  tfcl_attrs attrs;
  TFCL_LIST(tfcl_wire) inputs;
  int outputs;
} tfcl_step;

typedef struct {
  tfcl_wire wire;
  bool on_host;
} tfcl_output;

typedef struct {
  TFCL_LIST(tfcl_input_kind) inputs;
  TFCL_LIST(tfcl_step) steps;  // In an order that respects data and control edges.
  TFCL_LIST(tfcl_output) outputs;
} tfcl_computation;

// Writes the computation's graph for these arguments, of which only fixed ones need data. The
// graph has a parameter per input; its results are the outputs and then the variables assigned.
// `aliases` gives for each input the first input that is the same variable, or the input itself.
tfcl_status tfcl_lower(tfcl_builder *b, const tfcl_computation *computation,
                       const tfcl_tensor *arguments, const int *aliases);
