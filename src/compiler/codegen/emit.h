// emit.h: writes OpenCL C. A schedule lays out the loops and calls on these for what is inside.
//
// In the text, operand i is the pointer `p<i>` and loop l is the int `l<l>`.
// A bool is an int: 0 or 1 as a scalar, and 0 or -1 in a vector. A half is its bits, a ushort.
#pragma once

#include "compiler/nest/nest.h"

typedef struct {
  tfcl_arena *arena;
  const tfcl_target *target;
  const tfcl_nest *nest;  // A kernel that stands alone has only `literal` and `operands`.
  // For the schedule to set.
  int64_t groups, group_size;
  bool in_tasks;          // A group is one item, which knows its number only as `task`.
  int64_t scratch_bytes;  // Of local memory, which it has as `scratch`.

  // For users' source.
  tfcl_strbuf preamble;  // What comes before the kernel.
  tfcl_ints customs;     // The nodes that have a function there.
  tfcl_grid grid;        // If set, it stands for `groups` and `group_size`.
  bool any_group;        // The text is for groups of any size.
  TFCL_LIST(tfcl_operand_fill) fills;

  tfcl_strbuf *out;  // Where lines go.
  int indent;        // Of indentation.
  // While `width` is above 1, whatever depends on `vector_loop` is a vector of that many steps.
  int width, vector_loop;
  bool aligned;  // Then: whether each vector starts at a multiple of its width.

  const char **names;    // Per instruction: how to refer to it in this scope, or null.
  tfcl_ints named;       // The instructions with names, and -1 where each open scope begins.
  const char **numbers;  // The text of each number in each instruction, once it has one.
  tfcl_ints mentioned;   // The instructions in the order that the text first names them.
  TFCL_LIST(int32_t) words;
  uint32_t math_widths,
      half_widths;  // The widths at which routines for math and halves are needed, as sums.
} tfcl_emitter;

// The schedules each write a kernel's statements, and set `groups` and `group_size`.
// unfusible.c: the schedule for a primitive that has one template for any device.
void tfcl_schedule_unfusible(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x);

// For a kernel that stands alone: makes that many work-items, each with its number in `task`.
void tfcl_launch_items(tfcl_emitter *e, int64_t items);

// custom.c: users' source. The first is the schedule for a KERNEL. The second is the expression for
// a CUSTOM; `vectors` is the set of its operands that are no scalars.
void tfcl_schedule_custom(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x, int configuration);
const char *tfcl_custom_text(tfcl_emitter *e, tfcl_value x, int width, const char *const *in,
                             uint32_t vectors);

// emit.c: text.

void tfcl_emit_line(tfcl_emitter *e, const char *format, ...) TFCL_PRINTF(2, 3);

// Writes the line and a brace. Values defined from here on are forgotten at the matching close.
void tfcl_open_scope(tfcl_emitter *e, const char *format, ...) TFCL_PRINTF(2, 3);
void tfcl_close_scope(tfcl_emitter *e);

// A size as an int expression: a literal, or a new kernel argument.
const char *tfcl_size_text(tfcl_emitter *e, int64_t size);

// A number that is part of the kernel's design, and so always a literal.
const char *tfcl_number_text(tfcl_emitter *e, int64_t number);

// A constant: a literal, or with `as_size` whichever tfcl_size_text() would make it.
const char *tfcl_constant_text(tfcl_emitter *e, tfcl_dtype dtype, tfcl_scalar value, bool as_size);

// The OpenCL type in which `width` elements are computed, and that of one element in memory.
const char *tfcl_cl_type(tfcl_emitter *e, tfcl_dtype dtype, int width);
const char *tfcl_memory_type(tfcl_dtype dtype);

// "8" as in float8, and "" for a width of 1.
const char *tfcl_width_suffix(tfcl_emitter *e, int width);

// Templates are the .cl files, each embedded as tfcl_<name>_cl. `$NAME` in one stands for the
// binding of that name.
typedef struct {
  const char *name, *text;
} tfcl_binding;

// `bindings` ends with {0}. Lines that are only a comment are left out.
const char *tfcl_expand(tfcl_emitter *e, const char *template, const tfcl_binding *bindings);
#define TFCL_EXPAND(e, template, ...) tfcl_expand(e, template, (tfcl_binding[]){__VA_ARGS__, {0}})

// Writes each line of `text` at the current depth.
void tfcl_emit_lines(tfcl_emitter *e, const char *text);

// The text that `write` makes, for use as a binding.
const char *tfcl_capture(tfcl_emitter *e, void (*write)(tfcl_emitter *, const void *),
                         const void *context);

// Whether math.cl stands in for the driver's built-ins. Its routines owe their accuracy to fma().
static inline bool tfcl_has_own_math(const tfcl_target *target) {
  return target->schedule == TFCL_SCHEDULE_CPU && !target->slow_fma;
}

// formulas.c: the expression for elementwise `op` on `in`, whose last entry has type `source`.
const char *tfcl_expression_text(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype source,
                                 tfcl_dtype result, int width, const char *const *in);
const char *tfcl_combine(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype dtype, int width,
                         const char *first, const char *second);

// values.c: the body's instructions.

// Writes whatever `instr` needs that is not in scope, and returns it as `width` elements.
const char *tfcl_value_text(tfcl_emitter *e, int instr, int width);

// A variable's name for `instr`. The number in it does not depend on instructions that the text
// never mentions, which sizes that happen to be equal can merge.
const char *tfcl_variable_name(tfcl_emitter *e, const char *prefix, int instr);
void tfcl_bind_name(tfcl_emitter *e, int instr, const char *name);

// The `width` elements at a pointer into an address space, to read or to assign to.
const char *tfcl_memory_text(tfcl_emitter *e, const char *space, tfcl_dtype dtype, int width,
                             const char *pointer);

const char *tfcl_extent_text(tfcl_emitter *e, int loop);

// The parts of an index that is a sum of loop counters: its constant, what the loops in the bit
// mask add, and one loop's factor.
const char *tfcl_start_text(tfcl_emitter *e, int index);
const char *tfcl_offset_text(tfcl_emitter *e, int index, uint32_t loops);
const char *tfcl_stride_text(tfcl_emitter *e, int index, int loop);

// Declares the loops in the bit mask from their row-major position.
void tfcl_unravel(tfcl_emitter *e, uint32_t loops, const char *position);

// Whether `instr` is a reduction that this pass over the folded loops computes.
bool tfcl_is_accumulated_in(const tfcl_nest *body, int instr, int pass);

// What a total starts from.
const char *tfcl_identity_text(tfcl_emitter *e, int total, int width);

// Before a pass: computes what stays the same throughout it, and declares each total.
void tfcl_begin_pass(tfcl_emitter *e, int pass);

// At one point of a pass: adds to each total, in its variable with this prefix, and stores what is
// due.
void tfcl_continue_pass(tfcl_emitter *e, int pass, const char *prefix);

// After all passes: computes and stores the values that there is one of per result.
void tfcl_store_results(tfcl_emitter *e);

// Asks the processor to fetch what `instr` loads at this point, but `ahead` steps of `loop` later.
// With an `instr` of -1: what tfcl_store_results() will load and store.
void tfcl_prefetch(tfcl_emitter *e, int instr, int loop, int ahead);

// The instructions for a dot's total, and for its left (0) or right (1) operand.
int tfcl_dot_accumulator(const tfcl_nest *body);
static inline int tfcl_dot_operand(const tfcl_nest *body, int side) {
  return body->instrs.at[tfcl_dot_accumulator(body)].in[side];
}

// Whether that operand lies in memory along the loops of `role`, and not along those of `other`.
bool tfcl_is_contiguous_along(const tfcl_nest *body, int side, tfcl_loop_kind role,
                              tfcl_loop_kind other);

// The length of a chunk of the folded loops: all of them if the fold is not split.
int64_t tfcl_split_size(const tfcl_nest *body);

// Declares the chunk loop, and `fold_from` and `fold_to` as its range of the folded loops.
void tfcl_declare_split(tfcl_emitter *e, const char *chunk);

// For a dot: declares the batch loops and the chunk from `slab`, their row-major position.
void tfcl_declare_batch(tfcl_emitter *e, const void *unused);
