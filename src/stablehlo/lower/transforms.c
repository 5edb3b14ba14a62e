// transforms.c: Fourier transforms, and linear algebra.
#include "ops/fourier/fft.h"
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

const tfcl_hlo_def tfcl_hlo_transform_ops[] = {
    {"stablehlo.fft", fft, 1, 1, 0, TFCL_HLO_UPCASTS | TFCL_HLO_COMPLEX},
    {0},
};
