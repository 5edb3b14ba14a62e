// register_tile.h: the microkernel of dots and of Winograd's matmuls on a CPU.
//
// Each sum is one chain of FMAs in the order of K, across K blocks too. So its bits depend neither
// on the tile nor on the blocks, and are the same with static and with dynamic shapes.
#pragma once

#include "compiler/kernel/notation.h"

enum { TFCL_MAX_TILE_ROWS = 16, TFCL_MAX_TILE_SUMS = 24 };

typedef struct {
  int rows, vectors, width;
  tfcl_expr memory;  // The tile's place among the sums in scratch memory.
  int64_t stride;    // Between its rows there.
  int64_t packed;    // As in tfcl_reduction_attrs.
  tfcl_expr sums[TFCL_MAX_TILE_SUMS];
} tfcl_register_tile;

// A pointer to an operand, its stride along K, and the offset of each row or vector.
typedef struct {
  tfcl_expr start, step, offsets[TFCL_MAX_TILE_ROWS];
} tfcl_tile_operand;

tfcl_tile_operand tfcl_evenly_spaced(tfcl_kernel_builder *k, tfcl_expr start, tfcl_expr step,
                                     tfcl_expr spacing);

// Declares the sums, which start from those in memory if `resumes` holds, and otherwise from 0.
void tfcl_begin_tile(tfcl_kernel_builder *k, tfcl_register_tile *tile, tfcl_expr resumes);
void tfcl_multiply_tile(tfcl_kernel_builder *k, const tfcl_register_tile *tile,
                        tfcl_tile_operand lhs, tfcl_tile_operand rhs, tfcl_expr length);
void tfcl_store_tile(tfcl_kernel_builder *k, const tfcl_register_tile *tile);
