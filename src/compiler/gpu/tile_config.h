// tile_config.h: the parameters with which the gpu schedule maps a kernel to work-items. There is a
// config for each kind of kernel, which `tfcl tune` may replace, as a whole or for one shape.
#pragma once

#include "compiler/kernel/instructions.h"

extern const char *const tfcl_kind_names[TFCL_KIND_COUNT];
extern const char *const tfcl_tile_param_names[TFCL_TILE_PARAM_COUNT];

// The functions below take the REDUCE or DOT of a kernel, or null for an elementwise one.

// A tuning's name, for the kernel's kind and matrix unit, or with `by_shape` for this dot alone.
tfcl_tuning tfcl_tuning_for(const tfcl_target *target, tfcl_value reduction, bool by_shape);

// Whether the parameters are in range, and within the device's work-group size and local memory.
bool tfcl_gpu_config_fits(const tfcl_target *target, tfcl_value reduction,
                          tfcl_gpu_tile_config config);

// The most specific tuning that fits, or else the default, shrunk until it does.
tfcl_gpu_tile_config tfcl_gpu_config_of(const tfcl_target *target, tfcl_value reduction);

static inline int tfcl_group_items(tfcl_gpu_tile_config t) {
  return t.params[TFCL_GROUP_M] * t.params[TFCL_GROUP_N];
}

// How a work-group shares the tile of a dot. Each subgroup multiplies fragments, which interleave
// with those of the other subgroups. Without a matrix unit, the work-group is one subgroup and a
// fragment is the outer product of two vectors per work-item.
typedef struct {
  const tfcl_matrix_unit *unit;  // Or null.
  int tile[3], fragment[3];      // Their M, N and K.
  tfcl_layout layouts[3];        // Of a fragment of A, B and C: see instructions.h.
  int subgroups[2];              // Along M and N.
  int items, stages, unroll;
  int64_t packed;  // As in tfcl_reduction_attrs.
} tfcl_dot_tiling;

// Sets the fragments for FMAs, from the work-items along M and N and the lanes of their vectors.
void tfcl_use_outer_products(tfcl_dot_tiling *t, const int group[2], const int lanes[2]);

// Also shrinks the tile to a small result.
tfcl_dot_tiling tfcl_tile_dot(const tfcl_target *target, tfcl_value dot,
                              tfcl_gpu_tile_config config);

// The distance between a subgroup's fragments along M or N.
static inline int tfcl_fragment_spacing(const tfcl_dot_tiling *t, int axis) {
  return t->subgroups[axis] * t->fragment[axis];
}

// How many tiles cover one split of a dot.
int64_t tfcl_tile_count(tfcl_value dot, const tfcl_dot_tiling *tiling);
