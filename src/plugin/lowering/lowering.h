// lowering.h: resolves nodes to formulas, including those that users add: custom ops, kernel
// libraries and tfcl.implement(). Any thread may call.
#pragma once

#include "ops/custom/custom.h"
#include "plugin/lowering/steps.h"
#include "runtime/exec/libraries.h"

// A user's formula, instantiated for one node. It lives in the arena of the tfcl_resolved_op.
typedef struct {
  tfcl_op_def def;
  const Tf__NodeDef *node;
  const void *impl;  // A library's tfcl_op, a tfcl_implemented_op, or null for a node's source.
} tfcl_user_formula;

static inline const tfcl_user_formula *tfcl_user_formula_of(const tfcl_args *args) {
  return (const tfcl_user_formula *)args->def;
}

// resolve.c: finds the node's formula, in the op table or among those that users have added.
tfcl_resolved_op tfcl_resolve_op(tfcl_arena *arena, const Tf__NodeDef *node);

// custom.c: tfcl_resolve_op() for a TfclCustom node.
tfcl_resolved_op tfcl_resolve_custom(tfcl_arena *arena, const Tf__NodeDef *node);

// The error for a node with no formula, or for a custom op that has one but is placed on the CPU.
tfcl_status tfcl_explain_unsupported(tfcl_arena *scratch, const Tf__NodeDef *node);

// custom_node.c: the attributes of a TfclCustom node.
tfcl_op tfcl_declared_op(tfcl_arena *arena, const Tf__NodeDef *node);
bool tfcl_has_source(const tfcl_op *op);
bool tfcl_has_module(const Tf__NodeDef *node);
bool tfcl_has_programs(const Tf__NodeDef *node);
bool tfcl_has_known_format(const Tf__NodeDef *node);
bool tfcl_is_trusted(tfcl_arena *scratch, const tfcl_op *op);

// The library op for a node that has no source of its own, or null. `library` may be null.
const tfcl_op *tfcl_library_op_of(tfcl_arena *arena, const Tf__NodeDef *node,
                                  tfcl_library_purpose purpose,
                                  const tfcl_loaded_library **library);

// Allows the node's source to run from now on: this process defined it, or the user trusts it.
tfcl_status tfcl_trust(tfcl_arena *scratch, const Tf__NodeDef *node);

// block.c: a block kernel's configurations for the inputs and output types of `args`. On failure
// it returns null, and may set the position of the node that is at fault.
tfcl_custom *tfcl_lower_programs(tfcl_builder *b, const Tf__NodeDef *node, const tfcl_args *args,
                                 int *failed_node);
const char *tfcl_programs_identity(tfcl_arena *arena, const Tf__NodeDef *node);

// library_use.c: one use of a library's op, on the device or on the CPU. Errors go to the builder.
typedef struct {
  tfcl_use use;  // First, so that a library's tfcl_use pointer can be cast to this struct.
  tfcl_builder *b;
  const Tf__NodeDef *node;
  tfcl_custom *custom;
} tfcl_library_use;

// Binds the attributes, and defaults the outputs' shapes to the inputs' broadcast shape.
tfcl_library_use tfcl_begin_use(tfcl_builder *b, const tfcl_op *op, const Tf__NodeDef *node,
                                const tfcl_args *args);

// library_builtin.c: lowers an op of the table. Returns `min_outputs` or more values, or null.
const tfcl_value *tfcl_lower_builtin(const tfcl_library_use *u, const char *op,
                                     const tfcl_value *inputs, int count, int min_outputs);

// Whether the op has a formula with no state, no variables and no dynamic shape function.
bool tfcl_is_pure(const tfcl_op_def *def, const Tf__OpDef *tf_op);

// library_functions.c: the functions that a library may call.
extern const tfcl_functions tfcl_library_functions;

// Copies a shape that comes from a library. Returns false if it is invalid.
bool tfcl_copy_valid_shape(const tfcl_shape *from, tfcl_shape *to);

// library_ops.c: the formula of a library's op.
void tfcl_lower_library_op(tfcl_builder *b, const tfcl_args *args, bool guarded);

// Infers the outputs' shapes from the inputs' types and shapes. Returns the use for the op's CPU
// entry, or else for its device entry. The result's `b` is null if there is neither.
tfcl_library_use tfcl_infer_library_op(tfcl_builder *b, const Tf__NodeDef *node,
                                       const tfcl_tensor *inputs, int count);

// Overrides a built-in op's formula, if a library on TFCL_KERNEL_PATH has one for its type.
void tfcl_replace_formula(tfcl_arena *arena, const Tf__NodeDef *node, tfcl_resolved_op *resolved);

// Warns of each op in those libraries that has the name of a built-in op that cannot be replaced.
void tfcl_check_replacements(void);
