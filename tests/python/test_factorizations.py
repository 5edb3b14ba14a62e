"""Qr, SelfAdjointEigV2 and Svd, by their residuals and the orthogonality of their factors."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, clusters_of, new_kernels, normal, slow

pytestmark = pytest.mark.usefixtures("hard_placement")

TYPES = ["float32", *slow("float64", "complex64", "complex128")]
BOUND = 64  # In units of the type's epsilon.


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def gaussian(dtype, *shape):
    x = normal(*shape).astype(float)
    return x + 1j * normal(*shape) if "complex" in dtype else x


def hard_matrices(dtype, rows, columns, hermitian=False):
    """A stack of ordinary, ill-conditioned, rank-deficient, clustered, huge and tiny matrices."""
    size, info = min(rows, columns), np.finfo(dtype)
    u = np.linalg.qr(gaussian(dtype, rows, size))[0]
    v = u if hermitian else np.linalg.qr(gaussian(dtype, columns, size))[0]
    number = np.arange(size)
    spectra = [
        normal(size),
        np.geomspace(1, info.eps, size),
        number < 2,
        number % 2,
        (-1.0) ** number,
        1 + number * 10 * info.eps,
    ]
    stack = [u * spectrum @ adjoint(v) for spectrum in spectra]
    grades = [np.geomspace(1, info.eps**2, n) for n in (rows, columns)]
    stack += [stack[0] * np.outer(*grades), stack[0] * (info.max / 8), stack[0] * info.tiny**0.7]
    stack += [np.zeros((rows, columns)), np.ones((rows, columns)), np.eye(rows, columns)]
    stack += [np.eye(rows, columns)[::-1]]
    return np.array(stack).astype(dtype)


def on_device(fn, a, **options):
    before = tfcl.stats()["launches"]
    with tf.device(DEVICE):
        results = tf.nest.map_structure(np.asarray, fn(a, **options))
    assert tfcl.stats()["launches"] > before
    return results


def on_cpu(fn, a, **options):
    with tf.device(CPU):
        return tf.nest.map_structure(np.asarray, fn(a, **options))


def peaks_of(a):
    """Each matrix's largest magnitude, or 1 for zeros."""
    peaks = np.abs(a).max((-2, -1), keepdims=True).astype(float)
    return np.where(peaks > 0, peaks, 1)


def assert_small(error, reference, dtype, axes=(-2, -1)):
    norms = [np.linalg.norm(x, axis=axes) for x in (error, reference)]
    assert np.all(norms[0] <= BOUND * np.finfo(dtype).eps * norms[1]), norms[0] / norms[1]


def assert_orthonormal(q):
    error = adjoint(q.astype(complex)) @ q - np.eye(q.shape[-1])
    assert np.abs(error).max() <= BOUND * np.finfo(q.dtype).eps


def assert_decomposed(a, u, values, v, exact_values):
    assert_orthonormal(u)
    assert_orthonormal(v)
    a, values, size = a / peaks_of(a), values / peaks_of(a)[..., 0], values.shape[-1]
    product = u[..., :size] * values[..., None, :] @ adjoint(v[..., :size])
    assert_small(product - a, a, u.dtype)
    assert_small(values - exact_values(a), values, u.dtype, -1)


# One tile, several panels, and panels too tall for a tile.
@pytest.mark.parametrize("shape", [(4, 3), (50, 40), (600, 33), *slow((1, 1), (33, 70), (300, 40))])
@pytest.mark.parametrize("dtype", TYPES)
def test_qr_is_backward_stable(dtype, shape):
    a = hard_matrices(dtype, *shape)
    q, r = on_device(tf.linalg.qr, a)
    assert_orthonormal(q)
    assert not np.tril(r, -1).any()
    assert_small(q @ (r / peaks_of(a)) - a / peaks_of(a), a / peaks_of(a), dtype)


@pytest.mark.parametrize("shape", [(50, 40), *slow((33, 70))])
@pytest.mark.parametrize("dtype", TYPES)
def test_qr_has_the_cpus_signs(dtype, shape):
    a = np.array([gaussian(dtype, *shape), np.triu(gaussian(dtype, *shape)).real], dtype)
    ours, theirs = (run(tf.linalg.qr, a, full_matrices=True) for run in (on_device, on_cpu))
    assert_same(ours, theirs, 1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("size", [3, 40, *slow(2, 16, 100)])
@pytest.mark.parametrize("dtype", TYPES)
def test_eigh_is_backward_stable(dtype, size):
    a = hard_matrices(dtype, size, size, hermitian=True)
    a = a / 2 + adjoint(a) / 2
    values, v = on_device(tf.linalg.eigh, a)
    assert np.all(np.diff(values.real) >= 0)
    assert_decomposed(a, v, values, v, np.linalg.eigvalsh)


@pytest.mark.parametrize("shape", [(4, 3), (40, 50), *slow((1, 4), (16, 16), (100, 100))])
@pytest.mark.parametrize("dtype", TYPES)
def test_svd_is_backward_stable(dtype, shape):
    a = hard_matrices(dtype, *shape)
    values, u, v = on_device(tf.linalg.svd, a, full_matrices=True)
    assert np.all(np.diff(values) <= 0)
    assert np.all(values >= 0)
    assert_decomposed(a, u, values, v, lambda x: np.linalg.svd(x, compute_uv=False))


@pytest.mark.full
def test_values_do_not_depend_on_whether_vectors_are_wanted():
    a = normal(2, 40, 40)
    assert_same(on_device(tf.linalg.eigvalsh, a), on_device(tf.linalg.eigh, a)[0], 0)
    assert_same(on_device(tf.linalg.svd, a, compute_uv=False), on_device(tf.linalg.svd, a)[0], 0)


@pytest.mark.parametrize("size", [3, 40])
def test_a_result_does_not_depend_on_the_rest_of_the_batch(size):
    a = hard_matrices("float32", size, size, hermitian=True)
    alone = on_device(tf.linalg.eigh, np.broadcast_to(a[0], a.shape))
    for ours, theirs in zip(on_device(tf.linalg.eigh, a), alone, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])


def test_small_eigenvalues_of_a_graded_matrix_are_accurate():
    a = np.array([[[1e9, 1e3, 0], [1e3, 1, 0.5], [0, 0.5, 1]]] * 2, np.float32)
    exact = np.linalg.eigvalsh(a.astype(float))
    np.testing.assert_allclose(on_device(tf.linalg.eigh, a)[0], exact, rtol=1e-5)


def test_eigh_ignores_the_upper_triangle():
    a = normal(2, 3, 3)
    spoiled = np.where(np.tri(3, dtype=bool), a, np.nan)
    assert_same(on_device(tf.linalg.eigh, spoiled), on_device(tf.linalg.eigh, a), 0)


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_eigh_rejects_what_is_not_finite(size, bad):
    a = normal(2, size, size)
    a[1, 2, 1] = bad
    for run in (on_cpu, on_device):
        with pytest.raises(tf.errors.InvalidArgumentError, match="was not successful"):
            run(tf.linalg.eigh, a)


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("dtype", ["float32", *slow("complex64")])
def test_what_is_not_finite_spoils_only_its_own_svd(dtype, bad):
    a = gaussian(dtype, 2, 4, 3).astype(dtype)
    a[1, 2, 1] = bad
    ours, theirs = (run(tf.linalg.svd, a) for run in (on_device, on_cpu))
    assert_same(list(map(np.abs, ours)), list(map(np.abs, theirs)))


def test_nan_spoils_r_only_from_its_column_on():
    a = normal(2, 50, 40)
    a[1, 45, 35] = np.nan
    assert_same(on_device(tf.linalg.qr, a), on_cpu(tf.linalg.qr, a), 1e-4)


@pytest.mark.parametrize(
    ("op", "shape", "message"),
    [
        ("Qr", (3,), "rank >= 2"),
        ("Svd", (), "rank >= 2"),
        ("SelfAdjointEigV2", (3,), "rank >= 2"),
        ("SelfAdjointEigV2", (0, 2, 3), "must be square"),
    ],
)
def test_bad_shapes_are_rejected(op, shape, message):
    for device in (CPU, DEVICE):
        with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError, match=message):
            getattr(tf.raw_ops, op)(input=normal(*shape))


@pytest.mark.parametrize("fn", [tf.linalg.qr, tf.linalg.eigh, tf.linalg.svd])
def test_a_nearby_size_needs_no_new_kernel(fn):
    on_device(fn, normal(13, 41, 41))
    before = new_kernels(tfcl.stats())
    on_device(fn, normal(13, 43, 43))
    assert new_kernels(tfcl.stats()) == before


@pytest.mark.full
def test_decompositions_run_in_a_compiled_loop():
    def iterate(a):
        for _ in tf.range(3):
            q, r = tf.linalg.qr(a)
            a = r @ q
        return tf.linalg.eigvalsh(a), tf.linalg.svd(a, compute_uv=False)

    a = normal(40, 40)
    a += a.T
    with tf.device(DEVICE):
        report = tfcl.explain(tf.function(iterate), tf.constant(a))
    assert len(clusters_of(report)) == 1
    assert report.fallbacks == []
    values = np.linalg.eigvalsh(a)
    assert_same(report.result, (values, np.sort(np.abs(values))[::-1]), 1e-4)
