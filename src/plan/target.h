// target.h: what the compiler knows of a device, with the tile configs of the gpu schedule.
#pragma once

#include "base/map.h"
#include "base/settings.h"
#include "tfcl/types.h"

// Which instructions beyond OpenCL C 1.2 a kernel can reach. That depends on the driver too.
typedef enum {
  TFCL_PORTABLE,
  TFCL_KHR_SUBGROUPS,  // Khronos' subgroup shuffles, as under Mesa.
  TFCL_AVX512,         // An x86 CPU with dot products of bfloat16 values or of bytes.
  TFCL_SM_50,          // NVIDIA before Turing.
  TFCL_SM_75,          // Turing.
  TFCL_SM_80,          // Ampere and later.
  TFCL_GCN,            // AMD without a known matrix unit.
  TFCL_GFX908,         // Instinct MI100.
  TFCL_GFX90A,         // MI200.
  TFCL_GFX942,         // MI300.
  TFCL_GFX11,          // RDNA 3.
  TFCL_GFX12,          // RDNA 4.
  TFCL_INTEL_GEN,      // Intel without a matrix unit.
  TFCL_XE_HPG,         // Arc A, whose matrix unit takes subgroups of 8.
  TFCL_XE2,            // Arc B and Max, with subgroups of 16.
} tfcl_architecture;

// A use of such instructions. Each has a verdict of its own on the user's device.
typedef enum {
  TFCL_SHUFFLES,
  TFCL_F16_UNIT,
  TFCL_BF16_UNIT,
  TFCL_F32_UNIT,
  TFCL_TF32_UNIT,  // Takes float32, and keeps 10 bits of each significand.
  TFCL_INT8_UNIT,
  TFCL_PATH_COUNT
} tfcl_vendor_path;

static inline const char *tfcl_path_name(tfcl_vendor_path path) {
  static const char *const names[] = {"shuffles",     "float16 unit", "bfloat16 unit",
                                      "float32 unit", "TF32 unit",    "int8 unit"};
  return names[path];
}

// The type of the operands of a matrix unit.
static inline tfcl_dtype tfcl_path_type(tfcl_vendor_path path) {
  if (path == TFCL_INT8_UNIT) return TFCL_I8;
  return path == TFCL_F16_UNIT ? TFCL_F16 : path == TFCL_BF16_UNIT ? TFCL_BF16 : TFCL_F32;
}

// Tunings of format 1 are numbered as these two enums are: only append to them.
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
  TFCL_VECTOR,  // How many float32 elements a work-item takes at once.
  TFCL_WAVES,   // A long reduction is split until each compute unit has this many work-groups.
  TFCL_STAGES,  // How many tiles of each operand are in local memory: 2 for double buffering.
  TFCL_UNROLL,  // How many steps of FMAs along K are unrolled. A matrix instruction counts as 4.
  TFCL_TILE_PARAM_COUNT
} tfcl_tile_param;

// Each parameter is a power of two up to 128. In a tuning, 0 selects the default.
typedef struct {
  uint8_t params[TFCL_TILE_PARAM_COUNT];
} tfcl_gpu_tile_config;

// A tuned config, for the kind of kernel or the one shape of this name: see compiler/gpu/gpu.h.
typedef struct {
  char name[80];
  tfcl_gpu_tile_config config;
} tfcl_tuning;

// Cache keys hash the bytes before `tunings`, so the flags are integers that leave no padding.
typedef struct {
  tfcl_schedule schedule;  // CPU or GPU.
  int compute_units;       // CPU cores, or a GPU's multiprocessors.
  int vector_width;        // Floats in a register: 4, 8 or 16. Only the cpu schedule uses it.
  int max_group_size;      // The most work-items in a work-group, a power of two.
  int64_t local_bytes, max_allocation;
  // If not 0: the most cycles that all lanes together may spend on one launch.
  int64_t launch_cycles;
  int use_winograd;      // Whether Winograd's method is allowed.
  int inexact_division;  // Whether float32 division and sqrt may be off by a few ulps.
  int slow_fma;          // Whether fma() may be emulated in software.
  tfcl_architecture architecture;
  int shuffle_width;  // How many adjacent work-items can exchange values by shuffles.
  uint32_t paths;     // The vendor paths that are allowed, as a bit mask.
  int emulate_paths;  // Whether their instructions are replaced by portable stand-ins, for tests.
  int long_indices;   // Whether kernels have 64-bit indices even where 32 would do, for tests.
  int launch_items;   // If not 0, a lower limit on the work-items of one launch, for tests.
  int tuning_count;
  tfcl_fingerprint tunings_fingerprint;
  const tfcl_tuning *tunings;  // Of several with one name, the last counts.
} tfcl_target;

static inline bool tfcl_on_cpu(const tfcl_target *t) { return t->schedule == TFCL_SCHEDULE_CPU; }

// A thread there has 128 registers for all of its 8 or 16 work-items.
static inline bool tfcl_on_intel(const tfcl_target *t) { return t->architecture >= TFCL_INTEL_GEN; }

static inline bool tfcl_may_use(const tfcl_target *t, tfcl_vendor_path path) {
  return tfcl_on_cpu(t) == (t->architecture == TFCL_AVX512) && tfcl_has_bit(t->paths, path);
}
