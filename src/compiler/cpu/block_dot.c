// block_dot.c: a block kernel's dots, with the register tile. An operand that is not resident is
// copied as the dot goes: the rhs into panels, and the lhs a few rows at a time, which stay in L1.
#include "compiler/cpu/block.h"
#include "compiler/cpu/register_tile.h"
#include "compiler/cpu/tile_config.h"

enum { PREFETCH_STEPS = 8, MIN_SKIPPED_ROWS = 4 };

// A matrix in memory, and the distances between its rows and between its columns.
typedef struct {
  tfcl_expr start;
  int64_t strides[2];
} matrix;

static bool is_in_memory(const tfcl_block_emitter *g, tfcl_value x) {
  x = tfcl_skip_reshape(x);
  return tfcl_is_input(x) || g->kept[x->id] || x->op == TFCL_GET;
}

void tfcl_keep_operands(tfcl_block_emitter *g, tfcl_value dot) {
  if (tfcl_is_matrix_transpose(dot->in[0])) tfcl_keep_tile(g, dot->in[0]->in[0]);
  for (int side = tfcl_is_matrix_transpose(dot->in[0]); side < 2; side++) {
    tfcl_value x = tfcl_skip_reshape(dot->in[side]);
    if (tfcl_is_invariant(x, dot) || g->users[x->id] > 1 || x->op == TFCL_CARRIED)
      tfcl_keep_tile(g, x);
  }
}

// If the dot may skip several rows at a time, so may its register tile.
static tfcl_register_tile choose_register_tile(const tfcl_cpu_block *e, tfcl_value dot) {
  const tfcl_kernel_builder *k = e->g.k;
  int64_t m = dot->shape.dims[0], n = dot->shape.dims[1];
  bool skips = tfcl_may_skip(e, dot, MIN_SKIPPED_ROWS * n);
  tfcl_register_tile best = {1, 1, tfcl_block_width(k, dot->dtype, n)};
  double least = 1e300;
  for (int vectors = 1; vectors <= tfcl_min_i64(tfcl_max_tile_vectors(k->target), n / best.width);
       vectors++) {
    int64_t most =
        tfcl_min_i64(tfcl_accumulator_registers(k->target) / vectors, TFCL_MAX_TILE_ROWS);
    for (int rows = 1; rows <= tfcl_min_i64(most, m); rows++) {
      if (skips && !tfcl_may_skip(e, dot, rows * n)) continue;
      int64_t tiles = tfcl_ceil_div(m, rows) * tfcl_ceil_div(n, (int64_t)vectors * best.width);
      double cycles = (double)tiles * tfcl_step_cycles(k->target, rows, vectors);
      if (cycles <= least) least = cycles, best.rows = rows, best.vectors = vectors;
    }
  }
  return best;
}

// Whether `x` is the only user of `carried`, and reads it element by element.
static bool alone_reads(const tfcl_block_emitter *g, tfcl_value x, tfcl_value carried) {
  if (g->users[x->id] != 1 || !tfcl_is_elementwise(x->op))
    return x == carried && g->users[x->id] == 1;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (alone_reads(g, x->in[k], carried)) return true;
  return false;
}

bool tfcl_accumulates_in_place(const tfcl_cpu_block *e, const tfcl_carried *c) {
  const tfcl_block_emitter *g = &e->g;
  tfcl_value dot = tfcl_dot_of(g, c->next);
  if (!dot || !alone_reads(g, c->next, c->current)) return false;
  tfcl_register_tile tile = choose_register_tile(e, dot);
  return dot->shape.dims[1] % ((int64_t)tile.vectors * tile.width) == 0;
}

// Copies an rhs to scratch memory, a panel after another.
static tfcl_expr pack_panels(tfcl_cpu_block *e, tfcl_value rhs, const tfcl_register_tile *tile) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t depth = rhs->shape.dims[0], n = rhs->shape.dims[1];
  int64_t panel = (int64_t)tile->vectors * tile->width;
  LET(panels, tfcl_k_local(k, rhs->dtype, depth * tfcl_round_up(n, panel)));
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, rhs, depth);
  FOR_UNROLLED (row, 0, depth, 1, TFCL_NO_UNROLL)
    FOR_UNROLLED (left, 0, n, panel, TFCL_NO_UNROLL)
      FOR (column, 0, panel, tile->width)
        STORE(panels, INDEX(left, depth, INDEX(row, panel, column)),
              tfcl_read_ahead(&r, row, ADD(MIN(left, n - panel), column), tile->width));
  return panels;
}

// The lhs from `row` on.
static matrix lhs_rows(tfcl_cpu_block *e, tfcl_value lhs, tfcl_expr row, int count) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t m = lhs->shape.dims[0], depth = lhs->shape.dims[1];
  if (tfcl_is_matrix_transpose(lhs))
    return (matrix){OFFSET(tfcl_block_memory(e, lhs->in[0]), row), {1, m}};
  if (is_in_memory(&e->g, lhs))
    return (matrix){OFFSET(tfcl_block_memory(e, lhs), MUL(row, depth)), {depth, 1}};
  LET(strip, tfcl_k_local(k, lhs->dtype, count * depth));
  tfcl_tile_reader r = tfcl_new_tile_reader(&e->g, lhs, m);
  int width = tfcl_block_width(k, lhs->dtype, depth);
  FOR_UNROLLED (i, 0, count, 1, TFCL_NO_UNROLL) {
    FOR_UNROLLED (next, 0, depth, width, TFCL_NO_UNROLL) {
      tfcl_expr column = MIN(next, depth - width);
      STORE(strip, INDEX(i, depth, column), tfcl_read_ahead(&r, ADD(row, i), column, width));
    }
  }
  return (matrix){strip, {depth, 1}};
}

// Adds the products to the register tile, which is that `number` of `count`.
static void add_products(tfcl_cpu_block *e, const tfcl_register_tile *tile, matrix a, matrix b,
                         int64_t depth, tfcl_expr number, int64_t count) {
  tfcl_kernel_builder *k = e->g.k;
  int64_t steps = e->loop && depth % PREFETCH_STEPS == 0 ? PREFETCH_STEPS : depth;
  FOR_UNROLLED (first, 0, depth, steps, TFCL_NO_UNROLL) {
    if (e->loop)
      tfcl_prefetch_next_iteration(e, INDEX(number, depth / steps, DIV(first, steps)),
                                   count * (depth / steps));
    tfcl_expr rows = OFFSET(a.start, MUL(first, a.strides[1]));
    tfcl_expr columns = OFFSET(b.start, MUL(first, b.strides[0]));
    tfcl_multiply_tile(k, tile, tfcl_evenly_spaced(k, rows, INT(a.strides[1]), INT(a.strides[0])),
                       tfcl_evenly_spaced(k, columns, INT(b.strides[0]), INT(tile->width)),
                       INT(steps));
  }
}

void tfcl_multiply_block(tfcl_cpu_block *e, tfcl_value x, tfcl_value dot, tfcl_expr to) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_value rhs = dot->in[1], initial = tfcl_initial_sums(x, dot);
  int64_t m = dot->shape.dims[0], n = dot->shape.dims[1], depth = rhs->shape.dims[0];
  tfcl_register_tile tile = choose_register_tile(e, dot);
  int64_t panel = (int64_t)tile.vectors * tile.width, panels = tfcl_ceil_div(n, panel);
  int64_t used = k->local_used;
  tfcl_expr packed = is_in_memory(&e->g, rhs) ? NULL : pack_panels(e, rhs, &tile);
  tfcl_tile_reader sums = initial ? tfcl_new_tile_reader(&e->g, initial, m) : (tfcl_tile_reader){0};
  tile.memory = to;
  FOR_UNROLLED (top, 0, m, tile.rows, TFCL_NO_UNROLL) {
    tfcl_expr row = MIN(top, m - tile.rows);
    IF (tfcl_is_needed(e, dot, MUL(row, n), tile.rows * n)) {
      matrix a = lhs_rows(e, dot->in[0], row, tile.rows);
      FOR_UNROLLED (left, 0, n, panel, TFCL_NO_UNROLL) {
        tfcl_expr column = MIN(left, n - panel);
        matrix b = packed ? (matrix){OFFSET(packed, MUL(left, depth)), {panel, 1}}
                          : (matrix){OFFSET(tfcl_block_memory(e, rhs), column), {n, 1}};
        tfcl_begin_tile(k, &tile, tfcl_k_number(k, TFCL_BOOL, false));
        for (int i = 0; i < tile.rows * tile.vectors && initial; i++)
          SET(tile.sums[i],
              tfcl_tile_element(&sums, ADD(row, i / tile.vectors),
                                INDEX(i % tile.vectors, tile.width, column), tile.width));
        add_products(e, &tile, a, b, depth, INDEX(DIV(top, tile.rows), panels, DIV(left, panel)),
                     tfcl_ceil_div(m, tile.rows) * panels);
        // Sums that are updated in place must not get a product twice.
        for (int r = 0, i = 0; r < tile.rows; i = ++r * tile.vectors)
          IF (r < tfcl_round_up(m, tile.rows) - m ? LESS(top, ADD(row, r + 1)) : NULL)
            for (int v = 0; v < tile.vectors; v++)
              STORE(to, INDEX(ADD(row, r), n, INDEX(v, tile.width, column)), GET(tile.sums[i + v]));
      }
    }
  }
  k->local_used = used;
}
