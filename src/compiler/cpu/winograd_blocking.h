// winograd_blocking.h: how a processor cuts a TILED_DOT into blocks whose tiles stay in its second
// cache.
#pragma once

#include "compiler/cpu/tile_config.h"

typedef struct {
  // The problem: a product for each of points x points, whose depth may be cut into chunks.
  int64_t points, chunks;
  tfcl_mnk problem;
  bool of_filter;  // Rows are channels and the depth is tiles, and not the other way round.
  bool staged[2];  // Whether the kernel transforms that operand itself.

  // The choice.
  tfcl_mnk block;
  int tile_m, tile_vectors;
  double cost;  // In multiplications, as if by one core. Infinite if no block fits.
} tfcl_winograd_blocking;

// Fills in the choice. Whatever a block holds of an axis of channels is at least one vector.
void tfcl_choose_winograd_blocking(tfcl_winograd_blocking *s, const tfcl_target *target);

// The same for a node.
tfcl_winograd_blocking tfcl_winograd_blocking_of(tfcl_value x, const tfcl_target *target);

// The floats of scratch memory that each point has.
typedef struct {
  int64_t lhs, rhs, sums;
} tfcl_winograd_scratch;

tfcl_winograd_scratch tfcl_winograd_scratch_of(const tfcl_winograd_blocking *s);
