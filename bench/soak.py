"""Shows whether memory stays flat: over many training steps, and over many short-lived models.

It prints resident and device memory in MiB, at five even points after a warm-up. File-backed
pages are excluded, since the kernel may evict them at any time.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compare import CONTENDERS

STEPS, MODELS, POINTS = 20_000, 50, 5


def track_memory(name: str, work: Callable[[], object], times: int) -> None:
    import tensorflow as tf

    resident, device = [], []
    for _ in range(1 + POINTS):
        for _ in range(times // POINTS):
            work()
        gc.collect()
        _, pages, file_pages, *_ = map(int, Path("/proc/self/statm").read_text().split())
        resident.append((pages - file_pages) * os.sysconf("SC_PAGE_SIZE") / 2**20)
        if tf.config.list_physical_devices("OCL"):
            device.append(tf.config.experimental.get_memory_info("OCL:0")["current"] / 2**20)
    for kind, sizes in ("resident", resident), ("device", device):
        if sizes:
            row = "".join(f"{size:10.2f}" for size in sizes)
            print(f"{name:24}{kind:9}{row}  growth {sizes[-1] - sizes[0]:.2f}", flush=True)


def run_worker(contender: str) -> None:
    import keras
    import numpy as np

    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((64, 64), np.float32), rng.integers(0, 10, 64)

    def new_model() -> Any:
        layers = keras.layers.Dense(256, "relu"), keras.layers.Dropout(0.1), keras.layers.Dense(10)
        model = keras.Sequential(layers)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    def fit_and_delete() -> None:
        new_model().fit(x, y, verbose=0)
        keras.backend.clear_session()

    if contender == "tfcl":
        model = new_model()
        track_memory(f"tfcl, {STEPS} steps", lambda: model.train_on_batch(x, y), STEPS)
    track_memory(f"{contender}, {MODELS} models", fit_and_delete, MODELS)


if __name__ == "__main__":
    if sys.argv[1:]:
        run_worker(sys.argv[1])
    else:
        for name in "tfcl", "stock":
            subprocess.run(
                [sys.executable, __file__, name], env=os.environ | CONTENDERS[name], check=True
            )
