// split_reductions.c: a long reduction with few results would leave most of the device idle, or
// stride through more memory than a cache holds. It becomes a partial reduction per split and then
// a reduction over the splits, which needs no atomics and so is deterministic. A GPU's long scan is
// split likewise, and each split starts from the scan of the splits' totals.
#include "compiler/gpu/tile_config.h"
#include "compiler/rewrite/rewrite.h"

enum {
  TASKS_PER_UNIT = 4,
  CPU_SPLIT_ELEMENTS = 8192,
  CPU_CHAIN = 8192,     // A longer chain of FMAs would round too much.
  GPU_COALESCED = 128,  // The results that a work-group of a column reduction takes.
  GPU_TERMS_PER_ITEM = 32,
  GPU_MIN_SPLIT_K = 256,
  // What a launch costs, and what one work-group does meanwhile when it has a compute unit alone.
  GPU_LAUNCH_NS = 10000,
  GPU_FMAS_PER_NS = 160,
  GPU_TERMS_PER_NS = 6,
  GPU_CYCLES_PER_TERM = 8,
  SCANNED_ROW = 2048,  // The least split of a row that is scanned, and of a column.
  SCANNED_COLUMN = 64,
};

// How many results are contiguous in the operand: the extent inside the innermost reduced axis.
static int64_t adjacent_results(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  int64_t first = source->rank;
  while (first > 0 && !tfcl_has_bit(x->reduction.axes, (int)first - 1)) first--;
  return tfcl_extent(source, first, source->rank);
}

// Splits pay only if they shorten a work-group's time by more than the second launch costs.
static int64_t if_worth_a_launch(int64_t splits, int64_t unsplit_ns) {
  return splits > 1 && unsplit_ns - unsplit_ns / splits > GPU_LAUNCH_NS ? splits : 1;
}

// A work-group cannot be cut across launches, so it must fit into its compute unit's share of one.
// The partial results stay smaller than the operands.
static int64_t splits_within_a_launch(tfcl_value x, const tfcl_target *target, int64_t cycles) {
  if (!target->launch_cycles) return 1;
  int64_t operands = tfcl_size(x->in[0]) + (x->op == TFCL_DOT ? tfcl_size(x->in[1]) : 0);
  return tfcl_min_i64(
      tfcl_ceil_div(cycles, tfcl_ceil_div(target->launch_cycles, target->compute_units)),
      operands / tfcl_max_i64(tfcl_size(x), 1));
}

static int64_t gpu_splits(tfcl_value x, const tfcl_unit *unit) {
  tfcl_gpu_tile_config config = tfcl_gpu_config_of(unit->target, x);
  int64_t length = tfcl_reduction_length(x),
          wanted = (int64_t)config.params[TFCL_WAVES] * unit->target->compute_units;
  if (x->op == TFCL_DOT) {
    tfcl_dot_tiling tiling = tfcl_tile_dot(unit->target, x, config);
    int64_t fmas = length * tiling.tile[0] * tiling.tile[1];
    int64_t splits = tfcl_min_i64(wanted / tfcl_tile_count(x, &tiling), length / GPU_MIN_SPLIT_K);
    return tfcl_max_i64(if_worth_a_launch(splits, fmas / GPU_FMAS_PER_NS),
                        splits_within_a_launch(x, unit->target, fmas));
  }
  int64_t adjacent = tfcl_min_i64(adjacent_results(x), GPU_COALESCED), terms = length * adjacent;
  int64_t splits = tfcl_min_i64(wanted / tfcl_ceil_div(tfcl_size(x), adjacent),
                                terms / GPU_TERMS_PER_ITEM / tfcl_group_items(config));
  return tfcl_max_i64(if_worth_a_launch(splits, terms / GPU_TERMS_PER_NS),
                      splits_within_a_launch(x, unit->target, terms * GPU_CYCLES_PER_TERM));
}

static int64_t cpu_splits(tfcl_value x, const tfcl_unit *unit) {
  int64_t length = tfcl_reduction_length(x),
          tasks = (int64_t)TASKS_PER_UNIT * unit->target->compute_units;
  if (x->op == TFCL_DOT) {
    int64_t n = tfcl_dot_n(x), shortest = 16 * tfcl_max_i64(tfcl_size(x) / n, n);
    if (length < shortest) return 1;
    return tfcl_max_i64(tfcl_min_i64(tasks, length / 1024),
                        length / tfcl_max_i64(CPU_CHAIN, shortest));
  }
  int64_t adjacent = adjacent_results(x);
  if (adjacent == 1 && tfcl_size(x) >= tasks) return 1;
  int64_t splits = length / tfcl_max_i64(32, CPU_SPLIT_ELEMENTS / adjacent);
  return splits > 4 ? splits : 1;
}

static tfcl_value split_scan(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  const int64_t *dims = node.shape.dims;
  int64_t lines = dims[0] * dims[2], least = dims[2] == 1 ? SCANNED_ROW : SCANNED_COLUMN;
  int64_t wanted = (int64_t)TASKS_PER_UNIT * unit->target->compute_units *
                   (dims[2] == 1 ? 1 : unit->target->max_group_size);
  int64_t size = tfcl_round_up(tfcl_ceil_div(dims[1], tfcl_ceil_div(wanted, lines)), least);
  if (dims[1] <= 4 * size) return tfcl_add_node(b, node);
  tfcl_value totals = tfcl_reduce_splits(b, node.reduction.combiner, node.in[0], 2, size);
  tfcl_node carries = node;
  carries.shape = TFCL_SHAPE(1, totals->shape.dims[0], lines);
  carries.in[0] = tfcl_reshape(b, totals, carries.shape);
  node.in[1] = split_scan(b, carries, unit), node.reduction.split_size = size;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_split_reductions(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op == TFCL_SCAN && !tfcl_on_cpu(unit->target)) return split_scan(b, node, unit);
  // Sums of packed bytes are no floats to add up, and are short.
  if (!tfcl_is_reduction(&node) || node.reduction.split_size || node.shape.rank == TFCL_MAX_RANK ||
      node.reduction.packed == 4)
    return tfcl_add_node(b, node);
  int64_t splits = (tfcl_on_cpu(unit->target) ? cpu_splits : gpu_splits)(&node, unit);
  if (splits < 2) return tfcl_add_node(b, node);

  int64_t length = tfcl_reduction_length(&node);
  int64_t split_size = tfcl_round_up(tfcl_ceil_div(length, splits), 32);
  tfcl_value variance = tfcl_split_variance(b, &node, split_size, unit);
  if (variance) return variance;
  node.reduction.split_size = split_size;
  tfcl_shape partial = TFCL_SHAPE(tfcl_ceil_div(length, node.reduction.split_size));
  tfcl_shape_extend(&partial, &node.shape, 0, node.shape.rank);
  node.shape = partial;
  return tfcl_reduce(b, node.reduction.combiner, tfcl_add_node(b, node), 1);
}
