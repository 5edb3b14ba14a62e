// tile_config.c: classifies kernels, and fits each kind's tile config to the device and the sizes.
#include "compiler/gpu/gpu.h"

enum { SMALL_SIDE = 32, LARGE_TILE = 128, LARGE_K_RATIO = 8, MAX_ACCUMULATORS = 64 };

// As is usual in OpenCL libraries: work-groups of 256, K tiles of 16, vectors of 4 from local
// memory, and more accumulators per work-item for larger results. Each needs under 16 KiB.
static const tfcl_gpu_tile_config defaults[TFCL_KIND_COUNT] = {
    [TFCL_DEFAULT_DOT] = {{16, 16, 4, 4, 16, 4, 4}}, [TFCL_LARGE_DOT] = {{16, 16, 8, 4, 16, 4, 4}},
    [TFCL_SMALL_N_DOT] = {{32, 8, 4, 4, 16, 4, 4}},  [TFCL_SMALL_M_DOT] = {{8, 32, 4, 2, 16, 2, 4}},
    [TFCL_LARGE_K_DOT] = {{16, 16, 4, 4, 16, 4, 4}}, [TFCL_REDUCTION] = {{16, 16, 1, 1, 2, 1, 4}},
    [TFCL_ELEMENTWISE] = {{16, 16, 1, 1, 2, 1, 1}},
};

static const tfcl_gpu_tile_config lowest = {{1, 1, 1, 1, 2, 1, 1}},
                                  highest = {{128, 128, 16, 16, 64, 16, 64}};

static int64_t local_bytes(tfcl_kernel_kind kind, tfcl_gpu_tile_config t) {
  if (kind == TFCL_ELEMENTWISE) return 0;
  if (kind == TFCL_REDUCTION) return tfcl_group_items(t) * (int64_t)sizeof(uint64_t);
  int64_t line = tfcl_tile_m(t) + tfcl_tile_n(t) + 2 * (int64_t)t.params[TFCL_VECTOR];
  return line * t.params[TFCL_TILE_K] * (int64_t)sizeof(float);
}

bool tfcl_gpu_config_fits(const tfcl_target *target, tfcl_kernel_kind kind,
                          tfcl_gpu_tile_config t) {
  for (size_t k = 0; k < sizeof t.params; k++)
    if (t.params[k] < lowest.params[k] || t.params[k] > highest.params[k] ||
        t.params[k] & (t.params[k] - 1))
      return false;
  if (kind < TFCL_REDUCTION && t.params[TFCL_VECTOR] > t.params[TFCL_ITEM_N]) return false;
  return t.params[TFCL_ITEM_M] * t.params[TFCL_ITEM_N] <= MAX_ACCUMULATORS &&
         tfcl_group_items(t) <= target->max_group_size &&
         local_bytes(kind, t) <= target->local_bytes;
}

tfcl_gpu_tile_config tfcl_gpu_config_of(const tfcl_target *target, tfcl_kernel_kind kind) {
  if (tfcl_gpu_config_fits(target, kind, target->tile_configs[kind]))
    return target->tile_configs[kind];
  tfcl_gpu_tile_config t = defaults[kind];
  while (!tfcl_gpu_config_fits(target, kind, t) && tfcl_group_items(t) > 1) {
    bool tall = t.params[TFCL_GROUP_M] > t.params[TFCL_GROUP_N];
    t.params[tall ? TFCL_GROUP_M : TFCL_GROUP_N] /= 2;
  }
  return t;
}

static int64_t batch_size(tfcl_value dot) {
  return tfcl_extent(&dot->in[0]->shape, 0, dot->reduction.batch);
}

int64_t tfcl_tile_count(tfcl_value dot, tfcl_gpu_tile_config t) {
  return batch_size(dot) * tfcl_ceil_div(tfcl_dot_m(dot), tfcl_tile_m(t)) *
         tfcl_ceil_div(tfcl_dot_n(dot), tfcl_tile_n(t));
}

static tfcl_kernel_kind kind_of_dot(const tfcl_target *target, tfcl_value dot) {
  int64_t m = tfcl_dot_m(dot), n = tfcl_dot_n(dot);
  if (batch_size(dot) * (m / LARGE_TILE) * (n / LARGE_TILE) >= 2 * (int64_t)target->compute_units)
    return TFCL_LARGE_DOT;
  if (tfcl_reduction_length(dot) >= LARGE_K_RATIO * tfcl_max_i64(m, n)) return TFCL_LARGE_K_DOT;
  if (tfcl_min_i64(m, n) > SMALL_SIDE) return TFCL_DEFAULT_DOT;
  return n <= m ? TFCL_SMALL_N_DOT : TFCL_SMALL_M_DOT;
}

tfcl_gpu_tile_config tfcl_choose_gpu_config(const tfcl_target *target, tfcl_value reduction,
                                            bool static_shapes) {
  if (!reduction) return tfcl_gpu_config_of(target, TFCL_ELEMENTWISE);
  if (reduction->op != TFCL_DOT) return tfcl_gpu_config_of(target, TFCL_REDUCTION);
  if (!static_shapes) return tfcl_gpu_config_of(target, TFCL_DEFAULT_DOT);
  tfcl_gpu_tile_config t = tfcl_gpu_config_of(target, kind_of_dot(target, reduction));
  uint8_t *params = t.params;
  while (params[TFCL_ITEM_M] > 1 && tfcl_tile_m(t) >= 2 * tfcl_dot_m(reduction))
    params[TFCL_ITEM_M] /= 2;
  while (params[TFCL_ITEM_N] > 1 && tfcl_tile_n(t) >= 2 * tfcl_dot_n(reduction))
    params[TFCL_ITEM_N] /= 2;
  params[TFCL_VECTOR] = (uint8_t)tfcl_min_i64(params[TFCL_VECTOR], params[TFCL_ITEM_N]);
  return t;
}
