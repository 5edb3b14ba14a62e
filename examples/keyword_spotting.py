"""Trains a keyword spotter on raw audio. The spectrogram is part of the training step.

The recordings are synthetic: each keyword is a voice whose two formants glide in their own way,
spoken at a random pitch and time, in noise.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RATE = 16000  # Samples per second, and per recording.
KEYWORDS = 10
BATCH = 64
FORMANTS = np.random.default_rng(0).uniform([[300], [1200]], [[900], [3000]], (KEYWORDS, 2, 3))


def record(rng: np.random.Generator, keyword: int) -> Any:
    time = np.arange(RATE) / RATE
    progress = (time - rng.uniform(0, 0.4)) / rng.uniform(0.4, 0.6)
    tracks = [np.interp(progress, [0, 0.5, 1], knots) for knots in FORMANTS[keyword]]
    voice = sum(np.sin(2 * np.pi * np.cumsum(track) / RATE) for track in tracks)
    voice *= 1 + np.sin(2 * np.pi * rng.uniform(90, 250) * time)
    return voice * np.sin(np.pi * progress.clip(0, 1)) + rng.standard_normal(RATE)


def recordings(seed: int, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    rng = np.random.default_rng(seed)
    keywords = rng.integers(0, KEYWORDS, count)
    audio = np.array([record(rng, keyword) for keyword in keywords], np.float32)
    return tf.constant(audio), tf.constant(keywords)


def log_mel_spectrogram(audio: tf.Tensor) -> tf.Tensor:
    """40 bands for every 10 ms."""
    magnitudes = tf.abs(tf.signal.stft(audio, frame_length=400, frame_step=160))
    bands = tf.signal.linear_to_mel_weight_matrix(40, magnitudes.shape[-1], RATE, 80, 7600)
    return tf.math.log(magnitudes @ bands + 1e-6)


def build() -> tuple[keras.Model, Callable[..., tf.Tensor]]:
    """Returns the model, which takes spectrograms, and a training step, which takes audio."""
    model = keras.Sequential([keras.Input((None, 40)), layers.LayerNormalization()])
    for _ in range(3):
        model.add(layers.Conv1D(64, 5, strides=2, activation="relu"))
    model.add(layers.GlobalMaxPooling1D())
    model.add(layers.Dense(KEYWORDS))
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = keras.optimizers.Adam(2e-3)
    optimizer.build(model.trainable_variables)

    def step(audio: tf.Tensor, keywords: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = loss_of(keywords, model(log_mel_spectrogram(audio), training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return model, step


def keyword_spotting_train() -> tuple[Callable[..., tf.Tensor], tuple[tf.Tensor, ...]]:
    """One training step and its inputs, for the benchmarks."""
    return build()[1], recordings(1, BATCH)


def train(epochs: int = 8) -> float:
    """Returns the accuracy on new recordings."""
    keras.utils.set_random_seed(0)
    model, step = build()
    step = tf.function(step)
    batches = [recordings(seed, BATCH) for seed in range(2, 10)]
    for _ in range(epochs):
        for batch in batches:
            step(*batch)
    audio, keywords = recordings(0, 4 * BATCH)
    logits = tf.function(lambda audio: model(log_mel_spectrogram(audio)))(audio)
    return float(np.mean(np.argmax(logits, 1) == keywords.numpy()))


if __name__ == "__main__":
    print(f"test accuracy: {train():.1%}")
