"""Fake quantization: its fusion, its levels and its errors."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, clusters_of, compare_with_cpu, normal, value_and_grad
from tensorflow import quantization


def test_a_step_of_quantization_aware_training_is_one_cluster():
    def loss(x, w, low, high):
        ends = (tf.stop_gradient(end(w, 0)) for end in (tf.reduce_min, tf.reduce_max))
        w = quantization.fake_quant_with_min_max_vars_per_channel(w, *ends, narrow_range=True)
        x = quantization.quantize_and_dequantize_v2(x, -2, 2, range_given=True)
        y = quantization.fake_quant_with_min_max_vars(tf.nn.relu(x @ w), low, high)
        return tf.reduce_mean(quantization.fake_quant_with_min_max_args(y) ** 2)

    ends = np.float32(-0.1), np.float32(3)
    report = compare_with_cpu(
        lambda *x: value_and_grad(loss, *x), normal(8, 5), normal(5, 7), *ends
    )
    assert len(clusters_of(report)) == 1
    assert report.fallbacks == []
    assert report.stats["op_calls"] == 0


@pytest.mark.parametrize(
    "quantize",
    [
        lambda x: quantization.fake_quant_with_min_max_args(x, -1.3, 2.1, 16),
        lambda x: quantization.fake_quant_with_min_max_vars(x, -1.3, 2.1, 16),
        lambda x: quantization.quantize_and_dequantize_v2(
            x, -1.3, 2.1, num_bits=16, range_given=True
        ),
    ],
)
def test_every_element_gets_the_cpus_level(quantize):
    x = normal(100000)
    with tf.device(CPU):
        expected = quantize(x)
    report = tfcl.explain(quantize, x)
    assert report.stats["launches"] > 0
    np.testing.assert_array_equal(report.result, expected)


@pytest.mark.parametrize(
    ("quantize", "message"),
    [
        (lambda x: quantization.fake_quant_with_min_max_args(x, 1, 1), "min has to be smaller"),
        (lambda x: quantization.fake_quant_with_min_max_vars(x, 0, 1, 17), "between 2 and 16"),
        (lambda x: quantization.fake_quant_with_min_max_vars(x, [0], 1), "must be rank 0"),
        (lambda x: quantization.fake_quant_with_min_max_vars_per_channel(x, [0], [1]), "incorrect"),
        (lambda x: quantization.quantize_and_dequantize_v2(x, 1, 0, range_given=True), "Invalid"),
        (lambda x: quantization.quantize_and_dequantize_v2(x, 0, 1, num_bits=62), "out of range"),
    ],
)
def test_bad_ranges_are_the_cpus_errors(quantize, message):
    for device in (CPU, DEVICE):
        with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError, match=message):
            quantize(normal(4, 3)).numpy()
