// block_prefetch.c: prefetches the tiles that a block kernel loads.
#include "compiler/cpu/block.h"

enum { PREFETCHED_ROWS = 8, LINE_BYTES = 64, MAX_INDEX_NODES = 256 };

static void prefetch(tfcl_tile_reader *r, tfcl_expr row, tfcl_expr column) {
  const tfcl_nest *nest = r->e.nest;
  tfcl_ints all = tfcl_loads_of(nest, r->value), loads = {0};
  for (int i = 0; i < all.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[all.at[i]];
    if (load->imm < r->e.first_tile && tfcl_has_bit(load->loops, 1))
      TFCL_PUSH(nest->arena, loads, all.at[i]);
  }
  tfcl_prefetch_loads(&r->e, tfcl_tile_iteration(row, column, 1), &loads, 1, 0);
}

// The rows of a tile may lie far apart in the tensor, which a CPU does not foresee.
tfcl_expr tfcl_read_ahead(tfcl_tile_reader *r, tfcl_expr row, tfcl_expr column, int width) {
  tfcl_kernel_builder *k = r->e.k;
  prefetch(r, ADD(row, PREFETCHED_ROWS), column);
  return tfcl_tile_element(r, row, column, width);
}

// Whether the scalar `x` follows from what is resident.
static bool is_known(const tfcl_block_emitter *g, tfcl_value x, int *budget) {
  if (g->unit.info[x->id].root || tfcl_is_input(x)) return true;
  bool known = tfcl_size(x) == 1 && !g->kept[x->id] && !tfcl_is_control(x->op) && --*budget > 0;
  for (int k = x->op == TFCL_LOAD; k < tfcl_operands(x) && known; k++)
    known = is_known(g, x->in[k], budget);
  return known;
}

// Prefetches one of several `parts` of a LOAD's tile.
static void prefetch_part(tfcl_cpu_block *e, tfcl_value load, tfcl_expr part, int64_t parts) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t columns = tfcl_tile_columns(load), rows = tfcl_size(load) / columns;
  int64_t line = LINE_BYTES / tfcl_dtype_size(load->dtype), per_row = tfcl_ceil_div(columns, line);
  int64_t per_part = tfcl_ceil_div(rows * per_row, parts);
  bool *resident = &e->g.unit.info[load->id].root, was_resident = *resident;
  *resident = false;
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, load, rows);
  *resident = was_resident;
  FOR_UNROLLED (i, 0, per_part, 1, TFCL_NO_UNROLL) {
    tfcl_expr n = INDEX(part, per_part, i);
    prefetch(&r, DIV(n, per_row), MUL(MOD(n, per_row), line));
  }
}

// Copying a tile would wait for memory, which has nothing to do while a dot computes.
void tfcl_prefetch_next_iteration(tfcl_cpu_block *e, tfcl_expr part, int64_t parts) {
  tfcl_kernel_builder *k = e->g.k;
  const tfcl_values *region = &e->loop->region.nodes;
  tfcl_set_counter(&e->g, e->loop, ADD(e->counter, 1));
  for (int i = 0; i < region->count; i++) {
    tfcl_value x = region->at[i];
    bool known = x->op == TFCL_LOAD && !(x->loops >> e->g.depth);
    for (int s = 1, budget = MAX_INDEX_NODES; known && s < tfcl_operands(x); s++)
      known = is_known(&e->g, x->in[s], &budget);
    if (known) prefetch_part(e, x, part, parts);
  }
  tfcl_set_counter(&e->g, e->loop, e->counter);
  e->loop = NULL;
}
