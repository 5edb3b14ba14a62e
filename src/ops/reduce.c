// reduce.c: reductions, ArgMax and ArgMin, and cumulative sums and products.
#include "ir/scalar.h"
#include "ops/lib/formula.h"

enum { MEAN = TFCL_OPCODE_COUNT, NORM };

static tfcl_value reduction(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  uint32_t axes = tfcl_const_axes(b, args->in[1], x->shape.rank);
  tfcl_shape kept = x->shape;
  for (int d = 0; d < kept.rank; d++)
    if (tfcl_has_bit(axes, d)) kept.dims[d] = 1;
  int op = args->def->variant;
  tfcl_complex z = tfcl_complex_input(args, 0);
  if (op == NORM)
    z = tfcl_as_complex(tfcl_sqrt(b, tfcl_reduce(b, TFCL_ADD, tfcl_abs_squared(b, z), axes)));
  else
    z = op == MEAN ? TFCL_MAP_PARTS(tfcl_mean, b, z, axes) : tfcl_complex_reduce(b, op, z, axes);
  if (tfcl_int_attr(args, "keep_dims")) z = TFCL_MAP_PARTS(tfcl_reshape, b, z, kept);
  return tfcl_complex_output(args, 0, z);
}

// The index of the first maximum or minimum. As in TensorFlow's CPU kernel, NaN is ignored.
static tfcl_value arg_reduce(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_opcode op = args->def->variant;
  int64_t axis = tfcl_const_axis(b, args->in[1], x->shape.rank), size = x->shape.dims[axis];
  if (!tfcl_require(b, size > 0, "axis %" PRId64 " is empty", axis)) return x;
  if (tfcl_dtype_in(x->dtype, TFCL_BOOLS | TFCL_HALVES)) x = tfcl_convert(b, x, TFCL_F32);
  tfcl_value identity = tfcl_splat(b, x->dtype, TFCL_SCALAR, tfcl_identity(op, x->dtype));
  if (tfcl_dtype_in(x->dtype, TFCL_FLOATS)) x = tfcl_select(b, tfcl_eq(b, x, x), x, identity);
  tfcl_value is_extreme = tfcl_eq(b, x, tfcl_reduce_keep(b, op, x, 1U << axis));
  tfcl_dtype type = tfcl_index_type(size);
  tfcl_value position =
      tfcl_select(b, is_extreme, tfcl_iota(b, type, x->shape, axis),
                  tfcl_splat(b, type, TFCL_SCALAR, tfcl_identity(TFCL_MIN, type)));
  return tfcl_convert(b, tfcl_reduce(b, TFCL_MIN, position, 1U << axis),
                      tfcl_type_attr(args, "output_type"));
}

static tfcl_value cumulative(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_opcode op = args->def->variant;
  tfcl_require_rank(b, args->in[1], 0, "the axis");
  int64_t axis = tfcl_const_axis(b, args->in[1], x->shape.rank);
  if (b->error) return x;
  uint32_t reversed = tfcl_int_attr(args, "reverse") ? 1U << axis : 0;
  tfcl_complex z = tfcl_complex_input(args, 0);
  z = TFCL_MAP_PARTS(tfcl_reverse, b, z, reversed);
  if (tfcl_int_attr(args, "exclusive")) {
    tfcl_pad_attrs shift = {0};
    shift.low[axis] = 1;
    z.re = tfcl_pad(b, z.re, tfcl_number(b, x, op == TFCL_MUL), x->shape, shift);
    if (z.im) z.im = tfcl_pad(b, z.im, tfcl_number(b, x, 0), x->shape, shift);
  }
  z = tfcl_complex_scan(b, op, z, axis);
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(tfcl_reverse, b, z, reversed));
}

const tfcl_op_def tfcl_reduce_ops[] = {
    {"Sum", reduction, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_ADD, TFCL_ARG(1)},
    {"Mean", reduction, TFCL_NUMBERS | TFCL_COMPLEX, MEAN, TFCL_ARG(1)},
    {"Prod", reduction, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_MUL, TFCL_ARG(1),
     .host_types = TFCL_COMPLEX},
    {"Max", reduction, TFCL_NUMBERS, TFCL_MAX, TFCL_ARG(1)},
    {"Min", reduction, TFCL_NUMBERS, TFCL_MIN, TFCL_ARG(1)},
    {"All", reduction, TFCL_BOOLS, TFCL_AND, TFCL_ARG(1)},
    {"Any", reduction, TFCL_BOOLS, TFCL_OR, TFCL_ARG(1)},
    {"ArgMax", arg_reduce, TFCL_ANY_TYPE, TFCL_MAX, TFCL_ARG(1)},
    {"ArgMin", arg_reduce, TFCL_ANY_TYPE, TFCL_MIN, TFCL_ARG(1)},
    {"Cumsum", cumulative, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_ADD, TFCL_ARG(1)},
    {"Cumprod", cumulative, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_MUL, TFCL_ARG(1)},
    {"EuclideanNorm", reduction, TFCL_INEXACT, NORM, TFCL_ARG(1)},
    {0},
};
