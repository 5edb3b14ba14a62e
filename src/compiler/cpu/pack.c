// pack.c: an lhs is packed by rows or by columns, as it lies in memory, and an rhs into panels.
#include "compiler/cpu/pack.h"

#include "compiler/cpu/transpose.h"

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
      tfcl_expr corner = panel_index(d, SUB(top, d->k.from), SUB(left, d->n.from));
      tfcl_transpose_square(k, width, d->square, width, OFFSET(d->rhs, corner),
                            tfcl_panel_width(&d->config));
    }
  }
}

void tfcl_pack_rhs(const tfcl_cpu_dot *d) {
  if (d->config.rhs == TFCL_PACKED) pack_panels(d);
  if (d->config.rhs == TFCL_TRANSPOSED) pack_transposed(d);
}
