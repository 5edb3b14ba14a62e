// lowering.h: the formulas that users add: custom ops, kernel libraries and tfcl.implement().
// Any thread may call.
#pragma once

#include "ops/custom/custom.h"
#include "plugin/lowering/steps.h"
#include "runtime/exec/libraries.h"

// A formula for one node. It is in the arena of its interface.
typedef struct {
  tfcl_op_def def;
  const Tf__Node *node;
  const void *source;  // A library's tfcl_op, or an implementation.
} tfcl_extension;

static inline const tfcl_extension *tfcl_extension_of(const tfcl_args *args) {
  return (const tfcl_extension *)args->def;
}

// resolve.c: finds the node's formula, in the table or among what users have added.
tfcl_interface tfcl_interface_of(tfcl_arena *arena, const Tf__Node *node);

// custom.c and custom_node.c: nodes of the op TfclCustom.

tfcl_interface tfcl_custom_interface(tfcl_arena *arena, const Tf__Node *node);

// Why a node that has no formula cannot run on the device; for a custom op that has, why not on the
// CPU.
tfcl_status tfcl_explain_unsupported(tfcl_arena *scratch, const Tf__Node *node);

// The op as the node declares it.
tfcl_op tfcl_declared_op(tfcl_arena *arena, const Tf__Node *node);
bool tfcl_has_source(const tfcl_op *op);
bool tfcl_has_module(const Tf__Node *node);
bool tfcl_has_known_format(const Tf__Node *node);
bool tfcl_is_trusted(tfcl_arena *scratch, const tfcl_op *op);

// The library's entry for a node that has no source of its own, or null. `library` may be null.
const tfcl_op *tfcl_library_op_of(tfcl_arena *arena, const Tf__Node *node,
                                  tfcl_library_purpose purpose,
                                  const tfcl_loaded_library **library);

// Lets the node's source run from now on: this process has defined it, or the user trusts it.
tfcl_status tfcl_trust(tfcl_arena *scratch, const Tf__Node *node);

// library_use.c: one use of a library's op, on the device or on the CPU. Errors go to the builder.

typedef struct {
  tfcl_use use;  // First, so that the library's pointer leads here.
  tfcl_builder *b;
  const Tf__Node *node;
  tfcl_custom *custom;
} tfcl_library_use;

// Gives the attributes their values, and the buffers the shape that the inputs broadcast to.
tfcl_library_use tfcl_begin_use(tfcl_builder *b, const tfcl_op *op, const Tf__Node *node,
                                const tfcl_args *args);

// Lowers one of tfcl's own ops, and returns its outputs. There are `at_least` or more.
const tfcl_value *tfcl_lower_builtin(const tfcl_library_use *u, const char *op,
                                     const tfcl_value *inputs, int count, int at_least);

// Whether the op's outputs follow from its inputs alone, with no state and no wait.
bool tfcl_is_plain(const tfcl_op_def *def, const Tf__Op *schema);

// library_functions.c: what a library may call.
extern const tfcl_functions tfcl_library_functions;

// Copies a shape that a library has made. Returns false if it is not valid.
bool tfcl_take_shape(const tfcl_shape *from, tfcl_shape *to);

// library_ops.c: libraries' ops on the device.

void tfcl_lower_library_op(tfcl_builder *b, const tfcl_args *args, bool guarded);

// Sets the shapes of the outputs, for the types and shapes of the inputs. Returns the use that the
// op's entry for the CPU would get, or else that for the device. Its `b` is null if there is
// neither.
tfcl_library_use tfcl_infer_library_op(tfcl_builder *b, const Tf__Node *node,
                                       const tfcl_tensor *inputs, int count);

// Changes the formula of a built-in op, if a library on TFCL_KERNEL_PATH has one for its type.
void tfcl_replace_formula(tfcl_arena *arena, const Tf__Node *node, tfcl_interface *interface);

// Warns of each op in those libraries that is named after one that cannot be replaced.
void tfcl_check_replacements(void);
