// block_layouts.h: how a block kernel's tiles are spread over a work-group. A dot chooses the
// layout of its sums, and what is computed from those inherits it. A layout may reach beyond its
// tile.
#pragma once

#include "compiler/codegen/block.h"
#include "compiler/gpu/tile_config.h"

// A tile, taken as a matrix of `sizes`. A vector may be a column, and its layout may have copies.
typedef struct {
  int sizes[2];
  tfcl_layout layout;
} tfcl_distribution;

int tfcl_block_items(const tfcl_block_emitter *g);

// The tiling's sizes are the dot's, rounded up. With `by_rows`, a row stays in few work-items.
tfcl_dot_tiling tfcl_tile_block_dot(const tfcl_kernel_builder *k, tfcl_value dot, bool by_rows);
tfcl_distribution tfcl_distribute_sums(tfcl_value dot, const tfcl_dot_tiling *t);

// Adjacent work-items take adjacent vectors of a row.
tfcl_distribution tfcl_distribute_rows(const tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t rows,
                                       int64_t columns);

// What is left of `d` once `axis` is reduced.
tfcl_distribution tfcl_without_tile_axis(const tfcl_distribution *d, int axis);

// How far a layout reaches along an axis, and a layout with more registers that reaches `size`.
int tfcl_layout_extent(const tfcl_layout *layout, int axis);
tfcl_layout tfcl_extend_layout(tfcl_layout layout, int axis, int size);

tfcl_layout tfcl_transpose_layout(tfcl_layout layout);

// Whether this work-item has the first copy of its elements; or null if there are no others.
tfcl_expr tfcl_has_first_copy(tfcl_kernel_builder *k, const tfcl_layout *layout);
