"""Learns the hyperparameters of an exact Gaussian process by maximizing its marginal likelihood.

It is an ordinary TensorFlow program that knows nothing of tfcl. Each step factors the covariance of
1000 points by Cholesky's method, and differentiates through that and a triangular solve. The data
is a noisy function of two of three inputs, so the third should get a long length scale.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

POINTS = 1000
INPUTS = 3
NOISE = 0.1
STEPS = 60
JITTER = 1e-4  # Keeps the covariance positive definite in float32.


def make_data(count: int, seed: int, noise: float) -> tuple[Any, Any]:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (count, INPUTS))
    y = np.sin(3 * x[:, :1]) * np.cos(x[:, 1:2]) + noise * rng.standard_normal((count, 1))
    return tf.constant(x, tf.float32), tf.constant(y, tf.float32)


class GaussianProcess:
    """Has a squared exponential kernel, with a length scale for each input."""

    def __init__(self) -> None:
        self.log_lengths = tf.Variable(tf.zeros(INPUTS))
        self.log_amplitude = tf.Variable(0.0)
        self.log_noise = tf.Variable(-1.0)
        self.variables = [self.log_lengths, self.log_amplitude, self.log_noise]
        self.optimizer = keras.optimizers.Adam(0.1)
        self.optimizer.build(self.variables)

    def kernel(self, first: Any, second: Any) -> Any:
        first, second = (x * tf.exp(-self.log_lengths) for x in (first, second))
        squares = tf.reduce_sum(first**2, 1)[:, None] + tf.reduce_sum(second**2, 1)
        products = tf.matmul(first, second, transpose_b=True)
        return tf.exp(2 * self.log_amplitude + products - squares / 2)

    def factor(self, x: Any) -> Any:
        variance = tf.exp(2 * self.log_noise) + JITTER
        return tf.linalg.cholesky(self.kernel(x, x) + variance * tf.eye(x.shape[0]))

    def loss(self, x: Any, y: Any) -> Any:
        """The negative logarithm of the marginal likelihood, per point."""
        factor = self.factor(x)
        whitened = tf.linalg.triangular_solve(factor, y)
        log_scale = tf.reduce_mean(tf.math.log(tf.linalg.diag_part(factor)))
        return tf.reduce_mean(whitened**2) / 2 + log_scale + math.log(2 * math.pi) / 2

    def step(self, x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = self.loss(x, y)
        gradients = tape.gradient(loss, self.variables)
        self.optimizer.apply_gradients(zip(gradients, self.variables, strict=True))
        return loss

    def predict(self, x: Any, y: Any, queries: Any) -> Any:
        return self.kernel(queries, x) @ tf.linalg.cholesky_solve(self.factor(x), y)


def gaussian_process_train() -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Returns a training step and its inputs."""
    return GaussianProcess().step, make_data(POINTS, seed=0, noise=NOISE)


def train(points: int = POINTS) -> tuple[GaussianProcess, float]:
    """Returns the trained model, and its root mean square error on new points without noise."""
    model, (x, y) = GaussianProcess(), make_data(points, seed=0, noise=NOISE)
    step = tf.function(model.step)
    for _ in range(STEPS):
        step(x, y)
    queries, truth = make_data(points, seed=1, noise=0)
    errors = tf.function(model.predict)(x, y, queries).numpy() - truth.numpy()
    return model, float(np.sqrt(np.mean(errors**2)))


def main() -> None:
    model, error = train()
    print(f"Trained on {model.log_noise.device.split('/device:')[-1]} for {STEPS} steps.")
    print("length scales:", *(f"{length:.2f}" for length in np.exp(model.log_lengths)))
    print(f"noise: {np.exp(model.log_noise):.3f}, where the data has {NOISE}")
    print(f"test error: {error:.3f}")


if __name__ == "__main__":
    main()
