// block.c: block kernels for CPUs. A task computes one position of the grid. Resident tiles lie in
// scratch memory in row-major order, and dots use the register tile.
//
// A last vector or register tile is shifted back to end with its tile. It computes some elements
// again, which does no harm, since no tile is written over its operands.
#include "compiler/codegen/block.h"

#include "compiler/cpu/cpu.h"
#include "compiler/cpu/register_tile.h"
#include "compiler/cpu/tile_config.h"
#include "compiler/cpu/transpose.h"

enum { CHEAP = 8, PREFETCHED_ROWS = 8 };

typedef struct {
  tfcl_block_emitter g;
  tfcl_expr *memory;  // Per node: where it is, or is to be computed.
} emitter;

static int64_t power_of_two_within(int64_t x) { return tfcl_power_of_two_from(x + 1) / 2; }

static int vector_width(const tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t columns) {
  int widest = k->target->vector_width / (tfcl_dtype_size(dtype) == 8 ? 2 : 1);
  return (int)tfcl_min_i64(widest, power_of_two_within(columns));
}

static tfcl_expr memory_of(const emitter *e, tfcl_value x) {
  x = tfcl_skip_reshape(x);
  return x->op == TFCL_PARAM ? e->g.k->operands.at[x->param] : e->memory[x->id];
}

static tfcl_expr read_resident(tfcl_block_emitter *g, tfcl_value x, tfcl_expr index, int width,
                               tfcl_expr mask) {
  return tfcl_k_load(g->k, memory_of((emitter *)g, x), index, width, mask);
}

// The rows of a tile may lie far apart in the tensor, which a CPU does not foresee.
static tfcl_expr read_ahead(tfcl_tile_reader *r, tfcl_expr row, tfcl_expr column, int width) {
  const tfcl_nest *nest = r->e.nest;
  tfcl_ints all = tfcl_loads_of(nest, r->value), loads = {0};
  for (int i = 0; i < all.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[all.at[i]];
    if (load->imm < r->e.first_tile && tfcl_has_bit(load->loops, 1))
      TFCL_PUSH(nest->arena, loads, all.at[i]);
  }
  tfcl_prefetch_loads(&r->e, tfcl_tile_iteration(row, column, width), &loads, 0, PREFETCHED_ROWS);
  return tfcl_tile_element(r, row, column, width);
}

// Writes a tile to `to`, or if that is null to an output.
static void write_tile(emitter *e, tfcl_value x, tfcl_expr to, int output) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t columns = tfcl_tile_columns(x), rows = tfcl_size(x) / columns;
  int width = vector_width(k, x->dtype, columns);
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, x, rows);
  FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL) {
    FOR_UNROLLED (next, 0, columns, width, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(next, columns - width), value = read_ahead(&r, row, column, width);
      if (to)
        STORE(to, INDEX(row, columns, column), value);
      else
        tfcl_store_result(&e->g, output, INDEX(row, columns, column), value, NULL);
    }
  }
}

static bool transposes_by_squares(const tfcl_kernel_builder *k, tfcl_value x) {
  int side = vector_width(k, x->dtype, INT32_MAX);
  return tfcl_is_matrix_transpose(x) && tfcl_dtype_size(x->dtype) >= 4 &&
         tfcl_min_i64(x->shape.dims[0], x->shape.dims[1]) >= side;
}

static void transpose(const emitter *e, tfcl_value x, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t rows = x->shape.dims[0], columns = x->shape.dims[1];
  int side = vector_width(k, x->dtype, columns);
  FOR_UNROLLED (i, 0, columns, side, TFCL_NO_UNROLL) {
    FOR_UNROLLED (j, 0, rows, side, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(i, columns - side), row = MIN(j, rows - side);
      tfcl_transpose_square(k, side, OFFSET(memory_of(e, x->in[0]), INDEX(column, rows, row)), rows,
                            OFFSET(to, INDEX(row, columns, column)), columns);
    }
  }
}

static void reduce(emitter *e, tfcl_value x, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_opcode op = x->reduction.combiner;
  int64_t rows = x->in[0]->shape.dims[0], columns = x->in[0]->shape.dims[1];
  int width = vector_width(k, x->dtype, columns);
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, x->in[0], rows);
  if (x->reduction.axes == 1) {
    FOR_UNROLLED (next, 0, columns, width, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(next, columns - width);
      VARIABLE(totals, tfcl_k_identity(k, op, x->dtype, width));
      FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL)
        SET(totals, tfcl_k_binary(k, op, GET(totals), read_ahead(&r, row, column, width)));
      STORE(to, column, GET(totals));
    }
    return;
  }
  FOR_UNROLLED (row, 0, rows, 1, TFCL_NO_UNROLL) {
    VARIABLE(lanes, tfcl_k_identity(k, op, x->dtype, width));
    FOR_UNROLLED (column, 0, columns / width * width, width, 2)
      SET(lanes, tfcl_k_binary(k, op, GET(lanes), read_ahead(&r, row, column, width)));
    VARIABLE(total, tfcl_k_reduce_lanes(k, op, GET(lanes)));
    FOR_UNROLLED (column, columns / width * width, columns, 1, TFCL_SCALAR_LOOP)
      SET(total, tfcl_k_binary(k, op, GET(total), tfcl_tile_element(&r, row, column, 1)));
    STORE(to, row, GET(total));
  }
}

static tfcl_register_tile choose_register_tile(const tfcl_kernel_builder *k, tfcl_value dot) {
  int64_t m = dot->shape.dims[0], n = dot->shape.dims[1];
  tfcl_register_tile best = {1, 1, vector_width(k, dot->dtype, n)};
  double least = 1e300;
  for (int vectors = 1; vectors <= tfcl_min_i64(tfcl_max_tile_vectors(k->target), n / best.width);
       vectors++) {
    int64_t most =
        tfcl_min_i64(tfcl_accumulator_registers(k->target) / vectors, TFCL_MAX_TILE_ROWS);
    for (int rows = 1; rows <= tfcl_min_i64(most, m); rows++) {
      int64_t tiles = tfcl_ceil_div(m, rows) * tfcl_ceil_div(n, (int64_t)vectors * best.width);
      double cycles = (double)tiles * tfcl_step_cycles(k->target, rows, vectors);
      if (cycles <= least) least = cycles, best.rows = rows, best.vectors = vectors;
    }
  }
  return best;
}

// Copies an rhs to scratch memory, a panel after another.
static tfcl_expr pack_panels(emitter *e, tfcl_value rhs, const tfcl_register_tile *tile) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t depth = rhs->shape.dims[0], n = rhs->shape.dims[1];
  int64_t panel = (int64_t)tile->vectors * tile->width;
  LET(panels, tfcl_k_local(k, rhs->dtype, depth * tfcl_round_up(n, panel)));
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, rhs, depth);
  FOR_UNROLLED (row, 0, depth, 1, TFCL_NO_UNROLL)
    FOR_UNROLLED (left, 0, n, panel, TFCL_NO_UNROLL)
      FOR (column, 0, panel, tile->width)
        STORE(panels, INDEX(left, depth, INDEX(row, panel, column)),
              read_ahead(&r, row, ADD(MIN(left, n - panel), column), tile->width));
  return panels;
}

static void multiply(emitter *e, tfcl_value x, tfcl_value dot, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_value lhs = dot->in[0], rhs = dot->in[1], initial = tfcl_initial_sums(x, dot);
  int64_t m = dot->shape.dims[0], n = dot->shape.dims[1], depth = rhs->shape.dims[0];
  tfcl_register_tile tile = choose_register_tile(k, dot);
  int64_t panel = (int64_t)tile.vectors * tile.width, used = k->local_used;
  bool transposed = tfcl_is_matrix_transpose(lhs);
  bool in_place = tfcl_is_input(tfcl_skip_reshape(rhs)) || e->g.kept[tfcl_skip_reshape(rhs)->id];
  tfcl_expr rows = memory_of(e, transposed ? lhs->in[0] : lhs);
  tfcl_expr columns = in_place ? memory_of(e, rhs) : pack_panels(e, rhs, &tile);
  tfcl_tile_reader sums = initial ? tfcl_new_tile_reader(&e->g, initial, m) : (tfcl_tile_reader){0};
  tfcl_expr row_step = INT(transposed ? 1 : depth), depth_step = INT(transposed ? m : 1);
  FOR_UNROLLED (top, 0, m, tile.rows, TFCL_NO_UNROLL) {
    FOR_UNROLLED (left, 0, n, panel, TFCL_NO_UNROLL) {
      tfcl_expr row = MIN(top, m - tile.rows), column = MIN(left, n - panel);
      tile.memory = OFFSET(to, INDEX(row, n, column)), tile.stride = n;
      tfcl_begin_tile(k, &tile, tfcl_k_number(k, TFCL_BOOL, false));
      for (int i = 0; i < tile.rows * tile.vectors && initial; i++)
        SET(tile.sums[i],
            tfcl_tile_element(&sums, ADD(row, i / tile.vectors),
                              INDEX(i % tile.vectors, tile.width, column), tile.width));
      tfcl_multiply_tile(
          k, &tile, tfcl_evenly_spaced(k, OFFSET(rows, MUL(row, row_step)), depth_step, row_step),
          tfcl_evenly_spaced(k, OFFSET(columns, in_place ? column : MUL(left, depth)),
                             INT(in_place ? n : panel), INT(tile.width)),
          INT(depth));
      tfcl_store_tile(k, &tile);
    }
  }
  k->local_used = used;
}

// A carried value has two buffers, which take turns. Its next value is computed in the other one.
static void run_loop(emitter *e, tfcl_value x) {
  tfcl_block_emitter *g = &e->g;
  tfcl_kernel_builder *k = g->k;
  tfcl_tile_loop loop = tfcl_prepare_loop(g, x);
  const tfcl_carried *carried = loop.carried.at;
  int count = loop.carried.count;
  tfcl_expr *buffers = TFCL_NEW(k->arena, tfcl_expr, 2L * count), *others = buffers + count;
  int64_t *sizes = TFCL_NEW(k->arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    sizes[i] = tfcl_round_up(tfcl_size(carried[i].initial), TFCL_MAX_WIDTH);
    buffers[i] = tfcl_k_local(k, carried[i].initial->dtype, 2 * sizes[i]);
    write_tile(e, carried[i].initial, buffers[i], 0);
  }
  int64_t used = k->local_used;
  FOR_TILES (g, &loop, counter) {
    for (int i = 0; i < count; i++) {
      tfcl_value next = tfcl_skip_reshape(carried[i].next);
      others[i] = OFFSET(buffers[i], MUL(MOD(ADD(counter, 1), 2), sizes[i]));
      if (g->kept[next->id] && !g->unit.info[next->id].root) e->memory[next->id] = others[i];
      if (!carried[i].current) continue;
      e->memory[carried[i].current->id] = OFFSET(buffers[i], MUL(MOD(counter, 2), sizes[i]));
      tfcl_set_resident(g, carried[i].current);
    }
    for (int i = 0; i < count; i++) {
      tfcl_prepare_tile(g, carried[i].next);
      if (memory_of(e, carried[i].next) != others[i]) write_tile(e, carried[i].next, others[i], 0);
    }
  }
  k->local_used = used;
  for (int i = 0; i < loop.region.nodes.count; i++) e->memory[loop.region.nodes.at[i]->id] = NULL;
  for (int i = 0; i < count; i++) {
    if (!carried[i].final) continue;
    e->memory[carried[i].final->id] = OFFSET(buffers[i], MUL(MOD(loop.count, 2), sizes[i]));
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
    multiply(e, x, tfcl_dot_of(g, x), to);
  else if (x->op == TFCL_REDUCE)
    reduce(e, x, to);
  else if (transposes_by_squares(g->k, x))
    transpose(e, x, to);
  else
    write_tile(e, x, to, 0);
}

static void keep(tfcl_block_emitter *g, tfcl_value x) {
  x = tfcl_skip_reshape(x);
  g->kept[x->id] = true;
}

// An rhs is packed as the dot reads it, unless it is in memory anyway or lasts for a whole loop.
static void keep_operands(tfcl_block_emitter *g, tfcl_value dot) {
  tfcl_value lhs = dot->in[0], rhs = tfcl_skip_reshape(dot->in[1]);
  keep(g, tfcl_is_matrix_transpose(lhs) ? lhs->in[0] : lhs);
  if (rhs->loops != dot->loops || g->users[rhs->id] > 1 || rhs->op == TFCL_CARRIED) keep(g, rhs);
}

// Keeps what is costly and would be computed again: for another user, lane or iteration.
static void choose_residents(tfcl_block_emitter *g) {
  const tfcl_graph *body = &g->unit.graph;
  int *costs = TFCL_NEW(g->k->arena, int, body->nodes.count);
  for (int i = 0; i < body->nodes.count; i++)
    if (g->is_tile[i] && body->nodes.at[i]->op == TFCL_DOT) keep_operands(g, body->nodes.at[i]);
  for (int i = 0; i < body->nodes.count; i++) {
    tfcl_value x = body->nodes.at[i];
    costs[i] = tfcl_primitives[x->op].cost;
    for (int k = 0; k < tfcl_operands(x); k++) {
      tfcl_value operand = tfcl_skip_reshape(x->in[k]);
      bool is_tile = g->is_tile[i] && (k || x->op != TFCL_LOAD) && !tfcl_is_control(operand->op);
      int cost = g->kept[operand->id] || tfcl_is_control(operand->op) ? 0 : costs[operand->id];
      bool repeats = tfcl_size(x) > tfcl_size(operand) || x->loops != operand->loops;
      if (is_tile && tfcl_size(operand) > 1 &&
          cost > (repeats                     ? 1
                  : g->users[operand->id] > 1 ? CHEAP
                                              : INT16_MAX))
        keep(g, operand), cost = 0;
      if (is_tile && transposes_by_squares(g->k, operand) && (k || x->op != TFCL_DOT))
        keep(g, operand), keep(g, operand->in[0]);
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
