// steps.h: imports NodeDefs as the steps of a computation.
#pragma once

#include "ops/lib/computation.h"
#include "plugin/api/node_def.h"

typedef TFCL_LIST(tfcl_tensor) tfcl_rng_states;

typedef struct {
  tfcl_arena *arena;  // Must outlive the computation, as must the NodeDefs.
  tfcl_computation *computation;
  tfcl_rng_states *states;  // Receives the initial value of each state input.
} tfcl_importer;

// Appends the node as a step. `step` already has the wires for the node's inputs.
void tfcl_import_step(const tfcl_importer *im, const Tf__NodeDef *node,
                      const tfcl_resolved_op *resolved, tfcl_step step);

// Imports one op, or its dynamic shape function, as the whole computation.
void tfcl_import_op(const tfcl_importer *im, const Tf__NodeDef *node,
                    const tfcl_resolved_op *resolved, bool is_shape_fn);

// Writes the steps of a TfclCluster node, or of a region in one.
typedef struct {
  tfcl_arena *arena;
  TFCL_LIST(Tf__NodeDef *) nodes;
} tfcl_step_writer;

// Returns the step's index. `gate` is that of the GATE that it needs, or -1.
int tfcl_write_step(tfcl_step_writer *w, const Tf__NodeDef *node, tfcl_wires inputs, int gate);
ProtobufCBinaryData tfcl_serialize_steps(const tfcl_step_writer *w);

// cluster.c: imports a TfclCluster node. grappler/outline.c describes the format.
tfcl_status tfcl_import_cluster(const tfcl_importer *im, const Tf__NodeDef *node);

// These append a step or an output to a graph's computation, after validating it and its wires.
tfcl_status tfcl_import_node(const tfcl_importer *im, const Tf__NodeDef *node, tfcl_step step);
tfcl_status tfcl_import_output(const tfcl_importer *im, tfcl_output output);
