"""Unchanged Keras programs, against the same programs on the CPU."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from keras import layers
from support import (
    CPU,
    DEVICE,
    assert_same,
    integers,
    new_kernels,
    normal,
    positive,
    relative_error,
    run_on_both,
)


def convnet():
    return keras.Sequential(
        [
            keras.Input((8, 8, 2)),
            layers.Conv2D(8, 3, padding="same", use_bias=False),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.AveragePooling2D(2, 1),
            layers.Flatten(),
            layers.Dropout(0.25),
            layers.Dense(10, "softmax"),
        ]
    )


def dense():
    return keras.Sequential([keras.Input((12,)), layers.Dense(10, "sigmoid")])


def test_fit_matches_the_cpu():
    x, y = normal(40, 8, 8, 2), integers(0, 10, 40)  # The last batch is short.

    def train(model):
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        losses = model.fit(x, y, batch_size=16, epochs=5, shuffle=False, verbose=0).history["loss"]
        return model, losses, model.evaluate(x, y, batch_size=40, verbose=0), model.get_weights()

    (model, *ours), (_, *theirs) = run_on_both(convnet, train)
    assert not model.jit_compile
    assert all(w.value.device.endswith(DEVICE) for w in model.weights)
    assert_same(ours, theirs, 1e-3)
    assert_same(model.predict(x, batch_size=40, verbose=0), model(x))

    with tf.device(CPU):
        batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(16)
    model.fit(batches, shuffle=False, verbose=0)
    report = tfcl.explain(model.fit, batches, shuffle=False, verbose=0)
    assert report.fallbacks == []
    assert report.stats["cluster_calls"] == 3
    assert new_kernels(report.stats) == 0
    # Two logs for each of three steps and for the epoch. Keras 3.12, the last for Python 3.10,
    # fetches twice as much in a step.
    fetches = 2 if keras.__version__.startswith("3.12.") else 1
    assert report.stats["bytes_to_host"] <= 4 * 2 * (fetches * 3 + 1)


ONE_HOT = np.eye(10, dtype="float32")[integers(0, 10, 32)]
SETUPS = {
    "categorical": (
        lambda: keras.optimizers.SGD(0.1, momentum=0.9, nesterov=True, global_clipnorm=1.0),
        "categorical_crossentropy",
        ["accuracy", "top_k_categorical_accuracy"],
        ONE_HOT,
    ),
    "binary": (
        lambda: "sgd",
        "binary_crossentropy",
        ["binary_accuracy", "auc", "precision", "recall"],
        ONE_HOT,
    ),
    "regression": (
        lambda: "adamw",
        "mse",
        ["mae", "mape", "msle", "root_mean_squared_error", "cosine_similarity", "r2_score"],
        positive(32, 10),
    ),
    "others": (
        lambda: "rmsprop",
        "huber",
        ["hinge", "poisson", "kl_divergence", "log_cosh_error"],
        positive(32, 10),
    ),
}


@pytest.mark.parametrize("name", SETUPS)
def test_common_losses_and_metrics_run_on_the_device(name):
    optimizer, loss, metrics, y = SETUPS[name]
    x = normal(32, 12)

    def train(model):
        model.compile(optimizer(), loss, metrics=metrics)
        model.train_on_batch(x, y)
        return tfcl.explain(model.train_on_batch, x, y), model.get_weights()

    (ours, weights), (theirs, expected) = run_on_both(dense, train)
    assert_same([ours.result, weights], [theirs.result, expected], 1e-4)
    assert ours.fallbacks == []
    assert ours.stats["cluster_calls"] >= 1


@pytest.mark.full
def test_a_long_run_matches_the_cpu():
    x = normal(64, 12)
    y = (x[:, :10] > 0).astype("float32")

    def train(model):
        model.compile("adam", "binary_crossentropy", steps_per_execution=4)
        return model.fit(x, y, batch_size=8, epochs=63, shuffle=False, verbose=0).history["loss"]

    before = tfcl.stats()
    assert relative_error(*run_on_both(dense, train)) < 1e-4
    for counter in "cluster_calls", "launches":
        assert tfcl.stats()[counter] >= before[counter] + 63 * 8  # At least one in each step.


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.clustered
def test_a_deleted_model_frees_its_device_memory(sparse):
    def in_use_after_a_model():
        first = layers.Embedding(2000, 8) if sparse else layers.Dense(2000)
        model = keras.Sequential([first, layers.Flatten(), layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(integers(0, 9, 4, 8), normal(4, 1), verbose=0)
        during = tf.config.experimental.get_memory_info(DEVICE)["current"]
        del model, first
        keras.backend.clear_session()
        gc.collect()
        after = tf.config.experimental.get_memory_info(DEVICE)["current"]
        assert during - after >= 2000 * 8 * 4
        return after

    assert in_use_after_a_model() >= in_use_after_a_model()
