// gpu.h: the gpu schedule, and the parameters with which it maps a kernel to work-items. There is a
// tile config for each kind of kernel, with defaults that `tfcl tune` may replace.
#pragma once

#include "compiler/codegen/emit.h"

void tfcl_schedule_gpu(tfcl_emitter *e);

// Whether the parameters are in range, and within the device's work-group size and local memory.
bool tfcl_gpu_config_fits(const tfcl_target *target, tfcl_kernel_kind kind,
                          tfcl_gpu_tile_config config);

// The target's tuned config if that fits, and otherwise the default, shrunk until it does.
tfcl_gpu_tile_config tfcl_gpu_config_of(const tfcl_target *target, tfcl_kernel_kind kind);

// The config for a kernel with this REDUCE or DOT, or null. Only static shapes affect it.
tfcl_gpu_tile_config tfcl_choose_gpu_config(const tfcl_target *target, tfcl_value reduction,
                                            bool static_shapes);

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
int64_t tfcl_tile_count(tfcl_value dot, tfcl_gpu_tile_config config);
