"""Fourier transforms against NumPy's in float64, and spectrograms as one cluster."""

import keyword_spotting
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import clusters_of, compare_with_cpu, normal, relative_error, slow, value_and_grad


# A block kernel, two stages, Bluestein's method, three stages, and two tables of twiddle factors.
@pytest.mark.parametrize("length", [512, 2 * 71, 257, *slow(2048, 4099, 48000, 3 << 16)])
@pytest.mark.parametrize("dtype", [np.complex64, *slow(np.complex128)])
def test_every_method_is_accurate(length, dtype):
    z = (normal(3, length) + 1j * normal(3, length)).astype(dtype)

    def transforms(fft, z, x):
        return fft.ifft(z), fft.rfft(x), fft.irfft(z, length if fft is np.fft else [length])

    report = tfcl.explain(tf.function(transforms), tf.signal, tf.constant(z), tf.constant(z.real))
    assert len(clusters_of(report)) == 1
    assert report.fallbacks == []
    exact = z.astype(np.complex128)
    for ours, theirs in zip(report.result, transforms(np.fft, exact, exact.real), strict=True):
        assert np.linalg.norm(ours - theirs) < 6 * np.finfo(dtype).eps * np.linalg.norm(theirs)


def test_work_grows_as_n_log_n_at_a_prime_length():
    def operations(length):
        report = tfcl.explain(tf.function(tf.signal.fft), tf.ones([2, length], tf.complex64))
        assert relative_error(tf.abs(report.result[0]), np.eye(1, length)[0] * length) < 1e-5
        return sum(kernel.flops for cluster in report.clusters for kernel in cluster.kernels)

    assert 0 < operations(65537) < 24 * operations(8191)  # Quadratic work would be 64 times.


def test_a_mel_spectrogram_and_its_gradient_are_one_cluster():
    def energy(audio):
        return tf.reduce_mean(keyword_spotting.log_mel_spectrogram(audio))

    report = compare_with_cpu(lambda audio: value_and_grad(energy, audio), normal(3, 2000))
    assert len(clusters_of(report)) == 1
    assert (report.fallbacks, report.stats["op_calls"]) == ([], 0)


@pytest.mark.parametrize(
    ("lengths", "message"), [([9], "at least 9 but got: 8"), ([-1], "must >= 0"), ([2, 2], "shape")]
)
def test_a_bad_length_is_an_error(lengths, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.raw_ops.RFFT(input=normal(20, 8), fft_length=lengths)


@pytest.mark.full
def test_the_keyword_spotter_learns_with_no_fallback():
    report = tfcl.explain(keyword_spotting.train)
    assert report.result > 0.9
    assert report.fallbacks == []
