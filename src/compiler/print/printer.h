// printer.h: the printer's state and helpers. Private to this folder.
//
// In kernel text, operand i is the pointer `p<i>`. A bool is an int: 0 or 1 as a scalar, and 0 or
// -1 in a vector. A 16-bit float is its bits, as a ushort.
#pragma once

#include "compiler/print/print.h"

typedef struct {
  tfcl_arena *arena;  // For temporaries.
  const tfcl_kernel_builder *k;
  tfcl_printed *printed;
  tfcl_strbuf out;
  int indent;
  tfcl_map defined;  // The libraries, at each width, and the functions that are defined.
  TFCL_LIST(tfcl_value) callees;  // The users' functions among those.

  // Per node.
  const char **names;
  tfcl_expr *user;  // One of the live nodes that read it.
  int *uses;
  bool *inlined;
  int name_count;
} tfcl_printer;

// text.c: lines, literals, types and definitions.

tfcl_printer tfcl_new_printer(const tfcl_kernel_builder *k, tfcl_printed *printed);
void tfcl_finish_printing(tfcl_printer *p, tfcl_arena *arena);

void tfcl_print_line(tfcl_printer *p, const char *format, ...) TFCL_PRINTF(2, 3);
#define TEXT(...) tfcl_format(p->arena, __VA_ARGS__)

const char *tfcl_literal_text(tfcl_printer *p, tfcl_dtype dtype, tfcl_scalar value);

// A CONST, or an ARG, which takes the next words of the argument struct.
const char *tfcl_leaf_text(tfcl_printer *p, tfcl_expr x);

// The OpenCL types in which `width` elements are computed and stored, and the "8" of "float8".
const char *tfcl_value_type(tfcl_printer *p, tfcl_dtype dtype, int width);
const char *tfcl_memory_type(tfcl_printer *p, tfcl_dtype dtype, int width);
const char *tfcl_width_suffix(int width);

// Replaces each `$NAME` by its binding. The list ends with {0}. Comment lines are dropped.
typedef struct {
  const char *name, *text;
} tfcl_binding;

const char *tfcl_substitute(tfcl_printer *p, const char *pattern, const tfcl_binding *bindings);

// Returns true the first time that it is called for this key and width.
bool tfcl_is_undefined(tfcl_printer *p, const void *key, int width);
void tfcl_define(tfcl_printer *p, const char *text);

// Defines the functions of a library, one of the .cl files, for one vector width.
void tfcl_use_library(tfcl_printer *p, const char *library, int width);

// expressions.c: the elementwise `op` on `in`, whose last entry has type `source`.
const char *tfcl_primitive_text(tfcl_printer *p, tfcl_opcode op, tfcl_dtype source,
                                tfcl_dtype result, int width, const char *const *in);

// custom.c: defines the user's function of a CUSTOM node, and returns its name.
const char *tfcl_custom_function(tfcl_printer *p, tfcl_value x);

// values.c: a value's name, or if it is inlined its definition; and the statement for a STORE.
const char *tfcl_value_text(tfcl_printer *p, tfcl_expr x);
const char *tfcl_definition_text(tfcl_printer *p, tfcl_expr x);
const char *tfcl_store_text(tfcl_printer *p, tfcl_expr x);
const char *tfcl_pointer_type(tfcl_printer *p, tfcl_expr pointer);

// statements.c: the last statement of a branch that a whole work-group takes, beside barriers.
void tfcl_end_uniform_branch(tfcl_printer *p);
