// nest.h: what one kernel computes at one point of its loops, as scalar instructions.
//
// A body says nothing of how its loops are tiled or spread over work-items; a schedule does that.
// Views are gone: they have become the index arithmetic of the loads.
//
// A group has a body if its members fit one set of loops, and each member reads the others only at
// the point where they are computed. So a member may be
//   - any elementwise value with one element per point;
//   - a reduction, if all reductions fold the same loops;
//   - an elementwise value with one element per result of the reductions or of the dot.
#pragma once

#include "compiler/nest/unit.h"

enum {
  TFCL_MAX_LOOPS = 32,
  TFCL_MAX_TERMS = 16,
  TFCL_MAX_INDEX = INT32_MAX - (1 << 24),  // Kernels count in `int`, and step past the end.
};

typedef enum {
  TFCL_LOOP_SPLIT,     // Which chunk of a split fold.
  TFCL_LOOP_BATCH,     // A dot's batch.
  TFCL_LOOP_PARALLEL,  // Elements, results of a reduction, or a dot's rows.
  TFCL_LOOP_REDUCE,    // What a reduction folds, or a dot's depth.
  TFCL_LOOP_N,         // A dot's columns.
  TFCL_LOOP_KIND_COUNT,
  TFCL_LOOP_MERGED,  // No longer a loop: the next one of its role took it over.
} tfcl_loop_kind;

typedef struct {
  tfcl_loop_kind role;
  int64_t extent;
  bool trivial;  // It runs once and appears in no index.
} tfcl_loop;

typedef enum {
  TFCL_DO_LOOP,       // The counter of loop `number`, which is also this instruction's position.
  TFCL_DO_SUM,        // `number` plus the terms.
  TFCL_DO_QUOTIENT,   // in[0] / number.
  TFCL_DO_REMAINDER,  // in[0] % number.
  TFCL_DO_WITHIN,     // 0 <= in[0] < number.
  TFCL_DO_CLAMP,      // in[0], of any integer type, as an int from 0 to `number`.
  TFCL_DO_CONSTANT,   // The tfcl_scalar with the bits of `number`.
  TFCL_DO_LOAD,    // Element in[0] of operand `number`; 0 if there is a guard in[1] and it fails.
  TFCL_DO_APPLY,   // Elementwise `op`.
  TFCL_DO_CUSTOM,  // The CUSTOM node `number`, with the terms as its operands.
  TFCL_DO_ACCUMULATE,  // in[0], or in[0] * in[1], folded with `op` over the folded loops.
} tfcl_instr_kind;

typedef struct {
  int64_t of, scale;  // An int instruction, and its factor.
} tfcl_term;

typedef struct {
  tfcl_instr_kind action;
  tfcl_dtype dtype;
  tfcl_opcode op;
  int in[3];  // Earlier instructions, or -1.
  int64_t number, term_count;
  tfcl_term terms[TFCL_MAX_TERMS];

  // Derived from the above.
  int64_t low, high;  // Bounds of an index.
  uint32_t loops;     // The loops that it depends on.
  int pass;           // How many passes over the folded loops must come before it.
  bool live;
} tfcl_instr;

typedef struct {
  int operand, index, value;
  bool per_result;  // Once per result of the folds, and not at every point.
} tfcl_store;

typedef struct {
  tfcl_arena *arena;
  bool static_shapes;
  const tfcl_value *nodes;  // Of the graph.
  tfcl_value reduction;     // The dot, the first reduction, or null.
  int loop_count;
  tfcl_loop loops[TFCL_MAX_LOOPS];  // Outermost first. Every role has at least one.
  TFCL_LIST(tfcl_instr) instrs;
  TFCL_LIST(tfcl_store) stores;
  tfcl_ints operands;  // The nodes that it loads and stores.
  int passes;          // Over the folded loops.

  // While building.
  tfcl_map cse;
  int split_loop;        // A loop that would be better as two, or -1,
  int64_t split_extent;  // and the extent of the inner one.
} tfcl_nest;

static inline bool tfcl_is_in_memory(const tfcl_unit *unit, tfcl_value x) {
  return tfcl_is_input(x) || (unit->info[x->id].root && !tfcl_is_splat(x));
}

typedef enum { TFCL_STORE_ALL, TFCL_STORE_NEEDED } tfcl_store_mode;

// Returns false if the members have no body, or need more than TFCL_MAX_OPERANDS.
bool tfcl_build_nest(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_ints *members,
                     tfcl_store_mode storing, tfcl_nest *body);

// Whether the body is still right when `x` is stored in the memory of `old`.
bool tfcl_can_store_in_place(const tfcl_nest *body, tfcl_value x, tfcl_value old);

// loops.c: the loops of a body.

// Sets `fold` and the loops. Returns false if the members do not fit them.
bool tfcl_choose_loops(tfcl_nest *body, const tfcl_unit *unit, const tfcl_ints *members);

// Carries out the split that was asked for, if any. The instructions must then be built again.
bool tfcl_split_loop(tfcl_nest *body);

// Makes one of two loops wherever every live index treats them as one.
void tfcl_merge_loops(tfcl_nest *body);

int64_t tfcl_loop_extent(const tfcl_nest *body, tfcl_loop_kind role);
uint32_t tfcl_loops_of(const tfcl_nest *body, tfcl_loop_kind role);
int tfcl_innermost(const tfcl_nest *body, tfcl_loop_kind role);

// Whether the loop that is innermost in memory is a folded one.
bool tfcl_reduces_rows(const tfcl_nest *body);

// index.c: instructions and index arithmetic. Equal instructions are one.

tfcl_instr tfcl_instruction(tfcl_instr_kind action, tfcl_dtype dtype, int operand, int64_t number);
int tfcl_add_instr(tfcl_nest *body, tfcl_instr instr);

// Indices are SUM instructions.
int tfcl_index_constant(tfcl_nest *body, int64_t value);
int tfcl_index_of(tfcl_nest *body, int instr);
int tfcl_index_add(tfcl_nest *body, int index, int other, int64_t scale);

// The row-major position among the loops whose roles are in the bit mask.
int tfcl_index_over(tfcl_nest *body, uint32_t roles);

// Both results are right wherever `index` is not negative. With `may_split`, a division that
// splitting a loop would remove asks for that split.
void tfcl_index_divide(tfcl_nest *body, int index, int64_t divisor, bool may_split, int *quotient,
                       int *remainder);

// Whether two indices agree at every point.
bool tfcl_same_index(tfcl_nest *body, int a, int b);

// How far an index moves for one step of `loop`, or TFCL_IRREGULAR.
#define TFCL_IRREGULAR INT64_MIN
int64_t tfcl_stride(const tfcl_nest *body, int index, int loop);

// Fills `inputs` with the instructions that `instr` reads, and returns their number.
int tfcl_inputs_of(const tfcl_instr *instr, int inputs[TFCL_MAX_TERMS]);
