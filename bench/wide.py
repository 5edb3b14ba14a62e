"""Models as users write them, from many fields, with sizes that are not powers of two.

Each entry of WIDE and PRECISIONS builds its model and returns (step, inputs), as in workloads.py.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers
from workloads import inference, labels, normal, training, transformer_train

Workload = tuple[Callable[..., tf.Tensor], tuple[tf.Tensor, ...]]


def regression(model: keras.Model, x: tf.Tensor, optimizer: str = "adam") -> Workload:
    """Trains the model towards random targets, by the mean squared error."""
    y = normal(*model(x).shape)
    update = keras.optimizers.get(optimizer)
    update.build(model.trainable_variables)

    def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - y))
        update.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return step, (x, y)


def encoder_block(x: Any, heads: int, hidden: int) -> Any:
    width = x.shape[-1]
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
    return layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(hidden, "gelu")(x)))


def lenet_train() -> Workload:
    model = keras.Sequential()
    for width in (20, 50):
        model.add(layers.Conv2D(width, 5, activation="relu"))
        model.add(layers.MaxPooling2D())
    for layer in (layers.Flatten(), layers.Dense(500, "relu"), layers.Dense(10)):
        model.add(layer)
    return training(model, normal(100, 28, 28, 1), labels(10, 100))


def efficientnet_infer() -> Workload:
    model = keras.applications.EfficientNetB0(weights=None, input_shape=(200, 200, 3))
    return inference(model, normal(3, 200, 200, 3))


def convnext_train() -> Workload:
    image = keras.Input((112, 112, 3))
    x = image
    for width, stride in ((40, 4), (80, 2)):
        x = layers.LayerNormalization()(layers.Conv2D(width, stride, stride)(x))
        for _ in range(2):
            h = layers.LayerNormalization()(layers.DepthwiseConv2D(7, padding="same")(x))
            x = x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(h))
    logits = layers.Dense(37)(layers.GlobalAveragePooling2D()(x))
    return training(keras.Model(image, logits), normal(12, 112, 112, 3), labels(37, 12))


def vit_train() -> Workload:
    image = keras.Input((84, 84, 3))
    x = layers.Reshape((49, 144))(layers.Conv2D(144, 12, 12)(image))
    for _ in range(3):
        x = encoder_block(x, 6, 432)
    logits = layers.Dense(100)(layers.GlobalAveragePooling1D()(x))
    return training(keras.Model(image, logits), normal(20, 84, 84, 3), labels(100, 20))


def autoencoder_train() -> Workload:
    down = [layers.Conv2D(width, 3, 2, "same", activation="relu") for width in (24, 48)]
    up = [layers.Conv2DTranspose(width, 3, 2, "same", activation="relu") for width in (48, 24)]
    model = keras.Sequential([*down, *up, layers.Conv2D(3, 3, padding="same")])
    return regression(model, normal(10, 60, 60, 3))


def super_resolution_infer() -> Workload:
    sizes = ((56, 5), (12, 1), (12, 3), (12, 3), (56, 1), (27, 3))
    stack = [layers.Conv2D(width, size, padding="same", activation="tanh") for width, size in sizes]
    model = keras.Sequential([*stack, layers.Lambda(lambda x: tf.nn.depth_to_space(x, 3))])
    return inference(model, normal(1, 135, 240, 3))


def unet_train() -> Workload:
    def convolve(x: Any, width: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same")(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    image = keras.Input((72, 88, 3))
    x, skips = image, []
    for width in (12, 24):
        skips.append(convolve(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolve(x, 48)
    for skip in reversed(skips):
        x = convolve(layers.Concatenate()([layers.UpSampling2D()(x), skip]), skip.shape[-1])
    model = keras.Model(image, layers.Conv2D(5, 1)(x))
    return training(model, normal(6, 72, 88, 3), labels(5, 6, 72, 88))


def deeplab_infer() -> Workload:
    image = keras.Input((180, 260, 3))
    x = layers.Conv2D(24, 3, 2, "same", activation="relu")(image)
    for width, stride in ((40, 2), (72, 1), (120, 2)):
        x = layers.ReLU()(layers.BatchNormalization()(layers.SeparableConv2D(width, 3, stride)(x)))
    rates = [layers.Conv2D(60, 3, padding="same", dilation_rate=rate)(x) for rate in (1, 3, 6)]
    x = layers.Conv2D(21, 1)(layers.ReLU()(layers.Concatenate()(rates)))
    model = keras.Model(image, layers.Softmax()(layers.Resizing(180, 260)(x)))
    return inference(model, normal(2, 180, 260, 3))


def keyword_train() -> Workload:
    model = keras.Sequential([layers.Conv2D(76, (10, 4), 2, "same", activation="relu")])
    for _ in range(3):
        for layer in (layers.DepthwiseConv2D(3, padding="same"), layers.Conv2D(76, 1)):
            for part in (layer, layers.BatchNormalization(), layers.ReLU()):
                model.add(part)
    model.add(layers.GlobalAveragePooling2D())
    model.add(layers.Dense(12))
    return training(model, normal(50, 49, 10, 1), labels(12, 50))


def wavenet_train() -> Workload:
    wave = keras.Input((3000, 1))
    x = layers.Conv1D(28, 2, padding="causal")(wave)
    for rate in (1, 2, 4, 8, 16):
        signal, gate = (
            layers.Conv1D(28, 2, padding="causal", dilation_rate=rate, activation=activation)(x)
            for activation in ("tanh", "sigmoid")
        )
        x = x + layers.Conv1D(28, 1)(signal * gate)
    model = keras.Model(wave, layers.Conv1D(100, 1)(layers.ReLU()(x)))
    return training(model, normal(3, 3000, 1), labels(100, 3, 3000))


def text_cnn_train() -> Workload:
    tokens = keras.Input((150,), dtype="int64")
    x = layers.Embedding(7000, 100)(tokens)
    maps = [layers.Conv1D(100, size, activation="relu")(x) for size in (3, 4, 5)]
    x = layers.Concatenate()([layers.GlobalMaxPooling1D()(each) for each in maps])
    model = keras.Model(tokens, layers.Dense(6)(layers.Dropout(0.5)(x)))
    return training(model, labels(7000, 50, 150), labels(6, 50))


def bert_infer() -> Workload:
    tokens = keras.Input((77,), dtype="int64")
    x = layers.Embedding(9000, 312)(tokens)
    for _ in range(4):
        x = encoder_block(x, 12, 1200)
    return inference(keras.Model(tokens, layers.Dense(3)(x[:, 0])), labels(9000, 5, 77))


def tagger_train() -> Workload:
    recurrent = layers.Bidirectional(layers.GRU(75, return_sequences=True))
    model = keras.Sequential([layers.Embedding(5000, 50), recurrent, layers.Dense(17)])
    return training(model, labels(5000, 30, 45), labels(17, 30, 45))


def forecast_train() -> Workload:
    recurrent = [layers.LSTM(50, return_sequences=True), layers.LSTM(50)]
    model = keras.Sequential([layers.Conv1D(30, 5, activation="relu"), *recurrent, layers.Dense(7)])
    return regression(model, normal(70, 90, 14), "rmsprop")


def tabular_train() -> Workload:
    model = keras.Sequential()
    for width in (300, 150, 75):
        for layer in (
            layers.Dense(width, "silu"),
            layers.BatchNormalization(),
            layers.Dropout(0.1),
        ):
            model.add(layer)
    model.add(layers.Dense(7))
    return training(model, normal(1000, 54), labels(7, 1000))


def recommender_train() -> Workload:
    """A factorization machine beside a network, on shared embeddings."""
    fields = keras.Input((26,), dtype="int64")
    x = layers.Embedding(50000, 10)(fields)
    pairs = keras.ops.square(keras.ops.sum(x, 1)) - keras.ops.sum(keras.ops.square(x), 1)
    deep = layers.Dense(200, "relu")(layers.Dense(400, "relu")(layers.Flatten()(x)))
    model = keras.Model(fields, layers.Dense(2)(layers.Concatenate()([pairs, deep])))
    return training(model, labels(50000, 750, 26), labels(2, 750))


def transformer_bfloat16() -> Workload:
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        return transformer_train()
    finally:
        keras.config.set_dtype_policy("float32")


def mlp_infer(mode: str | None = None) -> Workload:
    hidden = [layers.Dense(width, "relu") for width in (1500, 1500, 750)]
    model = keras.Sequential([keras.Input((600,)), *hidden, layers.Dense(100)])
    if mode:
        model.quantize(mode)
    return inference(model, normal(200, 600))


def mlp_int8() -> Workload:
    return mlp_infer("int8")


WIDE = {
    build.__name__: build
    for build in (
        lenet_train,
        efficientnet_infer,
        convnext_train,
        vit_train,
        autoencoder_train,
        super_resolution_infer,
        unet_train,
        deeplab_infer,
        keyword_train,
        wavenet_train,
        text_cnn_train,
        bert_infer,
        tagger_train,
        forecast_train,
        tabular_train,
        recommender_train,
    )
}
PRECISIONS: dict[str, Callable[[], Workload]] = {
    "transformer_bfloat16": transformer_bfloat16,
    "mlp_infer": mlp_infer,
    "mlp_int8": mlp_int8,
}
