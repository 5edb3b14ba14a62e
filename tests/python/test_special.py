"""Special functions stay within their documented error bounds, and have the CPU's special values.

An error is measured in units of the type's epsilon, relative to a scale that is the exact value
unless stated. In float64 it includes SciPy's own error.
"""

import itertools

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from scipy import special, stats
from support import CPU, DEVICE, assert_same, compare_with_cpu, normal, positive, slow

pytestmark = pytest.mark.usefixtures("hard_placement")
each_type = pytest.mark.parametrize("dtype", ["float32", *slow("float64")])
COUNT = 20_000


def call(op, *args, device=DEVICE, **attributes):
    before = tfcl.stats()["launches"]
    with tf.device(device):
        args = map(tf.constant, args)
        y = getattr(tf.raw_ops, op).__wrapped__(*args, **attributes).numpy()
    assert device == CPU or tfcl.stats()["launches"] > before
    return y


def error_of(op, args, exact, scale=abs):
    """The largest error where the exact value is well inside the type's range."""
    info, actual = np.finfo(args[0].dtype), call(op, *args)
    args = [x.astype(float) for x in args]
    with np.errstate(all="ignore"):
        y = exact(*args)
        scales = abs(y) if scale is abs else scale(y, *args)
        errors = abs(actual - y) / scales / info.eps
    tiny = abs(y) < float(info.tiny) / float(info.eps)
    assert np.all(abs(actual[tiny]) < 2 * float(info.tiny) / float(info.eps))
    inside = ~tiny & (abs(y) < info.max / 1e3)
    assert inside.mean() > 0.4
    return errors[inside].max()


def magnitudes(rng, low, high, count=COUNT):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def positive_line(dtype):
    """Every magnitude, and densely those where the methods change."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    everywhere = magnitudes(rng, 4 * info.tiny, info.max / 4)
    return np.concatenate([everywhere, magnitudes(rng, 1e-3, 1e3), rng.uniform(0, 8, COUNT)])


def real_line(dtype):
    x = positive_line(dtype)
    return x * (-1) ** np.arange(len(x))


def up_to(limit, line):
    return lambda dtype: np.clip(line(dtype), -limit(dtype), limit(dtype))


def exp_limit(dtype):
    return np.log(np.finfo(dtype).max) - 0.1


def probabilities(dtype):
    x = positive_line(dtype)
    return np.minimum(x / (1 + x), 1 - np.finfo(dtype).epsneg)


def signed_fractions(dtype):
    rng, x = np.random.default_rng(0), real_line(dtype)
    near_one = 1 - magnitudes(rng, np.finfo(dtype).epsneg, 1)
    return np.concatenate([x[abs(x) < 0.999], near_one, -near_one])[: len(x)]


def short_numbers(dtype):
    """Their squares are exact in float64, as SciPy's Fresnel integrals need."""
    return real_line("float32").astype("float32").clip(-1e17, 1e17)


def envelope(y, x):
    return np.where(abs(x) < 0.5, abs(y), np.maximum(abs(y), abs(x) ** -0.5 * np.sqrt(2 / np.pi)))


def oscillating(function, order):
    """Far out, SciPy gives up, and two terms of the asymptotic series are exact."""

    def exact(x):
        z = abs(x)
        wave = np.exp(1j * z) * (1 - 1j) * (-1j) ** order * (1 + (4j * order - 1j) / 8 / z)
        far = (wave.real if function is special.jv else wave.imag) / np.sqrt(np.pi) / np.sqrt(z)
        near = getattr(special, function.__name__[0] + str(order))(z)
        y = np.where(z < 5, near, np.where(z < 1e8, function(order, z), far))
        return y * np.sign(x) ** order

    return exact


# Per op: the exact function, the domain, the bounds in float32 and float64, and the scale.
UNARY = {
    "BesselI0": (special.i0, up_to(exp_limit, real_line), 4, 16, abs),
    "BesselI1": (special.i1, up_to(exp_limit, real_line), 4, 16, abs),
    "BesselI0e": (special.i0e, real_line, 3, 16, abs),
    "BesselI1e": (special.i1e, real_line, 3, 16, abs),
    "BesselK0": (special.k0, positive_line, 4, 16, abs),
    "BesselK1": (special.k1, positive_line, 4, 16, abs),
    "BesselK0e": (special.k0e, positive_line, 4, 16, abs),
    "BesselK1e": (special.k1e, positive_line, 4, 16, abs),
    "BesselJ0": (oscillating(special.jv, 0), real_line, 4, 24, envelope),
    "BesselJ1": (oscillating(special.jv, 1), real_line, 4, 24, envelope),
    "BesselY0": (oscillating(special.yv, 0), positive_line, 4, 24, envelope),
    "BesselY1": (oscillating(special.yv, 1), positive_line, 4, 24, envelope),
    "Erfinv": (special.erfinv, signed_fractions, 3, 5, abs),
    "Ndtri": (special.ndtri, probabilities, 3, 5, abs),
    "Dawsn": (special.dawsn, real_line, 4, 100, abs),
    "Expint": (
        special.expi,
        up_to(exp_limit, positive_line),
        4,
        200,
        lambda y, x: np.maximum(abs(y), 1),
    ),
    "FresnelCos": (lambda x: special.fresnel(x)[1], short_numbers, 3, 24, abs),
    "FresnelSin": (lambda x: special.fresnel(x)[0], short_numbers, 3, 24, abs),
    "Spence": (special.spence, positive_line, 3, 24, abs),
}


@each_type
@pytest.mark.parametrize("op", UNARY)
def test_a_function_of_one_argument_is_within_its_bound(op, dtype):
    exact, domain, *bounds, scale = UNARY[op]
    assert error_of(op, [domain(dtype).astype(dtype)], exact, scale) <= bounds[dtype == "float64"]


def gamma_arguments(dtype, count=COUNT):
    """Half of the x are within a few standard deviations of the mean."""
    rng = np.random.default_rng(0)
    a = np.concatenate([magnitudes(rng, 1e-8, 1e5, count), magnitudes(rng, 0.1, 100, count)])
    near = abs(a + np.sqrt(a + 1) * 3 * rng.standard_normal(len(a)))
    x = np.where(rng.random(len(a)) < 0.5, near, magnitudes(rng, 1e-6, 1e3, len(a)))
    return a.astype(dtype), x.astype(dtype)


def tail_scale(y, *_):
    """A small tail is an exponential, whose argument is rounded."""
    return abs(y) * (1 + abs(np.log(abs(y))))


def sample_derivative(a, x):
    """-(dP/da) / (dP/dx), by the exp-sinh rule on the side where the integrand keeps its sign."""
    steps = np.arange(-4.5, 4, 1 / 512)[:, None]
    offset = np.log(x) - special.digamma(a)
    t = np.exp(np.pi / 2 * np.sinh(steps)) * np.sign(offset)
    terms = (offset + t) * np.exp((a - x) * t - x * (np.expm1(t) - t)) * t * np.cosh(steps)
    return x * terms.sum(0) * np.pi / 1024


def igamma_derivative(a, x):
    return -sample_derivative(a, x) * np.exp((a - 1) * np.log(x) - x - special.gammaln(a))


def zeta_arguments(dtype):
    rng = np.random.default_rng(0)
    q = np.concatenate([magnitudes(rng, 1e-12, 1e30), magnitudes(rng, 0.1, 100)])
    return (1 + magnitudes(rng, 1e-5, 100, len(q))).astype(dtype), q.astype(dtype)


def polygamma_arguments(dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([magnitudes(rng, 1e-3, 1e6), rng.uniform(-40, 40, COUNT)])
    return rng.integers(0, 30, len(x)).astype(dtype), x.astype(dtype)


def polygamma_scale(y, n, x):
    """Terms of both signs may cancel for x < 0, and digamma has a zero."""
    nearest = np.where(x < 0, special.factorial(n) * abs(x - np.round(x)) ** -(n + 1), 0)
    return np.maximum(np.maximum(abs(y), nearest), n == 0)


def beta_arguments(dtype):
    rng = np.random.default_rng(0)
    a, b = (
        np.concatenate([magnitudes(rng, 1e-8, 1e6), magnitudes(rng, 0.1, 100)]) for _ in range(2)
    )
    spread = 3 * np.sqrt(1 / (a + 1) + 1 / (b + 1)) * rng.standard_normal(len(a))
    near = special.expit(np.log((a + 1) / (b + 1)) + spread)
    x = np.where(rng.random(len(a)) < 0.7, near, rng.random(len(a)))
    return a.astype(dtype), b.astype(dtype), x.astype(dtype)


def beta_scale(y, a, b, x):
    """The distance of x from the mean is rounded, and for a small b a complement is taken."""
    complement = (b < 1) & (x > (a + 1) / (a + b + 2))
    return np.maximum(tail_scale(y) * np.sqrt(1 + np.minimum(a, b)), complement)


def few_gamma_arguments(dtype):
    a, x = gamma_arguments(dtype, 500)
    return np.minimum(a, 100), x


SEVERAL = {
    "Igamma": (special.gammainc, gamma_arguments, 6, 100, tail_scale),
    "Igammac": (
        special.gammaincc,
        gamma_arguments,
        6,
        100,
        lambda y, a, x: np.maximum(tail_scale(y), (a < 1) & (x <= 1)),
    ),
    "IgammaGradA": (igamma_derivative, few_gamma_arguments, 6, 200, tail_scale),
    "RandomGammaGrad": (sample_derivative, few_gamma_arguments, 6, 100, abs),
    "Betainc": (special.betainc, beta_arguments, 6, 16, beta_scale),
    "Zeta": (special.zeta, zeta_arguments, 4, 32, abs),
    "Polygamma": (special.polygamma, polygamma_arguments, 8, 100, polygamma_scale),
}


@each_type
@pytest.mark.parametrize("op", SEVERAL)
def test_a_function_of_several_arguments_is_within_its_bound(op, dtype):
    exact, domain, *bounds, scale = SEVERAL[op]
    assert error_of(op, domain(dtype), exact, scale) <= bounds[dtype == "float64"]


def assert_like_the_cpu(op, *args, skip=False):
    """Also compares the signs of zeros."""
    args = [np.array(x) for x in np.broadcast_arrays(*args)]
    actual, expected = (np.where(skip, 1, call(op, *args, device=d)) for d in (DEVICE, CPU))
    assert_same(actual, expected)
    zeros = (expected == 0) & (actual == 0)
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


@each_type
@pytest.mark.parametrize("op", UNARY)
def test_special_values_of_one_argument_are_the_cpus(op, dtype):
    x = np.resize(np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2, -3, 800], dtype), 3 * COUNT)
    assert_like_the_cpu(op, x, skip=(x == 0) & (op == "BesselY1" and dtype == "float32"))


def test_where_releases_differ_the_value_is_the_newest_ones():
    assert (call("Digamma", np.zeros(99, "f")) == -np.inf).all()
    assert np.isnan(call("SeluGrad", np.ones(99, "f"), np.full(99, np.nan, "f"))).all()


@each_type
@pytest.mark.parametrize("op", SEVERAL)
def test_special_values_of_several_arguments_are_the_cpus(op, dtype):
    values = [np.nan, np.inf, -np.inf, 0, -1, -2.5, 0.5, 1, 2, 3]
    grid = itertools.product(values, repeat=3 if op == "Betainc" else 2)
    args = np.array(list(grid), dtype).T
    # The CPU has no consistent result for an infinite order or an infinite parameter of Betainc.
    skip = np.isposinf(args[:-1]).any(0) & (op in ("Polygamma", "Betainc"))
    assert_like_the_cpu(op, *args, skip=skip)


@pytest.mark.parametrize("dtype", [*slow("float32"), "float64"])
@pytest.mark.parametrize("op", ["Pow", "Mod"])
def test_a_special_value_does_not_affect_its_neighbours(op, dtype):
    values = np.array([np.nan, np.inf, -np.inf, 0, -1, -2.5, 0.5, 2, 3, 1e30], dtype)
    args = np.random.default_rng(0).choice(values, (2, 4000))
    assert_same(call(op, *args), call(op, *args, device=CPU))


@each_type
def test_huge_parameters_give_the_normal_limit(dtype):
    a = np.resize(np.array([2.0**30, 2.0**40], dtype), 100)
    z = np.resize(np.array([-2, -1, 0, 0.5, 3], dtype), 100)
    assert_same(call("Igamma", a, a + z * np.sqrt(a)), special.ndtr(z), 2e-5)
    assert_same(call("Betainc", a / 2, a / 2, 0.5 + z / 2 / np.sqrt(a)), special.ndtr(z), 2e-5)


def test_the_least_gamma_sample_has_a_gradient():
    alpha = magnitudes(np.random.default_rng(0), 1e-3, 1, 100).astype(np.float32)
    x = np.full_like(alpha, np.finfo(np.float32).tiny)
    y = call("RandomGammaGrad", alpha, x)
    exact = (special.digamma(alpha + 1) - np.log(x)) / alpha
    np.testing.assert_allclose(y / x, exact, rtol=1e-5)


@pytest.mark.parametrize("op", ["Igamma", "Betainc"])
def test_a_quadrature_does_not_store_its_terms(op):
    x = tf.fill([200_000], 0.5)
    args = [x] * (3 if op == "Betainc" else 2)
    report = tfcl.explain(getattr(tf.raw_ops, op).__wrapped__, *args)
    labels = [kernel.label for cluster in report.clusters for kernel in cluster.kernels]
    assert labels
    assert all(label.endswith("[200000]") for label in labels)


def test_a_function_fuses_with_its_neighbours():
    report = compare_with_cpu(lambda x: tf.math.log(tf.math.bessel_i0e(x * 2)) + x, positive(300))
    assert report.stats["launches"] == 1


def test_betainc_broadcasts_only_scalars():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Shapes of b and x are inconsistent"):
        call("Betainc", 0.5, [0.5], [[0.5]])


@each_type
def test_next_after_steps_through_zeros_and_subnormal_numbers(dtype):
    info = np.finfo(dtype)
    x = np.array([0, info.smallest_subnormal, info.tiny, 1, info.max, np.inf, np.nan], dtype)
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        actual, expected = call("NextAfter", x[:, None], x), np.nextafter(x[:, None], x)
    np.testing.assert_array_equal(actual, expected)
    assert np.all((np.signbit(actual) == np.signbit(expected)) | np.isnan(expected))


@each_type
@pytest.mark.parametrize("length", [9, 64, 65, 5000])
def test_cumulative_logsumexp_keeps_sums_of_any_magnitude(length, dtype):
    x = (normal(3, length) + np.arange(length) * [[0], [30], [-30]]).astype(dtype)
    exact = np.logaddexp.accumulate(x.astype(np.longdouble), axis=1)
    errors = abs(call("CumulativeLogsumexp", x, 1) - exact) / np.maximum(abs(exact), 1)
    assert errors.max() < 4 * np.finfo(dtype).eps


def test_a_multinomial_draws_the_cpus_classes_call_after_call(wrap):
    def sequence(device):
        draw = wrap(lambda x: tf.random.categorical(x * 2, 999, seed=1))
        tf.random.set_seed(3)
        with tf.device(device):
            return [draw(tf.constant(logits)) for _ in range(3)]

    logits = normal(1, 50)
    report = tfcl.explain(sequence, DEVICE)
    assert_same(report.result, sequence(CPU))
    tf.random.set_seed(None)
    assert report.fallbacks == []
    assert report.stats["launches"] > 0


def test_every_row_of_a_multinomial_follows_its_logits():
    logits = normal(40, 3000) - 1e9 * (np.arange(3000) % 100 > 0).astype(np.float32)
    draws = call("StatelessMultinomial", logits, 10_000, [1, 2])
    assert np.all(draws % 100 == 0)
    counts = np.array([np.bincount(row // 100, minlength=30) for row in draws])
    expected = 10_000 * special.softmax(logits[:, ::100].astype(float), axis=1)
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=39).pvalue > 1e-3


@pytest.mark.parametrize(
    ("shape", "count", "message"),
    [
        ([3], 1, "logits should be a matrix"),
        ([2, 0], 1, "num_classes should be positive"),
        ([2, 3], -1, "num_samples should be nonnegative"),
        ([2, 3], [1], "num_samples should be a scalar"),
    ],
)
def test_a_multinomial_rejects_bad_arguments(shape, count, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call("Multinomial", normal(*shape), count)


@each_type
def test_a_truncated_normal_has_its_distribution_for_any_bounds(dtype):
    usual = [(-2, 2), (-0.5, np.inf), (-np.inf, -3), (-1e30, 1e30), (9, 9.1)]
    remote = [(10.5, np.inf), (-36.1, -36), (1e3, 1e4)]
    narrow = [(-1e-9, 1e-9), (3, 3.005), (-50.009, -50), (1e-7, 2e-7)]
    low, high = np.array(usual + remote + narrow, dtype).T
    mean, stddev = -2 * np.clip(low, -50, 1e3) * (low > -1e9), np.full_like(low, 2)
    bounds = mean + 2 * low, mean + 2 * high
    tf.random.set_seed(None)
    shape = [len(low), 50_000]
    samples = call("ParameterizedTruncatedNormal", shape, mean, stddev, *bounds, seed=1, seed2=2)
    for row, center, a, b in zip(samples.astype(float), mean, *bounds, strict=True):
        assert a <= row.min() < row.max() <= b
        standard = (np.array([a, b], float) - center) / 2
        assert stats.kstest(row, stats.truncnorm(*standard, center, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("shape", "parameters", "message"),
    [
        ([70], (0, 0, -1, 1), "Invalid parameters"),
        ([70], (0, 1, 1, 1), "Invalid parameters"),
        ([70], (0, 1, -np.inf, np.inf), "Invalid parameters"),
        ([70], ([0, 0], 1, -1, 1), "means should have length 1 or shape"),
        ([70], (0, [[1]], -1, 1), "stddevs should be a scalar or vector"),
        ([], (0, 1, -1, 1), "must not be empty"),
    ],
)
def test_a_truncated_normal_rejects_bad_parameters(shape, parameters, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call("ParameterizedTruncatedNormal", np.int32(shape), *map(np.float32, parameters))
