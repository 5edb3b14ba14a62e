// module.h: StableHLO text as a second input to the compiler. docs/stablehlo.md has what is taken.
// Any thread may call. An error's message begins with its line and column.
#pragma once

#include "ir/builder.h"

enum {
  TFCL_HLO_MAX_TEXT = INT32_MAX,  // Bytes.
  TFCL_HLO_MAX_NESTING = 64,      // Of regions, of lists and of calls.
  TFCL_HLO_MAX_OPS = 250000,      // As written, and with calls and loops unrolled.
};

// Tensors without data.
typedef TFCL_LIST(tfcl_tensor) tfcl_hlo_types;

typedef struct {
  tfcl_hlo_types inputs, outputs;  // Of its main function.
  const struct tfcl_hlo_syntax *syntax;
} tfcl_module;

// `text` has a null byte after its `length`. It must outlast the module, which is in the arena.
tfcl_status tfcl_read_module(tfcl_arena *arena, const char *text, size_t length,
                             tfcl_module *module);

// A module's own statement, by a call of `check.expect_eq` or its like, that two values agree.
typedef struct {
  tfcl_value actual, expected;
  bool exact;
} tfcl_expectation;

typedef TFCL_LIST(tfcl_expectation) tfcl_expectations;

// A device parameter for each input.
const tfcl_value *tfcl_add_module_params(tfcl_builder *b, const tfcl_module *module);

// Applies the main function to a value for each input. Errors go to the builder. `expectations`
// may be null.
void tfcl_lower_module(tfcl_builder *b, const tfcl_module *module, const tfcl_value *inputs,
                       tfcl_value *outputs, tfcl_expectations *expectations);
