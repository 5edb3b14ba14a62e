// target.h: what the compiler knows of a device, with the tile configs of the gpu schedule.
#pragma once

#include "base/settings.h"

// The values of both enums are part of the stored tuning format: only append to them.
typedef enum {
  TFCL_DEFAULT_DOT,
  TFCL_LARGE_DOT,  // Enough results to fill the device with large tiles.
  TFCL_SMALL_N_DOT,
  TFCL_SMALL_M_DOT,
  TFCL_LARGE_K_DOT,  // K is far larger than M and N.
  TFCL_REDUCTION,
  TFCL_ELEMENTWISE,
  TFCL_KIND_COUNT
} tfcl_kernel_kind;

typedef enum {
  TFCL_GROUP_M,  // A work-group has GROUP_M x GROUP_N work-items.
  TFCL_GROUP_N,
  TFCL_ITEM_M,  // A work-item of a dot has ITEM_M x ITEM_N accumulators.
  TFCL_ITEM_N,
  TFCL_TILE_K,  // How much of a float32 dot's K is in local memory at once.
  TFCL_VECTOR,  // The vector width of a work-item.
  TFCL_WAVES,   // A long reduction is split until each compute unit has this many work-groups.
  TFCL_TILE_PARAM_COUNT
} tfcl_tile_param;

// Each parameter is a power of two up to 128. All zeros selects the default.
typedef struct {
  uint8_t params[8];
} tfcl_gpu_tile_config;

// Cache keys hash this struct's bytes, so its flags are integers that leave no padding.
typedef struct {
  tfcl_schedule schedule;  // CPU or GPU.
  int compute_units;       // CPU cores, or a GPU's multiprocessors.
  int vector_width;        // Floats in a register: 4, 8 or 16. Only the cpu schedule uses it.
  int max_group_size;      // The most work-items in a work-group, a power of two.
  int64_t local_bytes, max_allocation;
  int64_t use_winograd;  // Whether Winograd's method is allowed.
  int inexact_division;  // Whether float32 division and sqrt may be off by a few ulps.
  int slow_fma;          // Whether fma() may be emulated in software.
  tfcl_gpu_tile_config tile_configs[TFCL_KIND_COUNT];
} tfcl_target;
