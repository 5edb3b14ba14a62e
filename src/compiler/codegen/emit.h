// emit.h: emits OpenCL C. A schedule writes the loops, and calls these functions for their bodies.
//
// In kernel text, operand i is the pointer `p<i>` and loop i is the int `l<i>`. A bool is an int: 0
// or 1 as a scalar, and 0 or -1 in a vector. A 16-bit float is its bits, as a ushort.
#pragma once

#include "compiler/nest/nest.h"

// What a kernel's statements need from the text around them.
typedef struct {
  bool in_tasks;          // Dynamic scheduling: a work-group is one work-item, which runs `task`.
  bool any_group;         // The text does not depend on the work-group size.
  int64_t scratch_bytes;  // Of local memory, which the kernel sees as `scratch`.
  uint32_t math_widths, half_widths;  // Vector widths, ORed: of math.cl or division.cl; of half.cl.
} tfcl_requirements;

typedef struct {
  tfcl_arena *arena;
  const tfcl_target *target;
  const tfcl_nest *nest;  // For an unfusible node, only `static_shapes` and `operands` are set.
  int64_t groups, group_size;  // Set by the schedule.
  tfcl_requirements needs;

  // For users' source.
  tfcl_strbuf preamble;  // Text before the kernel.
  tfcl_ints customs;     // The CUSTOM nodes that have a function in the preamble.
  tfcl_grid grid;        // If set, it replaces `groups` and `group_size`.
  TFCL_LIST(tfcl_operand_fill) fills;

  tfcl_strbuf *out;  // Where lines go.
  int indent;
  // While `width` is above 1, values that depend on `vector_loop` are vectors of that many lanes.
  int width, vector_loop;
  bool aligned;  // Whether each such vector starts at a multiple of its width.

  const char **names;    // Per instruction: its expression in the current scope, or null.
  tfcl_ints named;       // A stack of the named instructions, with -1 where each scope begins.
  const char **numbers;  // Per instruction: the text of its immediate and of each term's scale.
  tfcl_ints mentioned;   // The instructions in order of first use, which numbers their variables.
  TFCL_LIST(int32_t) words;  // Sizes and constants that are passed as kernel arguments.
  const char *unbound;       // The first placeholder that had no binding, or null.
} tfcl_emitter;

// unfusible.c: the schedule for a primitive that has one template for every device.
void tfcl_schedule_unfusible(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x);

// custom.c: a KERNEL's schedule, and a CUSTOM's expression. `vectors` masks its vector operands.
void tfcl_schedule_custom(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x, int configuration);
const char *tfcl_custom_text(tfcl_emitter *e, tfcl_value x, int width, const char *const *in,
                             uint32_t vectors);

// emit.c: text.

// Launches `items` work-items, or tasks on a CPU. Each has its index in `task`.
void tfcl_launch_items(tfcl_emitter *e, int64_t items);

void tfcl_emit_line(tfcl_emitter *e, const char *format, ...) TFCL_PRINTF(2, 3);

// Writes the line and an opening brace. Values defined inside are forgotten when the scope closes.
void tfcl_open_scope(tfcl_emitter *e, const char *format, ...) TFCL_PRINTF(2, 3);
void tfcl_close_scope(tfcl_emitter *e);

// A size as an int expression: a literal with static shapes, and otherwise a new kernel argument.
const char *tfcl_size_text(tfcl_emitter *e, int64_t size);

// An integer that is always a literal, such as a tile size.
const char *tfcl_number_text(tfcl_emitter *e, int64_t number);

// A constant as a literal or, with `as_size`, as a kernel argument wherever a size would be one.
const char *tfcl_constant_text(tfcl_emitter *e, tfcl_dtype dtype, tfcl_scalar value, bool as_size);

// The OpenCL type in which `width` elements are computed, and that of one element in memory.
const char *tfcl_cl_type(tfcl_emitter *e, tfcl_dtype dtype, int width);
const char *tfcl_memory_type(tfcl_dtype dtype);

// "8" as in float8, and "" for a width of 1.
const char *tfcl_width_suffix(tfcl_emitter *e, int width);

// Templates are the .cl files, each embedded as tfcl_<name>_cl. A placeholder `$NAME` is replaced
// by the binding of that name. Bound text is not rescanned: placeholders in it need a second pass.
typedef struct {
  const char *name, *text;
} tfcl_binding;

// Bindings of an integer, as tfcl_number_text() and tfcl_size_text() give it for the emitter `e`.
#define TFCL_NUMBER(name, number) ((tfcl_binding){#name, tfcl_number_text(e, number)})
#define TFCL_SIZE(name, size) ((tfcl_binding){#name, tfcl_size_text(e, size)})

// `bindings` ends with {0}. Comment lines are dropped. An unbound placeholder is an INTERNAL error,
// which the emitter keeps for tfcl_emitter_status().
const char *tfcl_expand(tfcl_emitter *e, const char *template, const tfcl_binding *bindings);
#define TFCL_EXPAND(e, template, ...) tfcl_expand(e, template, (tfcl_binding[]){__VA_ARGS__, {0}})
tfcl_status tfcl_emitter_status(const tfcl_emitter *e);

// Writes each line of `text` at the current indentation.
void tfcl_emit_lines(tfcl_emitter *e, const char *text);
#define TFCL_EMIT(e, ...) tfcl_emit_lines(e, TFCL_EXPAND(e, __VA_ARGS__))

typedef void tfcl_writer(tfcl_emitter *e, const void *context);

// Returns the text that `write` emits, for use as a binding.
const char *tfcl_capture(tfcl_emitter *e, tfcl_writer *write, const void *context);

// Whether math.cl replaces the driver's built-ins. Its accuracy depends on fma().
static inline bool tfcl_uses_own_math(const tfcl_target *target) {
  return tfcl_on_cpu(target) && !target->slow_fma;
}

// expressions.c: the expression for elementwise `op` on `in`, whose last entry has type `source`.
const char *tfcl_expression_text(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype source,
                                 tfcl_dtype result, int width, const char *const *in);
const char *tfcl_combine(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype dtype, int width,
                         const char *first, const char *second);

// values.c: the nest's instructions.

// Emits whatever `instr` needs that is not in scope, and returns its value with `width` lanes.
const char *tfcl_value_text(tfcl_emitter *e, int instr, int width);

// A variable name for `instr`, numbered by first use. So the text does not depend on unused
// instructions, of which there are fewer when two sizes happen to be equal.
const char *tfcl_variable_name(tfcl_emitter *e, const char *prefix, int instr);
void tfcl_bind_name(tfcl_emitter *e, int instr, const char *name);

// An lvalue for the `width` elements at `pointer`, in the address space `space`.
const char *tfcl_memory_text(tfcl_emitter *e, const char *space, tfcl_dtype dtype, int width,
                             const char *pointer);

const char *tfcl_extent_text(tfcl_emitter *e, int loop);

// Parts of an index that is affine in the loop counters: its constant, the sum of the terms of the
// loops in the bit mask, and one loop's stride.
const char *tfcl_start_text(tfcl_emitter *e, int index);
const char *tfcl_offset_text(tfcl_emitter *e, int index, uint32_t loops);
const char *tfcl_stride_text(tfcl_emitter *e, int index, int loop);

// Declares the counters of the loops in the bit mask from their row-major position.
void tfcl_unravel(tfcl_emitter *e, uint32_t loops, const char *position);

// Whether `instr` is a reduction that this pass over the reduction loops computes.
bool tfcl_is_accumulated_in(const tfcl_nest *nest, int instr, int pass);

// The initial value of an accumulator.
const char *tfcl_identity_text(tfcl_emitter *e, int accumulator, int width);

// Before a pass: computes its loop invariants, and declares its accumulators.
void tfcl_begin_pass(tfcl_emitter *e, int pass);

// One iteration of a pass: updates the accumulators, whose names have this prefix, and does stores.
void tfcl_pass_iteration(tfcl_emitter *e, int pass, const char *prefix);

// After all passes: the epilogue, which computes and stores the per-result values.
void tfcl_store_results(tfcl_emitter *e);

// Prefetches what `instr` will load `ahead` iterations of `loop` from now. With an `instr` of -1,
// prefetches what the epilogue will load and store.
void tfcl_prefetch(tfcl_emitter *e, int instr, int loop, int ahead);

// The instructions for a dot's accumulator, and for its lhs (side 0) or rhs (side 1).
int tfcl_dot_accumulator(const tfcl_nest *nest);
static inline int tfcl_dot_operand(const tfcl_nest *nest, int side) {
  return nest->instrs.at[tfcl_dot_accumulator(nest)].in[side];
}

// Whether that operand has stride 1 along the innermost loop of `kind`, but not that of `other`.
bool tfcl_is_contiguous_along(const tfcl_nest *nest, int side, tfcl_loop_kind kind,
                              tfcl_loop_kind other);

// The reduction length of one split, which is the full length if the reduction is not split.
int64_t tfcl_split_size(const tfcl_nest *nest);

// Declares the split loop's counter, and `reduce_from` and `reduce_to` as that split's range.
void tfcl_declare_split(tfcl_emitter *e, const char *split);

// For a dot: declares the batch loops and the split from `batch_split`, their combined index.
void tfcl_declare_batch(tfcl_emitter *e, const void *unused);
