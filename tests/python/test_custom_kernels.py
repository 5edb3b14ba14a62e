"""tfcl.kernel and tfcl.testing.check."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from grid_sample import grid_sample, reference
from support import assert_same, clusters_of, integers, labels_of, new_kernels, normal, run_python

COPY = "int i = get_global_id(0); y[i] = x[i];"


def make_flip(**options):
    return tfcl.kernel(
        "flip", "T x", "T y", "int i = get_global_id(0); y[i] = x[x_size - 1 - i];", **options
    )


def test_a_kernel_runs_inside_a_cluster_with_dynamic_shapes():
    repeat = tfcl.kernel(
        "repeat",
        "T x",
        "T y",
        "int c = get_global_id(0), r = get_global_id(1);"
        "y[r * get_global_size(0) + c] = x[r / times * x_shape[1] + c];",
        attrs="int times",
        shapes=lambda x, times: [x[0] * times, x[1]],
        grid=lambda x, times: [x[1], x[0] * times],
    )
    fn = tf.function(lambda x: repeat(2 * x, times=3) + 1).get_concrete_function(
        tf.TensorSpec([None, 7])
    )
    assert fn.output_shapes.as_list() == [None, 7]
    for rows in 5, 2, 9, 300, 0, 11:
        x = normal(rows, 7)
        report = tfcl.explain(fn, tf.constant(x))
        assert_same(report.result, np.repeat(2 * x, 3, 0) + 1)
        assert len(clusters_of(report)) == len(report.clusters) == 1
        assert report.stats["bytes_to_host"] == 0
    assert f"repeat float32[{3 * rows},7]" in labels_of(report)
    assert new_kernels(report.stats) == 0


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float64, tf.int8, tf.int32, tf.bool])
@pytest.mark.clustered
def test_type_templates(dtype):
    x = tf.cast(integers(0, 3, 101), dtype)
    for fn in make_flip(), tf.function(make_flip()):
        report = tfcl.explain(fn, x)
        assert_same(report.result, x[::-1], 0)
        assert any("flip" in label for label in labels_of(report))


def test_zeroed_outputs_atomics_scratch_and_int32_indices():
    histogram = tfcl.kernel(
        "histogram",
        "T weights, int32 bins",
        "T sums, int32 counts",
        "int i = get_global_id(0); doubled[i] = 2 * weights[i];"
        "tfcl_atomic_add(sums + bins[i], doubled[i]); atomic_inc(counts + bins[i]);",
        scratch="T doubled",
        zeroed="sums, counts",
        shapes=lambda weights, bins: [[5], [5], weights],
        grid=lambda weights, bins: weights,
    )
    weights, bins = normal(3000), integers(0, 5, 3000, dtype=np.int32)
    expected = 2 * np.bincount(bins, weights).astype("f"), np.bincount(bins).astype("i")
    for _ in range(2):
        assert_same(histogram(weights, bins), expected, 1e-3)
    # Indices that the device computes stay there.
    fn = tf.function(lambda weights, keys: histogram(weights, tf.cast(keys, tf.int32))[0])
    report = tfcl.explain(fn, tf.constant(weights), tf.constant(bins, tf.float32))
    assert_same(report.result, expected[0], 1e-3)
    assert report.stats["bytes_to_host"] == 0
    assert_same(histogram(weights[:0], bins[:0]), (np.zeros(5, "f"), np.zeros(5, "i")))


@pytest.mark.clustered
def test_an_in_place_update_does_not_overwrite_the_kernels_input():
    flip, v = make_flip(), tf.Variable(tf.range(5000.0))
    tf.function(lambda: v.assign(flip(v.read_value())))()
    assert_same(v, tf.range(5000.0)[::-1])


@pytest.mark.full
def test_autotuning_picks_and_caches_the_fastest_config_that_fits(tmp_path):
    program = """
        import tensorflow as tf, tfcl

        op = tfcl.kernel(
            "tuned", "float x", "float y",
            "float a = x[0]; for (int i = 0; i < ITERS; i++) a = sin(a); y[0] = a < 2 ? ITERS : 0;",
            configs=[{"ITERS": 2000000, "G": 1}, {"ITERS": 1, "G": 1 << 20}, {"ITERS": 2, "G": 1}],
            group=lambda x, G: G,
        )
        results = [op([1.0]).numpy()[0] for _ in range(2)]
        print(*results, *map(tfcl.stats().get, ["tunings", "compiles"]))
    """
    assert run_python(program, TFCL_CACHE_DIR=str(tmp_path))[0] == "2.0 2.0 1 3\n"
    assert run_python(program, TFCL_CACHE_DIR=str(tmp_path))[0] == "2.0 2.0 0 0\n"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"group": 1 << 20}, tf.errors.InvalidArgumentError, "groups of 1048576 x 1 x 1"),
        ({"group": [0, 2]}, tf.errors.InvalidArgumentError, "cannot be launched"),
        ({"grid": [1, 1, 1, 1]}, ValueError, "from 1 to 3 dimensions"),
        ({"grid": lambda x: x[0] / 2}, TypeError, "must be made of integers"),
        ({"shapes": lambda x: [-1]}, ValueError, "the size -1"),
        ({"shapes": [2**30] * 3, "grid": 1}, tf.errors.OpError, "elements"),
        ({"shapes": [4], "scratch": "T more"}, ValueError, "one for each of .T y, T more."),
        ({"zeroed": "x"}, ValueError, "not an output or scratch"),
        ({"attrs": "int x_size = 1"}, ValueError, "x_size is repeated"),
        ({"configs": [{"N": "two"}]}, TypeError, "must be a Python int"),
        (
            {"configs": [{"N": 1}, {"N": 2}], "shapes": lambda x, N: [N]},
            tf.errors.OpError,
            "depends on",
        ),
    ],
)
def test_bad_sizes_are_rejected(options, error, message):
    with pytest.raises(error, match=message):
        tfcl.kernel("copy", "T x", "T y", COPY, **options)(tf.ones([4]))


def test_too_much_local_memory_is_rejected():
    body = "__local volatile T big[1 << 26]; big[(int)x[0]] = 1; y[0] = big[(int)x[1]];"
    with pytest.raises(tf.errors.OpError, match="local memory"):
        tfcl.kernel("greedy", "T x", "T y", body, grid=1, group=1)(tf.ones([4]))


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (COPY + "y[y_size] = 0;", {}, "wrote outside y"),
        (COPY + "more[-1] = 0;", {"scratch": "T more"}, "wrote outside more"),
        (COPY + "y[i + N] = x[i];", {"configs": [{"N": 0}, {"N": 900}]}, "N = 900 wrote outside y"),
        (COPY + "y[i] += N;", {"configs": [{"N": 0}, {"N": 1}]}, "N = 1, against int N = 0"),
        (COPY, {"grid": 9}, "does not set every element of y"),
        ("T unused = x[0];", {}, "does not set every element of y"),
        (COPY + "y[i] = sqrt(-1 - fabs(x[i]));", {}, "left NaN in y"),
        (COPY, {"fallback": lambda x: 1.01 * x}, "against the CPU"),
        (COPY, {"fallback": lambda x: x[None]}, "the shapes are"),
        (
            COPY,
            {"gradient": lambda xs, ys, dys: 1.01 * dys[0]},
            "for x, against finite differences",
        ),
    ],
)
def test_check_finds_faults(body, options, message):
    with pytest.raises(AssertionError, match=message):
        tfcl.testing.check(tfcl.kernel("faulty", "T x", "T y", body, **options), normal(10))


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32, tf.bool])
def test_check_finds_an_elementwise_body_that_sets_no_output(dtype):
    op = tfcl.elementwise("forgetful", "T x", "T y", "T z = x;")
    with pytest.raises(AssertionError, match="does not set every element of y"):
        tfcl.testing.check(op, tf.ones([10], dtype))


def test_check_accepts_sums_in_float_and_a_gradient_of_none():
    op = tfcl.kernel(
        "weighted_sum",
        "T x, T w",
        "T y",
        "float sum = 0; for (int i = 0; i < x_size; i++) sum += x[i] * w[i]; y[0] = sum;",
        shapes=[1],
        grid=1,
        gradient=lambda xs, ys, dys: (dys[0] * xs[1], None),
    )
    tfcl.testing.check(op, normal(300), normal(300))
    op.set_gradient(lambda xs, ys, dys: (1.1 * dys[0] * xs[1], None))
    with pytest.raises(AssertionError, match="for x, against finite differences"):
        tfcl.testing.check(op, normal(300), normal(300))


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64, tf.int8, tf.int64])
def test_max_min_and_abs_take_any_numbers(dtype):
    body = "y = max(x, 0.0) + 2 * min(1, x) + 4 * abs(x) + max(x, x);"
    x = np.array([-3, -1, 0, 2, 5]) * (1.5 if dtype.is_floating else 1)
    y = tfcl.elementwise("mixed", "T x", "T y", body)(tf.cast(x, dtype))
    assert y.numpy().tolist() == list(np.maximum(x, 0) + 2 * np.minimum(1, x) + 4 * abs(x) + x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": lambda: 4}, r"grid.* copy takes \(\), but must take \(x\)"),
        (
            {"gradient": lambda dy: dy},
            r"gradient of copy takes \(dy\), but must take \(inputs, outputs, grads\)",
        ),
    ],
)
def test_a_function_with_the_wrong_parameters_is_named(options, message):
    with pytest.raises(TypeError, match=message):
        tfcl.testing.check(tfcl.kernel("copy", "T x", "T y", COPY, **options), normal(4))


def test_check_guards_the_gradients_kernels_too():
    back = tfcl.kernel("back", "T x", "T y", COPY + "y[y_size] = 0;")
    op = tfcl.kernel("forward", "T x", "T y", COPY, lambda xs, ys, dys: back(*dys))
    with pytest.raises(AssertionError, match="back wrote outside y"):
        tfcl.testing.check(op, normal(10))


@pytest.mark.full
def test_the_grid_sampling_example_matches_its_reference():
    images, points = tf.constant(normal(2, 9, 11, 5)), tf.constant(4 + 4 * normal(2, 6, 7, 2))
    tfcl.testing.check(grid_sample, images, points)

    def step(sample, images, points):
        with tf.GradientTape() as tape:
            tape.watch([images, points])
            loss = tf.reduce_sum(sample(images, points) ** 2)
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [images, points])]

    report = tfcl.explain(tf.function(step), grid_sample, images, points)
    with tf.device("CPU"):
        assert_same(report.result, step(reference, images, points), 1e-4)
    assert len(report.clusters) == 1
    assert {"grid_sample", "grid_sample_backward"} <= {
        label.split()[0] for label in labels_of(report)
    }
