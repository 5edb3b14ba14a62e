// parser.h: the parts of the reader. It never goes back, but for a second pass over a constant.
// It keeps the first error and then sees only the end of the text, so callers need not check.
#pragma once

#include "stablehlo/syntax.h"

typedef struct {
  tfcl_arena *arena;
  const char *at, *end;  // `at` is never on a space or a comment.
  tfcl_hlo_syntax *syntax;
  tfcl_code code;
  const char *error;
  int depth, ops;

  tfcl_map names;                      // From a value's name to its place in `meanings`.
  TFCL_LIST(tfcl_hlo_slots) meanings;  // Empty for a name that is out of scope.
  tfcl_ints in_scope;                  // Places in `meanings`, innermost last.
} tfcl_reader;

// scan.c: tokens.

void tfcl_read_from(tfcl_reader *r, const char *place);

// Records an error at `place`. Both return false.
bool tfcl_read_fail(tfcl_reader *r, tfcl_code code, const char *place, const char *format, ...)
    TFCL_PRINTF(4, 5);
bool tfcl_read_expected(tfcl_reader *r, const char *what);

// A token is punctuation or a whole word. The first only looks; the last fails without it.
bool tfcl_next_is(const tfcl_reader *r, const char *token);
bool tfcl_accept(tfcl_reader *r, const char *token);
bool tfcl_expect(tfcl_reader *r, const char *token);

// For the loop over a list whose opening has been read: whether item number `index` follows.
bool tfcl_read_more(tfcl_reader *r, int index, const char *closing);

// Each recursion goes between these. The first returns whether to go on.
bool tfcl_read_enter(tfcl_reader *r);
static inline void tfcl_read_leave(tfcl_reader *r) { r->depth--; }

bool tfcl_next_is_word(const tfcl_reader *r);

// A word or a quoted string; and the same after a sign such as `%` or `@`.
const char *tfcl_read_word(tfcl_reader *r);
const char *tfcl_read_name(tfcl_reader *r, char sign);

// Also `true` and `false`.
typedef struct {
  enum { TFCL_WHOLE, TFCL_HEXADECIMAL, TFCL_REAL } form;
  bool negative;
  uint64_t magnitude;  // Unless it is real.
  double real;
} tfcl_literal;

bool tfcl_next_is_literal(const tfcl_reader *r);
tfcl_literal tfcl_read_literal(tfcl_reader *r);
int64_t tfcl_read_integer(tfcl_reader *r);

// Passes a bracket of any kind, and all up to its partner.
void tfcl_skip_group(tfcl_reader *r);
void tfcl_skip_location(tfcl_reader *r);

// tensors.c: types and constants.

tfcl_tensor tfcl_read_type(tfcl_reader *r);

// From after the word `dense` to the end of its type.
void tfcl_read_dense(tfcl_reader *r, tfcl_attr *attr);

// attributes.c. With null `attrs`, what is read is dropped.

void tfcl_keep_attr(tfcl_reader *r, tfcl_attrs *attrs, tfcl_attr attr);
void tfcl_read_attr(tfcl_reader *r, const char *name, tfcl_attrs *attrs);

// One type, or any number in parentheses, which may have attributes.
tfcl_hlo_types tfcl_read_types(tfcl_reader *r);

// Reads `{name = value, ...}`, if that is next.
void tfcl_read_dictionary(tfcl_reader *r, tfcl_attrs *attrs);

// `[b, 0, f]x[0, i, o]->[b, 0, f]`, as `input_layout`, `kernel_layout` and `output_layout`.
void tfcl_read_layouts(tfcl_reader *r, tfcl_attrs *attrs);

// values.c: values and signatures.

// A value's name, where it is defined.
typedef struct {
  const char *name, *place;
  tfcl_tensor type;
} tfcl_hlo_argument;

typedef TFCL_LIST(tfcl_hlo_argument) tfcl_hlo_arguments;

// Adds those in `(%a: type, ...)`.
void tfcl_read_arguments(tfcl_reader *r, tfcl_hlo_arguments *arguments);

// Adds the use of a value to `slots`.
void tfcl_read_operand(tfcl_reader *r, tfcl_ints *slots);

// Gives slots to values of these types.
tfcl_hlo_slots tfcl_add_slots(tfcl_reader *r, const tfcl_tensor *types, int count);

// Checks that the values have the types that the text states at `place`.
void tfcl_check_types(tfcl_reader *r, const char *place, const tfcl_ints *slots,
                      const tfcl_hlo_types *types);

// Reads `(types) -> types`. Checks the former against the operands, and returns the latter.
tfcl_hlo_types tfcl_read_signature(tfcl_reader *r, const tfcl_hlo_op *op);

// regions.c: reads from brace to brace. Without `arguments`, the region may list its own.
typedef tfcl_hlo_region tfcl_region_reader(tfcl_reader *r, const tfcl_hlo_arguments *arguments);
tfcl_region_reader tfcl_read_region;

// pretty.c: from after an op's name. Returns the types of its results, which should be `count`.
tfcl_hlo_types tfcl_read_pretty(tfcl_reader *r, const char *name, tfcl_hlo_op *op, int count,
                                tfcl_region_reader *read_region);
