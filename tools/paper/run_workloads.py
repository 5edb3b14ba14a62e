"""Runs one step of each benchmark workload, in float32 and in mixed precision."""

import runpy
from pathlib import Path

import keras
import tensorflow as tf

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "workloads.py"))["WORKLOADS"]

for policy in "float32", "mixed_float16":
    keras.config.set_dtype_policy(policy)
    for build in WORKLOADS.values():
        step, inputs = build()
        tf.function(step)(*inputs)
