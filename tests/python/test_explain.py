"""tfcl.explain(), tfcl.stats() and TensorFlow's own view of the device."""

import pytest
import tensorflow as tf
import tfcl
from support import CPU, normal


def test_the_report_names_clusters_kernels_and_times():
    step = tf.function(lambda x: tf.nn.softmax(x @ x))
    x = tf.constant(normal(300, 300))
    step(x)
    report = tfcl.explain(lambda: [step(x), step(x)])
    (cluster,) = report.clusters
    assert cluster.calls == 2
    assert [(k.label, k.launches) for k in cluster.kernels] == [
        ("MatMul float32[300,300]", 2),
        ("Softmax float32[300,300]", 2),
    ]
    assert cluster.seconds > 0
    assert (report.stats["compiles"], report.stats["cache_hits"]) == (0, 2)
    assert "2 x Softmax float32[300,300]" in str(report)
    assert str(report).endswith("fallbacks: none")


def test_a_kernel_has_its_bytes_its_arithmetic_and_its_share_of_the_ceiling():
    x = tf.constant(normal(300, 200))
    report = tfcl.explain(tf.matmul, x, -x, transpose_b=True)
    (kernel,) = report.clusters[0].kernels
    assert (kernel.bytes, kernel.flops) == (4 * 300 * (200 + 200 + 300), 2 * 300 * 300 * 200)
    assert kernel.share > 0
    assert f"0.84     36.00{kernel.share:9.0%}" in str(report)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
@pytest.mark.parametrize(("size", "expected"), [(64, []), (65, ["IsotonicRegression"])])
def test_fallbacks_are_host_math_on_more_than_64_elements(wrap, size, expected):
    fn, x = wrap(lambda x: tf.raw_ops.IsotonicRegression(input=x)), tf.ones([size])
    for _ in range(2):  # The second call finds everything cached.
        assert tfcl.explain(fn, x).fallbacks == expected


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_math_that_is_pinned_to_the_cpu_is_a_fallback(wrap):
    def pinned(x):
        with tf.device(CPU):
            y = x @ x
        return y + 1

    assert tfcl.explain(wrap(pinned), tf.ones([9, 9])).fallbacks == ["MatMul"]


def test_an_exception_ends_the_trace():
    with pytest.raises(ZeroDivisionError):
        tfcl.explain(lambda: 1 / 0)
    assert tfcl.explain(lambda x, y: x + y, 1, y=2).result == 3


def test_stats_count_bytes_copied_in_each_direction():
    before = tfcl.stats()
    tf.negative(tf.constant(normal(1000)))[:10].numpy()
    after = tfcl.stats()
    assert after["bytes_to_device"] - before["bytes_to_device"] == 4000
    assert after["bytes_to_host"] - before["bytes_to_host"] == 40
    assert after["launches"] - before["launches"] == 2


def test_memory_info_tracks_a_tensors_lifetime():
    size = 64 << 20
    tf.config.experimental.reset_memory_stats("OCL:0")
    before = tf.config.experimental.get_memory_info("OCL:0")["current"]
    x = tf.ones([size // 4])
    assert tf.config.experimental.get_memory_info("OCL:0")["current"] >= before + size
    del x
    info = tf.config.experimental.get_memory_info("OCL:0")
    assert info["current"] < before + size <= info["peak"]
