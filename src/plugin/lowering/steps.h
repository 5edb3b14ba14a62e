// steps.h: turns nodes into the steps of a computation.
#pragma once

#include "ops/lib/computation.h"
#include "plugin/api/node_def.h"

typedef TFCL_LIST(tfcl_tensor) tfcl_states;

typedef struct {
  tfcl_arena *arena;  // It owns the nodes too.
  tfcl_computation *computation;
  tfcl_states *states;  // Gets the first value of each state input.
} tfcl_step_reader;

// Appends the node. `step` has the wires for the node's own inputs.
void tfcl_add_step(const tfcl_step_reader *r, const Tf__Node *node, const tfcl_interface *ports,
                   tfcl_step step);

// Makes the computation one op, or that op's `measure`.
void tfcl_read_op(const tfcl_step_reader *r, const Tf__Node *node, const tfcl_interface *ports,
                  bool measures);

// Makes it the steps of a cluster: see outline.c for the format.
tfcl_status tfcl_read_cluster(const tfcl_step_reader *r, const Tf__Node *node);
