// pack.h: copies blocks of a dot's operands to scratch memory, in the order in which the register
// tile reads them. Packing applies any fused arithmetic and padding, so the tile never sees them.
#pragma once

#include "compiler/cpu/ranges.h"
#include "compiler/cpu/tile_config.h"

// The state of one task of a dot.
typedef struct {
  tfcl_emitter *e;
  tfcl_cpu_tile_config config;
  tfcl_iteration at;  // Has the batch and the split.
  tfcl_range m, n, k;
  tfcl_expr sums, rhs, square, lhs;  // In scratch memory.
} tfcl_cpu_dot;

// Loops over the positions of two ranges, in vectors along the second.
#define SWEEP_BLOCK(e, at, outer, inner, width) \
  FOR_RUNS (e, at, outer)                       \
    FOR_RUNS (e, at, inner)                     \
      SWEEP (e, at, outer, 1)                   \
        SWEEP (e, at, inner, width)

// Each packs the current ranges, if the config asks for that.
void tfcl_pack_lhs(const tfcl_cpu_dot *d);
void tfcl_pack_rhs(const tfcl_cpu_dot *d);
