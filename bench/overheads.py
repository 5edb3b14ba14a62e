"""Workloads so small that per-call overhead dominates. Each function returns one step."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf


def eager_1000_ops() -> Callable[[], object]:
    x = tf.constant(np.random.default_rng(0).uniform(size=(8, 8)), tf.float32)

    def step() -> object:
        y = x
        for _ in range(250):
            y = tf.tanh(tf.matmul(y * x + x, x))
        return y.numpy()

    return step


def fit_200_batches() -> Callable[[], object]:
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((200 * 32, 64), np.float32), rng.integers(0, 10, 200 * 32)
    hidden = [keras.layers.Dense(width, "relu") for width in (128, 64)]
    model = keras.Sequential([*hidden, keras.layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return lambda: model.fit(x, y, batch_size=32, verbose=0)


OVERHEADS = {build.__name__: build for build in (eager_1000_ops, fit_200_batches)}
