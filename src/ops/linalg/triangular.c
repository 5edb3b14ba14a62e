// triangular.c: solves with dense or banded triangular matrices, by blocked substitution.
#include "ops/lib/formula.h"
#include "ops/linalg/panels.h"
#include "ops/linalg/solvers.h"

// A single column leaves room for a taller panel, which saves launches.
enum { SHORT_VECTOR = 64, VECTOR_PANEL = 256, NARROW_TILE = 16 };

typedef struct {
  tfcl_complex a, rhs;
  tfcl_triangle triangle;
  tfcl_storage storage;
  int64_t height, width, group;  // Of a tile of the solution.
} linear_system;

static void choose_tiles(linear_system *s) {
  int64_t n = s->rhs.re->shape.dims[1], columns = s->rhs.re->shape.dims[2];
  tfcl_matrix_tiling t = tfcl_tile_matrices(s->a);
  // Rows that fill vectors gain nothing by the transposes that a group takes.
  s->group = tfcl_min_i64(t.side, columns) > NARROW_TILE / 2 ? 1 : t.group;
  // Of two tiles with as many bytes, the taller takes half as many panels.
  int64_t longest = tfcl_panel_width(s->a);
  bool is_tall = n > t.side;
  if (columns == 1) {
    s->height = !is_tall ? t.side : n <= SHORT_VECTOR ? SHORT_VECTOR : VECTOR_PANEL, s->width = 1;
  } else {
    s->height = is_tall ? longest : t.side;
    s->width = s->group > 1             ? t.side
               : columns <= NARROW_TILE ? NARROW_TILE
               : is_tall                ? t.side
                                        : longest;
  }
}

// The panel from row `start` on, given the solved rows of `x`. If `start` is null, it is the only
// one.
static tfcl_complex solve_panel(tfcl_builder *outer, const linear_system *s, tfcl_complex x,
                                tfcl_value start) {
  const int64_t *sizes = s->rhs.re->shape.dims;
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "triangular_solve", sizes[0], s->group);
  tfcl_builder *b = k.body;
  bool adjoint = s->triangle.adjoint, lower = s->triangle.lower != adjoint;
  tfcl_value row = tfcl_scalar_input(k.kernel, start), column = tfcl_first_column(&k, s->width);
  tfcl_value n = tfcl_run_time_size(b, sizes[1]);
  tfcl_value end = tfcl_min(b, tfcl_plus(b, row, (double)s->height), n);
  tfcl_complex tile =
      tfcl_load_submatrix(&k, (tfcl_submatrix){s->rhs, false, row, column}, s->height, s->width);
  if (start) {
    int64_t bands = s->a.re->shape.dims[1];  // A dense triangle has as many as rows.
    tfcl_value reach = tfcl_run_time_size(b, tfcl_round_up(bands - 1, tfcl_product_step(s->width)));
    tfcl_value depth = tfcl_min(b, lower ? row : tfcl_sub(b, n, end), reach);
    tfcl_value first = lower ? tfcl_sub(b, row, depth) : end;
    tile = tfcl_subtract_product(&k, tile, (tfcl_submatrix){s->a, adjoint, row, first, s->storage},
                                 (tfcl_submatrix){x, false, first, column}, depth);
  }
  tile = tfcl_solve_tile(&k, (tfcl_submatrix){s->a, adjoint, row, row, s->storage}, tile,
                         tfcl_sub(b, end, row), lower, s->triangle.unit_diagonal);
  tfcl_end_panel_kernel(&k, &tile, 1, start ? s->height : sizes[1], sizes[2]);
  return tile;
}

static tfcl_complex solve(tfcl_builder *b, linear_system s) {
  choose_tiles(&s);
  int64_t n = s.rhs.re->shape.dims[1];
  if (n <= s.height) return solve_panel(b, &s, s.rhs, NULL);
  tfcl_value start;
  tfcl_loop loop = tfcl_begin_panels(b, n, s.height, &start);
  tfcl_carried_pair x = tfcl_carry_panels(b, &loop, s.rhs, s.height);
  if (s.triangle.lower == s.triangle.adjoint)
    start = tfcl_sub(b, tfcl_integer(b, TFCL_I32, (n - 1) / s.height * s.height), start);
  tfcl_set_panel(b, &loop, x, start, solve_panel(b, &s, x.current, start));
  tfcl_end_tile_loop(b, &loop);
  return tfcl_final_panels(b, &loop, x, n);
}

static bool find_solution_shape(tfcl_builder *b, tfcl_value a, tfcl_value rhs, tfcl_shape *shape) {
  tfcl_shape left = a->shape, right = rhs->shape;
  tfcl_require(b, left.rank >= 2, "In[0] ndims must be >= 2, got %d", (int)left.rank);
  tfcl_require(b, right.rank >= 2, "In[1] ndims must be >= 2, got %d", (int)right.rank);
  if (b->error) return false;
  const char *shapes = tfcl_format(b->arena, "%s vs. %s", tfcl_shape_text(b->arena, &left),
                                   tfcl_shape_text(b->arena, &right));
  left.rank -= 2, right.rank -= 2;
  tfcl_require(b, left.dims[left.rank + 1] == right.dims[right.rank],
               "In[0] mismatch In[1] shape: %s", shapes);
  if (!tfcl_require(b, tfcl_broadcast_shape(&left, &right, shape),
                    "In[0] and In[1] must have compatible batch dimensions: %s", shapes))
    return false;
  tfcl_shape_extend(shape, &rhs->shape, right.rank, rhs->shape.rank);
  return true;
}

// Batch axes along which `a` is broadcast join the columns, so that no matrix is copied.
static tfcl_complex solve_batch(tfcl_builder *b, linear_system s, tfcl_shape shape) {
  tfcl_complex a = s.a, rhs = s.rhs;
  rhs = TFCL_MAP_PARTS(tfcl_broadcast, b, rhs, shape);
  if (b->error || !tfcl_size(rhs.re)) return rhs;
  int64_t row_axis = shape.rank - 2, order[TFCL_MAX_RANK], inverse[TFCL_MAX_RANK], count = 0;
  for (int joins = 0; joins < 2; joins++) {
    for (int64_t d = 0, own = a.re->shape.rank - shape.rank; d < shape.rank; d++, own++) {
      bool is_shared = d < row_axis && shape.dims[d] > 1 && (own < 0 || a.re->shape.dims[own] == 1);
      if ((is_shared || d > row_axis) == joins) order[count] = d, inverse[d] = count++;
    }
  }
  s.a = tfcl_as_stack(b, a), rhs = TFCL_MAP_PARTS(tfcl_transpose, b, rhs, order);
  int64_t batch = s.a.re->shape.dims[0], n = shape.dims[row_axis];
  s.rhs = TFCL_MAP_PARTS(tfcl_reshape, b, rhs, TFCL_SHAPE(batch, n, tfcl_size(rhs.re) / batch / n));
  tfcl_complex x = solve(b, s);
  x = TFCL_MAP_PARTS(tfcl_reshape, b, x, rhs.re->shape);
  return b->error ? rhs : TFCL_MAP_PARTS(tfcl_transpose, b, x, inverse);
}

tfcl_complex tfcl_triangular_solve(tfcl_builder *b, tfcl_complex a, tfcl_complex rhs,
                                   tfcl_triangle triangle) {
  tfcl_shape shape;
  if (!find_solution_shape(b, a.re, rhs.re, &shape) || !tfcl_require_square(b, a.re)) return rhs;
  return solve_batch(b, (linear_system){a, rhs, triangle}, shape);
}

static tfcl_triangle triangle_of(const tfcl_args *args) {
  return (tfcl_triangle){tfcl_int_attr(args, "lower"), .adjoint = tfcl_int_attr(args, "adjoint")};
}

static tfcl_value matrix_triangular_solve(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex a = tfcl_complex_input(args, 0), rhs = tfcl_complex_input(args, 1);
  return tfcl_complex_output(args, 0, tfcl_triangular_solve(b, a, rhs, triangle_of(args)));
}

// Zeroes the ends of upper bands that lie beyond the matrix, which a last tile would read.
static tfcl_value clear_corner(tfcl_builder *b, tfcl_value bands, int64_t band_axis) {
  const int64_t *sizes = bands->shape.dims + band_axis;
  tfcl_value offset = tfcl_sub(b, tfcl_iota(b, TFCL_I32, bands->shape, band_axis + 1),
                               tfcl_iota(b, TFCL_I32, bands->shape, band_axis));
  return tfcl_where_else(b, tfcl_le(b, offset, tfcl_integer(b, TFCL_I32, sizes[1] - sizes[0])),
                         bands, 0);
}

// As in TensorFlow's kernel, only the batch's first matrix is checked for a singular diagonal.
static tfcl_value banded_triangular_solve(tfcl_builder *b, const tfcl_args *args) {
  linear_system s = {tfcl_complex_input(args, 0), tfcl_complex_input(args, 1), triangle_of(args)};
  tfcl_shape shape;
  if (!find_solution_shape(b, s.a.re, s.rhs.re, &shape)) return s.rhs.re;
  for (int k = 0; k < 2; k++)
    if (!tfcl_require(b, tfcl_size(args->in[k]), "In[%d] must not be an empty tensor", k))
      return s.rhs.re;
  int64_t band_axis = s.a.re->shape.rank - 2, bands = s.a.re->shape.dims[band_axis];
  tfcl_complex diagonal = tfcl_as_stack(b, s.a);
  diagonal = TFCL_MAP_PARTS(tfcl_slice, b, diagonal, 0, 0, 1);
  diagonal = TFCL_MAP_PARTS(tfcl_slice, b, diagonal, 1, s.triangle.lower ? 0 : bands - 1, 1);
  tfcl_assert(b, tfcl_lt(b, tfcl_number(b, s.a.re, 0), tfcl_complex_abs(b, diagonal)), NULL,
              TFCL_INVALID_ARGUMENT, "Input matrix is not invertible.");
  s.storage = s.triangle.lower ? TFCL_LOWER_BANDS : TFCL_UPPER_BANDS;
  if (!s.triangle.lower) s.a = TFCL_MAP_PARTS(clear_corner, b, s.a, band_axis);
  return tfcl_complex_output(args, 0, solve_batch(b, s, shape));
}

const tfcl_op_def tfcl_triangular_ops[] = {
    {"MatrixTriangularSolve", matrix_triangular_solve, TFCL_INEXACT, .host_types = TFCL_COMPLEX},
    {"BandedTriangularSolve", banded_triangular_solve, TFCL_INEXACT, .flags = TFCL_RAISES_AT_ONCE,
     .host_types = TFCL_INEXACT},
    {0},
};
