// multiply.c: multiplies fragments with FMAs, a matrix unit, or a portable stand-in for that unit.
#include "compiler/gpu/multiply.h"

#include "compiler/kernel/notation.h"

enum { A, B, C };

static int registers_of(const tfcl_multiplier *m, int part) {
  return tfcl_digit_range(m->tiling.layouts[part].registers);
}

tfcl_multiplier tfcl_new_multiplier(tfcl_kernel_builder *k, tfcl_dot_tiling t, tfcl_dtype dtype) {
  tfcl_multiplier m = {k, t};
  int lanes = tfcl_digit_range(t.layouts[C].items);
  tfcl_expr subgroup = DIV(tfcl_k_item(k), lanes);
  m.lane = tfcl_k_named(MOD(tfcl_k_item(k), lanes), "lane");
  m.origin = (tfcl_point){{MUL(DIV(subgroup, t.subgroups[1]), t.fragment[0]),
                           MUL(MOD(subgroup, t.subgroups[1]), t.fragment[1])}};
  for (int axis = 0; axis < 2; axis++)
    m.counts[axis] = t.tile[axis] / tfcl_fragment_spacing(&t, axis);
  m.pieces = t.unit ? 1 : registers_of(&m, A);
  int count = m.counts[0] * m.counts[1] * m.pieces;
  m.sums = TFCL_NEW(k->arena, tfcl_expr, count);
  tfcl_expr zeros = tfcl_k_splat(k, tfcl_k_number(k, dtype, 0), registers_of(&m, C) / m.pieces);
  for (int i = 0; i < count; i++) m.sums[i] = tfcl_k_variable(k, "sum", zeros);
  if (t.unit) k->paths |= 1U << t.unit->path;
  return m;
}

static tfcl_expr int32(tfcl_kernel_builder *k, int value) {
  return tfcl_k_number(k, TFCL_I32, value);
}

// A TF32 unit ignores the 13 lowest bits, which would bias every product towards zero.
tfcl_expr tfcl_round_operand(const tfcl_multiplier *m, tfcl_expr x) {
  enum { DROPPED = 1 << 13 };
  tfcl_kernel_builder *k = m->k;
  if (!m->tiling.unit || m->tiling.unit->path != TFCL_TF32_UNIT) return x;
  tfcl_expr bits = tfcl_k_bitcast(k, x, TFCL_I32);
  bits = SELECT(OP(EQ, x, x), OP(AND, OP(ADD, bits, int32(k, DROPPED / 2)), int32(k, -DROPPED)),
                int32(k, 0x7FC00000));
  return tfcl_k_bitcast(k, bits, TFCL_F32);
}

// Does what the instruction does, by exchanging the fragments through local memory.
static tfcl_expr emulate_unit(const tfcl_multiplier *m, tfcl_expr a, tfcl_expr b, tfcl_expr c) {
  tfcl_kernel_builder *k = m->k;
  const tfcl_dot_tiling *t = &m->tiling;
  int depth = t->fragment[2], lines = t->fragment[A] + t->fragment[B];
  int64_t used = k->local_used;
  tfcl_expr subgroup = DIV(tfcl_k_item(k), tfcl_subgroup_size(t->unit));
  tfcl_expr shared =
      tfcl_k_local(k, TFCL_F32, (int64_t)t->subgroups[0] * t->subgroups[1] * lines * depth);
  tfcl_expr matrices[] = {OFFSET(shared, MUL(subgroup, (int64_t)lines * depth)), NULL},
            results[TFCL_MAX_WIDTH];
  matrices[B] = OFFSET(matrices[A], (int64_t)t->fragment[A] * depth);
  for (int part = A; part <= B; part++) {
    tfcl_expr values = CONVERT(part == A ? a : b, TFCL_F32), lanes[TFCL_MAX_WIDTH];
    for (int r = 0; r < values->width; r++) lanes[r] = tfcl_k_extract(k, values, r, 1);
    tfcl_write_tile(k, &(tfcl_local_tile){matrices[part], 1, depth, 1}, &t->layouts[part], m->lane,
                    (tfcl_point){{INT(0), INT(0)}}, lanes);
  }
  BARRIER();
  for (int r = 0; r < c->width; r++) {
    tfcl_point point = tfcl_point_of(k, &t->layouts[C], m->lane, r);
    tfcl_expr row = LOAD(matrices[A], MUL(point.at[0], depth), depth);
    tfcl_expr products = OP(MUL, row, LOAD(matrices[B], MUL(point.at[1], depth), depth));
    results[r] = tfcl_k_reduce_lanes(k, TFCL_ADD, products);
  }
  BARRIER();
  k->local_used = used;
  return OP(ADD, c, tfcl_k_pack(k, results, c->width));
}

static void multiply_fragments(const tfcl_multiplier *m, tfcl_expr a, tfcl_expr b,
                               const tfcl_expr *sums) {
  tfcl_kernel_builder *k = m->k;
  for (int i = 0; i < m->pieces; i++) {
    tfcl_expr c = GET(sums[i]);
    if (!m->tiling.unit)
      c = tfcl_k_packed_fma(k, m->tiling.packed, tfcl_k_extract(k, a, i, 1), b, c);
    else if (k->target->emulate_paths)
      c = emulate_unit(m, a, b, c);
    else
      c = tfcl_k_node(k, (struct tfcl_k_node){TFCL_K_MMA, c->dtype, c->width,
                                              .callee = m->tiling.unit, TFCL_K_IN(a, b, c)});
    SET(sums[i], c);
  }
}

static tfcl_expr read_fragment(const tfcl_multiplier *m, const tfcl_local_tile *operands, int part,
                               int index, tfcl_expr depth) {
  tfcl_kernel_builder *k = m->k;
  tfcl_expr registers[TFCL_MAX_WIDTH],
      start = INDEX(index, tfcl_fragment_spacing(&m->tiling, part), m->origin.at[part]);
  tfcl_read_tile(k, &operands[part], &m->tiling.layouts[part], m->lane,
                 (tfcl_point){{start, depth}}, registers);
  return tfcl_k_pack(k, registers, registers_of(m, part));
}

void tfcl_multiply_tiles(const tfcl_multiplier *m, const tfcl_local_tile operands[2]) {
  tfcl_kernel_builder *k = m->k;
  int step = m->tiling.fragment[2], unrolled = step * m->tiling.unroll;
  tfcl_expr *b = TFCL_NEW(k->arena, tfcl_expr, m->counts[1]);
  FOR_UNROLLED (depth, 0, m->tiling.tile[2], unrolled, TFCL_NO_UNROLL) {
    for (int offset = 0; offset < unrolled; offset += step) {
      const tfcl_expr *sums = m->sums;
      for (int j = 0; j < m->counts[1]; j++)
        b[j] = read_fragment(m, operands, B, j, ADD(depth, offset));
      for (int i = 0; i < m->counts[0]; i++) {
        tfcl_expr a = read_fragment(m, operands, A, i, ADD(depth, offset));
        for (int j = 0; j < m->counts[1]; j++, sums += m->pieces)
          multiply_fragments(m, a, b[j], sums);
      }
    }
  }
}

void tfcl_write_sums(const tfcl_multiplier *m, const tfcl_local_tile *tile, int first, int count) {
  tfcl_kernel_builder *k = m->k;
  for (int j = 0; j < count; j++) {
    tfcl_expr registers[TFCL_MAX_WIDTH], *next = registers;
    for (int i = 0; i < m->pieces; i++) {
      tfcl_expr piece = GET(m->sums[(first + j) * m->pieces + i]);
      for (int lane = 0; lane < piece->width; lane++) *next++ = tfcl_k_extract(k, piece, lane, 1);
    }
    tfcl_point origin = {
        {m->origin.at[0], INDEX(j, tfcl_fragment_spacing(&m->tiling, 1), m->origin.at[1])}};
    tfcl_write_tile(k, tile, &m->tiling.layouts[C], m->lane, origin, registers);
  }
}
