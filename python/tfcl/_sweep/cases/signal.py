"""Fourier transforms."""

import tensorflow as tf

from tfcl._sweep.cases.common import TOLERANCE_FACTORS, case, gradient_case
from tfcl._sweep.data import normal

# Each rank's first shape takes one stage, and its second a block kernel or several stages.
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "": [(3, 12), (2, 400), (2, 67), (2, 3, 1), (0, 8)],
    "2D": [(2, 5, 6), (70, 3)],
    "3D": [(2, 3, 4, 5)],
}
for suffix, shapes in SHAPES.items():
    for shape in shapes:
        lengths = list(shape[-int(suffix[:1] or 1) :])
        add = gradient_case if shape == shapes[0] else case
        add(f"FFT{suffix} IFFT{suffix}", "c", input=normal(*shape))
        add = case if suffix == "3D" else add  # TensorFlow has no gradient for these two.
        add(f"RFFT{suffix}", "f", input=normal(*shape), fft_length=lengths, Tcomplex=tf.complex64)
        half = normal(*shape[:-1], shape[-1] // 2 + 1)
        add(f"IRFFT{suffix}", "c", input=half, fft_length=lengths, Treal=tf.float32)
case("RFFT", "f", input=normal(3, 20), fft_length=[9], Tcomplex=tf.complex64)
case("IRFFT2D", "c", input=normal(7, 9), fft_length=[4, 7], Treal=tf.float32)
TOLERANCE_FACTORS.update(FFT=3, RFFT=3)  # A small result has the error of the line's largest.
