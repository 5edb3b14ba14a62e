// target.h: what the compiler knows of a device, with the tile configs of the gpu schedule.
#pragma once

#include "base/settings.h"

// The numbers of the kinds and of the knobs are part of the stored format: only add to them.
typedef enum {
  TFCL_DEFAULT_DOT,
  TFCL_LARGE_DOT,    // Enough results to fill the device with large tiles.
  TFCL_SMALL_N_DOT,  // Few columns.
  TFCL_SMALL_M_DOT,  // Few rows.
  TFCL_LARGE_K_DOT,  // Far more depth than rows or columns.
  TFCL_REDUCTION,
  TFCL_ELEMENTWISE,
  TFCL_KIND_COUNT
} tfcl_kernel_kind;

typedef enum {
  TFCL_GROUP_M,  // A work-group has this many times GROUP_COLUMNS items.
  TFCL_GROUP_N,
  TFCL_ITEM_M,  // An item of a dot has this many times ITEM_COLUMNS sums.
  TFCL_ITEM_N,
  TFCL_TILE_K,  // How much of a float32 dot's depth is in local memory at once.
  TFCL_VECTOR,  // How many neighbouring elements an item takes as one.
  TFCL_WAVES,   // A long fold is split until each compute unit has this many groups.
  TFCL_TILE_PARAM_COUNT
} tfcl_tile_param;

// Each knob is a power of two up to 128. A tiling of zeros stands for the default.
typedef struct {
  uint8_t params[8];
} tfcl_gpu_tile_config;

// What the compiler knows of a device.
typedef struct {
  tfcl_schedule schedule;  // CPU or GPU.
  int compute_units;       // Cores; on a GPU, the parts that each hold whole work-groups.
  int vector_width;        // Floats in a register: 4, 8 or 16. Only the cpu schedule uses it.
  int max_group_size;      // The most work-items in a group, a power of two.
  int64_t local_bytes, max_allocation;
  int64_t use_winograd;  // Whether that method may be used. A bool would leave padding in the key.
  int inexact_division;  // Whether float32 quotients and square roots may be off by a few last
                         // places.
  int slow_fma;          // Whether fma() may be a routine of many instructions.
  tfcl_gpu_tile_config tile_configs[TFCL_KIND_COUNT];
} tfcl_target;
