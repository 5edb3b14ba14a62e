// tridiagonal.c: products and solves with tridiagonal matrices. A solve is Gaussian elimination and
// back substitution, as two recurrences with a lane for each right-hand side of each system.
#include "ops/lib/formula.h"
#include "ops/linalg/recurrence.h"
#include "ops/linalg/stacks.h"

// Moves the rows up by `by`, or down if that is negative, and fills with zeros.
static tfcl_value shift_rows(tfcl_builder *b, tfcl_value x, int64_t by) {
  return tfcl_pad(b, x, tfcl_number(b, x, 0), x->shape, (tfcl_pad_attrs){.low = {0, -by}});
}

// Sets one row to zero.
static tfcl_value clear_row(tfcl_builder *b, tfcl_value x, int64_t row) {
  tfcl_value rows = tfcl_iota(b, tfcl_index_type(x->shape.dims[1]), x->shape, 1);
  return tfcl_where_else(b, tfcl_ne(b, rows, tfcl_integer(b, rows->dtype, row)), x, 0);
}

static void require_diagonal(tfcl_builder *b, const char *name, const tfcl_shape *shape,
                             const tfcl_shape *rhs) {
  int rank = (int)rhs->rank;
  tfcl_require(b, rank >= 2, "Input must have rank >= 2, but got %d", rank);
  if (!tfcl_require(b, shape->rank == rank, "%s must have same rank as rhs, but got %d and %d",
                    name, (int)shape->rank, rank))
    return;
  const int64_t *own = shape->dims, *sizes = rhs->dims;
  for (int d = 0; d < rank - 2; d++)
    tfcl_require(b, own[d] == sizes[d],
                 "%s must have same outer dimensions as rhs, but for index %d, got %" PRId64
                 " and %" PRId64,
                 name, d, own[d], sizes[d]);
  tfcl_require(b, own[rank - 2] == 1, "%s's second-to-last dimension must be 1, but got %" PRId64,
               name, own[rank - 2]);
  tfcl_require(
      b, own[rank - 1] == sizes[rank - 2],
      "%s's last dimension size must be rhs's second-to-last dimension size, but got %" PRId64
      " and %" PRId64,
      name, own[rank - 1], sizes[rank - 2]);
}

static tfcl_value tridiagonal_matmul(tfcl_builder *b, const tfcl_args *args) {
  static const char *const names[] = {"superdiag", "maindiag", "subdiag"};
  tfcl_complex rhs = tfcl_complex_input(args, 3);
  for (int k = 0; k < 3; k++) require_diagonal(b, names[k], &args->in[k]->shape, &rhs.re->shape);
  if (b->error || !tfcl_size(rhs.re)) return tfcl_complex_output(args, 0, rhs);
  tfcl_complex x = tfcl_as_stack(b, rhs), terms[3];
  tfcl_shape columns = tfcl_with_size(x.re->shape, 2, 1);
  for (int k = 0; k < 3; k++) {
    tfcl_complex diagonal = tfcl_complex_input(args, k);
    diagonal = TFCL_MAP_PARTS(tfcl_reshape, b, diagonal, columns);
    terms[k] = tfcl_complex_mul(b, diagonal, TFCL_MAP_PARTS(shift_rows, b, x, 1 - k));
  }
  x = tfcl_complex_add(b, terms[1], TFCL_MAP_PARTS(clear_row, b, terms[2], 0));
  x = tfcl_complex_add(b, x, TFCL_MAP_PARTS(clear_row, b, terms[0], columns.dims[1] - 1));
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(tfcl_reshape, b, x, rhs.re->shape));
}

// An equation has the coefficients of three unknowns, from the one that is being eliminated on, and
// its right-hand side. The current equation has no third, and for scaled pivoting its norm instead.
enum { FIRST, SECOND, RHS, THIRD, NORM = THIRD };

typedef enum { NO_PIVOTING, PARTIAL_PIVOTING, SCALED_PIVOTING } pivoting;

static tfcl_value is_zero(tfcl_builder *b, tfcl_complex z) {
  return tfcl_complex_eq(b, z, tfcl_complex_number(b, z, 0));
}

static tfcl_value norm_of(tfcl_builder *b, const tfcl_pairs *equation) {
  tfcl_value norm = tfcl_complex_abs(b, equation->at[FIRST]);
  for (int k = SECOND; k < equation->count; k++)
    if (k != RHS) norm = tfcl_add(b, norm, tfcl_complex_abs(b, equation->at[k]));
  return norm;
}

// Whether the next equation has the better pivot.
static tfcl_value exchanges(tfcl_builder *b, pivoting kind, const tfcl_pairs *current,
                            const tfcl_pairs *next) {
  if (kind == NO_PIVOTING) return tfcl_integer(b, TFCL_BOOL, false);
  tfcl_value own = tfcl_complex_abs(b, current->at[FIRST]),
             other = tfcl_complex_abs(b, next->at[FIRST]);
  if (kind == PARTIAL_PIVOTING) return tfcl_lt(b, own, other);
  tfcl_value zero = tfcl_number(b, own, 0);
  own = tfcl_where_else(b, tfcl_ne(b, own, zero), tfcl_div(b, own, current->at[NORM].re), 0);
  return tfcl_lt(b, own, tfcl_div(b, other, norm_of(b, next)));
}

// The next equation where `takes_next` holds, and elsewhere the current one.
static tfcl_pairs choose(tfcl_builder *b, tfcl_value takes_next, const tfcl_pairs *current,
                         tfcl_pairs next) {
  for (int k = 0; k < next.count; k++) {
    tfcl_complex own = k == THIRD ? tfcl_complex_number(b, next.at[k], 0) : current->at[k];
    next.at[k] = tfcl_complex_select(b, takes_next, next.at[k], own);
  }
  return next;
}

static tfcl_complex less_product(tfcl_builder *b, tfcl_complex z, tfcl_complex x, tfcl_complex y) {
  return tfcl_complex_sub(b, z, tfcl_complex_mul(b, x, y));
}

// One of the two equations becomes a row of U. Returns the other, without its first unknown.
static tfcl_pairs eliminate(tfcl_builder *b, pivoting kind, const tfcl_pairs *current,
                            const tfcl_pairs *next) {
  tfcl_value exchanged = exchanges(b, kind, current, next);
  tfcl_pairs pivot = choose(b, exchanged, current, *next);
  tfcl_pairs other = choose(b, tfcl_not(b, exchanged), current, *next), rest = {current->count};
  tfcl_complex factor = tfcl_complex_div(b, other.at[FIRST], pivot.at[FIRST]);
  if (kind == SCALED_PIVOTING) {
    factor = tfcl_complex_select(b, is_zero(b, next->at[FIRST]), next->at[FIRST], factor);
    rest.at[NORM].re = tfcl_select(b, exchanged, current->at[NORM].re, norm_of(b, next));
  }
  rest.at[FIRST] = less_product(b, other.at[SECOND], factor, pivot.at[SECOND]);
  rest.at[SECOND] = less_product(b, other.at[THIRD], factor, pivot.at[THIRD]);
  rest.at[RHS] = less_product(b, other.at[RHS], factor, pivot.at[RHS]);
  return rest;
}

static tfcl_pairs eliminate_in_order(tfcl_builder *b, const tfcl_pairs *current,
                                     const tfcl_pairs *next) {
  return eliminate(b, NO_PIVOTING, current, next);
}

static tfcl_pairs eliminate_by_size(tfcl_builder *b, const tfcl_pairs *current,
                                    const tfcl_pairs *next) {
  return eliminate(b, PARTIAL_PIVOTING, current, next);
}

static tfcl_pairs eliminate_by_scale(tfcl_builder *b, const tfcl_pairs *current,
                                     const tfcl_pairs *next) {
  return eliminate(b, SCALED_PIVOTING, current, next);
}

// The rows of U, with their right-hand sides. The first equation has nothing below the diagonal.
static tfcl_pairs upper_rows(tfcl_builder *b, pivoting kind, tfcl_complex below, tfcl_complex on,
                             tfcl_complex above, tfcl_complex rhs) {
  static tfcl_step_fn *const steps[] = {eliminate_in_order, eliminate_by_size, eliminate_by_scale};
  tfcl_pairs first = {3, {on, above, rhs}};
  tfcl_pairs next = {4, {[FIRST] = below, [SECOND] = on, [THIRD] = above, [RHS] = rhs}};
  for (int k = 0; k < first.count; k++)
    first.at[k] = TFCL_MAP_PARTS(tfcl_slice, b, first.at[k], 1, 0, 1);
  for (int k = 0; k < next.count; k++) next.at[k] = TFCL_MAP_PARTS(shift_rows, b, next.at[k], 1);
  if (kind == SCALED_PIVOTING) first.at[NORM].re = norm_of(b, &first), first.count++;
  tfcl_pairs current = tfcl_run_recurrence(b, first, &next, steps[kind]);
  return choose(b, exchanges(b, kind, &current, &next), &current, next);
}

// The state of back substitution: the last two unknowns, and perhaps the size of a perturbation.
enum { LAST, SECOND_LAST, PERTURBATION };

// Moves a pivot away from zero if dividing `x` by it would overflow.
static tfcl_complex perturbed(tfcl_builder *b, tfcl_complex pivot, tfcl_complex x,
                              tfcl_value amount) {
  double tiny = tfcl_smallest_normal(amount);
  tfcl_value least =
      tfcl_scaled(b, tfcl_max(b, tfcl_complex_abs(b, x), tfcl_number(b, amount, 1)), tiny);
  tfcl_value is_small = tfcl_lt(b, tfcl_complex_abs(b, pivot), least);
  amount = tfcl_copy_sign(b, tfcl_max(b, amount, least), pivot.re);
  pivot.re = tfcl_select(b, is_small, tfcl_add(b, pivot.re, amount), pivot.re);
  return pivot;
}

static tfcl_pairs substitute(tfcl_builder *b, const tfcl_pairs *known, const tfcl_pairs *row) {
  tfcl_complex x = less_product(b, row->at[RHS], row->at[SECOND], known->at[LAST]);
  x = less_product(b, x, row->at[THIRD], known->at[SECOND_LAST]);
  tfcl_complex pivot = row->at[FIRST];
  if (known->count > PERTURBATION) pivot = perturbed(b, pivot, x, known->at[PERTURBATION].re);
  tfcl_pairs next = *known;
  next.at[SECOND_LAST] = known->at[LAST], next.at[LAST] = tfcl_complex_div(b, x, pivot);
  return next;
}

// A perturbation is a rounding error of the largest entry of U.
static tfcl_complex back_substitute(tfcl_builder *b, tfcl_pairs u, bool perturbs) {
  tfcl_value zeros = tfcl_zeros(b, u.at->re->dtype, tfcl_with_size(u.at->re->shape, 1, 1));
  tfcl_complex none = {zeros, u.at->im ? zeros : NULL};
  tfcl_value largest =
      tfcl_max(b, tfcl_complex_abs(b, u.at[FIRST]), tfcl_complex_abs(b, u.at[SECOND]));
  largest =
      tfcl_reduce_keep(b, TFCL_MAX, tfcl_max(b, largest, tfcl_complex_abs(b, u.at[THIRD])), 2);
  tfcl_value amount = tfcl_scaled(b, largest, tfcl_epsilon_of(largest));
  for (int k = 0; k < u.count; k++) u.at[k] = TFCL_MAP_PARTS(tfcl_reverse, b, u.at[k], 2);
  tfcl_pairs known = {PERTURBATION + perturbs, {none, none, {amount}}};
  known = tfcl_run_recurrence(b, known, &u, substitute);
  tfcl_complex x = substitute(b, &known, &u).at[LAST];
  return TFCL_MAP_PARTS(tfcl_reverse, b, x, 2);
}

// From what broadcasts to [batch, n, columns], to [1, n, lanes]; and back.
static tfcl_value to_lanes(tfcl_builder *b, tfcl_value x, const tfcl_shape *shape) {
  x = tfcl_move_axis(b, tfcl_broadcast(b, x, *shape), 0, 1);
  return tfcl_reshape(b, x, TFCL_SHAPE(1, shape->dims[1], shape->dims[0] * shape->dims[2]));
}

static tfcl_value from_lanes(tfcl_builder *b, tfcl_value x, const tfcl_shape *shape) {
  x = tfcl_reshape(b, x, TFCL_SHAPE(shape->dims[1], shape->dims[0], shape->dims[2]));
  return tfcl_move_axis(b, x, 0, 1);
}

static tfcl_complex solve(tfcl_builder *b, pivoting kind, tfcl_complex diagonals,
                          tfcl_complex rhs) {
  const tfcl_shape *shape = &rhs.re->shape;
  tfcl_complex columns = TFCL_MAP_PARTS(tfcl_move_axis, b, diagonals, 1, 2), lines[3];
  for (int k = 0; k < 3; k++) {
    lines[k] = TFCL_MAP_PARTS(tfcl_slice, b, columns, 2, k, 1);
    lines[k] = TFCL_MAP_PARTS(to_lanes, b, lines[k], shape);
  }
  tfcl_complex above = TFCL_MAP_PARTS(clear_row, b, lines[0], shape->dims[1] - 1);
  tfcl_pairs u =
      upper_rows(b, kind, lines[2], lines[1], above, TFCL_MAP_PARTS(to_lanes, b, rhs, shape));
  if (b->error) return rhs;
  tfcl_complex x = back_substitute(b, u, kind == SCALED_PIVOTING);
  if (kind != SCALED_PIVOTING) {
    tfcl_value is_singular = tfcl_reduce_keep(b, TFCL_OR, is_zero(b, u.at[FIRST]), 2);
    x = tfcl_complex_select(b, is_singular, tfcl_complex_number(b, x, tfcl_failure_fill(x)), x);
  }
  return TFCL_MAP_PARTS(from_lanes, b, x, shape);
}

static tfcl_value tridiagonal_solve(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex diagonals = tfcl_complex_input(args, 0), rhs = tfcl_complex_input(args, 1);
  bool pivots = tfcl_int_attr(args, "partial_pivoting"),
       perturbs = tfcl_int_attr(args, "perturb_singular");
  tfcl_require(b, pivots || !perturbs, "perturb_singular requires also setting partial_pivoting");
  if (!tfcl_require_same_batch(b, diagonals.re, rhs.re)) return rhs.re;
  tfcl_shape shape = rhs.re->shape;
  diagonals = tfcl_as_stack(b, diagonals), rhs = tfcl_as_stack(b, rhs);
  const int64_t *sizes = diagonals.re->shape.dims;
  tfcl_require(b, sizes[1] == 3, "expected the diagonals as a matrix with 3 rows, got %" PRId64,
               sizes[1]);
  tfcl_require(b, sizes[2] == rhs.re->shape.dims[1],
               "expected the same number of left-hand sides and right-hand sides, got %" PRId64
               " and %" PRId64,
               sizes[2], rhs.re->shape.dims[1]);
  if (!b->error && tfcl_size(rhs.re))
    rhs = solve(b,
                perturbs ? SCALED_PIVOTING
                : pivots ? PARTIAL_PIVOTING
                         : NO_PIVOTING,
                diagonals, rhs);
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(tfcl_reshape, b, rhs, shape));
}

const tfcl_op_def tfcl_tridiagonal_ops[] = {
    {"TridiagonalMatMul", tridiagonal_matmul, TFCL_INEXACT},
    {"TridiagonalSolve", tridiagonal_solve, TFCL_INEXACT, .host_types = TFCL_INEXACT},
    {0},
};
