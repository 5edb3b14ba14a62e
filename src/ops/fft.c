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

#define ROW(name, kind, rank, types) name, fft, types, (kind) + KINDS *(rank)
#define COMPLEX(name, kind, rank) ROW(name, kind, rank, TFCL_COMPLEX)
#define REAL(name, kind, rank) ROW(name, kind, rank, TFCL_INEXACT), TFCL_ARG(1)

enum { WIDE = 1 << TFCL_F64 | 1 << TFCL_C128 };

const tfcl_op_def tfcl_fft_ops[] = {
    {COMPLEX("FFT", TFCL_FFT, 1), .host_types = TFCL_COMPLEX},
    {COMPLEX("FFT2D", TFCL_FFT, 2), .host_types = TFCL_COMPLEX},
    {COMPLEX("FFT3D", TFCL_FFT, 3), .host_types = TFCL_COMPLEX},
    {COMPLEX("IFFT", TFCL_IFFT, 1), .host_types = TFCL_COMPLEX},
    {COMPLEX("IFFT2D", TFCL_IFFT, 2), .host_types = TFCL_COMPLEX},
    {COMPLEX("IFFT3D", TFCL_IFFT, 3), .host_types = TFCL_COMPLEX},
    {REAL("RFFT", TFCL_RFFT, 1), .host_types = WIDE, .host_above = 2048},
    {REAL("RFFT2D", TFCL_RFFT, 2), .host_types = TFCL_INEXACT},
    {REAL("RFFT3D", TFCL_RFFT, 3), .host_types = TFCL_INEXACT},
    {REAL("IRFFT", TFCL_IRFFT, 1), .host_types = WIDE, .host_above = 1025},
    {REAL("IRFFT2D", TFCL_IRFFT, 2), .host_types = TFCL_INEXACT},
    {REAL("IRFFT3D", TFCL_IRFFT, 3), .host_types = TFCL_INEXACT},
    {0},
};
