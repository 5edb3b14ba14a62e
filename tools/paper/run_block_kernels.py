"""Calls each kernel of the tutorial, and its product also in float16."""

import runpy
from pathlib import Path

import tensorflow as tf

KERNELS = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "tutorial.py"))["load"]()

x, row, heads = tf.ones([1000, 768]), tf.ones([768]), tf.ones([8, 1000, 64])
calls = [
    ("add", row, row),
    ("softmax", x),
    ("dense", x, x[:768], row),
    ("dense", *(tf.cast(operand, tf.float16) for operand in (x, x[:768], row))),
    ("layer_norm", x, row, row),
    ("layer_norm_backward", x, row, x),
    ("dense_4bit", x, tf.ones([384, 768], tf.uint8), x[:24]),
    ("causal_attention", heads, heads, heads),
]
for name, *inputs in calls:
    tf.function(KERNELS[name])(*inputs)
