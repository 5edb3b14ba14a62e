// elementwise.c: each work-item computes one vector. Operands that are transposed go through a tile
// in local memory, so that both their loads and the stores are coalesced.
#include "compiler/gpu/gpu.h"
#include "compiler/gpu/tile_config.h"
#include "compiler/gpu/tiles.h"

enum { TILE = 32 };

static const int tile_sizes[] = {TILE, TILE};

int tfcl_widest_vector(const tfcl_nest *nest, int loop, int float_width) {
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[i];
    if (load->live && load->kind == TFCL_DO_LOAD && tfcl_has_bit(load->loops, loop) &&
        tfcl_dtype_size(load->dtype) > 2)
      return float_width;
  }
  for (int i = 0; i < nest->stores.count; i++) {
    const tfcl_store *store = &nest->stores.at[i];
    if (tfcl_has_bit(nest->instrs.at[store->index].loops, loop) &&
        tfcl_dtype_size(nest->instrs.at[store->value].dtype) > 2)
      return float_width;
  }
  return (int)tfcl_min_i64(2L * float_width, TFCL_MAX_WIDTH);
}

static void compute(tfcl_emitter *e, tfcl_expr position, int width) {
  tfcl_iteration at = {.width = 1};
  tfcl_ints loads = tfcl_loads_of_pass(e->nest, 0);
  tfcl_place(e, &at, TFCL_LOOP_PARALLEL, position, width);
  tfcl_fetch(e, &at, &loads);
  tfcl_emit_stores(e, &at, 0);
}

// A single loop has vectors whatever its extent: one work-item takes the remainder.
static void schedule_vectors(tfcl_emitter *e, int inner, int widest, int items) {
  tfcl_kernel_builder *k = e->k;
  int64_t count = tfcl_loop_extent(e->nest, TFCL_LOOP_PARALLEL);
  bool flat = tfcl_next_outer(e->nest, inner) < 0;
  int width = tfcl_vector_width(k, flat ? widest : e->nest->loops[inner].extent, widest);
  tfcl_expr group = tfcl_k_launch(k, tfcl_ceil_div(count, (int64_t)items * width), items);
  LET(vector, INDEX(group, items, tfcl_k_item(k)));
  tfcl_expr vectors = SIZE(count / width), position = MUL(vector, width);
  IF (LESS(vector, vectors)) compute(e, position, width);
  if (!flat || width == 1 || (k->static_shapes && count % width == 0)) return;
  IF (OP(EQ, vector, vectors))
    FOR_UNROLLED (i, 0, SIZE(count % width), 1, TFCL_NO_UNROLL) compute(e, ADD(position, i), 1);
}

typedef struct {
  tfcl_emitter *e;
  int loops[2], widths[2];  // For the tile's axes: the loads are along the first.
  tfcl_layout layouts[2];
  tfcl_iteration corner;
} transposer;

// The iteration for a vector along `axis`.
static tfcl_iteration iteration_of(const transposer *t, int axis, int first_register) {
  tfcl_kernel_builder *k = t->e->k;
  tfcl_point point = tfcl_point_of(k, &t->layouts[axis], tfcl_k_item(k), first_register);
  tfcl_iteration at = t->corner;
  at.width = t->widths[axis], at.vector_loop = t->loops[axis];
  for (int d = 0; d < 2; d++) {
    tfcl_expr *counter = &at.counters[t->loops[d]];
    *counter = ADD(*counter, point.at[d]);
    at.mask = AND(at.mask, LESS(*counter, tfcl_extent_of(t->e, t->loops[d])));
  }
  return at;
}

static tfcl_local_tile stage(const transposer *t, int load) {
  tfcl_kernel_builder *k = t->e->k;
  int count = tfcl_digit_range(t->layouts[0].registers);
  tfcl_expr *registers = TFCL_NEW(k->arena, tfcl_expr, count);
  for (int r = 0; r < count; r += t->widths[0]) {
    tfcl_iteration at = iteration_of(t, 0, r);
    tfcl_expr vector = tfcl_evaluate(t->e, &at, load);
    for (int lane = 0; lane < at.width; lane++)
      registers[r + lane] = tfcl_k_extract(k, vector, lane, 1);
  }
  tfcl_local_tile tile = tfcl_new_local_tile(k, t->e->nest->instrs.at[load].dtype, tile_sizes, 1, 1,
                                             &t->layouts[0], &t->layouts[1]);
  tfcl_write_tile(k, &tile, &t->layouts[0], tfcl_k_item(k), (tfcl_point){{INT(0), INT(0)}},
                  registers);
  return tile;
}

static void schedule_tiles(tfcl_emitter *e, const tfcl_ints *loads, int across, int inner,
                           int items) {
  tfcl_kernel_builder *k = e->k;
  transposer t = {e, {across, inner}, .corner = {.width = 1}};
  int64_t groups = tfcl_loop_extent(e->nest, TFCL_LOOP_PARALLEL), counts[2];
  items = (int)tfcl_min_i64(items, TILE * TILE / 4);
  for (int d = 0; d < 2; d++) {
    int64_t extent = e->nest->loops[t.loops[d]].extent;
    t.widths[d] = tfcl_vector_width(k, extent, 4), counts[d] = tfcl_ceil_div(extent, TILE);
    t.layouts[d] = tfcl_coalesced_layout(tile_sizes, d, t.widths[d], items);
    groups = groups / extent * counts[d];
  }
  tfcl_expr group = tfcl_k_launch(k, groups, items);
  for (int d = 1; d >= 0; d--) {
    tfcl_expr count = SIZE(counts[d]);
    t.corner.counters[t.loops[d]] = MUL(MOD(group, count), TILE), group = DIV(group, count);
  }
  tfcl_unravel(e, &t.corner,
               tfcl_loops_of(e->nest, TFCL_LOOP_PARALLEL) & ~(1U << across | 1U << inner), group);
  tfcl_local_tile tiles[TFCL_MAX_TRANSPOSED_LOADS];
  for (int i = 0; i < loads->count; i++) tiles[i] = stage(&t, loads->at[i]);
  BARRIER();
  for (int r = 0; r < tfcl_digit_range(t.layouts[1].registers); r += t.widths[1]) {
    tfcl_iteration at = iteration_of(&t, 1, r);
    tfcl_point point = tfcl_point_of(k, &t.layouts[1], tfcl_k_item(k), r);
    for (int i = 0; i < loads->count; i++)
      e->bound[loads->at[i]] =
          LOAD(tiles[i].memory, tfcl_local_index(k, &tiles[i], point), at.width);
    tfcl_emit_stores(e, &at, 0);
  }
}

void tfcl_schedule_gpu_elementwise(tfcl_emitter *e) {
  tfcl_gpu_tile_config config = tfcl_gpu_config_of(e->k->target, NULL);
  int inner = tfcl_innermost(e->nest, TFCL_LOOP_PARALLEL);
  tfcl_transposed_loads transposed = tfcl_find_transposed_loads(e->nest);
  tfcl_ints loads = {0};
  int64_t room = e->k->target->local_bytes;
  for (int i = 0; i < transposed.loads.count; i++) {
    int load = transposed.loads.at[i];
    room -= tfcl_local_tile_bytes(e->nest->instrs.at[load].dtype, tile_sizes, 1);
    if (room >= 0) TFCL_PUSH(e->k->arena, loads, load);
  }
  if (loads.count)
    schedule_tiles(e, &loads, transposed.across, inner, tfcl_group_items(config));
  else
    schedule_vectors(e, inner, tfcl_widest_vector(e->nest, inner, config.params[TFCL_VECTOR]),
                     tfcl_group_items(config));
}
