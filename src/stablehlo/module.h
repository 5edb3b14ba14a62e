// module.h: the StableHLO front end: parses a module's text and lowers it to IR. See
// docs/stablehlo.md for what is supported. Thread-safe. Error messages start with a line and
// column.
#pragma once

#include "ops/lib/encodings.h"

enum {
  TFCL_HLO_MAX_TEXT = INT32_MAX,  // In bytes.
  TFCL_HLO_MAX_NESTING = 64,      // The depth of regions, lists and calls.
  TFCL_HLO_MAX_OPS = 250000,      // Both in the text, and after inlining and unrolling.
};

// Of a tensor, not counting its empty axes. That is beyond any device's memory, and far enough from
// 2^63 that sums of sizes and of bytes cannot overflow.
#define TFCL_HLO_MAX_ELEMENTS (INT64_C(1) << 40)

typedef struct {
  tfcl_dtype dtype;  // For complex numbers, that of each part.
  tfcl_shape shape;
  bool is_complex;
} tfcl_hlo_type;

typedef TFCL_LIST(tfcl_hlo_type) tfcl_hlo_types;

static inline tfcl_op_type tfcl_hlo_element_type(const tfcl_hlo_type *type) {
  if (!type->is_complex) return (tfcl_op_type)type->dtype;
  return type->dtype == TFCL_F64 ? TFCL_C128 : TFCL_C64;
}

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

// Inlines the main function on `inputs`. Errors go to the builder. `expectations` may be null.
void tfcl_lower_module(tfcl_builder *b, const tfcl_module *module, const tfcl_complex *inputs,
                       tfcl_complex *outputs, tfcl_expectations *expectations);

// Makes the main function the whole graph, with a device parameter for each input and a result for
// each output. There, and in an expectation, a complex tensor has its parts along one more axis.
void tfcl_build_module(tfcl_builder *b, const tfcl_module *module, tfcl_expectations *expectations);
