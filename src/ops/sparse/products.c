// products.c: the product of a sparse matrix and a dense one. Each entry scales a row of the dense
// matrix and adds it to a row of the result: one scatter, which computes its own updates.
#include "ops/sparse/entries.h"

static tfcl_value sum_rows(tfcl_builder *b, tfcl_value terms, tfcl_value rows, tfcl_shape shape) {
  return tfcl_put(b, TFCL_ADD, tfcl_zeros(b, terms->dtype, shape), rows, terms);
}

// Both columns are checked as one vector, whose elements are adjacent.
static void assert_in_bounds(tfcl_builder *b, tfcl_value indices, const int64_t *sizes) {
  tfcl_value x = tfcl_convert(b, tfcl_flatten(b, indices), TFCL_I64);
  tfcl_value position = tfcl_iota(b, tfcl_index_type(tfcl_size(x)), x->shape, 0);
  tfcl_value axis = tfcl_and(b, position, tfcl_number(b, position, 1));
  tfcl_value size =
      tfcl_select(b, tfcl_convert(b, axis, TFCL_BOOL), tfcl_integer(b, TFCL_U64, sizes[1]),
                  tfcl_integer(b, TFCL_U64, sizes[0]));
  tfcl_assert(b, tfcl_lt(b, tfcl_bitcast(b, x, TFCL_U64), size), x, TFCL_INVALID_ARGUMENT,
              "a_indices has {}, which is out of bounds of [%" PRId64 ",%" PRId64 "]", sizes[0],
              sizes[1]);
}

static tfcl_value sparse_dense_matmul(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0];
  tfcl_complex values = tfcl_complex_input(args, 1), dense = tfcl_complex_input(args, 3);
  int adjoint = (int)tfcl_int_attr(args, "adjoint_a");
  tfcl_require(b, dense.re->shape.rank == 2, "b is not a matrix");
  const int64_t *sizes = tfcl_const_list(b, args->in[2], 2, "a_shape");
  if (!tfcl_require_sparse(b, indices, values.re, args->in[2])) return dense.re;
  if (adjoint) values = tfcl_conj(b, values);
  if (tfcl_int_attr(args, "adjoint_b")) {  // Stored, since its rows are read many times.
    tfcl_complex transposed = tfcl_adjoint(b, dense);
    dense = TFCL_MAP_PARTS(tfcl_barrier, b, transposed, 1);
  }
  int64_t inner = dense.re->shape.dims[0];
  tfcl_shape shape = TFCL_SHAPE(sizes[adjoint], dense.re->shape.dims[1]);
  tfcl_require(b, shape.dims[0] >= 0, "a_shape must not be negative");
  tfcl_require(b, sizes[!adjoint] == inner,
               "the inner dimension does not match: %" PRId64 " vs. %" PRId64, sizes[!adjoint],
               inner);
  if (b->error) return dense.re;

  tfcl_value rows = tfcl_column(b, indices, adjoint), columns = tfcl_column(b, indices, !adjoint);
  if (shape.dims[0] && shape.dims[1] && inner) assert_in_bounds(b, indices, sizes);
  values = TFCL_MAP_PARTS(tfcl_reshape, b, values, TFCL_SHAPE(tfcl_size(rows), 1));
  tfcl_complex terms = tfcl_complex_mul(b, values, TFCL_MAP_PARTS(tfcl_rows_at, b, dense, columns));
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(sum_rows, b, terms, rows, shape));
}

const tfcl_op_def tfcl_sparse_product_ops[] = {
    {"SparseTensorDenseMatMul", sparse_dense_matmul, TFCL_INEXACT | 1 << TFCL_I32,
     .const_args = TFCL_ARG(2)},
    {0},
};
