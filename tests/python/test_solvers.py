"""Factorizations and solves: residuals across tile edges, failures, and the Gaussian process."""

import itertools
from pathlib import Path

import gaussian_process
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, clusters_of, run_python, slow
from tfcl import _sweep as sweep
from tfcl._sweep.data import assert_same, normal

pytestmark = pytest.mark.usefixtures("hard_placement")

# Several panels, of which the last has one row or is whole; groups of small matrices; one tile.
MATRICES = pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("float32", (2, 257, 257)),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                ("complex128", (2, 257, 257)),
                ("float64", (128, 128)),
                ("float32", (19, 3, 3)),
                ("complex64", (9, 16, 16)),
                ("float32", (1, 1)),
                ("float64", (2, 31, 31)),
            ]
        ),
    ],
    ids=str,
)


def on_device(op, **arguments):
    before = tfcl.stats()["launches"]
    (results,) = sweep.run(op, [arguments], DEVICE)
    assert tfcl.stats()["launches"] > before
    return results


def random(dtype, *shape):
    x = normal(*shape)
    return (x + 1j * normal(*shape) if "complex" in dtype else x).astype(dtype)


def wide(x):
    return x.astype(np.result_type(x, np.float64))


def adjoint_of(x):
    return x.conj().swapaxes(-1, -2)


def ill_conditioned(dtype, shape, hermitian=False):
    """Singular values that fall evenly, in the logarithm, from 1 to 100 rounding errors."""
    left, right = (np.linalg.qr(wide(random(dtype, *shape)))[0] for _ in range(2))
    values = np.geomspace(1, 100 * np.finfo(dtype).eps, shape[-1])
    return (left * values @ adjoint_of(left if hermitian else right)).astype(dtype)


def with_nan_above(x):
    return np.where(np.tri(x.shape[-1], dtype=bool), x, np.nan).astype(x.dtype)


def assert_product(left, right, product):
    """Each element is within a few rounding errors of the sum of its terms' magnitudes."""
    assert np.isfinite(right).all()
    bound = 16 * np.finfo(product.dtype).eps * (abs(wide(left)) @ abs(wide(right)))
    assert (abs(wide(left) @ wide(right) - product) <= bound).all()


def assert_solves(a, x, rhs):
    """Each column solves a system that is within a few rounding errors of this one, in norm."""
    scale = abs(wide(a)).sum(-1).max(-1)[..., None] * abs(x).max(-2)
    assert (abs(wide(a) @ x - rhs).max(-2) <= 16 * np.finfo(x.dtype).eps * scale).all()


@MATRICES
def test_cholesky_is_backward_stable_and_reads_one_triangle(dtype, shape):
    a = ill_conditioned(dtype, shape, hermitian=True)
    (factor,) = on_device("Cholesky", input=with_nan_above(a))
    assert not np.triu(factor, 1).any()
    assert_product(factor, adjoint_of(factor), np.tril(a) + adjoint_of(np.tril(a, -1)))


@pytest.mark.parametrize("dtype", ["float32", *slow("complex64")])
def test_an_indefinite_matrix_spoils_only_its_own_factor(dtype):
    a = np.tile(np.eye(100, dtype=dtype), (4, 1, 1))
    a[0, 70, 70], a[1, 99, 99], a[2, 0, 0] = -1, 0, -1
    (factors,) = on_device("Cholesky", input=a)
    with tf.device(CPU):  # The kernel leaves a failure's upper triangle uninitialized.
        assert_same(factors, np.tril(tf.linalg.cholesky(a)))


@pytest.mark.parametrize("columns", [1, *slow(5, 70)])
@MATRICES
def test_triangular_solves_are_backward_stable_and_read_one_triangle(dtype, shape, columns):
    factor = np.linalg.cholesky(wide(ill_conditioned(dtype, shape, hermitian=True))).astype(dtype)
    rhs = random(dtype, *shape[:-1], columns)
    for lower, adjoint in itertools.product((True, False), repeat=2):
        stored = with_nan_above(factor) if lower else adjoint_of(with_nan_above(factor))
        (x,) = on_device(
            "MatrixTriangularSolve", matrix=stored, rhs=rhs, lower=lower, adjoint=adjoint
        )
        assert_product(factor if lower != adjoint else adjoint_of(factor), x, rhs)


def test_a_zero_on_the_diagonal_spoils_only_the_later_unknowns():
    a = np.tril(np.ones((2, 257, 257), np.float32))
    a[:, 100, 100] = 0
    (x,) = on_device("MatrixTriangularSolve", matrix=a, rhs=normal(2, 257, 1))
    assert np.isfinite(x[:, :100]).all()
    assert not np.isfinite(x[:, 100:]).any()


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("batch", "bands", "n", "columns"), [(9, 2, 4, 1), (2, 40, 300, 1), (1, 3, 100, 20)]
)
def test_banded_solves_ignore_the_corner(dtype, batch, bands, n, columns):
    lower = random(dtype, batch, bands, n) / (2 * bands)
    lower[:, 0] += 1
    lower[:, np.tri(bands, n, -1, dtype=bool)] = np.nan
    for is_lower, adjoint in itertools.product((True, False), repeat=2):
        arguments = {
            "matrix": lower if is_lower else lower[:, ::-1, ::-1],
            "rhs": random(dtype, batch, n, columns),
            "lower": is_lower,
            "adjoint": adjoint,
        }
        actual = on_device("BandedTriangularSolve", **arguments)
        sweep.check("BandedTriangularSolve", arguments, dtype, actual)


def check_lu(a):
    packed, rows = on_device("Lu", input=a)
    assert (np.sort(rows) == np.arange(a.shape[-1])).all()
    lower = np.tril(packed, -1) + np.eye(a.shape[-1])
    assert abs(lower).max() <= 1 + 1e-6
    assert_product(lower, np.triu(packed), np.take_along_axis(a, rows[..., None], -2))


@MATRICES
def test_lu_and_its_solves_are_backward_stable(dtype, shape):
    a, rhs = ill_conditioned(dtype, shape), random(dtype, *shape[:-1], 1)
    check_lu(a)
    assert_solves(a, *on_device("MatrixSolve", matrix=a, rhs=rhs), rhs)


@pytest.mark.full
@pytest.mark.parametrize("shape", [(19, 3, 3), (2, 100, 100)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_inverses_have_small_residuals(dtype, shape):
    a = ill_conditioned(dtype, shape)
    assert_solves(a, *on_device("MatrixInverse", input=a), np.eye(shape[-1]))


@pytest.mark.full
def test_lu_factors_a_matrix_whose_columns_fit_no_tile():
    check_lu(random("complex128", 2, 1030, 1030))


def test_lu_breaks_ties_as_the_cpu_does():
    hadamard = np.ones((1, 1), np.float32)
    for _ in range(8):
        hadamard = np.kron(hadamard, np.float32([[1, 1], [1, -1]]))
    a = np.tile(np.eye(257, dtype=np.float32), (2, 1, 1))
    a[0, :256, :256], a[1, 1:, 1:] = hadamard[::-1], np.roll(hadamard, 7, 0)
    sweep.check("Lu", {"input": a}, "float32", on_device("Lu", input=a))


def test_a_determinant_does_not_overflow_on_the_way():
    a = np.diag(np.float32([1e30, 1e30, -1e-30, 2e-30]))[::-1]
    assert_same(on_device("MatrixDeterminant", input=a), [np.float32(-2)])


def tridiagonal(diagonals):
    above, on, below = np.moveaxis(diagonals, -2, 0)
    rows = np.arange(on.shape[-1])
    dense = on[..., None] * np.eye(len(rows))
    dense[..., rows[:-1], rows[1:]] = above[..., :-1]
    dense[..., rows[1:], rows[:-1]] = below[..., 1:]
    return dense


@pytest.mark.parametrize(
    "options", [{}, *slow({"partial_pivoting": False}, {"perturb_singular": True})], ids=str
)
@pytest.mark.parametrize("sizes", [(3, 257, 2), *slow((70, 16, 1), (1, 2, 70))], ids=str)
@pytest.mark.parametrize("dtype", ["float32", *slow("complex128")])
def test_tridiagonal_solves_are_stable_and_ignore_the_corners(dtype, sizes, options):
    batch, n, columns = sizes
    diagonals, rhs = random(dtype, batch, 3, n), random(dtype, batch, n, columns)
    if "partial_pivoting" in options:
        diagonals[:, 1] += 8
    else:
        diagonals[:, 1, ::2] = 0 if n % 2 == 0 else 1e-3
    diagonals[:, 0, -1] = diagonals[:, 2, 0] = np.nan
    (x,) = on_device("TridiagonalSolve", diagonals=diagonals, rhs=rhs, **options)
    assert_solves(tridiagonal(diagonals), x, rhs)


@pytest.mark.parametrize(
    "options", [{}, {"perturb_singular": True}, *slow({"partial_pivoting": False})], ids=str
)
@pytest.mark.parametrize("dtype", ["float32", *slow("complex128")])
def test_singular_tridiagonal_systems_end_as_on_the_cpu(dtype, options):
    diagonals = np.array([[[1, 0, 0], [1, d, 1], [0, 1, 0]] for d in (1, 3)], dtype)
    arguments = {"diagonals": diagonals, "rhs": random(dtype, 2, 3, 2), **options}
    sweep.check("TridiagonalSolve", arguments, dtype, on_device("TridiagonalSolve", **arguments))


def test_a_singular_matrix_is_an_error_of_the_call_and_of_no_later_one(wrap):
    invert = wrap(lambda a: tf.linalg.inv(a + a))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        invert(tf.ones([12, 12]))
    assert invert(tf.eye(12)).numpy().trace() == 6


def ones(*shape):
    return np.ones(shape, np.float32)


BAD_INPUTS = [
    ("Cholesky", {"input": ones(2, 3)}, "must be square"),
    ("Lu", {"input": ones(3)}, "rank >= 2"),
    ("MatrixDeterminant", {"input": ones(0, 2, 3)}, "must be square"),
    ("Lu", {"input": ones(2, 5, 5)}, "Input is not invertible"),
    ("MatrixInverse", {"input": np.nan * ones(2, 5, 5)}, "Input is not invertible"),
    ("MatrixSolve", {"matrix": ones(2, 5, 5), "rhs": ones(2, 5, 3)}, "matrix is not invertible"),
    ("MatrixSolve", {"matrix": ones(2, 2), "rhs": ones(3, 1)}, "incompatible"),
    ("MatrixSolve", {"matrix": ones(2, 2), "rhs": ones(3, 2, 1)}, "same rank"),
    ("MatrixTriangularSolve", {"matrix": ones(2, 2, 2), "rhs": ones(3, 2, 1)}, "compatible batch"),
    ("MatrixTriangularSolve", {"matrix": ones(2, 2), "rhs": ones(2)}, "ndims must be >= 2"),
    ("MatrixTriangularSolve", {"matrix": ones(3, 2), "rhs": ones(2, 1)}, "must be square"),
    ("BandedTriangularSolve", {"matrix": 0 * ones(2, 3, 9), "rhs": ones(2, 9, 2)}, "invertible"),
    ("BandedTriangularSolve", {"matrix": ones(2, 3), "rhs": ones(3, 0)}, "empty"),
    ("TridiagonalSolve", {"diagonals": ones(2, 4), "rhs": ones(4, 1)}, "3 rows"),
    ("TridiagonalSolve", {"diagonals": ones(3, 4), "rhs": ones(5, 1)}, "same number"),
    (
        "TridiagonalMatMul",
        {"superdiag": ones(1, 3), "maindiag": ones(1, 2), "subdiag": ones(1, 2), "rhs": ones(2, 1)},
        "superdiag",
    ),
]


@pytest.mark.parametrize(("op", "arguments", "message"), BAD_INPUTS)
def test_bad_input_raises_what_the_cpu_raises(op, arguments, message):
    with pytest.raises(tf.errors.OpError) as expected:
        sweep.run(op, [arguments], CPU)
    with pytest.raises(expected.type, match=f"{op}.*{message}"):
        sweep.run(op, [arguments], DEVICE)


@pytest.mark.full
def test_panels_run_inside_a_loop_of_a_cluster():
    @tf.function
    def iterate(a, x):
        for _ in tf.range(3):
            x = tf.linalg.cholesky_solve(tf.linalg.cholesky(a + x @ tf.transpose(x)), x)
            x = tf.linalg.solve(a, x)
        return x

    a, x = np.diag(np.linspace(1, 2, 70, dtype=np.float32)), normal(70, 2) / 10
    report = tfcl.explain(iterate, tf.constant(a), tf.constant(x))
    assert len(clusters_of(report)) == 1
    assert report.fallbacks == []
    with tf.device(CPU):
        assert_same(report.result, iterate(a, x))


def test_the_gaussian_process_learns_with_no_fallback_under_default_settings():
    program = f"""
        import sys
        sys.path.insert(0, {str(Path(gaussian_process.__file__).parent)!r})
        import gaussian_process as gp, numpy as np, tfcl
        report = tfcl.explain(gp.train)
        model, error = report.result
        assert report.fallbacks == [], report.fallbacks
        assert any("Cholesky" in k.label for cluster in report.clusters for k in cluster.kernels)
        lengths = np.exp(model.log_lengths)
        assert error < 0.04 and lengths[0] < lengths[1] < lengths[2] / 5, (error, lengths)
        assert abs(np.exp(model.log_noise) - gp.NOISE) < 0.01
    """
    run_python(program, TFCL_HOST_KERNELS="1")
