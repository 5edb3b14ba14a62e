// block.c: block kernels for CPUs. A task computes one position of the grid. Resident tiles lie in
// scratch memory in row-major order, and dots use the register tile.
//
// A last vector or register tile is shifted back to end with its tile. It computes some elements
// again, which does no harm, since a tile that has one is not written over its operands.
#include "compiler/cpu/block.h"

#include "compiler/cpu/cpu.h"
#include "compiler/cpu/transpose.h"

enum { CHEAP = 8 };

typedef tfcl_cpu_block emitter;

static tfcl_expr read_resident(tfcl_block_emitter *g, tfcl_value x, tfcl_expr index, int width,
                               tfcl_expr mask) {
  return tfcl_k_load(g->k, tfcl_block_memory((emitter *)g, x), index, width, mask);
}

static bool transposes_by_squares(const tfcl_kernel_builder *k, tfcl_value x) {
  int side = tfcl_block_width(k, x->dtype, INT32_MAX);
  return tfcl_is_matrix_transpose(x) && tfcl_dtype_size(x->dtype) >= 4 &&
         tfcl_min_i64(x->shape.dims[0], x->shape.dims[1]) >= side;
}

// An operand that is not resident is copied first, in the order of its memory.
static void transpose(emitter *e, tfcl_value x, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t rows = x->shape.dims[0], columns = x->shape.dims[1], used = k->local_used;
  int side = tfcl_block_width(k, x->dtype, columns);
  tfcl_expr from = e->g.unit.info[tfcl_skip_reshape(x->in[0])->id].root
                       ? tfcl_block_memory(e, x->in[0])
                       : tfcl_k_local(k, x->dtype, tfcl_size(x));
  tfcl_write_block(e, x->in[0], from, 0);
  FOR_UNROLLED (i, 0, columns, side, TFCL_NO_UNROLL) {
    FOR_UNROLLED (j, 0, rows, side, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(i, columns - side), row = MIN(j, rows - side);
      tfcl_transpose_square(k, side, OFFSET(from, INDEX(column, rows, row)), rows,
                            OFFSET(to, INDEX(row, columns, column)), columns);
    }
  }
  k->local_used = used;
}

// These two give the results of the REDUCE `x` for a vector of columns, and for a row.

static tfcl_expr reduce_columns(tfcl_tile_reader *r, tfcl_value x, tfcl_expr column, int width) {
  tfcl_kernel_builder *k = r->e.k;
  tfcl_opcode op = x->reduction.combiner;
  VARIABLE(totals, tfcl_k_identity(k, op, x->dtype, width));
  FOR_UNROLLED (row, 0, x->in[0]->shape.dims[0], 1, TFCL_NO_UNROLL)
    SET(totals, tfcl_k_binary(k, op, GET(totals), tfcl_read_ahead(r, row, column, width)));
  return GET(totals);
}

static tfcl_expr reduce_row(tfcl_tile_reader *r, tfcl_value x, tfcl_expr row, int width) {
  tfcl_kernel_builder *k = r->e.k;
  tfcl_opcode op = x->reduction.combiner;
  int64_t columns = x->in[0]->shape.dims[1];
  VARIABLE(lanes, tfcl_k_identity(k, op, x->dtype, width));
  FOR_UNROLLED (column, 0, columns / width * width, width, 2)
    SET(lanes, tfcl_k_binary(k, op, GET(lanes), tfcl_read_ahead(r, row, column, width)));
  VARIABLE(total, tfcl_k_reduce_lanes(k, op, GET(lanes)));
  FOR_UNROLLED (column, columns / width * width, columns, 1, TFCL_SCALAR_LOOP)
    SET(total, tfcl_k_binary(k, op, GET(total), tfcl_tile_element(r, row, column, 1)));
  return GET(total);
}

static void reduce(emitter *e, tfcl_value x, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t rows = x->in[0]->shape.dims[0], columns = x->in[0]->shape.dims[1];
  int width = tfcl_block_width(k, x->dtype, columns);
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, x->in[0], rows);
  if (x->reduction.axes == 1) {
    FOR_UNROLLED (next, 0, columns, width, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(next, columns - width);
      IF (tfcl_is_needed(e, x, column, width))
        STORE(to, column, reduce_columns(&r, x, column, width));
    }
  } else {
    FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL)
      IF (tfcl_is_needed(e, x, row, 1)) STORE(to, row, reduce_row(&r, x, row, width));
  }
}

// Whether the next value of carried value `i` may be written over the current one. The residents
// are computed first, and then the next values in order. So only what is inlined into those
// matters.
static bool updates_in_place(const tfcl_block_emitter *g, const tfcl_tile_loop *loop, int i) {
  enum { SAME_ELEMENT = 1, OTHER_ELEMENTS = 2 };
  const tfcl_carried *c = &loop->carried.at[i];
  int64_t columns = tfcl_tile_columns(c->next);
  if (!c->current || g->kept[tfcl_skip_reshape(c->next)->id] ||
      columns % tfcl_block_width(g->k, c->next->dtype, columns))
    return false;
  int *reads = TFCL_NEW(g->k->arena, int, g->unit.graph.nodes.count);
  reads[c->current->id] = SAME_ELEMENT;
  for (int64_t id = c->current->id + 1; id < loop->node->id; id++) {
    tfcl_value x = g->unit.graph.nodes.at[id];
    for (int k = 0; k < tfcl_operands(x) && !g->kept[id]; k++) reads[id] |= reads[x->in[k]->id];
    if (reads[id] && !tfcl_is_elementwise(x->op) && x->op != TFCL_RESHAPE)
      reads[id] = OTHER_ELEMENTS;
  }
  for (int later = i + 1; later < loop->carried.count; later++)
    if (reads[loop->carried.at[later].next->id]) return false;
  return reads[c->next->id] <= SAME_ELEMENT;
}

// A carried value has two buffers, which take turns, unless it is updated in place. Its next value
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
    distances[i] =
        tfcl_accumulates_in_place(e, &carried[i]) || updates_in_place(g, &loop, i) ? 0 : size;
    buffers[i] = tfcl_k_local(k, carried[i].initial->dtype, size + distances[i]);
    tfcl_write_block(e, carried[i].initial, buffers[i], 0);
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
    for (int i = 0; i < count; i++) tfcl_prepare_tile(g, carried[i].next);
    for (int i = 0; i < count; i++) tfcl_write_block(e, carried[i].next, others[i], 0);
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
  if (e->conditions[x->id]) tfcl_prepare_tile(g, e->conditions[x->id]);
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
    tfcl_write_block(e, x, to, 0);
  // What follows from a scalar in a register is computed outside the loops.
  if (tfcl_size(x) == 1) g->scalars[x->id] = tfcl_k_load(g->k, to, tfcl_k_int(g->k, 0), 1, NULL);
}

// The highest cost at which operand `k` of `x` is still inlined into it.
static int affordable_cost(const emitter *e, tfcl_value x, int k) {
  tfcl_value operand = tfcl_skip_reshape(x->in[k]);
  bool skips_rows = x->op == TFCL_DOT && !k && e->conditions[x->id];  // And copies only the others.
  if ((tfcl_size(x) > tfcl_size(operand) && !skips_rows) || tfcl_is_invariant(operand, x)) return 0;
  return e->g.users[operand->id] > 1 ? CHEAP : INT16_MAX;
}

// Keeps what is costly and would be computed again: for another user, lane or iteration. The kernel
// IR hoists a scalar by itself, unless that reads a resident tile.
static void choose_residents(emitter *e) {
  tfcl_block_emitter *g = &e->g;
  const tfcl_graph *body = &g->unit.graph;
  int *costs = TFCL_NEW(g->k->arena, int, body->nodes.count);
  bool *reads_tile = TFCL_NEW(g->k->arena, bool, body->nodes.count);
  for (int i = 0; i < body->nodes.count; i++)
    if (g->is_tile[i] && body->nodes.at[i]->op == TFCL_DOT)
      tfcl_keep_operands(g, body->nodes.at[i]);
  for (int i = 0; i < body->nodes.count; i++) {
    tfcl_value x = body->nodes.at[i];
    costs[i] = tfcl_primitives[x->op].cost;
    for (int k = 0; k < tfcl_operands(x); k++) {
      tfcl_value operand = tfcl_skip_reshape(x->in[k]);
      bool is_scalar = tfcl_size(operand) == 1, is_control = tfcl_is_control(operand->op);
      if (g->is_tile[i] && (k || x->op != TFCL_LOAD) && !is_control) {
        bool is_costly = costs[operand->id] > affordable_cost(e, x, k);
        if ((is_costly && (!is_scalar || reads_tile[operand->id])) ||
            (transposes_by_squares(g->k, operand) && (k || x->op != TFCL_DOT)))
          tfcl_keep_tile(g, operand);
      }
      bool is_inlined = !g->kept[operand->id] && !is_control;
      reads_tile[i] |= is_inlined ? reads_tile[operand->id] : !is_scalar;
      if (is_inlined) costs[i] = (int)tfcl_min_i64(costs[i] + costs[operand->id], INT16_MAX);
    }
  }
}

const char *tfcl_schedule_cpu_block(tfcl_kernel_builder *k, const tfcl_configuration *c) {
  const tfcl_graph *body = &c->program->body;
  emitter e = {{k, c, compute, read_resident}, TFCL_NEW(k->arena, tfcl_expr, body->nodes.count)};
  tfcl_analyze_block(&e.g);
  tfcl_find_branches(&e);
  choose_residents(&e);
  tfcl_launch_block(&e.g, 1);
  for (int i = 0; i < body->results.count; i++) {
    tfcl_prepare_tile(&e.g, body->results.at[i].value);
    tfcl_write_block(&e, body->results.at[i].value, NULL, i);
  }
  return tfcl_finish_block(&e.g);
}
