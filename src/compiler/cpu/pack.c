// pack.c: an lhs is packed by rows or by columns, as it lies in memory, and an rhs into panels.
#include "compiler/cpu/pack.h"

// The operand's value. It also prefetches what will be read a few iterations of `outer` later.
static tfcl_expr read_operand(tfcl_emitter *e, const tfcl_iteration *at, int side,
                              tfcl_loop_kind outer) {
  int operand = tfcl_dot_operand(e->nest, side);
  int ahead = outer == TFCL_LOOP_N ? at->width : outer == TFCL_LOOP_REDUCE ? 8 : 2;
  tfcl_ints loads = tfcl_loads_of(e->nest, operand);
  if (at->width > 1) tfcl_prefetch_loads(e, *at, &loads, tfcl_innermost(e->nest, outer), ahead);
  return tfcl_evaluate(e, at, operand);
}

static void pack_rows(const tfcl_cpu_dot *d, int side, tfcl_range outer, tfcl_range inner,
                      tfcl_expr to, int64_t stride) {
  tfcl_kernel_builder *k = d->e->k;
  tfcl_iteration at = d->at;
  SWEEP_BLOCK (d->e, at, outer, inner, d->config.width)
    tfcl_store_lanes(k, &at, to, INDEX(outer.offset, stride, inner.offset),
                     read_operand(d->e, &at, side, outer.kind));
}

void tfcl_pack_lhs(const tfcl_cpu_dot *d) {
  if (d->config.lhs == TFCL_TRANSPOSED) pack_rows(d, 0, d->k, d->m, d->lhs, d->config.strip);
  if (d->config.lhs == TFCL_PACKED) pack_rows(d, 0, d->m, d->k, d->lhs, d->config.capacity.k);
}

// Where the element of the rhs at these offsets in the block is packed.
static tfcl_expr panel_index(const tfcl_cpu_dot *d, tfcl_expr row, tfcl_expr column) {
  tfcl_kernel_builder *k = d->e->k;
  int64_t panel = tfcl_panel_width(&d->config);
  return INDEX(INDEX(DIV(column, panel), d->config.capacity.k, row), panel, MOD(column, panel));
}

// A vector must not straddle two panels.
static void pack_panels(const tfcl_cpu_dot *d) {
  tfcl_kernel_builder *k = d->e->k;
  const tfcl_nest *nest = d->e->nest;
  int inner = tfcl_innermost(nest, TFCL_LOOP_N);
  int width = d->config.width;
  if (tfcl_next_outer(nest, inner) >= 0)
    width = nest->static_shapes ? (int)tfcl_gcd(width, nest->loops[inner].extent) : 1;
  tfcl_iteration at = d->at;
  tfcl_range rows = d->k, columns = d->n;
  SWEEP_BLOCK (d->e, at, rows, columns, width)
    tfcl_store_lanes(k, &at, d->rhs, panel_index(d, rows.offset, columns.offset),
                     read_operand(d->e, &at, 1, rows.kind));
}

// Interleaves the lanes of `a` and `b`, from the first or the second half of each part. The
// variable keeps this one shuffle, which a compiler makes one instruction of.
static tfcl_expr interleave(tfcl_kernel_builder *k, tfcl_expr a, tfcl_expr b, int half, int part) {
  tfcl_expr lanes[TFCL_MAX_WIDTH], *end = lanes;
  for (int lane = 0; lane < a->width; lane++)
    if (lane % part * 2 / part == half)
      *end++ = tfcl_k_extract(k, a, lane, 1), *end++ = tfcl_k_extract(k, b, lane, 1);
  VARIABLE(mixed, tfcl_k_pack(k, lanes, a->width));
  return GET(mixed);
}

// Shuffles are slow beyond a part of 16 bytes, so the loads put whole parts in place. Interleaving
// pairs of vectors log2(part) times does the rest.
static void transpose_square(const tfcl_cpu_dot *d, tfcl_expr to) {
  tfcl_kernel_builder *k = d->e->k;
  int width = d->config.width, part = 16 / tfcl_dtype_size(to->dtype);
  FOR_UNROLLED (column, 0, width, part, TFCL_FULL_UNROLL) {
    tfcl_expr lines[2][4], parts[4];
    for (int i = 0; i < part; i++) {
      for (int p = 0; p < width / part; p++)
        parts[p] = LOAD(d->square, INDEX(p * part + i, width, column), part);
      VARIABLE(line, tfcl_k_pack(k, parts, width / part));
      lines[0][i] = GET(line);
    }
    int round = 0;
    for (; 1 << round < part; round++)
      for (int i = 0; i < part; i++)
        lines[~round & 1][i] =
            interleave(k, lines[round & 1][i / 2], lines[round & 1][(i + part) / 2], i % 2, part);
    for (int i = 0; i < part; i++)
      STORE(to, MUL(ADD(column, i), tfcl_panel_width(&d->config)), lines[round & 1][i]);
  }
}

// For an rhs that is contiguous along K: copies each square as it is, and transposes the copy.
static void pack_transposed(const tfcl_cpu_dot *d) {
  tfcl_kernel_builder *k = d->e->k;
  int width = d->config.width;
  FOR (left, d->n.from, d->n.to, width) {
    FOR (top, d->k.from, d->k.to, width) {
      pack_rows(d, 1, (tfcl_range){TFCL_LOOP_N, left, END(left, width, d->n.to)},
                (tfcl_range){TFCL_LOOP_REDUCE, top, END(top, width, d->k.to),
                             .granule = tfcl_gcd(width, d->k.granule)},
                d->square, width);
      transpose_square(d,
                       OFFSET(d->rhs, panel_index(d, SUB(top, d->k.from), SUB(left, d->n.from))));
    }
  }
}

void tfcl_pack_rhs(const tfcl_cpu_dot *d) {
  if (d->config.rhs == TFCL_PACKED) pack_panels(d);
  if (d->config.rhs == TFCL_TRANSPOSED) pack_transposed(d);
}
