"""A workload for compare.py: examples/grid_sample.py, as kernels and as the same math in ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tfcl


def grid_sample_train() -> tuple[Callable[..., Any], list[Any]]:
    """Warps 16 feature maps of 64 x 64 x 32 by a few pixels, and takes both gradients."""
    from grid_sample import grid_sample, reference

    sample = grid_sample if tfcl.devices() else reference
    steps = tf.range(64.0)
    points = tf.stack(tf.meshgrid(steps, steps), -1) + 3 * tf.random.normal([16, 64, 64, 2])

    def step(images: Any, points: Any, grads: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([images, points])
            samples = sample(images, points)
        results = samples, *tape.gradient(samples, [images, points], grads)
        return tf.add_n([tf.reduce_max(tf.convert_to_tensor(result)) for result in results])

    return step, [tf.random.normal([16, 64, 64, 32]), points, tf.random.normal([16, 64, 64, 32])]
