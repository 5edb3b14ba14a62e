// tile_config.h: how the cpu schedule cuts a product into register tiles and cache blocks.
#pragma once

#include "compiler/codegen/emit.h"

typedef struct {
  int64_t m, n, k;
} tfcl_mnk;

// How the tile gets at an operand.
typedef enum {
  TFCL_IN_PLACE,  // It reads the tensor, which needs no arithmetic and has no padding.
  TFCL_PACKED,    // It reads a copy in scratch memory, made in the order that it reads.
  // The operand lies the other way. A left one is packed as it lies, and a right one is transposed.
  TFCL_TRANSPOSED,
  TFCL_PREPACKED,  // A right operand that hoist.c has packed.
} tfcl_access;

typedef struct {
  tfcl_mnk problem;
  int64_t slabs;  // Batches times chunks.
  int width, tile_m, tile_vectors;
  tfcl_access lhs, rhs;
  bool even_rows;     // In place, each tile's rows are all there, and evenly spaced.
  int64_t strip;      // Rows packed, and finished, at a time.
  tfcl_mnk block;     // What one work-item takes, and the depth of one step.
  tfcl_mnk capacity;  // What the scratch arrays hold; it never depends on sizes that are arguments.
  int64_t slices;     // How many tasks each core's last block is cut into.
} tfcl_cpu_tile_config;

static inline int64_t tfcl_panel(const tfcl_cpu_tile_config *b) {
  return (int64_t)b->tile_vectors * b->width;
}

// The elements of each scratch array, or 0 if it is not needed.
typedef struct {
  int64_t lhs, rhs, staged, sums;
} tfcl_scratch;

tfcl_scratch tfcl_scratch_of(const tfcl_cpu_tile_config *b);

tfcl_cpu_tile_config tfcl_choose_cpu_config(const tfcl_nest *body, const tfcl_target *target);

// Sums take three quarters of the registers, of which AVX-512 has 32.
static inline int tfcl_accumulator_registers(const tfcl_target *target) {
  return target->vector_width == 16 ? 24 : 12;
}

static inline int tfcl_max_tile_vectors(const tfcl_target *target) {
  return target->vector_width == 16 ? 4 : 3;
}

// The bytes that a task may expect to find again in its second cache. Drivers for processors give
// the size of that cache as that of local memory.
static inline int64_t tfcl_cache_budget(const tfcl_target *target) {
  return tfcl_min_i64(target->local_bytes, 1 << 20) * 3 / 5;
}

// What one step of depth takes, in a tile of registers of that size.
double tfcl_step_cycles(const tfcl_target *target, int rows, int vectors);
