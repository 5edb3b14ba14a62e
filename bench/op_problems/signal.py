"""Fourier transforms."""

import numpy as np

from op_problems import normal, problem


def add_problems(suffix: str, shape: tuple[int, ...], dtype: str = "complex64") -> None:
    rank, real = int(suffix[:1] or 1), np.zeros(0, dtype).real.dtype.name
    size = f"{' x '.join(map(str, shape))}, {dtype}"
    lengths, half = list(shape[-rank:]), (*shape[:-1], shape[-1] // 2 + 1)
    problem(f"FFT{suffix}", size, lambda: {"input": normal(*shape, dtype=dtype)})
    problem(
        f"RFFT{suffix}",
        size,
        lambda: {"input": normal(*shape, dtype=real), "fft_length": lengths, "Tcomplex": dtype},
    )
    problem(
        f"IRFFT{suffix}",
        size,
        lambda: {"input": normal(*half, dtype=dtype), "fft_length": lengths, "Treal": real},
    )


for _shape in (3000, 256), (3000, 400), (3000, 512), (500, 2048), (16, 48000), (100, 4099):
    add_problems("", _shape)
add_problems("", (1, 1 << 20))
add_problems("2D", (16, 256, 256))
add_problems("3D", (4, 64, 64, 64))
add_problems("", (3000, 512), "complex128")
add_problems("2D", (16, 256, 256), "complex128")
add_problems("3D", (4, 64, 64, 64), "complex128")
