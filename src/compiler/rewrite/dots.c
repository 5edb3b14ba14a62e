// dots.c: fits dots to the hardware: a CPU's register tile, a GPU's matrix units, and for a vector
// the memory.
#include "compiler/cpu/tile_config.h"
#include "compiler/kernel/instructions.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/scalar.h"

enum { MIN_TILED_RESULTS = 17 };

tfcl_value tfcl_narrow(tfcl_builder *b, tfcl_value x, tfcl_dtype half) {
  if (x->op == TFCL_CONVERT && x->in[0]->dtype == half) return x->in[0];
  if (x->op == TFCL_CONVERT) return tfcl_byte_magnitude(x) ? tfcl_convert(b, x, half) : NULL;
  if (tfcl_is_splat(x)) {
    tfcl_scalar value = tfcl_scalar_of(half, x->constant.splat.f);
    return value.i == x->constant.splat.i ? tfcl_splat(b, half, x->shape, value) : NULL;
  }
  if (!tfcl_is_view(x->op)) return NULL;
  tfcl_node node = *x;
  node.dtype = half;
  for (int k = 0; k < (x->op == TFCL_PAD ? 2 : 1); k++) {
    node.in[k] = tfcl_narrow(b, x->in[k], half);
    if (!node.in[k]) return NULL;
  }
  return tfcl_add_node(b, node);
}

void tfcl_narrow_operands(tfcl_builder *b, tfcl_node *dot, const tfcl_target *target) {
  for (tfcl_dtype half = TFCL_F16; half <= TFCL_BF16 && dot->dtype == TFCL_F32; half++) {
    tfcl_value lhs = tfcl_matrix_unit_of(target, half) ? tfcl_narrow(b, dot->in[0], half) : NULL;
    tfcl_value rhs = lhs ? tfcl_narrow(b, dot->in[1], half) : NULL;
    if (rhs) dot->in[0] = lhs, dot->in[1] = rhs;
  }
}

// Broadcasts `x` to `shape`, in which it lacks the axes from `first` to `last`.
static tfcl_value spread(tfcl_builder *b, tfcl_value x, tfcl_shape shape, int64_t first,
                         int64_t last, const tfcl_unit *unit) {
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int64_t d = first; d < shape.rank; d++) {
    view.axis[d] = d < last ? -1 : d - (last - first);
    view.step[d] = d >= last;
  }
  x = tfcl_view(b, x, shape, view);
  return x->op == TFCL_VIEW ? tfcl_simplify(b, *x, unit) : x;
}

// Each element is used once or a few times, so a tile would be mostly padding. The terms are
// [batch, M, K, N], with K moved inwards or outwards to where it is in the larger operand's memory.
static tfcl_value multiply_and_reduce(tfcl_builder *b, tfcl_value dot, const tfcl_unit *unit) {
  tfcl_value lhs = dot->in[0], rhs = dot->in[1];
  int batch = dot->reduction.batch, contracting = dot->reduction.contracting;
  int64_t first_k = lhs->shape.rank - contracting;
  tfcl_shape shape = lhs->shape;
  tfcl_shape_extend(&shape, &rhs->shape, batch + contracting, rhs->shape.rank);
  tfcl_value factors[] = {spread(b, lhs, shape, lhs->shape.rank, shape.rank, unit),
                          spread(b, rhs, shape, batch, first_k, unit)};
  bool by_rhs = tfcl_size(rhs) > tfcl_size(lhs), moves = tfcl_is_transposed(by_rhs ? rhs : lhs);
  int64_t to = !moves ? first_k : by_rhs ? shape.rank - contracting : batch;
  for (int side = 0; side < 2 && moves; side++) {
    for (int d = 0; d < contracting; d++) {
      tfcl_value x = by_rhs ? tfcl_move_axis(b, factors[side], first_k, shape.rank - 1)
                            : tfcl_move_axis(b, factors[side], first_k + d, batch + d);
      factors[side] = x->op == TFCL_VIEW ? tfcl_simplify(b, *x, unit) : x;
    }
  }
  return tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, factors[0], factors[1]),
                     ((1U << contracting) - 1) << to);
}

int64_t tfcl_prepacked_panel(const tfcl_target *target, tfcl_value x) {
  if (x->reduction.batch || x->reduction.panel || !tfcl_on_cpu(target) || !tfcl_size(x->in[1]))
    return 0;
  tfcl_value source = x->in[1];
  while (tfcl_is_view(source->op)) source = source->in[0];
  if (tfcl_size(x->in[1]) > 2 * tfcl_size(source)) return 0;  // Windows would be too large.
  int64_t width = target->vector_width * 4 / tfcl_dtype_size(x->dtype);
  return width * tfcl_panel_vectors(target, tfcl_ceil_div(tfcl_dot_n(x), width));
}

tfcl_value tfcl_prepack(tfcl_builder *b, tfcl_value dot, tfcl_value rhs, int64_t panel) {
  int64_t k = tfcl_reduction_length(dot), n = tfcl_dot_n(dot);
  int64_t panels = tfcl_ceil_div(n, panel);
  rhs = tfcl_reshape(b, rhs, TFCL_SHAPE(k, n));
  rhs = tfcl_pad(b, rhs, tfcl_number(b, rhs, 0), TFCL_SHAPE(k, panels * panel),
                 (tfcl_pad_attrs){.axes = 2});
  return tfcl_move_axis(b, tfcl_reshape(b, rhs, TFCL_SHAPE(k, panels, panel)), 1, 0);
}

static tfcl_value fit_to_cpu(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  uint64_t lhs = node.in[0]->loops, rhs = node.in[1]->loops;
  bool reused = lhs > rhs && (lhs ^ rhs) > rhs;  // The lhs varies with a deeper loop.
  int64_t panel = reused ? tfcl_prepacked_panel(unit->target, &node) : 0;
  if (panel) node.in[1] = tfcl_prepack(b, &node, node.in[1], panel), node.reduction.panel = panel;
  return tfcl_add_node(b, node);
}

static bool has_one_user(const tfcl_unit *unit, tfcl_value x) {
  const tfcl_graph *graph = &unit->graph;
  int users = 0;
  for (int64_t i = x->id + 1; i < graph->nodes.count; i++)
    for (int k = 0; k < tfcl_operands(graph->nodes.at[i]) && unit->info[i].live; k++)
      users += graph->nodes.at[i]->in[k] == x;
  for (int i = 0; i < graph->results.count; i++) users += graph->results.at[i].value == x;
  return users == 1;
}

static tfcl_value swap_last_axes(tfcl_builder *b, tfcl_value x, const tfcl_unit *unit) {
  x = tfcl_swap_last_axes(b, x);
  return x->op == TFCL_VIEW ? tfcl_simplify(b, *x, unit) : x;
}

tfcl_value tfcl_swap_transposed_dots(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_VIEW) return tfcl_add_node(b, node);
  bool converts = node.in[0]->op == TFCL_CONVERT;
  tfcl_value dot = converts ? node.in[0]->in[0] : node.in[0];
  tfcl_value source = unit->graph.nodes.at[node.id]->in[0];
  int64_t m_axis = dot->shape.rank - 2;
  bool swaps = dot->op == TFCL_DOT && dot->reduction.batch == m_axis && m_axis >= 0 &&
               dot->reduction.contracting == 1 && dot->in[0]->shape.rank == dot->shape.rank &&
               !dot->reduction.panel && node.shape.rank &&
               node.view.axis[node.shape.rank - 1] == m_axis && has_one_user(unit, source) &&
               (!converts || has_one_user(unit, source->in[0]));
  if (!swaps) return tfcl_add_node(b, node);
  dot = tfcl_dot(b, swap_last_axes(b, dot->in[1], unit), swap_last_axes(b, dot->in[0], unit),
                 dot->reduction.batch, 1);
  node.in[0] = swap_last_axes(b, tfcl_convert(b, dot, node.dtype), unit);
  return tfcl_simplify(b, node, unit);
}

tfcl_value tfcl_fit_dots(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_DOT) return tfcl_add_node(b, node);
  if (tfcl_on_cpu(unit->target)) return fit_to_cpu(b, node, unit);
  int64_t m = tfcl_dot_m(&node), n = tfcl_dot_n(&node);
  if ((m == 1 || n == 1 || m * n < MIN_TILED_RESULTS) &&
      node.shape.rank + node.reduction.contracting <= TFCL_MAX_RANK)
    return multiply_and_reduce(b, &node, unit);
  tfcl_narrow_operands(b, &node, unit->target);
  return tfcl_add_node(b, node);
}
