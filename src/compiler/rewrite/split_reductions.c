// split_reductions.c: a long reduction with few results would leave most of the device idle, or
// stride through more memory than a cache holds. It becomes a partial reduction per split and then
// a reduction over the splits, which needs no atomics and so is deterministic.
#include "compiler/gpu/gpu.h"
#include "compiler/rewrite/rewrite.h"

enum { TASKS_PER_UNIT = 4, CPU_SPLIT_ELEMENTS = 8192, GPU_COALESCED = 32 };

// How many results are contiguous in the operand: the extent inside the innermost reduced axis.
static int64_t adjacent_results(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  int64_t first = source->rank;
  while (first > 0 && !tfcl_has_bit(x->reduction.axes, (int)first - 1)) first--;
  return tfcl_extent(source, first, source->rank);
}

static int64_t gpu_splits(tfcl_value x, const tfcl_unit *unit) {
  tfcl_gpu_tile_config config = tfcl_choose_gpu_config(unit->target, x, unit->static_shapes);
  int64_t length = tfcl_reduction_length(x),
          wanted = (int64_t)config.params[TFCL_WAVES] * unit->target->compute_units;
  if (x->op == TFCL_DOT) return tfcl_min_i64(wanted / tfcl_tile_count(x, config), length / 256);
  int64_t adjacent = tfcl_min_i64(adjacent_results(x), GPU_COALESCED);
  int64_t groups = tfcl_ceil_div(tfcl_size(x), adjacent);
  return tfcl_min_i64(wanted / groups, length * adjacent / 16 / tfcl_group_items(config));
}

static int64_t cpu_splits(tfcl_value x, const tfcl_unit *unit) {
  int64_t length = tfcl_reduction_length(x),
          tasks = (int64_t)TASKS_PER_UNIT * unit->target->compute_units;
  if (x->op == TFCL_DOT) {
    int64_t n = tfcl_dot_n(x), m = tfcl_size(x) / n;
    return length >= 16 * tfcl_max_i64(m, n) ? tfcl_min_i64(tasks, length / 1024) : 1;
  }
  int64_t adjacent = adjacent_results(x);
  if (adjacent == 1 && tfcl_size(x) >= tasks) return 1;
  int64_t splits = length / tfcl_max_i64(32, CPU_SPLIT_ELEMENTS / adjacent);
  return splits > 4 ? splits : 1;
}

// Whether the reduction runs over its operand's first axis, the batch, as the sums and convolutions
// in a weight's gradient do. With dynamic shapes, exactly these are split.
static bool reduces_batch(tfcl_value x) {
  tfcl_value lhs = x->in[0];
  if (x->op == TFCL_REDUCE) return tfcl_has_bit(x->reduction.axes, 0);
  return x->reduction.contracting > 1 && lhs->op == TFCL_VIEW &&
         lhs->view.axis[lhs->shape.rank - x->reduction.contracting] == 0;
}

tfcl_value tfcl_split_reductions(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (!tfcl_is_reduction(&node) || node.reduction.split_size || node.shape.rank == TFCL_MAX_RANK)
    return tfcl_add_node(b, node);
  int64_t splits = (tfcl_on_cpu(unit->target) ? cpu_splits : gpu_splits)(&node, unit);
  if (unit->static_shapes ? splits < 2 : !reduces_batch(&node)) return tfcl_add_node(b, node);

  int64_t length = tfcl_reduction_length(&node);
  node.reduction.split_size = tfcl_round_up(tfcl_ceil_div(length, tfcl_max_i64(splits, 1)), 32);
  tfcl_shape partial = TFCL_SHAPE(tfcl_ceil_div(length, node.reduction.split_size));
  tfcl_shape_extend(&partial, &node.shape, 0, node.shape.rank);
  node.shape = partial;
  return tfcl_reduce(b, node.reduction.combiner, tfcl_add_node(b, node), 1);
}
