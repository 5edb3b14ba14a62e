"""Runs a training step on each device and on the CPU. Exits with 0 if the results agree."""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from tfcl import _patches, _plugin

_TOLERANCE = 1e-4


def _trained_weights(device: str) -> Any:
    rng = np.random.default_rng(0)
    x, first, second = (
        rng.standard_normal(shape, np.float32) / 4
        for shape in ((8, 12, 12, 3), (3, 3, 3, 8), (288, 10))
    )
    with tf.device(device):
        weights = [tf.Variable(first), tf.Variable(second)]

        def step(x: Any) -> None:
            with tf.GradientTape() as tape:
                features = tf.tanh(tf.nn.conv2d(x, weights[0], 1, "SAME"))
                pooled = tf.reshape(tf.nn.max_pool2d(features, 2, 2, "VALID"), [8, -1])
                loss = -tf.reduce_mean(tf.nn.log_softmax(pooled @ weights[1]))
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
                weight.assign_sub(gradient)

        tf.function(step, autograph=False)(tf.constant(x))
        return np.concatenate([weight.numpy().ravel() for weight in weights])


def main() -> int:
    expected = _trained_weights("CPU")
    passed = []
    for index, name in enumerate(_plugin.devices()):
        launches = _plugin.stats()["launches"]
        error = np.abs(_trained_weights(f"OCL:{index}") - expected).max()
        passed.append(error < _TOLERANCE and _plugin.stats()["launches"] > launches)
        print(f"OCL:{index}, {name}: a training step differs from the CPU's by {error:.1e}")
    for group, state in _patches.states().items():
        print(f"patch group {group}: {state}")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
