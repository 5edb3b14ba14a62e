"""Training one Keras attention layer with a causal mask: a workload, and its memory by length."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

LENGTHS = 2048, 4096, 8192


def attention_train(length: int = 2048) -> tuple[Callable[..., Any], list[Any]]:
    layer, optimizer = keras.layers.MultiHeadAttention(8, 64), keras.optimizers.Adam()
    x, y = tf.unstack(tf.random.normal([2, 1, length, 512]))
    layer.build(x.shape, x.shape)
    optimizer.build(layer.trainable_variables)

    def step(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(layer(x, x, use_causal_mask=True, training=True) - y))
        optimizer.apply(tape.gradient(loss, layer.trainable_variables), layer.trainable_variables)
        return loss

    return step, [x, y]


if __name__ == "__main__":
    for length in LENGTHS:
        step, inputs = attention_train(length)
        tf.config.experimental.reset_memory_stats("OCL:0")
        tf.function(step)(*inputs).numpy()
        peak = tf.config.experimental.get_memory_info("OCL:0")["peak"]
        print(f"{length} tokens: {peak / 2**20:.0f} MiB of device memory at the peak")
        del step, inputs
