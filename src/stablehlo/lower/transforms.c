// transforms.c: Fourier transforms, and linear algebra.
#include "ops/fourier/fft.h"
#include "ops/linalg/solvers.h"
#include "stablehlo/lower/lowering.h"

static tfcl_value fft(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  static const char *const names[] = {
      [TFCL_FFT] = "FFT", [TFCL_IFFT] = "IFFT", [TFCL_RFFT] = "RFFT", [TFCL_IRFFT] = "IRFFT"};
  tfcl_complex z = tfcl_complex_input(&ctx->args, 0);
  tfcl_fft_kind kind = TFCL_FFT;
  while (kind < TFCL_IRFFT && !tfcl_attr_is(&ctx->args, "fft_type", names[kind])) kind++;
  tfcl_shape lengths = {tfcl_clamp(tfcl_attr_of(&ctx->args, "fft_length")->list.count, 1, 3)};
  const int64_t *given = tfcl_hlo_ints(b, ctx, "fft_length", lengths.rank, 0, -1);
  const tfcl_shape *whole = kind == TFCL_IRFFT ? &ctx->types->shape : &z.re->shape;
  bool valid = tfcl_attr_is(&ctx->args, "fft_type", names[kind]) && !z.im == (kind == TFCL_RFFT) &&
               whole->rank >= lengths.rank && tfcl_dtype_in(z.re->dtype, TFCL_FLOATS);
  for (int d = 0; d < lengths.rank && valid; d++)
    valid = (lengths.dims[d] = given[d]) == whole->dims[whole->rank - lengths.rank + d];
  if (!tfcl_require(b, valid, "fft_type and fft_length do not fit the operand")) return NULL;
  return tfcl_complex_output(&ctx->args, 0, tfcl_fft(b, kind, z, &lengths));
}

static bool require_matrices(tfcl_builder *b, tfcl_value a) {
  const tfcl_shape *shape = &a->shape;
  tfcl_hlo_require_types(b, a, TFCL_FLOATS);
  return tfcl_require(
      b, shape->rank >= 2 && shape->dims[shape->rank - 1] == shape->dims[shape->rank - 2],
      "expected square matrices");
}

static tfcl_value cholesky(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_complex a = tfcl_complex_input(&ctx->args, 0);
  if (!require_matrices(b, a.re)) return NULL;
  return tfcl_complex_output(&ctx->args, 0,
                             tfcl_cholesky(b, a, tfcl_int_attr(&ctx->args, "lower")));
}

// A transpose is the adjoint of the conjugate, and x a = rhs is the adjoint of a^H x^H = rhs^H.
static tfcl_value triangular_solve(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_args *args = &ctx->args;
  tfcl_complex a = tfcl_complex_input(args, 0), rhs = tfcl_complex_input(args, 1);
  tfcl_require(
      b, a.re->shape.rank == rhs.re->shape.rank && a.re->dtype == rhs.re->dtype && !a.im == !rhs.im,
      "the operands must have one type and rank");
  if (!require_matrices(b, a.re)) return NULL;
  bool transposed = tfcl_attr_is(args, "transpose_a", "TRANSPOSE");
  bool adjoint = transposed || tfcl_attr_is(args, "transpose_a", "ADJOINT");
  bool on_right = !tfcl_int_attr(args, "left_side");
  tfcl_triangle triangle = {tfcl_int_attr(args, "lower"), tfcl_int_attr(args, "unit_diagonal"),
                            adjoint != on_right};
  if (transposed) a = tfcl_conj(b, a);
  tfcl_complex x = tfcl_triangular_solve(b, a, on_right ? tfcl_adjoint(b, rhs) : rhs, triangle);
  return tfcl_complex_output(args, 0, on_right && !b->error ? tfcl_adjoint(b, x) : x);
}

enum { FLAGS = TFCL_HLO_UPCASTS | TFCL_HLO_COMPLEX };

const tfcl_hlo_def tfcl_hlo_transform_ops[] = {
    {"stablehlo.fft", fft, 1, 1, 0, FLAGS},
    {"stablehlo.cholesky", cholesky, 1, 1, 0, FLAGS},
    {"stablehlo.triangular_solve", triangular_solve, 2, 1, 0, FLAGS},
    {0},
};
