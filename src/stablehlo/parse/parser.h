// parser.h: internals of the recursive-descent parser for StableHLO text. It backtracks only to
// reread a constant once its type is known. After the first error it records that and sees only the
// end of the text, so callers need not check. The arena owns all results.
#pragma once

#include "stablehlo/syntax.h"

typedef struct {
  tfcl_arena *arena;
  const char *at, *end;  // `at` is the cursor, and is never on whitespace or a comment.
  tfcl_hlo_ast *ast;
  tfcl_code code;
  const char *error;
  int depth, ops;  // The nesting depth, and the number of ops so far.

  tfcl_map names;                      // Maps an SSA name to an index in `bindings`.
  TFCL_LIST(tfcl_hlo_slots) bindings;  // The count is 0 for a name that is out of scope.
  tfcl_ints in_scope;                  // Indices in `bindings`, innermost scope last.
} tfcl_parser;

// lexer.c: tokens and errors.

// Moves the cursor to the first token at or after `loc`.
void tfcl_lex_seek(tfcl_parser *p, const char *loc);

// Record an error: at `loc`, or "expected `what`" at the cursor. Both return false.
bool tfcl_parse_fail(tfcl_parser *p, tfcl_code code, const char *loc, const char *format, ...)
    TFCL_PRINTF(4, 5);
bool tfcl_parse_expected(tfcl_parser *p, const char *what);

// A token is punctuation or a whole word. Each returns whether it is next. tfcl_accept() also
// consumes it, and tfcl_expect() also records an error if it is missing.
bool tfcl_peek(const tfcl_parser *p, const char *token);
bool tfcl_accept(tfcl_parser *p, const char *token);
bool tfcl_expect(tfcl_parser *p, const char *token);

// The loop condition for a comma-separated list, after its opening: whether item `index` follows.
bool tfcl_more_items(tfcl_parser *p, int index, const char *closing);

// These enclose every recursive call. Entering returns false if the nesting is too deep.
bool tfcl_enter_nesting(tfcl_parser *p);
static inline void tfcl_leave_nesting(tfcl_parser *p) { p->depth--; }

bool tfcl_peek_word(const tfcl_parser *p);

// A word is a bare identifier or a quoted string. A name is a word after a sigil such as % or @.
const char *tfcl_lex_word(tfcl_parser *p);
const char *tfcl_lex_name(tfcl_parser *p, char sigil);

// A number, `true` or `false`.
typedef struct {
  enum { TFCL_DECIMAL, TFCL_HEXADECIMAL, TFCL_FLOATING } form;
  bool negative;
  uint64_t magnitude;  // Not set for TFCL_FLOATING.
  double real;
} tfcl_literal;

bool tfcl_peek_literal(const tfcl_parser *p);
tfcl_literal tfcl_lex_literal(tfcl_parser *p);
int64_t tfcl_lex_integer(tfcl_parser *p);

// Skip a balanced pair of brackets of any kind, and an optional `loc(...)`.
void tfcl_skip_brackets(tfcl_parser *p);
void tfcl_skip_location(tfcl_parser *p);

// tensors.c: types and constants.

tfcl_hlo_type tfcl_parse_type(tfcl_parser *p);

// Parses `<elements> : type`, after the word `dense`.
void tfcl_parse_dense(tfcl_parser *p, tfcl_attr *attr);

// attributes.c: attributes and type lists. If `attrs` is null, the attributes are discarded.

void tfcl_append_attr(tfcl_parser *p, tfcl_attrs *attrs, tfcl_attr attr);
void tfcl_parse_attr(tfcl_parser *p, const char *name, tfcl_attrs *attrs);

// Parses one type, or a parenthesized list of types, each with optional attributes.
tfcl_hlo_types tfcl_parse_types(tfcl_parser *p);

// Parses an optional `{name = value, ...}`.
void tfcl_parse_attr_dict(tfcl_parser *p, tfcl_attrs *attrs);

// Parses `[b, 0, f]x[0, i, o]->[b, 0, f]` into `input_layout`, `kernel_layout` and `output_layout`.
void tfcl_parse_conv_dims(tfcl_parser *p, tfcl_attrs *attrs);

// values.c: SSA values and signatures.

// A block argument.
typedef struct {
  const char *name, *loc;
  tfcl_hlo_type type;
} tfcl_hlo_argument;

typedef TFCL_LIST(tfcl_hlo_argument) tfcl_hlo_arguments;

// Parses `(%a: type, ...)`, and appends to `arguments`.
void tfcl_parse_block_args(tfcl_parser *p, tfcl_hlo_arguments *arguments);

// Parses the use of a value, and appends its slot to `slots`.
void tfcl_parse_operand(tfcl_parser *p, tfcl_ints *slots);

// Allocates slots for values of these types.
tfcl_hlo_slots tfcl_add_slots(tfcl_parser *p, const tfcl_hlo_type *types, int count);

// Checks the values in `slots` against the types declared at `loc`.
void tfcl_check_types(tfcl_parser *p, const char *loc, const tfcl_ints *slots,
                      const tfcl_hlo_types *types);

// Parses `(types) -> types`, checks the operand types, and returns the result types.
tfcl_hlo_types tfcl_parse_signature(tfcl_parser *p, const tfcl_hlo_op *op);

// regions.c: parses `{...}`. If `arguments` is null, the region may declare them in a block header.
typedef tfcl_hlo_region tfcl_region_parser(tfcl_parser *p, const tfcl_hlo_arguments *arguments);
tfcl_region_parser tfcl_parse_region;

// pretty.c: parses an op after its name, and returns its result types; `count` is how many are
// named. `parse_region` is a parameter so that pretty.c and regions.c do not form a cycle.
tfcl_hlo_types tfcl_parse_pretty_op(tfcl_parser *p, const char *name, tfcl_hlo_op *op, int count,
                                    tfcl_region_parser *parse_region);
