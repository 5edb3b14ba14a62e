// block_slices.c: writes tiles, and skips the work that a select would discard. A *slice* of a tile
// is its elements with one index along the first axis. A select whose condition is the same within
// each slice becomes a branch, so a loop that updates a triangle touches only that.
#include "compiler/cpu/block.h"

enum { MAX_UNROLLED_VECTORS = 4 };

// Per node: the axes along which it may vary.
static uint32_t *find_varying_axes(const tfcl_block_emitter *g) {
  const tfcl_graph *body = &g->unit.graph;
  uint32_t *axes = TFCL_NEW(g->k->arena, uint32_t, body->nodes.count);
  for (int i = 0; i < body->nodes.count; i++) {
    tfcl_value x = body->nodes.at[i];
    for (int d = 0; d < x->shape.rank; d++) {
      bool varies =
          x->op == TFCL_IOTA ? d == x->axis
          : x->op == TFCL_VIEW
              ? x->view.axis[d] >= 0 && tfcl_has_bit(axes[x->in[0]->id], (int)x->view.axis[d])
              : !tfcl_is_splat(x) && !tfcl_is_elementwise(x->op);
      for (int k = 0; k < tfcl_operands(x) && tfcl_is_elementwise(x->op); k++)
        varies |= tfcl_has_bit(axes[x->in[k]->id], d);
      axes[i] |= (uint32_t)(varies && x->shape.dims[d] > 1) << d;
    }
  }
  return axes;
}

void tfcl_find_branches(tfcl_cpu_block *e) {
  const tfcl_block_emitter *g = &e->g;
  const tfcl_graph *body = &g->unit.graph;
  const uint32_t *axes = find_varying_axes(g);
  e->branches = TFCL_NEW(g->k->arena, bool, body->nodes.count);
  e->conditions = TFCL_NEW(g->k->arena, tfcl_value, body->nodes.count);
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = body->nodes.at[i];
    if (!g->is_tile[i] || (!tfcl_is_elementwise(x->op) && x->op != TFCL_RESHAPE)) continue;
    e->branches[i] =
        x->op == TFCL_SELECT && axes[x->in[0]->id] == 1 && tfcl_size(x) > x->shape.dims[0];
    for (int k = 0; k < tfcl_operands(x); k++)
      if (g->users[x->in[k]->id] == 1 && !tfcl_is_invariant(x->in[k], x))
        e->conditions[x->in[k]->id] = e->branches[i] && k == 1 ? x->in[0] : e->conditions[i];
  }
}

static tfcl_expr holds_in_slice(tfcl_cpu_block *e, tfcl_value condition, tfcl_expr slice) {
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, condition, condition->shape.dims[0]);
  return tfcl_tile_element(&r, slice, tfcl_k_int(e->g.k, 0), 1);
}

bool tfcl_may_skip(const tfcl_cpu_block *e, tfcl_value x, int64_t count) {
  tfcl_value condition = e->conditions[x->id];
  return condition && tfcl_size(x) / condition->shape.dims[0] % count == 0;
}

tfcl_expr tfcl_is_needed(tfcl_cpu_block *e, tfcl_value x, tfcl_expr first, int64_t count) {
  tfcl_kernel_builder *k = e->g.k;
  if (!tfcl_may_skip(e, x, count)) return NULL;
  tfcl_value condition = e->conditions[x->id];
  return holds_in_slice(e, condition, DIV(first, tfcl_size(x) / condition->shape.dims[0]));
}

typedef struct {
  tfcl_expr to;
  int output;
  int64_t columns, slices;
} destination;

static bool is_branch(const tfcl_cpu_block *e, tfcl_value x) {
  return e->branches[x->id] && !e->g.unit.info[x->id].root;
}

static void write_slice(tfcl_cpu_block *e, tfcl_value x, const destination *d, tfcl_expr slice) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_value source = tfcl_skip_reshape(x);
  if (d->to && e->g.unit.info[source->id].root && tfcl_block_memory(e, x) == d->to) return;
  if (is_branch(e, source) && source->shape.dims[0] == d->slices) {
    tfcl_expr holds = holds_in_slice(e, source->in[0], slice);
    IF (holds) write_slice(e, source->in[1], d, slice);
    IF (NOT(holds)) write_slice(e, source->in[2], d, slice);
    return;
  }
  int64_t columns = d->columns, rows = tfcl_size(x) / columns, height = rows / d->slices;
  int width = tfcl_block_width(k, x->dtype, columns);
  bool unrolls = d->slices > 1 && columns <= (int64_t)MAX_UNROLLED_VECTORS * width;
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, x, rows);
  FOR_UNROLLED (i, 0, height, 1, TFCL_NO_UNROLL) {
    FOR_UNROLLED (next, 0, columns, width, unrolls ? TFCL_FULL_UNROLL : TFCL_NO_UNROLL) {
      tfcl_expr row = INDEX(slice, height, i), column = MIN(next, columns - width);
      tfcl_expr value = tfcl_read_ahead(&r, row, column, width);
      if (d->to)
        STORE(d->to, INDEX(row, columns, column), value);
      else
        tfcl_store_result(&e->g, d->output, INDEX(row, columns, column), value, NULL);
    }
  }
}

void tfcl_write_block(tfcl_cpu_block *e, tfcl_value x, tfcl_expr to, int output) {
  tfcl_kernel_builder *k = e->g.k;
  destination d = {to, output, tfcl_tile_columns(x), 1};
  tfcl_value source = tfcl_skip_reshape(x);
  if (is_branch(e, source) && tfcl_size(x) / d.columns % source->shape.dims[0] == 0)
    d.slices = source->shape.dims[0];
  FOR_UNROLLED (slice, 0, d.slices, 1, TFCL_NO_UNROLL) write_slice(e, x, &d, slice);
}
