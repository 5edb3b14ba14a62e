// winograd_blocking.h: how a CPU cuts a WINOGRAD_CONV into blocks whose tiles stay in L2.
#pragma once

#include "compiler/cpu/tile_config.h"

typedef struct {
  // The problem: points x points matmuls, whose K may be split.
  int64_t points, splits;
  tfcl_mnk problem;
  bool filter_grad;    // M is channels and K is tiles. Otherwise it is the reverse.
  bool transforms[2];  // Whether the kernel transforms that operand itself.

  // The choice.
  tfcl_mnk block;
  int tile_m, tile_vectors;
  double cost;  // In multiplications, as if by one core. Infinite if no block fits.
} tfcl_winograd_blocking;

// Fills in the choice. Along an axis of channels, every block has at least one full vector.
void tfcl_choose_winograd_blocking(tfcl_winograd_blocking *s, const tfcl_target *target);

// The same for a node. With dynamic shapes, the choice is made for the size class of the tiles.
tfcl_winograd_blocking tfcl_winograd_blocking_of(tfcl_value x, const tfcl_target *target,
                                                 bool static_shapes);

// The floats of scratch memory per point.
typedef struct {
  int64_t lhs, rhs, acc;
} tfcl_winograd_scratch;

tfcl_winograd_scratch tfcl_winograd_scratch_of(const tfcl_winograd_blocking *s);
