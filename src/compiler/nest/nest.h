// nest.h: a kernel's loop nest: its loops, and the scalar instructions of one iteration.
//
// A nest does not say how its loops are tiled or mapped to work-items; a schedule does that. Views
// have become the index arithmetic of the loads.
//
// A fusion has a nest if its members fit one set of loops, and each member reads the others only in
// the iteration that computes them. So a member may be
//   - an elementwise value with one element per iteration;
//   - a reduction, if all reductions have the same reduction loops;
//   - an elementwise value with one element per result of the reductions or the dot (an epilogue);
//   - without reductions, an elementwise value with a few elements per iteration, one from each of
//     its equal parts along an axis, such as a concatenation of earlier members.
// A scatter is alone in its nest, which has an iteration for each element of its updates.
#pragma once

#include "compiler/nest/unit.h"

enum { TFCL_MAX_LOOPS = 32, TFCL_MAX_TERMS = 16 };

typedef enum {
  TFCL_LOOP_SPLIT,     // The splits of a split reduction.
  TFCL_LOOP_BATCH,     // A dot's batch.
  TFCL_LOOP_PARALLEL,  // Elements, results of a reduction, a dot's M, or a scatter's updates.
  TFCL_LOOP_REDUCE,    // The reduced axes, or a dot's K.
  TFCL_LOOP_N,         // A dot's N, or a scatter's columns.
  TFCL_LOOP_KIND_COUNT,
  TFCL_LOOP_MERGED,  // No longer a loop: merged into the next one of its kind.
} tfcl_loop_kind;

typedef struct {
  tfcl_loop_kind kind;
  int64_t extent;
  bool trivial;  // It runs once and appears in no index.
} tfcl_nest_loop;

typedef enum {
  TFCL_DO_LOOP,       // The counter of loop `imm`, which is also this instruction's position.
  TFCL_DO_AFFINE,     // `imm` plus the terms.
  TFCL_DO_QUOTIENT,   // in[0] / imm.
  TFCL_DO_REMAINDER,  // in[0] % imm.
  TFCL_DO_IN_BOUNDS,  // 0 <= in[0] < imm.
  TFCL_DO_CLAMP,      // in[0], of any integer type, as an index clamped to [0, imm].
  TFCL_DO_GUARDED,    // The index in[0], which is used only where it lies in [0, imm].
  TFCL_DO_CONSTANT,   // The tfcl_scalar with the bits of `imm`.
  TFCL_DO_COUNTER,    // The counter of the innermost loop that the host runs around the kernel.
  TFCL_DO_LOAD,       // Element in[0] of operand `imm`; 0 if there is a mask in[1] and it is false.
  TFCL_DO_APPLY,      // Elementwise `op`.
  TFCL_DO_CUSTOM,     // The CUSTOM node with id `imm`, with the terms as its operands.
  // Word in[0] of the Philox stream that starts in[1] * `imm` counters on, if there is an in[1].
  // The terms are the key and the two words of the counter.
  TFCL_DO_RANDOM,
  TFCL_DO_ACCUMULATE,  // in[0], or in[0] * in[1], reduced with `op` over the reduction loops.
} tfcl_instr_kind;

typedef struct {
  int64_t of, scale;  // An instruction that gives an index, and its factor.
} tfcl_term;

typedef struct {
  tfcl_instr_kind kind;
  tfcl_dtype dtype;
  tfcl_opcode op;
  int in[3];        // Earlier instructions, or -1.
  int64_t in_tile;  // Its numbers come from a block kernel's tiles, and so are never arguments.
  int64_t imm, term_count;
  tfcl_term terms[TFCL_MAX_TERMS];

  // Derived from the above.
  int64_t low, high;  // Bounds of an index.
  uint32_t loops;     // The loops that it depends on, as a bit mask.
  int pass;           // How many passes over the reduction loops must precede it.
  bool live;
} tfcl_instr;

typedef struct {
  int operand, index, value;  // A scatter's `index` is the int64 row, which may be out of range.
  bool per_result;            // Stored once per reduction result, and not in every iteration.
} tfcl_store;

typedef struct {
  tfcl_arena *arena;
  bool static_shapes;
  const tfcl_value *nodes;  // Of the graph.
  bool in_region;           // It is in a loop or a branch.
  tfcl_value reduction;     // The dot, the first reduction, or null.
  int loop_count;
  tfcl_nest_loop loops[TFCL_MAX_LOOPS];  // Outermost first. There is at least one of every kind.
  TFCL_LIST(tfcl_instr) instrs;
  TFCL_LIST(tfcl_store) stores;
  tfcl_ints operands;  // The ids of the nodes that it loads and stores.
  int passes;          // How often the reduction loops run: chained reductions need several.

  // Used only while building.
  tfcl_map cse;
  bool in_tile;          // For each new instruction.
  int split_loop;        // The loop that index arithmetic has asked to split, or -1.
  int64_t split_extent;  // The extent of the inner loop after that split.
} tfcl_nest;

static inline bool tfcl_is_in_memory(const tfcl_unit *unit, tfcl_value x) {
  return tfcl_is_input(x) || (unit->info[x->id].root && !tfcl_is_splat(x));
}

typedef enum { TFCL_STORE_ALL, TFCL_STORE_NEEDED } tfcl_store_mode;

// Returns false if the members do not form a nest, or need more than TFCL_MAX_OPERANDS. A scatter's
// first operands are its table and its result.
bool tfcl_build_nest(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_ints *members,
                     tfcl_store_mode mode, tfcl_nest *nest);

// The nest for a tile of a block kernel, whose body is the unit's graph. Loop 0 is over `rows`, and
// loop 1 over the rest. The first operands are the parameters. Returns the instruction for `x`.
int tfcl_build_tile_nest(tfcl_arena *arena, const tfcl_unit *unit, tfcl_value x, int64_t rows,
                         tfcl_nest *nest);

// Whether the nest stays correct when `x` is stored in the buffer of `old`.
bool tfcl_can_store_in_place(const tfcl_nest *nest, tfcl_value x, tfcl_value old);

// loops.c: the loops of a nest.

// Sets `reduction` and the loops. Returns false if the members do not fit one set of loops.
bool tfcl_choose_loops(tfcl_nest *nest, const tfcl_unit *unit, const tfcl_ints *members);

// If `x` consists of a few parts that each have the shape of `leader`: how many elements of one
// part are adjacent. Otherwise 0.
int64_t tfcl_part_run(tfcl_value x, tfcl_value leader);

// Performs the requested loop split, if any. The instructions must then be rebuilt.
bool tfcl_split_loop(tfcl_nest *nest);

// Collapses two loops of one kind into one wherever every live index allows it.
void tfcl_merge_loops(tfcl_nest *nest);

int64_t tfcl_loop_extent(const tfcl_nest *nest, tfcl_loop_kind kind);
uint32_t tfcl_loops_of(const tfcl_nest *nest, tfcl_loop_kind kind);
int tfcl_innermost(const tfcl_nest *nest, tfcl_loop_kind kind);
static inline int64_t tfcl_inner_extent(const tfcl_nest *nest, tfcl_loop_kind kind) {
  return nest->loops[tfcl_innermost(nest, kind)].extent;
}

// queries.c: what the schedules ask of a finished nest.

// The LOADs that an instruction needs, or those in `needed`, a flag per instruction that this
// overwrites. Neither looks behind an accumulator.
tfcl_ints tfcl_loads_of(const tfcl_nest *nest, int instr);
tfcl_ints tfcl_loads_behind(const tfcl_nest *nest, bool *needed);

// Whether every extent and index fits in an int.
bool tfcl_fits_in_int(const tfcl_nest *nest);

// Whether an index is affine in the loop counters. Its other terms must be the same throughout.
bool tfcl_is_affine(const tfcl_nest *nest, int index);

// The instructions for a dot's accumulator, and for its lhs (side 0) or rhs (side 1).
int tfcl_dot_accumulator(const tfcl_nest *nest);
static inline int tfcl_dot_operand(const tfcl_nest *nest, int side) {
  return nest->instrs.at[tfcl_dot_accumulator(nest)].in[side];
}

// Whether that operand has stride 1 along the innermost loop of `kind`, but not that of `other`.
bool tfcl_is_contiguous_along(const tfcl_nest *nest, int side, tfcl_loop_kind kind,
                              tfcl_loop_kind other);

static inline bool tfcl_is_split(const tfcl_nest *nest) {
  return nest->reduction && nest->reduction->reduction.split_size;
}

// The reduction length of one split, which is the full length if the reduction is not split.
int64_t tfcl_split_size(const tfcl_nest *nest);

// The loop of the same kind that is just outside `loop`, or -1.
int tfcl_next_outer(const tfcl_nest *nest, int loop);

// Whether this is a row reduction: the loop that is innermost in memory is a reduction loop.
bool tfcl_reduces_rows(const tfcl_nest *nest);

// index.c: instructions and index arithmetic. Equal instructions are deduplicated.

tfcl_instr tfcl_make_instr(tfcl_instr_kind kind, tfcl_dtype dtype, int operand, int64_t imm);
int tfcl_add_instr(tfcl_nest *nest, tfcl_instr instr);

// An index is the position of an AFFINE instruction. tfcl_index_add gives index + other * scale.
int tfcl_index_constant(tfcl_nest *nest, int64_t value);
int tfcl_index_of(tfcl_nest *nest, int instr);
int tfcl_index_add(tfcl_nest *nest, int index, int other, int64_t scale);

// The row-major index over the loops whose kinds are in the bit mask.
int tfcl_index_over(tfcl_nest *nest, uint32_t kinds);

// Both results are valid wherever `index` is not negative. With `may_split`, requests a loop split
// if that would remove the division.
void tfcl_index_divide(tfcl_nest *nest, int index, int64_t divisor, bool may_split, int *quotient,
                       int *remainder);

// Whether two indices are equal in every iteration.
bool tfcl_same_index(tfcl_nest *nest, int a, int b);

// How far an index moves per iteration of `loop`, or TFCL_IRREGULAR if that is not constant.
#define TFCL_IRREGULAR INT64_MIN
int64_t tfcl_stride(const tfcl_nest *nest, int index, int loop);

// Fills `inputs` with the instructions that `instr` reads, and returns their number.
int tfcl_instr_inputs(const tfcl_instr *instr, int inputs[TFCL_MAX_TERMS]);
