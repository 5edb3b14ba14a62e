// split_reductions.c: a long fold with few results would leave most of the device idle, or stride
// through more memory than a cache holds. It becomes a fold of each chunk and then a sum of the
// chunks, which needs no atomics and so gives the same bits every time.
#include "compiler/gpu/tile_config.h"
#include "compiler/rewrite/rewrite.h"

enum { TASKS_PER_UNIT = 4, CPU_CHUNK_ELEMENTS = 8192, GPU_COLUMNS = 32 };

// How many results lie side by side in memory with the folded axes outside them.
static int64_t adjacent_results(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  int64_t first = source->rank;
  while (first > 0 && !tfcl_has_bit(x->reduction.axes, (int)first - 1)) first--;
  return tfcl_extent(source, first, source->rank);
}

static int64_t gpu_chunks(tfcl_value x, const tfcl_unit *unit) {
  tfcl_gpu_tile_config tiling = tfcl_choose_gpu_config(unit->target, x, unit->static_shapes);
  int64_t length = tfcl_reduction_length(x),
          wanted = (int64_t)tiling.params[TFCL_WAVES] * unit->target->compute_units;
  if (x->op == TFCL_DOT) return tfcl_min_i64(wanted / tfcl_tile_count(x, tiling), length / 256);
  int64_t side_by_side = tfcl_min_i64(adjacent_results(x), GPU_COLUMNS);
  int64_t groups = tfcl_ceil_div(tfcl_size(x), side_by_side);
  return tfcl_min_i64(wanted / groups, length * side_by_side / 16 / tfcl_group_items(tiling));
}

static int64_t cpu_chunks(tfcl_value x, const tfcl_unit *unit) {
  int64_t length = tfcl_reduction_length(x),
          tasks = (int64_t)TASKS_PER_UNIT * unit->target->compute_units;
  if (x->op == TFCL_DOT) {
    int64_t columns = tfcl_dot_n(x), rows = tfcl_size(x) / columns;
    return length >= 16 * tfcl_max_i64(rows, columns) ? tfcl_min_i64(tasks, length / 1024) : 1;
  }
  int64_t adjacent = adjacent_results(x);
  if (adjacent == 1 && tfcl_size(x) >= tasks) return 1;
  int64_t chunks = length / tfcl_max_i64(32, CPU_CHUNK_ELEMENTS / adjacent);
  return chunks > 4 ? chunks : 1;
}

// Whether the fold runs over its operand's first axis, the batch, as the sums and convolutions in
// a weight's gradient do. When sizes must not shape the kernels, these are split and no others.
static bool folds_the_batch(tfcl_value x) {
  tfcl_value lhs = x->in[0];
  if (x->op == TFCL_REDUCE) return tfcl_has_bit(x->reduction.axes, 0);
  return x->reduction.contracting > 1 && lhs->op == TFCL_VIEW &&
         lhs->view.axis[lhs->shape.rank - x->reduction.contracting] == 0;
}

tfcl_value tfcl_split_reductions(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (!tfcl_is_reduction(&node) || node.reduction.split_size || node.shape.rank == TFCL_MAX_RANK)
    return tfcl_add_node(b, node);
  int64_t chunks =
      (unit->target->schedule == TFCL_SCHEDULE_GPU ? gpu_chunks : cpu_chunks)(&node, unit);
  if (unit->static_shapes ? chunks < 2 : !folds_the_batch(&node)) return tfcl_add_node(b, node);

  int64_t length = tfcl_reduction_length(&node);
  node.reduction.split_size = tfcl_round_up(tfcl_ceil_div(length, tfcl_max_i64(chunks, 1)), 32);
  tfcl_shape partial = TFCL_SHAPE(tfcl_ceil_div(length, node.reduction.split_size));
  tfcl_shape_extend(&partial, &node.shape, 0, node.shape.rank);
  node.shape = partial;
  return tfcl_reduce(b, node.reduction.combiner, tfcl_add_node(b, node), 1);
}
