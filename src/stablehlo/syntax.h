// syntax.h: the AST of a module, which is the same for MLIR's pretty and generic forms.
#pragma once

#include "ops/lib/op_def.h"
#include "stablehlo/module.h"

// A range of slots. Each SSA value in the module has one, numbered in order of definition.
typedef struct {
  int first, count;
} tfcl_hlo_slots;

typedef struct {
  tfcl_ints arguments, results;  // Slots.
  TFCL_LIST(const struct tfcl_hlo_op *) ops;
} tfcl_hlo_region;

typedef struct tfcl_hlo_op {
  const struct tfcl_hlo_def *def;
  const char *loc;  // The source location: a pointer into the text.
  tfcl_ints operands;
  tfcl_hlo_slots results;
  // Attributes have their generic-form names. Struct attributes, such as a gather's dimension
  // numbers, and nested lists are flattened. `list.at` is null for anything but integers.
  tfcl_attrs attrs;
  TFCL_LIST(tfcl_hlo_region) regions;
} tfcl_hlo_op;

typedef struct tfcl_hlo_ast {
  const char *text;
  tfcl_hlo_types types;  // Per slot.
  TFCL_LIST(tfcl_hlo_region) functions;
  tfcl_map function_names;  // Maps a name to an index in `functions`.
  int main;
} tfcl_hlo_ast;

// The axis labels in a convolution's dimension numbers. A spatial axis is labeled by its index.
enum { TFCL_HLO_BATCH = -1, TFCL_HLO_FEATURE = -2, TFCL_HLO_INPUT = -3, TFCL_HLO_OUTPUT = -4 };

// Returns null if the op is not supported.
const struct tfcl_hlo_def *tfcl_hlo_find_op(const char *name);

// "line 3, column 14".
const char *tfcl_hlo_location_text(tfcl_arena *arena, const char *text, const char *loc);

static inline bool tfcl_hlo_same_type(const tfcl_hlo_type *a, const tfcl_hlo_type *b) {
  return a->dtype == b->dtype && a->is_complex == b->is_complex &&
         tfcl_same_shape(&a->shape, &b->shape);
}

// The type of a dense attribute.
tfcl_hlo_type tfcl_hlo_type_of_attr(const tfcl_attr *attr);

extern const char *const tfcl_hlo_element_names[TFCL_DTYPE_COUNT];

// "tensor<2x3xf32>".
const char *tfcl_hlo_type_text(tfcl_arena *arena, const tfcl_hlo_type *type);
