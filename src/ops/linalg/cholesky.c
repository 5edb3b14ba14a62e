// cholesky.c: Cholesky's factorization. It computes U = L^H, whose panels are contiguous. Each is a
// diagonal block that is factored, and the blocks to its right, which are solved for with it.
#include <math.h>

#include "ops/lib/formula.h"
#include "ops/linalg/panels.h"
#include "ops/linalg/solvers.h"

typedef struct {
  tfcl_complex a;
  bool lower;      // Which triangle of `a` is read.
  double failure;  // What fills the triangle of a matrix that is not positive definite.
  tfcl_matrix_tiling tiling;
} factorization;

// Factors the first `count` rows of a strip whose diagonal begins at column `first`. What lies
// below the diagonal reaches nothing above it. A pivot that is not positive leaves a zero there.
static tfcl_complex factor_strip(tfcl_builder *b, tfcl_complex strip, tfcl_value first,
                                 tfcl_value count) {
  tfcl_elimination e = tfcl_begin_elimination(b, strip, count, 1, true);
  tfcl_value diagonal = tfcl_add(b, first, e.first), zero = tfcl_number(b, strip.re, 0);
  tfcl_value root = tfcl_sqrt(b, tfcl_max(b, tfcl_slice_at(b, e.strip.re, 1, diagonal, 1), zero));
  tfcl_value is_diagonal = tfcl_eq(b, tfcl_iota(b, TFCL_I32, e.strip.re->shape, 1), diagonal);
  tfcl_complex row = tfcl_complex_select(b, is_diagonal, tfcl_as_complex(root),
                                         TFCL_MAP_PARTS(tfcl_div, b, e.strip, root));
  tfcl_complex column = TFCL_MAP_PARTS(tfcl_slice_at, b, row, 1, first, strip.re->shape.dims[0]);
  column = tfcl_conj(b, TFCL_MAP_PARTS(tfcl_move_axis, b, column, 0, 1));
  return tfcl_end_elimination(b, &e, row, column);
}

static tfcl_complex factor_tile(tfcl_builder *b, tfcl_complex tile, tfcl_value count) {
  int64_t height = tfcl_strip_height(tile.re);
  if (tile.re->shape.dims[0] == height)
    return factor_strip(b, tile, tfcl_integer(b, TFCL_I32, 0), count);
  tfcl_elimination e = tfcl_begin_elimination(b, tile, count, height, true);
  tfcl_complex strip =
      factor_strip(b, e.strip, e.first, tfcl_count_from(b, e.first, count, height));
  return tfcl_end_elimination(b, &e, strip, tfcl_adjoint(b, strip));
}

// A tile of the matrix, less the products of the first `depth` rows of `u` unless that is null.
static tfcl_complex updated_tile(tfcl_panel_kernel *k, const factorization *f, tfcl_complex u,
                                 tfcl_value row, tfcl_value column, tfcl_value depth) {
  int64_t side = f->tiling.side;
  tfcl_complex tile =
      tfcl_load_submatrix(k, (tfcl_submatrix){f->a, f->lower, row, column}, side, side);
  if (!depth) return tile;
  return tfcl_subtract_product(k, tile, (tfcl_submatrix){u, true, row},
                               (tfcl_submatrix){u, false, NULL, column}, depth);
}

// The result, from a U of `n` rows at `axis` that has anything below its diagonal or beyond those.
static tfcl_complex finish(tfcl_builder *b, const factorization *f, tfcl_complex u, int64_t axis,
                           tfcl_value n) {
  if (b->error) return u;
  tfcl_shape shape = u.re->shape;
  tfcl_value pivots = tfcl_diagonal_of(b, u.re, axis), fill = tfcl_number(b, u.re, f->failure);
  tfcl_value failed = tfcl_and(b, tfcl_eq(b, pivots, tfcl_number(b, pivots, 0)),
                               tfcl_lt(b, tfcl_iota(b, TFCL_I32, pivots->shape, axis), n));
  failed = tfcl_reduce_keep(b, TFCL_MAX, tfcl_convert(b, failed, TFCL_I32), 1U << axis);
  failed = tfcl_reshape(b, failed, tfcl_with_axis(&failed->shape, axis, 1));
  if (f->lower) u = tfcl_conj(b, TFCL_MAP_PARTS(tfcl_move_axis, b, u, axis, axis + 1));
  u = tfcl_complex_select(b, tfcl_convert(b, failed, TFCL_BOOL),
                          (tfcl_complex){fill, u.im ? fill : NULL}, u);
  tfcl_value inside = tfcl_le(b, tfcl_iota(b, TFCL_I32, shape, axis + f->lower),
                              tfcl_iota(b, TFCL_I32, shape, axis + !f->lower));
  return tfcl_pair_or(b, inside, u, 0);
}

// The diagonal block of U from row `start` on. If `start` is null, it is the whole result.
static tfcl_complex factor_diagonal(tfcl_builder *outer, const factorization *f, tfcl_complex u,
                                    tfcl_value start) {
  const int64_t *sizes = f->a.re->shape.dims;
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "cholesky", sizes[0], f->tiling.group);
  tfcl_builder *b = k.body;
  tfcl_value row = tfcl_scalar_input(k.kernel, start);
  tfcl_value count = tfcl_count_from(b, row, tfcl_run_time_size(b, sizes[1]), f->tiling.side);
  tfcl_complex tile = factor_tile(b, updated_tile(&k, f, u, row, row, start ? row : NULL), count);
  if (!start) tile = finish(b, f, tile, 0, count);
  int64_t side = start ? f->tiling.side : sizes[1];
  tfcl_end_panel_kernel(&k, &tile, 1, side, side);
  return tile;
}

static tfcl_complex factor_panel(tfcl_builder *outer, const factorization *f, tfcl_complex u,
                                 tfcl_value start) {
  tfcl_complex diagonal = factor_diagonal(outer, f, u, start);
  if (outer->error) return diagonal;
  const int64_t *sizes = f->a.re->shape.dims, side = f->tiling.side;
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "cholesky_panel", sizes[0], 1);
  tfcl_builder *b = k.body;
  tfcl_value row = tfcl_scalar_input(k.kernel, start), column = tfcl_first_column(&k, side);
  tfcl_value is_right = tfcl_lt(b, row, column);
  // The other tiles start past the last column, and so read no memory.
  column = tfcl_select(b, is_right, column, tfcl_run_time_size(b, sizes[2]));
  tfcl_complex tile = updated_tile(&k, f, u, row, column, tfcl_where_else(b, is_right, row, 0));
  tfcl_value count = tfcl_where_else(b, is_right, tfcl_integer(b, TFCL_I32, side), 0);
  tile = tfcl_solve_tile(&k, (tfcl_submatrix){diagonal, true}, tile, count, true, false);
  tile = tfcl_complex_select(b, is_right, tile,
                             tfcl_load_submatrix(&k, (tfcl_submatrix){diagonal}, side, side));
  tfcl_end_panel_kernel(&k, &tile, 1, side, sizes[2]);
  return tile;
}

static tfcl_complex factor(tfcl_builder *b, const factorization *f) {
  int64_t n = f->a.re->shape.dims[1], side = f->tiling.side;
  if (n <= side) return factor_diagonal(b, f, f->a, NULL);
  tfcl_value start;
  tfcl_loop loop = tfcl_begin_panels(b, n, side, &start);
  tfcl_carried_pair u = tfcl_carry_panels(b, &loop, f->a, side);
  tfcl_set_panel(b, &loop, u, start, factor_panel(b, f, u.current, start));
  tfcl_end_tile_loop(b, &loop);
  return finish(b, f, tfcl_final_panels(b, &loop, u, n), 1, tfcl_integer(b, TFCL_I32, n));
}

static tfcl_complex cholesky_or(tfcl_builder *b, tfcl_complex a, bool lower, double failure) {
  if (!tfcl_require_square(b, a.re) || !tfcl_size(a.re)) return a;
  tfcl_complex matrices = tfcl_as_stack(b, a);
  tfcl_complex x =
      factor(b, &(factorization){matrices, lower, failure, tfcl_tile_matrices(matrices)});
  return TFCL_MAP_PARTS(tfcl_reshape, b, x, a.re->shape);
}

tfcl_complex tfcl_cholesky(tfcl_builder *b, tfcl_complex a, bool lower) {
  return cholesky_or(b, a, lower, NAN);
}

static tfcl_value cholesky(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex a = tfcl_complex_input(args, 0);
  return tfcl_complex_output(args, 0, cholesky_or(b, a, true, tfcl_failure_fill(a)));
}

const tfcl_op_def tfcl_cholesky_ops[] = {
    {"Cholesky", cholesky, TFCL_INEXACT},
    {0},
};
