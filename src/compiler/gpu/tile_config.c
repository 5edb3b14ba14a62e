// tile_config.c: classifies kernels, and fits each kind's tile config to the device and the sizes.
#include "compiler/gpu/tile_config.h"

#include <inttypes.h>
#include <stdio.h>

#include "compiler/gpu/tiles.h"

enum { SMALL_SIDE = 32, LARGE_TILE = 128, LARGE_K_RATIO = 8, MAX_ACCUMULATORS = 128 };

const char *const tfcl_kind_names[] = {"dot",         "large dot", "small-N dot", "small-M dot",
                                       "large-K dot", "reduction", "elementwise"};
const char *const tfcl_tile_param_names[] = {"group_m", "group_n", "item_m", "item_n", "tile_k",
                                             "vector",  "waves",   "stages", "unroll"};

// Work-groups of 256, vectors of 16 bytes, and more accumulators per work-item for larger results.
static const tfcl_gpu_tile_config defaults[TFCL_KIND_COUNT] = {
    [TFCL_DEFAULT_DOT] = {{16, 16, 4, 4, 16, 4, 2, 2, 8}},
    [TFCL_LARGE_DOT] = {{16, 16, 8, 8, 16, 4, 2, 2, 4}},
    [TFCL_SMALL_N_DOT] = {{32, 8, 4, 4, 16, 4, 2, 2, 8}},
    [TFCL_SMALL_M_DOT] = {{8, 32, 4, 4, 16, 4, 2, 2, 8}},
    [TFCL_LARGE_K_DOT] = {{16, 16, 4, 4, 16, 4, 4, 2, 8}},
    [TFCL_REDUCTION] = {{16, 16, 1, 1, 2, 4, 4, 1, 1}},
    [TFCL_ELEMENTWISE] = {{16, 16, 1, 1, 2, 4, 1, 1, 1}},
};

static const tfcl_gpu_tile_config highest = {{128, 128, 16, 16, 64, 16, 64, 2, 64}};

static bool is_dot(tfcl_value x) { return x && x->op == TFCL_DOT; }

static int64_t batch_size(tfcl_value dot) {
  return tfcl_extent(&dot->in[0]->shape, 0, dot->reduction.batch);
}

static tfcl_kernel_kind kind_of(const tfcl_target *target, tfcl_value x) {
  if (!is_dot(x)) return x ? TFCL_REDUCTION : TFCL_ELEMENTWISE;
  int64_t m = tfcl_dot_m(x), n = tfcl_dot_n(x);
  if (batch_size(x) * (m / LARGE_TILE) * (n / LARGE_TILE) >= target->compute_units &&
      x->dtype == TFCL_F32)
    return TFCL_LARGE_DOT;
  if (tfcl_reduction_length(x) >= LARGE_K_RATIO * tfcl_max_i64(m, n)) return TFCL_LARGE_K_DOT;
  if (tfcl_min_i64(m, n) > SMALL_SIDE) return TFCL_DEFAULT_DOT;
  return n <= m ? TFCL_SMALL_N_DOT : TFCL_SMALL_M_DOT;
}

static const tfcl_matrix_unit *unit_for(const tfcl_target *target, tfcl_value x) {
  return is_dot(x) && !x->reduction.packed ? tfcl_matrix_unit_of(target, x->in[0]->dtype) : NULL;
}

tfcl_tuning tfcl_tuning_for(const tfcl_target *target, tfcl_value x, bool by_shape) {
  tfcl_tuning tuning = {""};
  const tfcl_matrix_unit *unit = unit_for(target, x);
  int used =
      unit ? snprintf(tuning.name, sizeof tuning.name, "%s: ", tfcl_path_name(unit->path)) : 0;
  if (by_shape && is_dot(x))
    (void)snprintf(tuning.name + used, sizeof tuning.name - used,
                   "%s-%c%c %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64,
                   x->reduction.contracting > 1 ? "conv" : "product",
                   "nt"[tfcl_is_transposed(x->in[0])], "nt"[tfcl_is_transposed(x->in[1])],
                   batch_size(x), tfcl_dot_m(x), tfcl_reduction_length(x), tfcl_dot_n(x));
  else
    (void)snprintf(tuning.name + used, sizeof tuning.name - used, "%s",
                   tfcl_kind_names[kind_of(target, x)]);
  return tuning;
}

void tfcl_use_outer_products(tfcl_dot_tiling *t, const int group[2], const int lanes[2]) {
  for (int axis = 0; axis < 2; axis++) {
    t->fragment[axis] = group[axis] * lanes[axis], t->subgroups[axis] = 1;
    tfcl_add_digit(t->layouts[axis].registers, lanes[axis], 0, 1);
  }
  for (int axis = 1; axis >= 0; axis--) {
    int count = group[axis];
    tfcl_add_digit(t->layouts[axis].items, count, 0, lanes[axis]);
    tfcl_add_digit(t->layouts[!axis].items, count, TFCL_NO_AXIS, 0);
    tfcl_add_digit(t->layouts[2].items, count, axis, lanes[axis]);
    tfcl_add_digit(t->layouts[2].registers, lanes[axis], axis, 1);
  }
  t->fragment[2] = 1;
}

// Each subgroup gets a part of the tile that is as square as it can be.
static void use_matrix_unit(tfcl_dot_tiling *t) {
  for (int i = 0; i < 3; i++) {
    t->fragment[i] = t->unit->sizes[i], t->layouts[i] = *t->unit->layouts[i];
    t->tile[i] = (int)tfcl_max_i64(t->tile[i], t->fragment[i]);
  }
  int items = tfcl_subgroup_size(t->unit);
  t->subgroups[0] = t->subgroups[1] = 1;
  for (; 2 * items <= t->items; items *= 2) {
    int axis = t->tile[1] / t->subgroups[1] >= t->tile[0] / t->subgroups[0];
    if (tfcl_fragment_spacing(t, axis) == t->tile[axis]) axis = !axis;
    if (tfcl_fragment_spacing(t, axis) == t->tile[axis]) break;
    t->subgroups[axis] *= 2;
  }
  t->items = items, t->unroll = (int)tfcl_clamp(t->unroll / 4, 1, t->tile[2] / t->fragment[2]);
}

tfcl_dot_tiling tfcl_tile_dot(const tfcl_target *target, tfcl_value dot,
                              tfcl_gpu_tile_config config) {
  const uint8_t *params = config.params;
  tfcl_dtype dtype = dot->in[0]->dtype;
  tfcl_dot_tiling t = {unit_for(target, dot), .packed = dot->reduction.packed,
                       .items = tfcl_group_items(config), .stages = params[TFCL_STAGES]};
  int group[] = {params[TFCL_GROUP_M], params[TFCL_GROUP_N]}, lanes[2];
  for (int axis = 0; axis < 2; axis++) {
    int64_t needed = tfcl_power_of_two_from(axis ? tfcl_dot_n(dot) : tfcl_dot_m(dot));
    int64_t per_item = tfcl_clamp(needed / group[axis], 1, params[TFCL_ITEM_M + axis]);
    t.tile[axis] = group[axis] * (int)per_item;
    lanes[axis] = (int)tfcl_min_i64(tfcl_min_i64(params[TFCL_VECTOR], 4), per_item);
  }
  t.tile[2] = (int)tfcl_max_i64(params[TFCL_TILE_K] * 4 / tfcl_dtype_size(dtype), 1);
  t.unroll = (int)tfcl_min_i64(params[TFCL_UNROLL], t.tile[2]);
  if (t.unit)
    use_matrix_unit(&t);
  else
    tfcl_use_outer_products(&t, group, lanes);
  return t;
}

int64_t tfcl_tile_count(tfcl_value dot, const tfcl_dot_tiling *t) {
  return batch_size(dot) * tfcl_ceil_div(tfcl_dot_m(dot), t->tile[0]) *
         tfcl_ceil_div(tfcl_dot_n(dot), t->tile[1]);
}

// For the operands' tiles, or afterwards for one fragment of each subgroup's sums.
static int64_t local_bytes(tfcl_value dot, const tfcl_dot_tiling *t) {
  int64_t operands = 0;
  for (int side = 0; side < 2; side++)
    operands +=
        t->stages * tfcl_local_tile_bytes(dot->in[0]->dtype, (int[]){t->tile[side], t->tile[2]},
                                          t->unit != NULL);
  int sums[] = {tfcl_fragment_spacing(t, 0), tfcl_fragment_spacing(t, 1)};
  return tfcl_max_i64(operands, tfcl_local_tile_bytes(dot->dtype, sums, 1));
}

bool tfcl_gpu_config_fits(const tfcl_target *target, tfcl_value x, tfcl_gpu_tile_config t) {
  for (int p = 0; p < TFCL_TILE_PARAM_COUNT; p++)
    if (t.params[p] > highest.params[p] || __builtin_popcount(t.params[p]) != 1) return false;
  if (t.params[TFCL_ITEM_M] * t.params[TFCL_ITEM_N] > MAX_ACCUMULATORS ||
      tfcl_group_items(t) > target->max_group_size)
    return false;
  if (!is_dot(x)) return tfcl_group_items(t) * (int64_t)sizeof(uint64_t) <= target->local_bytes;
  tfcl_dot_tiling tiling = tfcl_tile_dot(target, x, t);
  return local_bytes(x, &tiling) <= target->local_bytes;
}

static tfcl_gpu_tile_config default_config(const tfcl_target *target, tfcl_value x) {
  tfcl_kernel_kind kind = kind_of(target, x);
  tfcl_gpu_tile_config t = defaults[kind];
  bool has_unit = unit_for(target, x);
  if (tfcl_on_intel(target)) {
    if (kind == TFCL_LARGE_DOT) t.params[TFCL_ITEM_N] /= 2;
    if (has_unit) t.params[TFCL_UNROLL] = 4;
  } else if (has_unit && kind != TFCL_LARGE_DOT) {
    // A matrix unit waits for local memory unless each subgroup reuses its fragments several times.
    t.params[TFCL_GROUP_M] /= 2, t.params[TFCL_ITEM_M] *= 2;
  }
  return t;
}

tfcl_gpu_tile_config tfcl_gpu_config_of(const tfcl_target *target, tfcl_value x) {
  tfcl_gpu_tile_config t = default_config(target, x);
  for (int by_shape = 1; by_shape >= 0 && target->tuning_count; by_shape--) {
    tfcl_tuning wanted = tfcl_tuning_for(target, x, by_shape);
    for (int i = target->tuning_count - 1; i >= 0; i--) {
      if (!tfcl_equal(target->tunings[i].name, wanted.name)) continue;
      tfcl_gpu_tile_config tuned = target->tunings[i].config;
      for (int p = 0; p < TFCL_TILE_PARAM_COUNT; p++)
        if (!tuned.params[p]) tuned.params[p] = t.params[p];
      if (tfcl_gpu_config_fits(target, x, tuned)) return tuned;
      tuned.params[TFCL_STAGES] = 1;
      if (tfcl_gpu_config_fits(target, x, tuned)) return tuned;
    }
  }
  while (!tfcl_gpu_config_fits(target, x, t) && tfcl_group_items(t) > 1) {
    bool tall = t.params[TFCL_GROUP_M] > t.params[TFCL_GROUP_N];
    bool buffered = t.params[TFCL_STAGES] > 1 && tfcl_group_items(t) <= target->max_group_size;
    t.params[buffered ? TFCL_STAGES : tall ? TFCL_GROUP_M : TFCL_GROUP_N] /= 2;
  }
  return t;
}
