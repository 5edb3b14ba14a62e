// fft.c: the FFT ops, complex and real, in one to three dimensions.
#include "ops/fourier/fft.h"

#include "ops/lib/formula.h"

enum { KINDS = TFCL_IRFFT + 1 };  // A variant is its kind, plus this many times its rank.

// tf.signal pads the input, so a short axis is an error here, as on the CPU.
static tfcl_shape real_lengths(tfcl_builder *b, const tfcl_args *args, int rank, bool is_inverse) {
  const tfcl_shape *shape = &args->in[0]->shape;
  tfcl_require_shape(b, args->in[1], TFCL_SHAPE(rank), "fft_length");
  const int64_t *given = tfcl_const_list(b, args->in[1], rank, "fft_length");
  tfcl_shape lengths = TFCL_SCALAR;
  for (int i = 0; i < rank; i++) {
    int64_t axis = shape->rank - rank + i, size = shape->dims[axis];
    int64_t needed = is_inverse && i == rank - 1 ? given[i] / 2 + 1 : given[i];
    tfcl_require(b, given[i] >= 0, "fft_length[%d] must >= 0, but got: %" PRId64, i, given[i]);
    tfcl_require(b, !size || size >= needed,
                 "Input dimension %" PRId64 " must have length of at least %" PRId64
                 " but got: %" PRId64,
                 axis, needed, size);
    tfcl_shape_add(&lengths, given[i]);
  }
  return lengths;
}

static tfcl_value fft(tfcl_builder *b, const tfcl_args *args) {
  tfcl_fft_kind kind = args->def->variant % KINDS;
  int rank = args->def->variant / KINDS;
  tfcl_value x = args->in[0];
  if (!tfcl_require(b, x->shape.rank >= rank, "Input must have rank of at least %d", rank))
    return x;
  tfcl_shape lengths = TFCL_SCALAR;
  tfcl_shape_extend(&lengths, &x->shape, x->shape.rank - rank, x->shape.rank);
  if (args->inputs > 1) lengths = real_lengths(b, args, rank, kind == TFCL_IRFFT);
  return tfcl_complex_output(args, 0, tfcl_fft(b, kind, tfcl_complex_input(args, 0), &lengths));
}

#define RANK(suffix, rank)                                                           \
  {"FFT" suffix, fft, TFCL_COMPLEX, TFCL_FFT + KINDS * (rank)},                      \
      {"IFFT" suffix, fft, TFCL_COMPLEX, TFCL_IFFT + KINDS * (rank)},                \
      {"RFFT" suffix, fft, TFCL_INEXACT, TFCL_RFFT + KINDS * (rank), TFCL_ARG(1)}, { \
    "IRFFT" suffix, fft, TFCL_INEXACT, TFCL_IRFFT + KINDS *(rank), TFCL_ARG(1)       \
  }

const tfcl_op_def tfcl_fft_ops[] = {RANK("", 1), RANK("2D", 2), RANK("3D", 3), {0}};
