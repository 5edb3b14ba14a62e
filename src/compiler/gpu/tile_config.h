// tile_config.h: the choices that the gpu schedule has in laying a kernel over work-items. There is
// one set for each kind of kernel, with defaults that `tfcl tune` may replace.
#pragma once

#include "ir/ir.h"
#include "plan/target.h"

// Whether the knobs are in their ranges, and the device has the items and the local memory.
bool tfcl_gpu_config_fits(const tfcl_target *target, tfcl_kernel_kind kind,
                          tfcl_gpu_tile_config tiling);

// The target's tiling if that fits, and else the default, cut down until it does.
tfcl_gpu_tile_config tfcl_gpu_config_of(const tfcl_target *target, tfcl_kernel_kind kind);

// For a kernel with this fold, or none. Unless sizes are `literal`, they have no say.
tfcl_gpu_tile_config tfcl_choose_gpu_config(const tfcl_target *target, tfcl_value fold,
                                            bool literal);

static inline int64_t tfcl_group_items(tfcl_gpu_tile_config t) {
  return (int64_t)t.params[TFCL_GROUP_M] * t.params[TFCL_GROUP_N];
}

static inline int64_t tfcl_tile_m(tfcl_gpu_tile_config t) {
  return (int64_t)t.params[TFCL_GROUP_M] * t.params[TFCL_ITEM_M];
}

static inline int64_t tfcl_tile_n(tfcl_gpu_tile_config t) {
  return (int64_t)t.params[TFCL_GROUP_N] * t.params[TFCL_ITEM_N];
}

// How many tiles cover a dot that has not been split.
int64_t tfcl_tile_count(tfcl_value dot, tfcl_gpu_tile_config tiling);
