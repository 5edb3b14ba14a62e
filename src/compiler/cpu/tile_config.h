// tile_config.h: how the cpu schedule tiles a dot into register tiles and cache blocks.
#pragma once

#include "compiler/codegen/emit.h"

typedef struct {
  int64_t m, n, k;
} tfcl_mnk;

// How the register tile reads an operand.
typedef enum {
  TFCL_IN_PLACE,  // Straight from the tensor, which has no fused arithmetic or padding.
  TFCL_PACKED,    // From a copy in scratch memory, laid out in the order of reading.
  // From a copy of a transposed operand: an lhs is packed as it is, and an rhs is transposed.
  TFCL_TRANSPOSED,
  TFCL_PREPACKED,  // From an rhs that hoist.c has packed.
} tfcl_operand_access;

typedef struct {
  tfcl_mnk problem;
  int64_t batch_splits;  // Batch size times splits.
  int width, tile_m, tile_vectors;
  int edge_vectors;  // If not 0, the last panel of N has a tile of its own, with this many.
  tfcl_operand_access lhs, rhs;
  bool even_rows;     // With an lhs in place: every tile is full, and its rows are evenly spaced.
  int64_t strip;      // How many rows are packed, and go through the epilogue, at a time.
  tfcl_mnk block;     // A task's M and N, and the K of one step.
  tfcl_mnk capacity;  // What the scratch arrays hold. It never depends on dynamic sizes.
  int64_t slices;     // How many tasks each core's last block is cut into.
} tfcl_cpu_tile_config;

static inline int64_t tfcl_panel_width(const tfcl_cpu_tile_config *b) {
  return (int64_t)b->tile_vectors * b->width;
}

// The elements of each scratch array, or 0 if it is not needed.
typedef struct {
  int64_t lhs, rhs, staged, acc;
} tfcl_dot_scratch;

tfcl_dot_scratch tfcl_dot_scratch_of(const tfcl_cpu_tile_config *b);

tfcl_cpu_tile_config tfcl_choose_cpu_config(const tfcl_nest *nest, const tfcl_target *target);

static inline const tfcl_instr *tfcl_dot_input(const tfcl_nest *nest, int side) {
  return &nest->instrs.at[tfcl_dot_operand(nest, side)];
}

// Accumulators take three quarters of the vector registers, of which AVX-512 has 32.
static inline int tfcl_accumulator_registers(const tfcl_target *target) {
  return target->vector_width == 16 ? 24 : 12;
}

static inline int tfcl_max_tile_vectors(const tfcl_target *target) {
  return target->vector_width == 16 ? 4 : 3;
}

// The bytes that a task may expect to stay in L2. CPU drivers report L2's size as local memory.
static inline int64_t tfcl_cache_budget(const tfcl_target *target) {
  return tfcl_min_i64(target->local_bytes, 1 << 20) * 3 / 5;
}

// The cycles for one step along K in a register tile of this size.
double tfcl_step_cycles(const tfcl_target *target, int rows, int vectors);

// How many of an rhs's `columns` vectors a panel should have, if it is packed before M is known.
int tfcl_panel_vectors(const tfcl_target *target, int64_t columns);
