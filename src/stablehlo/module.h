// module.h: the StableHLO front end: parses a module's text and lowers it to IR. See
// docs/stablehlo.md for what is supported. Thread-safe. Error messages start with a line and
// column.
#pragma once

#include "ir/builder.h"

enum {
  TFCL_HLO_MAX_TEXT = INT32_MAX,  // In bytes.
  TFCL_HLO_MAX_NESTING = 64,      // The depth of regions, lists and calls.
  TFCL_HLO_MAX_OPS = 250000,      // Both in the text, and after inlining and unrolling.
};

// Tensor types: `data` is unused.
typedef TFCL_LIST(tfcl_tensor) tfcl_hlo_types;

typedef struct {
  tfcl_hlo_types inputs, outputs;  // The signature of the main function.
  const struct tfcl_hlo_ast *ast;
} tfcl_module;

// Parses `text`, which needs a null byte at `length` and must outlive the module, into the arena.
tfcl_status tfcl_read_module(tfcl_arena *arena, const char *text, size_t length,
                             tfcl_module *module);

// A check in the module, such as a call of `check.expect_eq`, that two values agree.
typedef struct {
  tfcl_value actual, expected;
  bool exact;
} tfcl_expectation;

typedef TFCL_LIST(tfcl_expectation) tfcl_expectations;

// Adds a device parameter for each input, and returns them.
const tfcl_value *tfcl_add_module_params(tfcl_builder *b, const tfcl_module *module);

// Inlines the main function on `inputs`. Errors go to the builder. `expectations` may be null.
void tfcl_lower_module(tfcl_builder *b, const tfcl_module *module, const tfcl_value *inputs,
                       tfcl_value *outputs, tfcl_expectations *expectations);
