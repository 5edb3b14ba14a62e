// tiling.h: the choices that the gpu schedule has in laying a kernel over work-items. There is one
// set for each kind of kernel, with defaults that `tfcl tune` may replace.
#pragma once

#include "ir/ir.h"

// The numbers of the kinds and of the knobs are part of the stored format: only add to them.
typedef enum {
  TFCL_USUAL_DOT,
  TFCL_LARGE_DOT,   // Enough results to fill the device with large tiles.
  TFCL_NARROW_DOT,  // Few columns.
  TFCL_SHORT_DOT,   // Few rows.
  TFCL_DEEP_DOT,    // Far more depth than rows or columns.
  TFCL_REDUCTION,
  TFCL_ELEMENTWISE,
  TFCL_KIND_COUNT
} tfcl_kind;

typedef enum {
  TFCL_GROUP_ROWS,  // A work-group has this many times GROUP_COLUMNS items.
  TFCL_GROUP_COLUMNS,
  TFCL_ITEM_ROWS,  // An item of a dot has this many times ITEM_COLUMNS sums.
  TFCL_ITEM_COLUMNS,
  TFCL_STAGED_DEPTH,  // How much of a float32 dot's depth is in local memory at once.
  TFCL_VECTOR,        // How many neighbouring elements an item takes as one.
  TFCL_WAVES,         // A long fold is split until each compute unit has this many groups.
  TFCL_KNOB_COUNT
} tfcl_knob;

// Each knob is a power of two up to 128. A tiling of zeros stands for the default.
typedef struct {
  uint8_t knobs[8];
} tfcl_tiling;

typedef struct tfcl_target tfcl_target;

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
