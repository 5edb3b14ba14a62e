"""Trains a small convolutional network on handwritten digits, with tfcl and then without.

`train` is an ordinary Keras program that knows nothing of tfcl. The digits are scikit-learn's copy
of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI): 1797 images of 8x8.

With `--profile FOLDER` it trains with tfcl alone, and then profiles one more epoch.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

EPOCHS = 15
BATCH = 64
GOAL = 0.95


def train(profile: str | None = None) -> dict[str, Any]:
    import keras
    import tensorflow as tf
    from keras import layers
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    images = (digits.images[..., None] / 16).astype("float32")
    x, x_test, y, y_test = train_test_split(
        images, digits.target, test_size=len(images) - 22 * BATCH, random_state=0
    )

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.Conv2D(64, 3, padding="same"),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(x, y, batch_size=BATCH, epochs=EPOCHS, callbacks=[clock], verbose=0)
    epochs = [end - start for start, end in itertools.pairwise(ends)]

    if profile:
        with tf.profiler.experimental.Profile(profile):
            model.fit(x, y, batch_size=BATCH, verbose=0)

    where = model.weights[0].value.device.split("/device:")[-1]
    return {
        "device": where,
        "accuracy": model.evaluate(x_test, y_test, batch_size=len(x_test), verbose=0)[1],
        "step_ms": 1e3 * statistics.median(epochs[1:]) * BATCH / len(x),
        "first_epoch_s": epochs[0],
        "version": tf.__version__,
    }


def train_in_child(disable: str) -> dict[str, Any]:
    settings = {"TFCL_DISABLE": disable, "TF_CPP_MIN_LOG_LEVEL": "2"}
    child = subprocess.run(
        [sys.executable, __file__, "--train"],
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
    )
    if child.returncode:
        sys.exit(child.stderr)
    for line in child.stderr.splitlines():
        if line.startswith("tfcl:"):
            print(line, file=sys.stderr)
    result: dict[str, Any] = json.loads(child.stdout.splitlines()[-1])
    return result


def main() -> None:
    print(f"Training for {EPOCHS} epochs, with tfcl and then on stock TensorFlow...", flush=True)
    ours, stock = train_in_child(disable="0"), train_in_child(disable="1")
    print(f"\nTensorFlow {ours['version']}; OpenCL devices: {', '.join(ours['names']) or 'none'}\n")
    print(f"{'':8}{'device':8}{'held-out accuracy':>18}{'step':>11}{'first epoch':>13}")
    for name, run in (("tfcl", ours), ("stock", stock)):
        print(
            f"{name:8}{run['device']:8}{run['accuracy']:18.1%}"
            f"{run['step_ms']:8.1f} ms{run['first_epoch_s']:11.1f} s"
        )
    if not ours["device"].startswith("OCL") or ours["accuracy"] < GOAL:
        sys.exit(f"The network should have reached {GOAL:.0%} on an OpenCL device.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--train"]:
        import tfcl

        print(json.dumps({**train(), "names": tfcl.devices()}))
    elif len(sys.argv) == 3 and sys.argv[1] == "--profile":
        train(profile=sys.argv[2])
    else:
        main()
