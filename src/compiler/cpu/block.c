// block.c: block kernels for CPUs. A task computes one position of the grid. Resident tiles lie in
// scratch memory in row-major order, and dots use the register tile.
//
// A last vector or register tile is shifted back to end with its tile. It computes some elements
// again, which does no harm, since no tile is written over its operands.
#include "compiler/cpu/block.h"

#include "compiler/cpu/cpu.h"
#include "compiler/cpu/transpose.h"

enum { CHEAP = 8 };

typedef tfcl_cpu_block emitter;

static tfcl_expr read_resident(tfcl_block_emitter *g, tfcl_value x, tfcl_expr index, int width,
                               tfcl_expr mask) {
  return tfcl_k_load(g->k, tfcl_block_memory((emitter *)g, x), index, width, mask);
}

// Writes a tile to `to`, or if that is null to an output.
static void write_tile(emitter *e, tfcl_value x, tfcl_expr to, int output) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t columns = tfcl_tile_columns(x), rows = tfcl_size(x) / columns;
  int width = tfcl_block_width(k, x->dtype, columns);
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, x, rows);
  FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL) {
    FOR_UNROLLED (next, 0, columns, width, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(next, columns - width),
                value = tfcl_read_ahead(&r, row, column, width);
      if (to)
        STORE(to, INDEX(row, columns, column), value);
      else
        tfcl_store_result(&e->g, output, INDEX(row, columns, column), value, NULL);
    }
  }
}

static bool transposes_by_squares(const tfcl_kernel_builder *k, tfcl_value x) {
  int side = tfcl_block_width(k, x->dtype, INT32_MAX);
  return tfcl_is_matrix_transpose(x) && tfcl_dtype_size(x->dtype) >= 4 &&
         tfcl_min_i64(x->shape.dims[0], x->shape.dims[1]) >= side;
}

static void transpose(const emitter *e, tfcl_value x, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t rows = x->shape.dims[0], columns = x->shape.dims[1];
  int side = tfcl_block_width(k, x->dtype, columns);
  FOR_UNROLLED (i, 0, columns, side, TFCL_NO_UNROLL) {
    FOR_UNROLLED (j, 0, rows, side, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(i, columns - side), row = MIN(j, rows - side);
      tfcl_transpose_square(k, side,
                            OFFSET(tfcl_block_memory(e, x->in[0]), INDEX(column, rows, row)), rows,
                            OFFSET(to, INDEX(row, columns, column)), columns);
    }
  }
}

static void reduce(emitter *e, tfcl_value x, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_opcode op = x->reduction.combiner;
  int64_t rows = x->in[0]->shape.dims[0], columns = x->in[0]->shape.dims[1];
  int width = tfcl_block_width(k, x->dtype, columns);
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, x->in[0], rows);
  if (x->reduction.axes == 1) {
    FOR_UNROLLED (next, 0, columns, width, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(next, columns - width);
      VARIABLE(totals, tfcl_k_identity(k, op, x->dtype, width));
      FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL)
        SET(totals, tfcl_k_binary(k, op, GET(totals), tfcl_read_ahead(&r, row, column, width)));
      STORE(to, column, GET(totals));
    }
    return;
  }
  FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL) {
    VARIABLE(lanes, tfcl_k_identity(k, op, x->dtype, width));
    FOR_UNROLLED (column, 0, columns / width * width, width, 2)
      SET(lanes, tfcl_k_binary(k, op, GET(lanes), tfcl_read_ahead(&r, row, column, width)));
    VARIABLE(total, tfcl_k_reduce_lanes(k, op, GET(lanes)));
    FOR_UNROLLED (column, columns / width * width, columns, 1, TFCL_SCALAR_LOOP)
      SET(total, tfcl_k_binary(k, op, GET(total), tfcl_tile_element(&r, row, column, 1)));
    STORE(to, row, GET(total));
  }
}

// A carried value has two buffers, which take turns, unless a dot only adds to it. Its next value
// is computed in the other one.
static void run_loop(emitter *e, tfcl_value x) {
  tfcl_block_emitter *g = &e->g;
  tfcl_kernel_builder *k = g->k;
  tfcl_tile_loop loop = tfcl_prepare_loop(g, x);
  const tfcl_carried *carried = loop.carried.at;
  int count = loop.carried.count;
  tfcl_expr *buffers = TFCL_NEW(k->arena, tfcl_expr, 2L * count), *others = buffers + count;
  int64_t *distances = TFCL_NEW(k->arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    int64_t size = tfcl_round_up(tfcl_size(carried[i].initial), TFCL_MAX_WIDTH);
    distances[i] = tfcl_accumulates_in_place(g, &carried[i]) ? 0 : size;
    buffers[i] = tfcl_k_local(k, carried[i].initial->dtype, size + distances[i]);
    write_tile(e, carried[i].initial, buffers[i], 0);
  }
  int64_t used = k->local_used;
  FOR_TILES (g, &loop, counter) {
    e->loop = &loop, e->counter = counter;
    for (int i = 0; i < count; i++) {
      tfcl_value next = tfcl_skip_reshape(carried[i].next);
      others[i] = OFFSET(buffers[i], MUL(MOD(ADD(counter, 1), 2), distances[i]));
      if (g->kept[next->id] && !g->unit.info[next->id].root) e->memory[next->id] = others[i];
      if (!carried[i].current) continue;
      e->memory[carried[i].current->id] = OFFSET(buffers[i], MUL(MOD(counter, 2), distances[i]));
      tfcl_set_resident(g, carried[i].current);
    }
    for (int i = 0; i < count; i++) {
      tfcl_prepare_tile(g, carried[i].next);
      if (tfcl_block_memory(e, carried[i].next) != others[i])
        write_tile(e, carried[i].next, others[i], 0);
    }
  }
  k->local_used = used, e->loop = NULL;
  for (int i = 0; i < loop.region.nodes.count; i++) e->memory[loop.region.nodes.at[i]->id] = NULL;
  for (int i = 0; i < count; i++) {
    if (!carried[i].final) continue;
    e->memory[carried[i].final->id] = OFFSET(buffers[i], MUL(MOD(loop.count, 2), distances[i]));
    tfcl_set_resident(g, carried[i].final);
  }
}

static void compute(tfcl_block_emitter *g, tfcl_value x) {
  emitter *e = (emitter *)g;
  if (x->op == TFCL_WHILE) {
    run_loop(e, x);
    return;
  }
  tfcl_expr to = e->memory[x->id];
  if (!to || !to->block->open) to = tfcl_k_local(g->k, x->dtype, tfcl_size(x));
  e->memory[x->id] = to;
  if (tfcl_dot_of(g, x))
    tfcl_multiply_block(e, x, tfcl_dot_of(g, x), to);
  else if (x->op == TFCL_REDUCE)
    reduce(e, x, to);
  else if (transposes_by_squares(g->k, x))
    transpose(e, x, to);
  else
    write_tile(e, x, to, 0);
  // What follows from a scalar in a register is computed outside the loops.
  if (tfcl_size(x) == 1) g->scalars[x->id] = tfcl_k_load(g->k, to, tfcl_k_int(g->k, 0), 1, NULL);
}

// Keeps what is costly and would be computed again: for another user, lane or iteration.
static void choose_residents(tfcl_block_emitter *g) {
  const tfcl_graph *body = &g->unit.graph;
  int *costs = TFCL_NEW(g->k->arena, int, body->nodes.count);
  for (int i = 0; i < body->nodes.count; i++)
    if (g->is_tile[i] && body->nodes.at[i]->op == TFCL_DOT)
      tfcl_keep_operands(g, body->nodes.at[i]);
  for (int i = 0; i < body->nodes.count; i++) {
    tfcl_value x = body->nodes.at[i];
    costs[i] = tfcl_primitives[x->op].cost;
    for (int k = 0; k < tfcl_operands(x); k++) {
      tfcl_value operand = tfcl_skip_reshape(x->in[k]);
      bool is_tile = g->is_tile[i] && (k || x->op != TFCL_LOAD) && !tfcl_is_control(operand->op);
      int cost = g->kept[operand->id] || tfcl_is_control(operand->op) ? 0 : costs[operand->id];
      bool repeats = tfcl_size(x) > tfcl_size(operand) || x->loops != operand->loops;
      if (is_tile && tfcl_size(operand) > 1 &&
          cost > (repeats                     ? 0
                  : g->users[operand->id] > 1 ? CHEAP
                                              : INT16_MAX))
        tfcl_keep_tile(g, operand), cost = 0;
      if (is_tile && transposes_by_squares(g->k, operand) && (k || x->op != TFCL_DOT))
        tfcl_keep_tile(g, operand), tfcl_keep_tile(g, operand->in[0]);
      costs[i] = (int)tfcl_min_i64(costs[i] + cost, INT16_MAX);
    }
  }
}

const char *tfcl_schedule_cpu_block(tfcl_kernel_builder *k, const tfcl_configuration *c) {
  const tfcl_graph *body = &c->program->body;
  emitter e = {{k, c, compute, read_resident}, TFCL_NEW(k->arena, tfcl_expr, body->nodes.count)};
  tfcl_analyze_block(&e.g);
  choose_residents(&e.g);
  tfcl_launch_block(&e.g, 1);
  for (int i = 0; i < body->results.count; i++) {
    tfcl_prepare_tile(&e.g, body->results.at[i].value);
    write_tile(&e, body->results.at[i].value, NULL, i);
  }
  return tfcl_finish_block(&e.g);
}
