// fft.h: discrete Fourier transforms of any length, in n log n.
#pragma once

#include "ops/lib/complex.h"

typedef enum { TFCL_FFT, TFCL_IFFT, TFCL_RFFT, TFCL_IRFFT } tfcl_fft_kind;

// Transforms the last `lengths->rank` axes, as NumPy's fftn, ifftn, rfftn and irfftn do: an axis is
// first cut to the size that its length needs, or padded with zeros.
tfcl_complex tfcl_fft(tfcl_builder *b, tfcl_fft_kind kind, tfcl_complex z,
                      const tfcl_shape *lengths);
