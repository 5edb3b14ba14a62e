// block.c: walks a tile program's body, has the schedule compute each resident before its first
// use, and stores the results.
#include "compiler/codegen/block.h"

#include <inttypes.h>

enum { MAX_UNROLLED_LANES = 4 };

tfcl_value tfcl_dot_of(const tfcl_block_emitter *g, tfcl_value x) {
  for (int k = 1; k >= 0 && x->op == TFCL_ADD; k--) {
    tfcl_value dot = x->in[k];
    if (dot->op == TFCL_DOT && g->users[dot->id] == 1 && dot->loops == x->loops) return dot;
  }
  return x->op == TFCL_DOT ? x : NULL;
}

bool tfcl_is_matrix_transpose(tfcl_value x) {
  return x->op == TFCL_VIEW && x->shape.rank == 2 && x->in[0]->shape.rank == 2 &&
         tfcl_size(x) == tfcl_size(x->in[0]) && x->view.axis[0] == 1 && x->view.axis[1] == 0 &&
         x->view.step[0] == 1 && x->view.step[1] == 1;
}

int64_t tfcl_tile_columns(tfcl_value x) {
  for (int64_t d = x->shape.rank - 1; d >= 0; d--)
    if (x->shape.dims[d] > 1) return x->shape.dims[d];
  return 1;
}

void tfcl_analyze_block(tfcl_block_emitter *g) {
  tfcl_arena *arena = g->k->arena;
  const tfcl_graph *body = &g->configuration->program->body;
  int count = body->nodes.count;
  g->unit = (tfcl_unit){arena, g->k->target, g->k->static_shapes, *body,
                        TFCL_NEW(arena, tfcl_node_info, count)};
  g->is_tile = tfcl_find_tiles(arena, body);
  g->users = TFCL_NEW(arena, int, count), g->kept = TFCL_NEW(arena, bool, count);
  g->scalars = TFCL_NEW(arena, tfcl_expr, count);
  for (int i = 0; i < body->results.count; i++) g->users[body->results.at[i].value->id]++;
  for (int i = 0; i < count; i++)
    for (int k = 0; k < tfcl_operands(body->nodes.at[i]) && g->is_tile[i]; k++)
      g->users[body->nodes.at[i]->in[k]->id]++;
  for (int i = 0; i < count; i++) {
    tfcl_value x = body->nodes.at[i], dot = g->is_tile[i] ? tfcl_dot_of(g, x) : NULL;
    if (dot) g->kept[dot->id] = false;
    g->kept[i] = dot || x->op == TFCL_REDUCE || x->op == TFCL_WHILE;
  }
}

void tfcl_launch_block(tfcl_block_emitter *g, int items) {
  tfcl_kernel_builder *k = g->k;
  const tfcl_shape *grid = &g->configuration->program->grid;
  k->shares_arguments = true;
  tfcl_expr rest = tfcl_k_launch(k, tfcl_elements(grid), items);
  for (int64_t d = grid->rank - 1; d >= 0; d--) {
    g->position[d] = d ? MOD(rest, SIZE(grid->dims[d])) : rest;
    if (d) rest = DIV(rest, SIZE(grid->dims[d]));
  }
  for (int i = 0; i < g->unit.graph.nodes.count; i++) {
    tfcl_value x = g->unit.graph.nodes.at[i];
    if (x->op != TFCL_PROGRAM_ID && x->op != TFCL_SIZE) continue;
    g->scalars[i] = x->op == TFCL_SIZE ? SIZE(x->size) : g->position[x->axis];
    tfcl_set_resident(g, x);
  }
}

const char *tfcl_finish_block(const tfcl_block_emitter *g) {
  const tfcl_kernel_builder *k = g->k;
  if (g->problem || k->local_bytes <= k->target->local_bytes || k->target->emulate_paths)
    return g->problem;
  return tfcl_format(k->arena,
                     "its tiles need %" PRId64 " KiB of local memory, and the device has %" PRId64,
                     tfcl_ceil_div(k->local_bytes, 1024), k->target->local_bytes / 1024);
}

static void prepare(tfcl_block_emitter *g, tfcl_value x, bool *seen) {
  if (seen[x->id] || g->unit.info[x->id].root || tfcl_is_input(x) || g->problem) return;
  seen[x->id] = true;
  bool can_compute = !(x->loops >> g->depth);
  for (int k = x->op == TFCL_LOAD; k < tfcl_operands(x); k++)
    if (x->op != TFCL_WHILE || !can_compute) prepare(g, x->in[k], seen);
  if (!g->kept[x->id] || !can_compute || g->unit.info[x->id].root || g->problem) return;
  g->compute(g, x);
  tfcl_set_resident(g, x);
}

void tfcl_prepare_tile(tfcl_block_emitter *g, tfcl_value x) {
  prepare(g, x, TFCL_NEW(g->k->arena, bool, g->unit.graph.nodes.count));
}

static tfcl_expr read_tile(void *context, tfcl_value x, tfcl_expr index, int width,
                           tfcl_expr mask) {
  tfcl_block_emitter *g = context;
  if (g->scalars[x->id]) return tfcl_k_splat(g->k, g->scalars[x->id], width);
  return g->read(g, x, index, width, mask);
}

tfcl_tile_reader tfcl_new_tile_reader(tfcl_block_emitter *g, tfcl_value x, int64_t rows) {
  tfcl_nest *nest = TFCL_NEW(g->k->arena, tfcl_nest, 1);
  if (g->problem) {  // Some residents are missing, and the kernel will not be used.
    tfcl_node zeros = {TFCL_CONST, x->dtype, x->shape, .id = x->id};
    x = tfcl_arena_copy(g->k->arena, &zeros, sizeof zeros);
  }
  int value = tfcl_build_tile_nest(g->k->arena, &g->unit, x, rows, nest);
  if (!tfcl_fits_in_int(nest)) g->problem = "an input has too many elements";
  tfcl_tile_reader r = {tfcl_new_emitter(g->k, nest), value};
  r.e.read_tile = read_tile, r.e.context = g, r.e.first_tile = g->unit.graph.params.count;
  return r;
}

tfcl_iteration tfcl_tile_iteration(tfcl_expr row, tfcl_expr column, int width) {
  return (tfcl_iteration){{row, column}, width, .vector_loop = 1};
}

tfcl_expr tfcl_tile_element(tfcl_tile_reader *r, tfcl_expr row, tfcl_expr column, int width) {
  tfcl_iteration at = tfcl_tile_iteration(row, column, width);
  return tfcl_evaluate(&r->e, &at, r->value);
}

// Stores the lanes that come before `room`, `stride` apart.
static void store_lanes(tfcl_kernel_builder *k, tfcl_expr to, tfcl_expr stride, tfcl_expr value,
                        tfcl_expr room) {
  if (value->width <= MAX_UNROLLED_LANES) {
    for (int lane = 0; lane < value->width; lane++)
      IF (LESS(lane, room)) STORE(to, MUL(stride, lane), tfcl_k_extract(k, value, lane, 1));
    return;
  }
  tfcl_expr lanes = tfcl_k_private(k, value->dtype, value->width);
  STORE(lanes, 0, value);
  FOR_UNROLLED (lane, 0, MIN(room, value->width), 1, TFCL_SCALAR_LOOP)
    STORE(to, MUL(stride, lane), LOAD(lanes, lane, 1));
}

void tfcl_store_result(tfcl_block_emitter *g, int output, tfcl_expr index, tfcl_expr value,
                       tfcl_expr mask) {
  tfcl_kernel_builder *k = g->k;
  const tfcl_configuration *c = g->configuration;
  const tfcl_shape *tile = &c->program->body.results.at[output].value->shape;
  const tfcl_shape *shape = &c->outputs.at[output].shape;
  if (tfcl_index_type(tfcl_elements(shape)) != TFCL_I32)
    g->problem = "an output has too many elements";
  tfcl_expr offset = INT(0), stride = NULL, whole = NULL, room = INT(value->width);
  for (int64_t d = tile->rank - 1; d >= 0; index = DIV(index, tile->dims[d]), d--) {
    tfcl_expr at = MOD(index, tile->dims[d]), step = SIZE(tfcl_extent(shape, d + 1, shape->rank));
    bool has_lanes = !stride && tile->dims[d] > 1;
    if (has_lanes) stride = step;
    if (d < c->program->grid.rank) at = INDEX(g->position[d], tile->dims[d], at);
    offset = INDEX(at, step, offset);
    if (d >= c->program->grid.rank || tile->dims[d] == 1) continue;
    tfcl_expr size = SIZE(shape->dims[d]), inside = LESS(at, size);
    mask = AND(mask, inside);
    if (has_lanes && LESS(ADD(at, value->width - 1), size) != inside)
      whole = LESS(ADD(at, value->width - 1), size), room = SUB(size, at);
  }
  if (value->width > 1 && stride && !tfcl_k_is(stride, 1))
    whole = tfcl_k_number(k, TFCL_BOOL, false);
  tfcl_expr to = OPERAND(k->operands.count - c->outputs.count + output);
  IF (AND(mask, whole)) STORE(to, offset, value);
  if (whole && !tfcl_k_is(whole, 1))
    IF (AND(mask, NOT(whole))) store_lanes(k, OFFSET(to, offset), stride, value, room);
}

tfcl_tile_loop tfcl_prepare_loop(tfcl_block_emitter *g, tfcl_value x) {
  tfcl_kernel_builder *k = g->k;
  tfcl_tile_loop loop = {x, .region = {.positions = {k->arena}}};
  for (int i = 0; i < tfcl_operands(x); i++) tfcl_prepare_tile(g, x->in[i]);
  tfcl_extend_region(&loop.region, x->in[2], x->control.depth);
  tfcl_values initial = tfcl_tuple_values(k->arena, x->in[1]);
  tfcl_values next = tfcl_tuple_values(k->arena, x->in[2]);
  for (int i = 1; i < initial.count; i++) {
    tfcl_carried c = {initial.at[i], .next = next.at[i]};
    for (int id = 0; id < g->unit.graph.nodes.count; id++) {
      tfcl_value y = g->unit.graph.nodes.at[id];
      if (y->op == TFCL_GET && y->in[0] == x && y->control.index == i) c.final = y;
      if (y->op == TFCL_CARRIED && y->control.index == i && tfcl_position_in(&loop.region, y) >= 0)
        c.current = y;
    }
    TFCL_PUSH(k->arena, loop.carried, c);
  }
  tfcl_tile_reader limit = tfcl_new_tile_reader(g, x->in[0], 1);
  loop.count = tfcl_tile_element(&limit, INT(0), INT(0), 1);
  loop.count =
      loop.count->kind == TFCL_K_CONST ? INT(loop.count->imm) : CONVERT(loop.count, TFCL_I32);
  loop.count->uniform = true;  // Every work-item has its own copy of a scalar.
  return loop;
}

void tfcl_set_counter(tfcl_block_emitter *g, const tfcl_tile_loop *loop, tfcl_expr counter) {
  for (int i = 0; i < loop->region.nodes.count; i++) {
    tfcl_value x = loop->region.nodes.at[i];
    if (x->op != TFCL_COUNTER) continue;
    g->scalars[x->id] = tfcl_k_convert(g->k, counter, TFCL_I64);
    tfcl_set_resident(g, x);
  }
}

tfcl_expr tfcl_open_loop(tfcl_block_emitter *g, const tfcl_tile_loop *loop) {
  tfcl_kernel_builder *k = g->k;
  tfcl_expr counter = tfcl_k_for(k, "tile", INT(0), loop->count, INT(1), TFCL_NO_UNROLL);
  if (counter) g->depth++, tfcl_set_counter(g, loop, counter);
  return counter;
}

tfcl_expr tfcl_close_loop(tfcl_block_emitter *g, const tfcl_tile_loop *loop) {
  g->depth--;
  for (int i = 0; i < g->unit.graph.nodes.count; i++)
    if (g->unit.graph.nodes.at[i]->loops >> loop->node->control.depth) g->unit.info[i].root = false;
  return tfcl_k_end(g->k);
}
