// tile_config.c: sorts kernels into kinds, and fits a kind's tiling to the device and to the sizes.
#include "compiler/gpu/tile_config.h"

enum { FEW = 32, LARGE_TILE = 128, DEEP = 8, MOST_SUMS = 64 };

// As is usual in OpenCL libraries: groups of 256, steps of 16 in depth, vectors of 4 out of local
// memory, and more sums per item the more results there are. Each needs under 16 KiB.
static const tfcl_tiling defaults[TFCL_KIND_COUNT] = {
    [TFCL_USUAL_DOT] = {{16, 16, 4, 4, 16, 4, 4}},  [TFCL_LARGE_DOT] = {{16, 16, 8, 4, 16, 4, 4}},
    [TFCL_NARROW_DOT] = {{32, 8, 4, 4, 16, 4, 4}},  [TFCL_SHORT_DOT] = {{8, 32, 4, 2, 16, 2, 4}},
    [TFCL_DEEP_DOT] = {{16, 16, 4, 4, 16, 4, 4}},   [TFCL_REDUCTION] = {{16, 16, 1, 1, 2, 1, 4}},
    [TFCL_ELEMENTWISE] = {{16, 16, 1, 1, 2, 1, 1}},
};

static const tfcl_tiling least = {{1, 1, 1, 1, 2, 1, 1}}, most = {{128, 128, 16, 16, 64, 16, 64}};

static int64_t local_bytes(tfcl_kind kind, tfcl_tiling t) {
  if (kind == TFCL_ELEMENTWISE) return 0;
  if (kind == TFCL_REDUCTION) return tfcl_group_items(t) * (int64_t)sizeof(uint64_t);
  int64_t line = tfcl_tile_rows(t) + tfcl_tile_columns(t) + 2 * (int64_t)t.knobs[TFCL_VECTOR];
  return line * t.knobs[TFCL_STAGED_DEPTH] * (int64_t)sizeof(float);
}

bool tfcl_tiling_fits(const tfcl_target *target, tfcl_kind kind, tfcl_tiling t) {
  for (size_t k = 0; k < sizeof t.knobs; k++)
    if (t.knobs[k] < least.knobs[k] || t.knobs[k] > most.knobs[k] || t.knobs[k] & (t.knobs[k] - 1))
      return false;
  if (kind < TFCL_REDUCTION && t.knobs[TFCL_VECTOR] > t.knobs[TFCL_ITEM_COLUMNS]) return false;
  return t.knobs[TFCL_ITEM_ROWS] * t.knobs[TFCL_ITEM_COLUMNS] <= MOST_SUMS &&
         tfcl_group_items(t) <= target->group_size && local_bytes(kind, t) <= target->local_bytes;
}

tfcl_tiling tfcl_tiling_of(const tfcl_target *target, tfcl_kind kind) {
  if (tfcl_tiling_fits(target, kind, target->tilings[kind])) return target->tilings[kind];
  tfcl_tiling t = defaults[kind];
  while (!tfcl_tiling_fits(target, kind, t) && tfcl_group_items(t) > 1) {
    bool tall = t.knobs[TFCL_GROUP_ROWS] > t.knobs[TFCL_GROUP_COLUMNS];
    t.knobs[tall ? TFCL_GROUP_ROWS : TFCL_GROUP_COLUMNS] /= 2;
  }
  return t;
}

// Those of one product in the batch.
static int64_t rows_of(tfcl_value dot) {
  const tfcl_shape *lhs = &dot->in[0]->shape;
  return tfcl_extent(lhs, dot->fold.batch, lhs->rank - dot->fold.depth);
}

static int64_t batches_of(tfcl_value dot) {
  return tfcl_extent(&dot->in[0]->shape, 0, dot->fold.batch);
}

int64_t tfcl_tile_count(tfcl_value dot, tfcl_tiling t) {
  return batches_of(dot) * tfcl_ceil_div(rows_of(dot), tfcl_tile_rows(t)) *
         tfcl_ceil_div(tfcl_columns(dot), tfcl_tile_columns(t));
}

static tfcl_kind kind_of_dot(const tfcl_target *target, tfcl_value dot) {
  int64_t rows = rows_of(dot), columns = tfcl_columns(dot);
  if (batches_of(dot) * (rows / LARGE_TILE) * (columns / LARGE_TILE) >= 2 * (int64_t)target->units)
    return TFCL_LARGE_DOT;
  if (tfcl_fold_length(dot) >= DEEP * tfcl_most(rows, columns)) return TFCL_DEEP_DOT;
  if (tfcl_least(rows, columns) > FEW) return TFCL_USUAL_DOT;
  return columns <= rows ? TFCL_NARROW_DOT : TFCL_SHORT_DOT;
}

tfcl_tiling tfcl_choose_tiling(const tfcl_target *target, tfcl_value fold, bool literal) {
  if (!fold) return tfcl_tiling_of(target, TFCL_ELEMENTWISE);
  if (fold->op != TFCL_DOT) return tfcl_tiling_of(target, TFCL_REDUCTION);
  if (!literal) return tfcl_tiling_of(target, TFCL_USUAL_DOT);
  tfcl_tiling t = tfcl_tiling_of(target, kind_of_dot(target, fold));
  uint8_t *knobs = t.knobs;
  while (knobs[TFCL_ITEM_ROWS] > 1 && tfcl_tile_rows(t) >= 2 * rows_of(fold))
    knobs[TFCL_ITEM_ROWS] /= 2;
  while (knobs[TFCL_ITEM_COLUMNS] > 1 && tfcl_tile_columns(t) >= 2 * tfcl_columns(fold))
    knobs[TFCL_ITEM_COLUMNS] /= 2;
  knobs[TFCL_VECTOR] = (uint8_t)tfcl_least(knobs[TFCL_VECTOR], knobs[TFCL_ITEM_COLUMNS]);
  return t;
}
