// syntax.h: a module as it has been read. The pretty and the generic form give the same.
#pragma once

#include "ops/lib/op_def.h"
#include "stablehlo/module.h"

// Every value in a module has a slot, numbered in the order of definition.
typedef struct {
  int first, count;
} tfcl_hlo_slots;

typedef struct {
  tfcl_ints arguments, results;  // Slots.
  TFCL_LIST(const struct tfcl_hlo_op *) ops;
} tfcl_hlo_region;

typedef struct tfcl_hlo_op {
  const struct tfcl_hlo_def *def;
  const char *place;  // In the text.
  tfcl_ints operands;
  tfcl_hlo_slots results;
  // Under their generic names. Those in a group, such as a gather's dimension numbers, stand by
  // themselves. Nested lists are flat; `list.at` is null for what is no list of integers.
  tfcl_attrs attrs;
  TFCL_LIST(tfcl_hlo_region) regions;
} tfcl_hlo_op;

typedef struct tfcl_hlo_syntax {
  const char *text;
  tfcl_hlo_types types;  // Per slot.
  TFCL_LIST(tfcl_hlo_region) functions;
  tfcl_map function_names;
  int main;
} tfcl_hlo_syntax;

// In a convolution's layouts, where a spatial axis is its number.
enum { TFCL_HLO_BATCH = -1, TFCL_HLO_FEATURE = -2, TFCL_HLO_INPUT = -3, TFCL_HLO_OUTPUT = -4 };

// Null if the op is not supported.
const struct tfcl_hlo_def *tfcl_hlo_find(const char *name);

// "line 3, column 14".
const char *tfcl_hlo_position(tfcl_arena *arena, const char *text, const char *place);

static inline bool tfcl_hlo_same_type(const tfcl_tensor *a, const tfcl_tensor *b) {
  return a->dtype == b->dtype && tfcl_same_shape(&a->shape, &b->shape);
}

extern const char *const tfcl_hlo_element_names[TFCL_DTYPE_COUNT];

// "tensor<2x3xf32>".
const char *tfcl_hlo_type_text(tfcl_arena *arena, const tfcl_tensor *type);
