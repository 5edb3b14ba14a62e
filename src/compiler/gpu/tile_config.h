// tile_config.h: the choices that the gpu schedule has in laying a kernel over work-items. There is
// one set for each kind of kernel, with defaults that `tfcl tune` may replace.
#pragma once

#include "ir/ir.h"
#include "plan/target.h"

// Whether the knobs are in their ranges, and the device has the items and the local memory.
bool tfcl_tiling_fits(const tfcl_target *target, tfcl_kind kind, tfcl_tiling tiling);

// The target's tiling if that fits, and else the default, cut down until it does.
tfcl_tiling tfcl_tiling_of(const tfcl_target *target, tfcl_kind kind);

// For a kernel with this fold, or none. Unless sizes are `literal`, they have no say.
tfcl_tiling tfcl_choose_tiling(const tfcl_target *target, tfcl_value fold, bool literal);

static inline int64_t tfcl_group_items(tfcl_tiling t) {
  return (int64_t)t.knobs[TFCL_GROUP_ROWS] * t.knobs[TFCL_GROUP_COLUMNS];
}

static inline int64_t tfcl_tile_rows(tfcl_tiling t) {
  return (int64_t)t.knobs[TFCL_GROUP_ROWS] * t.knobs[TFCL_ITEM_ROWS];
}

static inline int64_t tfcl_tile_columns(tfcl_tiling t) {
  return (int64_t)t.knobs[TFCL_GROUP_COLUMNS] * t.knobs[TFCL_ITEM_COLUMNS];
}

// How many tiles cover a dot that has not been split.
int64_t tfcl_tile_count(tfcl_value dot, tfcl_tiling tiling);
