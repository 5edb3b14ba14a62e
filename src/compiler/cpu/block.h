// block.h: the state of a block kernel for a CPU, which the files named after it share.
#pragma once

#include "compiler/codegen/block.h"

typedef struct {
  tfcl_block_emitter g;
  tfcl_expr *memory;  // Per node: where it is, or is to be computed.
  bool *branches;     // Per node: whether it is a select between whole slices.
  // Per node: the condition of such a select that discards it where that is false, or null.
  tfcl_value *conditions;
  // The current loop, until its first dot has prefetched the next iteration's loads.
  const tfcl_tile_loop *loop;
  tfcl_expr counter;
} tfcl_cpu_block;

// The widest vector that fits a register and a row.
static inline int tfcl_block_width(const tfcl_kernel_builder *k, tfcl_dtype dtype,
                                   int64_t columns) {
  int widest = k->target->vector_width / (tfcl_dtype_size(dtype) == 8 ? 2 : 1);
  int width = (int)tfcl_min_i64(widest, tfcl_power_of_two_from(columns + 1) / 2);
  return width > 1 ? width : 1;
}

static inline tfcl_expr tfcl_block_memory(const tfcl_cpu_block *e, tfcl_value x) {
  x = tfcl_skip_reshape(x);
  return x->op == TFCL_PARAM ? e->g.k->operands.at[x->param] : e->memory[x->id];
}

static inline void tfcl_keep_tile(tfcl_block_emitter *g, tfcl_value x) {
  g->kept[tfcl_skip_reshape(x)->id] = true;
}

// Whether `x` stays the same throughout the innermost loop of its `user`.
static inline bool tfcl_is_invariant(tfcl_value x, tfcl_value user) {
  return x->loops < (x->loops ^ user->loops);  // It lacks the highest bit.
}

// block_slices.c

// Sets `branches` and `conditions`.
void tfcl_find_branches(tfcl_cpu_block *e);

// Whether `x` has a condition, which is the same for each aligned run of `count` elements.
bool tfcl_may_skip(const tfcl_cpu_block *e, tfcl_value x, int64_t count);

// If so, its value for the run from the row-major index `first` on. Otherwise null.
tfcl_expr tfcl_is_needed(tfcl_cpu_block *e, tfcl_value x, tfcl_expr first, int64_t count);

// Writes a tile to `to`, or if that is null to an output.
void tfcl_write_block(tfcl_cpu_block *e, tfcl_value x, tfcl_expr to, int output);

// block_prefetch.c

// tfcl_tile_element(), which also prefetches a later row.
tfcl_expr tfcl_read_ahead(tfcl_tile_reader *r, tfcl_expr row, tfcl_expr column, int width);

// Prefetches one of several `parts` of what the loop will load next, and clears `loop`.
void tfcl_prefetch_next_iteration(tfcl_cpu_block *e, tfcl_expr part, int64_t parts);

// block_dot.c

// Keeps those of a dot's operands that it does not copy as it goes.
void tfcl_keep_operands(tfcl_block_emitter *g, tfcl_value dot);

// Whether the next value is a dot's sums, which may be written over the current one.
bool tfcl_accumulates_in_place(const tfcl_cpu_block *e, const tfcl_carried *c);

// Computes the resident `x`, which is `dot` or a sum with it.
void tfcl_multiply_block(tfcl_cpu_block *e, tfcl_value x, tfcl_value dot, tfcl_expr to);
