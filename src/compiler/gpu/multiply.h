// multiply.h: the arithmetic of a dot's tile, on operands in local memory and sums in registers.
#pragma once

#include "compiler/gpu/tile_config.h"
#include "compiler/gpu/tiles.h"

typedef struct {
  tfcl_kernel_builder *k;
  tfcl_dot_tiling tiling;
  tfcl_expr lane;     // In the subgroup.
  tfcl_point origin;  // Of the subgroup's first fragment.
  int counts[2];      // Its fragments along M and N.
  int pieces;         // How many variables hold one fragment's sums.
  tfcl_expr *sums;
} tfcl_multiplier;

// Declares the sums, as zeros.
tfcl_multiplier tfcl_new_multiplier(tfcl_kernel_builder *k, tfcl_dot_tiling tiling,
                                    tfcl_dtype dtype);

// The value as the matrix unit should get it.
tfcl_expr tfcl_round_operand(const tfcl_multiplier *m, tfcl_expr x);

// Adds the product of two tiles, [M, K] and [N, K].
void tfcl_multiply_tiles(const tfcl_multiplier *m, const tfcl_local_tile operands[2]);

// Writes the sums of `count` fragments of one row, from `first` on, to the start of `tile`.
void tfcl_write_sums(const tfcl_multiplier *m, const tfcl_local_tile *tile, int first, int count);
