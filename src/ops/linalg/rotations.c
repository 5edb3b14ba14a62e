// rotations.c: Jacobi's method for Hermitian matrices, and Kogbetliantz's for others. Each *round*
// pairs up the indices, and diagonalizes the 2 x 2 submatrix of every pair at once.
#include "ops/linalg/rotations.h"

#include "ir/block.h"

enum { ROWS = 1, COLUMNS = 2 };  // The axes of a stack.

tfcl_carried_factored tfcl_carry_factored(tfcl_builder *b, tfcl_loop *loop, tfcl_factored initial) {
  tfcl_carried_factored c = {.a = tfcl_carry_pair(b, loop, initial.a)};
  if (initial.u.re) c.u = tfcl_carry_pair(b, loop, initial.u);
  if (initial.v.re) c.v = tfcl_carry_pair(b, loop, initial.v);
  c.current = (tfcl_factored){c.a.current, c.u.current, c.v.current, initial.hermitian};
  return c;
}

void tfcl_set_next_factored(tfcl_builder *b, tfcl_loop *loop, const tfcl_carried_factored *carried,
                            tfcl_factored next) {
  tfcl_set_next_pair(b, loop, carried->a, next.a);
  if (next.u.re) tfcl_set_next_pair(b, loop, carried->u, next.u);
  if (next.v.re) tfcl_set_next_pair(b, loop, carried->v, next.v);
}

tfcl_factored tfcl_final_factored(const tfcl_loop *loop, const tfcl_carried_factored *carried) {
  tfcl_factored s = carried->current;
  s.a = tfcl_final_pair(loop, carried->a);
  if (s.u.re) s.u = tfcl_final_pair(loop, carried->u);
  if (s.v.re) s.v = tfcl_final_pair(loop, carried->v);
  return s;
}

tfcl_complex tfcl_complement(tfcl_builder *b, tfcl_complex z) {
  return z.re ? tfcl_complex_sub(b, tfcl_scalar_matrices(b, z, z.re->shape, 1), z) : z;
}

// Compares an element with the two diagonal ones in its row and its column, so that the small
// eigenvalues of a graded matrix are accurate too. The floor keeps squares from underflowing.
static tfcl_value is_significant(tfcl_builder *b, tfcl_complex off, tfcl_complex first,
                                 tfcl_complex second) {
  double epsilon = tfcl_epsilon_of(off.re);
  tfcl_value level = tfcl_larger_part(b, first);
  level = tfcl_plus(b, tfcl_mul(b, level, tfcl_larger_part(b, second)), epsilon * epsilon);
  return tfcl_lt(b, tfcl_scaled(b, level, epsilon * epsilon), tfcl_abs_squared(b, off));
}

// Spreads [count, size] along an axis of a stack of `shape`.
static tfcl_complex along(tfcl_builder *b, tfcl_complex z, tfcl_shape shape, int axis) {
  tfcl_view_attrs view = {{0, -1, -1}, {1, 1, 1}};
  view.axis[axis] = 1;
  return TFCL_MAP_PARTS(tfcl_view, b, z, shape, view);
}

tfcl_value tfcl_needs_rotation(tfcl_builder *b, tfcl_complex a) {
  tfcl_complex diagonal = TFCL_MAP_PARTS(tfcl_diagonal_of, b, a, 1),
               of_row = along(b, diagonal, a.re->shape, ROWS);
  tfcl_value significant = is_significant(b, a, of_row, along(b, diagonal, a.re->shape, COLUMNS));
  return tfcl_and(b, significant, tfcl_ne(b, tfcl_row_numbers(b, a), tfcl_column_numbers(b, a)));
}

// A 2 x 2 matrix for each index of each matrix. Both indices of a pair have the same one.
typedef struct {
  tfcl_complex at[2][2];
} plane;

static plane plane_product(tfcl_builder *b, const plane *x, const plane *y) {
  plane product;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++) {
      tfcl_complex first = tfcl_complex_mul(b, x->at[i][0], y->at[0][j]);
      product.at[i][j] = tfcl_complex_add(b, first, tfcl_complex_mul(b, x->at[i][1], y->at[1][j]));
    }
  return product;
}

static plane plane_adjoint(tfcl_builder *b, const plane *x) {
  plane adjoint;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++) adjoint.at[i][j] = tfcl_conj(b, x->at[j][i]);
  return adjoint;
}

// The submatrices of the indices `low` and `high`.
static plane submatrices(tfcl_builder *b, tfcl_complex a, tfcl_value low, tfcl_value high) {
  int64_t count = tfcl_count_of(a), size = tfcl_rows_of(a);
  a = TFCL_MAP_PARTS(tfcl_reshape, b, a, TFCL_SHAPE(count, size * size));
  plane m;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++) {
      tfcl_value at = tfcl_add(b, tfcl_scaled(b, i ? high : low, (double)size), j ? high : low);
      m.at[i][j] = TFCL_MAP_PARTS(tfcl_gather, b, a, at, 1);
    }
  return m;
}

// The unitary W for which W^H M is Hermitian. It is a multiple of M plus its conjugated cofactors,
// if those are given the phase of the determinant. It is I if M is diagonal already.
static plane polar_factor(tfcl_builder *b, const plane *m, tfcl_value paired) {
  tfcl_complex first = m->at[0][0], second = m->at[1][1];
  tfcl_value turns = is_significant(b, m->at[0][1], first, second);
  turns = tfcl_and(b, paired, tfcl_or(b, turns, is_significant(b, m->at[1][0], first, second)));
  tfcl_complex det = tfcl_complex_mul(b, first, second);
  det = tfcl_complex_sub(b, det, tfcl_complex_mul(b, m->at[0][1], m->at[1][0]));
  tfcl_value regular = tfcl_not(b, tfcl_complex_eq(b, det, tfcl_complex_number(b, det, 0)));
  tfcl_complex phase = tfcl_pair_or(b, tfcl_and(b, turns, regular), tfcl_complex_sign(b, det), 1);
  tfcl_complex p = tfcl_complex_add(b, first, tfcl_complex_mul(b, phase, tfcl_conj(b, second)));
  tfcl_complex q =
      tfcl_complex_sub(b, m->at[1][0], tfcl_complex_mul(b, phase, tfcl_conj(b, m->at[0][1])));
  tfcl_value norm = tfcl_abs_squared(b, p);
  norm = tfcl_sqrt(b, tfcl_add(b, norm, tfcl_abs_squared(b, q)));
  p = tfcl_pair_or(b, turns, TFCL_MAP_PARTS(tfcl_div, b, p, norm), 1);
  q = tfcl_pair_or(b, turns, TFCL_MAP_PARTS(tfcl_div, b, q, norm), 0);
  tfcl_complex corner = tfcl_complex_neg(b, tfcl_complex_mul(b, phase, tfcl_conj(b, q)));
  return (plane){{{p, corner}, {q, tfcl_complex_mul(b, phase, tfcl_conj(b, p))}}};
}

// The rotation J, by at most 45 degrees, for which J^H H J is diagonal.
static plane jacobi_rotation(tfcl_builder *b, const plane *h, tfcl_value paired) {
  tfcl_complex off = tfcl_complex_add(b, h->at[0][1], tfcl_conj(b, h->at[1][0]));
  off = TFCL_MAP_PARTS(tfcl_scaled, b, off, 0.5);
  tfcl_value turns = tfcl_and(b, paired, is_significant(b, off, h->at[0][0], h->at[1][1]));
  tfcl_value gap = tfcl_scaled(b, tfcl_sub(b, h->at[1][1].re, h->at[0][0].re), 0.5);
  tfcl_value radius = tfcl_square(b, gap);
  radius = tfcl_sqrt(b, tfcl_add(b, radius, tfcl_abs_squared(b, off)));
  tfcl_value divisor = tfcl_add(b, gap, tfcl_copy_sign(b, radius, gap));
  tfcl_complex tangent = tfcl_pair_or(b, turns, TFCL_MAP_PARTS(tfcl_div, b, off, divisor), 0);
  tfcl_value cosine =
      tfcl_reciprocal(b, tfcl_sqrt(b, tfcl_plus(b, tfcl_abs_squared(b, tangent), 1)));
  tfcl_complex sine = TFCL_MAP_PARTS(tfcl_mul, b, tangent, cosine);
  return (plane){{{{cosine}, sine}, {tfcl_complex_neg(b, tfcl_conj(b, sine)), {cosine}}}};
}

// Each index's column of a unitary matrix: its own element less 1, and its partner's. A cosine near
// 1 rounds with a bias, which thousands of rotations would add up. That difference does not.
typedef struct {
  tfcl_complex excess, other;
} rotation;

static rotation rotation_of(tfcl_builder *b, const plane *w, tfcl_value is_low) {
  tfcl_complex own = tfcl_complex_select(b, is_low, w->at[0][0], w->at[1][1]);
  tfcl_complex other = tfcl_complex_select(b, is_low, w->at[1][0], w->at[0][1]);
  tfcl_value rest = tfcl_abs_squared(b, other);
  if (own.im) rest = tfcl_add(b, rest, tfcl_square(b, own.im));
  tfcl_value is_near = tfcl_lt(b, tfcl_number(b, rest, 0.5), own.re);
  tfcl_value near = tfcl_div(b, tfcl_neg(b, rest), tfcl_plus(b, own.re, 1));
  own.re = tfcl_select(b, is_near, near, tfcl_plus(b, own.re, -1));
  own = TFCL_MAP_PARTS(tfcl_barrier, b, own, 1);
  return (rotation){own, TFCL_MAP_PARTS(tfcl_barrier, b, other, 1)};
}

// Z W - Z for the columns, or W^H Z - Z for the rows.
static tfcl_complex change_of(tfcl_builder *b, tfcl_complex z, int axis, rotation w,
                              tfcl_value partner) {
  if (axis == ROWS) w.excess = tfcl_conj(b, w.excess), w.other = tfcl_conj(b, w.other);
  tfcl_shape shape = z.re->shape;
  partner = along(b, tfcl_as_complex(partner), shape, axis).re;
  tfcl_complex change = TFCL_MAP_PARTS(tfcl_gather, b, z, partner, axis);
  change = tfcl_complex_mul(b, change, along(b, w.other, shape, axis));
  return tfcl_complex_add(b, change, tfcl_complex_mul(b, z, along(b, w.excess, shape, axis)));
}

// Pairs the indices whose sum is `round`, modulo `size`. This modulus ordering converges as the
// serial ordering by rows does. An index that is its own partner rests. A is `s.a` + `base`.
static tfcl_factored run_round(tfcl_builder *b, tfcl_factored s, tfcl_complex base,
                               tfcl_value round, tfcl_value size) {
  tfcl_value index = tfcl_iota(b, TFCL_I32, TFCL_SHAPE(tfcl_count_of(s.a), tfcl_rows_of(s.a)), 1);
  tfcl_value partner = tfcl_sub(b, round, index);
  partner = tfcl_select(b, tfcl_lt(b, round, index), tfcl_add(b, partner, size), partner);
  partner = tfcl_select(b, tfcl_lt(b, index, size), partner, index);
  tfcl_value paired = tfcl_ne(b, index, partner), is_low = tfcl_lt(b, index, partner);
  tfcl_value low = tfcl_min(b, index, partner);
  tfcl_complex whole = tfcl_complex_add(b, s.a, base);
  plane m = submatrices(b, whole, low, tfcl_max(b, index, partner)), left, right;
  if (s.hermitian) {
    left = right = jacobi_rotation(b, &m, paired);
  } else {
    plane polar = polar_factor(b, &m, paired), adjoint = plane_adjoint(b, &polar);
    m = plane_product(b, &adjoint, &m);
    right = jacobi_rotation(b, &m, paired);
    left = plane_product(b, &polar, &right);
  }
  rotation l = rotation_of(b, &left, is_low), r = rotation_of(b, &right, is_low);
  tfcl_complex a = tfcl_complex_add(b, s.a, change_of(b, whole, ROWS, l, partner));
  a = tfcl_complex_add(b, a, change_of(b, tfcl_complex_add(b, a, base), COLUMNS, r, partner));
  // What a rotation leaves of the elements that it clears is rounding error.
  tfcl_value column = tfcl_column_numbers(b, a);
  tfcl_value stays = tfcl_ne(b, along(b, tfcl_as_complex(partner), a.re->shape, ROWS).re, column);
  s.a = tfcl_pair_or(b, tfcl_or(b, stays, tfcl_eq(b, tfcl_row_numbers(b, a), column)), a, 0);
  if (s.u.re)
    s.u = tfcl_complex_sub(b, s.u, change_of(b, tfcl_complement(b, s.u), COLUMNS, l, partner));
  if (s.v.re)
    s.v = tfcl_complex_sub(b, s.v, change_of(b, tfcl_complement(b, s.v), COLUMNS, r, partner));
  return s;
}

tfcl_factored tfcl_sweep_tile(tfcl_builder *b, tfcl_factored s, tfcl_value size) {
  tfcl_value round, needs = tfcl_needs_rotation(b, s.a);
  needs = tfcl_reduce(b, TFCL_MAX, tfcl_convert(b, needs, TFCL_I32), tfcl_all_axes(needs));
  // As in Rutishauser's code, the sweep adds up the diagonal's changes, and rounds it only once.
  tfcl_value is_off = tfcl_ne(b, tfcl_row_numbers(b, s.a), tfcl_column_numbers(b, s.a));
  tfcl_complex base = TFCL_MAP_PARTS(tfcl_diagonal_of, b, s.a, 1);
  base = TFCL_MAP_PARTS(tfcl_barrier, b, base, 1);
  base = tfcl_pair_or(b, tfcl_not(b, is_off), along(b, base, s.a.re->shape, ROWS), 0);
  s.a = tfcl_pair_or(b, is_off, s.a, 0);
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_mul(b, needs, size), &round);
  tfcl_carried_factored carried = tfcl_carry_factored(b, &loop, s);
  tfcl_set_next_factored(b, &loop, &carried, run_round(b, carried.current, base, round, size));
  tfcl_end_tile_loop(b, &loop);
  s = tfcl_final_factored(&loop, &carried);
  s.a = tfcl_complex_add(b, s.a, base);
  return s;
}
