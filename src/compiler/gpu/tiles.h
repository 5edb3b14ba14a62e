// tiles.h: two-dimensional tiles in local memory, and how they move to and from registers.
#pragma once

#include "compiler/kernel/layout.h"

typedef struct {
  tfcl_expr at[2];
} tfcl_point;

// Adjacent work-items take adjacent vectors along `axis`. Each has a few adjacent lines, so that it
// also has short vectors along the other axis. A small tile may leave work-items out.
tfcl_layout tfcl_coalesced_layout(const int sizes[2], int axis, int width, int items);

// The coordinates of a register of a work-item.
tfcl_point tfcl_point_of(tfcl_kernel_builder *k, const tfcl_layout *layout, tfcl_expr item,
                         int register_index);

// Lines along the `minor` axis are `pitch` apart, and after every `period` lines there is a further
// gap of `skew`. That keeps the work-items of a subgroup on different banks.
typedef struct {
  tfcl_expr memory;
  int minor, pitch, period, skew;
  int size;  // Of one copy, in elements.
} tfcl_local_tile;

// Allocates `copies` of it, with the gaps that give the fewest bank conflicts for two layouts.
tfcl_local_tile tfcl_new_local_tile(tfcl_kernel_builder *k, tfcl_dtype dtype, const int sizes[2],
                                    int minor, int copies, const tfcl_layout *writer,
                                    const tfcl_layout *reader);

// The most that one copy takes.
int64_t tfcl_local_tile_bytes(tfcl_dtype dtype, const int sizes[2], int minor);

tfcl_expr tfcl_local_index(tfcl_kernel_builder *k, const tfcl_local_tile *tile, tfcl_point point);

// Move each register, a scalar, in the widest accesses that the layout allows. Its coordinates
// count from `origin`.
void tfcl_write_tile(tfcl_kernel_builder *k, const tfcl_local_tile *tile, const tfcl_layout *layout,
                     tfcl_expr item, tfcl_point origin, const tfcl_expr *registers);
void tfcl_read_tile(tfcl_kernel_builder *k, const tfcl_local_tile *tile, const tfcl_layout *layout,
                    tfcl_expr item, tfcl_point origin, tfcl_expr *registers);
