// tile_config.c: sorts kernels into kinds, and fits a kind's tiling to the device and to the sizes.
#include "compiler/gpu/tile_config.h"

enum { FEW = 32, LARGE_TILE = 128, DEEP = 8, MOST_SUMS = 64 };

// As is usual in OpenCL libraries: groups of 256, steps of 16 in depth, vectors of 4 out of local
// memory, and more sums per item the more results there are. Each needs under 16 KiB.
static const tfcl_gpu_tile_config defaults[TFCL_KIND_COUNT] = {
    [TFCL_DEFAULT_DOT] = {{16, 16, 4, 4, 16, 4, 4}}, [TFCL_LARGE_DOT] = {{16, 16, 8, 4, 16, 4, 4}},
    [TFCL_SMALL_N_DOT] = {{32, 8, 4, 4, 16, 4, 4}},  [TFCL_SMALL_M_DOT] = {{8, 32, 4, 2, 16, 2, 4}},
    [TFCL_LARGE_K_DOT] = {{16, 16, 4, 4, 16, 4, 4}}, [TFCL_REDUCTION] = {{16, 16, 1, 1, 2, 1, 4}},
    [TFCL_ELEMENTWISE] = {{16, 16, 1, 1, 2, 1, 1}},
};

static const tfcl_gpu_tile_config least = {{1, 1, 1, 1, 2, 1, 1}},
                                  most = {{128, 128, 16, 16, 64, 16, 64}};

static int64_t local_bytes(tfcl_kernel_kind kind, tfcl_gpu_tile_config t) {
  if (kind == TFCL_ELEMENTWISE) return 0;
  if (kind == TFCL_REDUCTION) return tfcl_group_items(t) * (int64_t)sizeof(uint64_t);
  int64_t line = tfcl_tile_m(t) + tfcl_tile_n(t) + 2 * (int64_t)t.params[TFCL_VECTOR];
  return line * t.params[TFCL_TILE_K] * (int64_t)sizeof(float);
}

bool tfcl_gpu_config_fits(const tfcl_target *target, tfcl_kernel_kind kind,
                          tfcl_gpu_tile_config t) {
  for (size_t k = 0; k < sizeof t.params; k++)
    if (t.params[k] < least.params[k] || t.params[k] > most.params[k] ||
        t.params[k] & (t.params[k] - 1))
      return false;
  if (kind < TFCL_REDUCTION && t.params[TFCL_VECTOR] > t.params[TFCL_ITEM_N]) return false;
  return t.params[TFCL_ITEM_M] * t.params[TFCL_ITEM_N] <= MOST_SUMS &&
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

// Those of one product in the batch.
static int64_t rows_of(tfcl_value dot) {
  const tfcl_shape *lhs = &dot->in[0]->shape;
  return tfcl_extent(lhs, dot->reduction.batch, lhs->rank - dot->reduction.contracting);
}

static int64_t batches_of(tfcl_value dot) {
  return tfcl_extent(&dot->in[0]->shape, 0, dot->reduction.batch);
}

int64_t tfcl_tile_count(tfcl_value dot, tfcl_gpu_tile_config t) {
  return batches_of(dot) * tfcl_ceil_div(rows_of(dot), tfcl_tile_m(t)) *
         tfcl_ceil_div(tfcl_dot_n(dot), tfcl_tile_n(t));
}

static tfcl_kernel_kind kind_of_dot(const tfcl_target *target, tfcl_value dot) {
  int64_t rows = rows_of(dot), columns = tfcl_dot_n(dot);
  if (batches_of(dot) * (rows / LARGE_TILE) * (columns / LARGE_TILE) >=
      2 * (int64_t)target->compute_units)
    return TFCL_LARGE_DOT;
  if (tfcl_reduction_length(dot) >= DEEP * tfcl_max_i64(rows, columns)) return TFCL_LARGE_K_DOT;
  if (tfcl_min_i64(rows, columns) > FEW) return TFCL_DEFAULT_DOT;
  return columns <= rows ? TFCL_SMALL_N_DOT : TFCL_SMALL_M_DOT;
}

tfcl_gpu_tile_config tfcl_choose_gpu_config(const tfcl_target *target, tfcl_value fold,
                                            bool literal) {
  if (!fold) return tfcl_gpu_config_of(target, TFCL_ELEMENTWISE);
  if (fold->op != TFCL_DOT) return tfcl_gpu_config_of(target, TFCL_REDUCTION);
  if (!literal) return tfcl_gpu_config_of(target, TFCL_DEFAULT_DOT);
  tfcl_gpu_tile_config t = tfcl_gpu_config_of(target, kind_of_dot(target, fold));
  uint8_t *knobs = t.params;
  while (knobs[TFCL_ITEM_M] > 1 && tfcl_tile_m(t) >= 2 * rows_of(fold)) knobs[TFCL_ITEM_M] /= 2;
  while (knobs[TFCL_ITEM_N] > 1 && tfcl_tile_n(t) >= 2 * tfcl_dot_n(fold)) knobs[TFCL_ITEM_N] /= 2;
  knobs[TFCL_VECTOR] = (uint8_t)tfcl_min_i64(knobs[TFCL_VECTOR], knobs[TFCL_ITEM_N]);
  return t;
}
