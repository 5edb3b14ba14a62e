"""Real models train with no tensor math on the host, and agree with the CPU."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from keras import layers
from support import (
    CPU,
    assert_same,
    integers,
    normal,
    relative_error,
    run_on_both,
    run_python,
    slow,
)


def batches(x, y, size):
    with tf.device(CPU):
        return tf.data.Dataset.from_tensor_slices((x, y)).batch(size)


def fit(model, data, **options):
    """Returns the report of one epoch, whose result is the history."""
    return tfcl.explain(lambda: model.fit(data, shuffle=False, verbose=0, **options).history)


def padded_tokens(count, length):
    tokens = integers(1, 20, count, length)
    return tokens * (np.arange(length) < integers(1, length + 1, count, 1))


RECURRENT = {
    "lstm": lambda: layers.LSTM(8),
    "gru": lambda: layers.GRU(8, dropout=0.25),
    "bidirectional": lambda: keras.Sequential(
        [
            layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
            layers.GlobalAveragePooling1D(),
        ]
    ),
}


@pytest.mark.parametrize("name", ["lstm", *slow("gru", "bidirectional")])
def test_a_masked_recurrent_layer_copies_no_more_for_a_longer_sequence(name):
    data = [batches(padded_tokens(96, length), normal(96, 8), 80) for length in (5, 15)]

    def build():
        model = keras.Sequential(
            [
                keras.Input((None,), dtype="int64"),
                layers.Embedding(20, 6, mask_zero=True),
                RECURRENT[name](),
            ]
        )
        model.compile("adam", "mse")
        return model

    def train(model):
        return [fit(model, part) for part in (*data, *data)], model.get_weights()

    (reports, weights), (_, expected) = run_on_both(build, train)
    assert relative_error(weights, expected) < 1e-4
    assert [report.fallbacks for report in reports] == [[]] * 4
    short, long = (report.stats for report in reports[2:])
    assert long["launches"] > short["launches"]
    assert long["copies_to_host"] == short["copies_to_host"]
    assert long["copies_to_device"] <= short["copies_to_device"] + 2  # Not one per step.


OPTIMIZERS = {
    name: getattr(keras.optimizers, name)
    for name in dir(keras.optimizers)
    if name[0].isupper()
    and name not in ("Optimizer", "LossScaleOptimizer", "MultiOptimizer", "OptimizerMap")
}
OPTIMIZERS["Momentum"] = lambda: keras.optimizers.SGD(momentum=0.9, use_ema=True, clipnorm=1.0)
OPTIMIZERS["LossScale"] = lambda: keras.optimizers.LossScaleOptimizer(
    keras.optimizers.Adam(gradient_accumulation_steps=2)
)
COMMON = "Adam", "Momentum", "RMSprop", "SGD"


@pytest.mark.parametrize("name", [*COMMON, *slow(*(n for n in OPTIMIZERS if n not in COMMON))])
def test_an_embedding_trains_under_every_optimizer(name):
    data = batches(integers(0, 30, 64, 5), normal(64, 5, 8), 16)

    def train(model):
        start = model.get_weights()[0]
        model.compile(OPTIMIZERS[name](), "mse")
        return fit(model, data), model.get_weights()[0] - start

    (report, change), (_, expected) = run_on_both(
        lambda: keras.Sequential([keras.Input((5,), dtype="int64"), layers.Embedding(40, 8)]), train
    )
    assert report.fallbacks == []
    assert report.stats["cluster_calls"] >= 4
    assert relative_error(change, expected) < 1e-3


@pytest.mark.parametrize(
    ("policy", "tolerance"),
    [("mixed_float16", 0.01), pytest.param("mixed_bfloat16", 0.05, marks=pytest.mark.full)],
)
@pytest.mark.clustered
def test_mixed_precision_trains(policy, tolerance):
    x = normal(64, 6, 6, 3)
    data = batches(x, (x.mean((1, 2, 3)) > 0).astype(np.int64), 16)

    def build():
        image = keras.Input((6, 6, 3))
        h = layers.BatchNormalization()(layers.SeparableConv2D(8, 3, padding="same")(image))
        h = layers.Reshape((9, 8))(layers.MaxPooling2D()(layers.ReLU()(h)))
        h = layers.LayerNormalization()(h + layers.MultiHeadAttention(2, 4, dropout=0.1)(h, h))
        model = keras.Model(image, layers.Dense(2, dtype="float32")(layers.Flatten()(h)))
        model.compile(
            keras.optimizers.SGD(0.02), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        )
        assert h.dtype == policy.removeprefix("mixed_")
        return model

    keras.mixed_precision.set_global_policy(policy)
    try:
        ours, theirs = run_on_both(build, lambda model: fit(model, data, epochs=4))
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert ours.fallbacks == []
    assert ours.result["loss"][-1] < ours.result["loss"][0]
    assert relative_error(ours.result["loss"], theirs.result["loss"]) < tolerance


@pytest.mark.full
@pytest.mark.clustered
def test_efficientnet_is_fine_tuned():
    images, labels = np.clip(128 + 60 * normal(28, 64, 64, 3), 0, 255), integers(0, 3, 28)
    training = batches(images[:20], labels[:20], 8)
    validation = batches(images[20:], labels[20:], 8)

    def build():
        base = keras.applications.EfficientNetB0(weights=None, include_top=False, pooling="avg")
        # With initial batch-norm statistics the activations vanish, so fit them to the images.
        rates = {layer: layer.rate for layer in base.layers if isinstance(layer, layers.Dropout)}
        for layer in base.layers:
            layer.momentum = layer.rate = 0.0
        with tf.device(CPU):
            base(images, training=True)
        for layer in base.layers:
            layer.momentum, layer.rate = 0.99, rates.get(layer)
        augment = [
            layers.RandomFlip(),
            layers.RandomRotation(0.1),
            layers.RandomZoom(0.1),
            layers.RandomTranslation(0.1, 0.1),
            layers.RandomContrast(0.1),
        ]
        return keras.Sequential(
            [
                keras.Input((64, 64, 3)),
                *augment,
                base,
                layers.Dropout(0.2),
                layers.Dense(3, "softmax"),
            ]
        )

    def train(model):
        reports, changes = [], []
        for trainable, rate in ((False, 1e-2), (True, 1e-6)):
            model.layers[-3].trainable = trainable
            start = [v.numpy() for v in model.trainable_weights]
            model.compile(
                keras.optimizers.SGD(rate), "sparse_categorical_crossentropy", metrics=["accuracy"]
            )
            reports.append(fit(model, training, validation_data=validation))
            changes.append(
                [v.numpy() - old for v, old in zip(model.trainable_weights, start, strict=True)]
            )
        return reports, changes

    for ours, change, theirs, expected in zip(
        *(part for results in run_on_both(build, train) for part in results), strict=True
    ):
        assert ours.fallbacks == []
        assert ours.stats["launches"] > 0

        assert_same(ours.result, theirs.result, 1e-3)
        assert relative_error(change, expected) < 2e-2


@pytest.mark.clustered
def test_saved_files_are_portable_between_tfcl_and_stock_tensorflow(tmp_path):
    # Stock TensorFlow reads the files, and writes new ones with doubled weights.
    program = f"""
        import keras, numpy as np, tensorflow as tf
        source, target = "{tmp_path.as_posix()}/%s", "{tmp_path.as_posix()}/%s"
        x = np.arange(6).reshape(2, 3)
        model = keras.models.load_model(source + ".keras")
        exported = tf.saved_model.load(source)
        outputs = [model(x), exported.serve(x)]
        model.set_weights([0 * w for w in model.get_weights()])
        tf.train.Checkpoint(model=model).read(source + "-weights").expect_partial()
        print(model.weights[0].value.device, np.ravel([*outputs, model(x)]).tolist())
        model.set_weights([2 * w for w in model.get_weights()])
        print(np.ravel(model(x)).tolist())
        model.save(target + ".keras")
        model.export(target, verbose=False)
        tf.train.Checkpoint(model=model).write(target + "-weights")
    """
    model = keras.Sequential(
        [keras.Input((3,), dtype="int64"), layers.Embedding(6, 4), layers.GRU(2)]
    )
    model.compile("adam", "mse")
    model.train_on_batch(integers(0, 6, 4, 3), normal(4, 2))
    model.save(tmp_path / "first.keras")
    model.export(str(tmp_path / "first"), verbose=False)
    tf.train.Checkpoint(model=model).write(tmp_path / "first-weights")
    x = np.arange(6).reshape(2, 3)

    output, _ = run_python(program % ("first", "second"), TFCL_DISABLE="1")
    loaded, doubled = output.splitlines()[-2:]
    device, outputs = loaded.split(" ", 1)
    assert device.endswith("CPU:0")
    np.testing.assert_allclose(json.loads(outputs), np.ravel([model(x)] * 3), atol=1e-6)

    tf.train.Checkpoint(model=model).read(tmp_path / "second-weights").expect_partial()
    exported = tf.saved_model.load(str(tmp_path / "second"))
    for restored in (model, keras.models.load_model(tmp_path / "second.keras"), exported.serve):
        report = tfcl.explain(restored, x)
        assert report.stats["launches"] > 0
        np.testing.assert_allclose(np.ravel(report.result), json.loads(doubled), atol=1e-6)
