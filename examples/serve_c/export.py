"""Saves the model that serve.c serves: a dense layer, and a custom op that has no fallback."""

import sys

import numpy as np
import tensorflow as tf
import tfcl

squash = tfcl.elementwise("squash", "T x", "T y", "y = x / (1 + fabs(x));")
model = tf.Module()
model.weights = tf.Variable(np.full((16, 4), 1 / 16, np.float32))
model.serve = tf.function(
    lambda x: squash(x @ model.weights), [tf.TensorSpec([None, 16], name="x")]
)
tf.saved_model.save(model, sys.argv[1], model.serve)
