"""Times ResNet-50 through the plugin, and as the StableHLO that TensorFlow exports for it."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import tfcl

ROUNDS, STEPS = 8, 5


def main() -> None:
    model = keras.applications.ResNet50(weights=None)
    x, weights = tf.random.normal([4, 224, 224, 3]), [tf.identity(w) for w in model.variables]

    def forward(x: Any, *weights: Any) -> Any:
        with keras.StatelessScope(list(zip(model.variables, weights, strict=True))):
            return model(x)

    with tf.device("CPU"):
        for_xla = tf.function(forward, jit_compile=True, autograph=False)
        specs = map(tf.TensorSpec.from_tensor, (x, *weights))
        text = for_xla.experimental_get_compiler_ir(*specs)(stage="stablehlo")
    plugin, module = tf.function(model), tfcl.compile(text)
    steps: list[Callable[[], object]] = [
        lambda: plugin(x).numpy(),
        lambda: module(x, *weights).numpy(),
    ]
    for step in steps:
        launches = tfcl.stats()["launches"]
        step()
        assert tfcl.stats()["launches"] > launches, "a step ran on the wrong device"
    rounds = [
        [statistics.median(timeit.repeat(step, number=1, repeat=STEPS)) for step in steps]
        for _ in range(ROUNDS)
    ]
    direct, exported = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"plugin {direct:.1f} ms, StableHLO {exported:.1f} ms, ratio {exported / direct:.2f}")


if __name__ == "__main__":
    main()
