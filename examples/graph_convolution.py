"""Trains a graph convolutional network (Kipf and Welling, 2017) to find a graph's communities.

It is an ordinary TensorFlow program that knows nothing of tfcl. The graph is random: most edges
stay inside a community, and a node's features hint only faintly at its own. One node in twenty has
a label, and the network labels the others by averaging over neighbours.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

NODES = 20_000
EDGES = 200_000
COMMUNITIES = 8
FEATURES = 64
HIDDEN = 32
LABELLED = NODES // 20
STEPS = 60


def make_graph() -> tuple[Any, Any, Any]:
    """Returns the normalized adjacency matrix, and each node's features and community."""
    rng = np.random.default_rng(0)
    communities = np.arange(NODES) % COMMUNITIES
    sources, targets = rng.integers(0, NODES, (2, EDGES))
    inside = rng.random(EDGES) < 0.5
    targets += inside * (communities[sources] - communities[targets])

    loops = np.arange(NODES)
    cells = np.unique(np.r_[sources, targets, loops] * NODES + np.r_[targets, sources, loops])
    indices = np.stack(np.divmod(cells, NODES), axis=1)
    weights = np.bincount(indices[:, 0])[indices].prod(axis=1) ** -0.5
    adjacency = tf.SparseTensor(indices, weights.astype(np.float32), [NODES, NODES])

    hints = 0.15 * rng.standard_normal((COMMUNITIES, FEATURES))
    features = hints[communities] + rng.standard_normal((NODES, FEATURES))
    return adjacency, tf.constant(features, tf.float32), tf.constant(communities)


class Network:
    def __init__(self) -> None:
        initializer = keras.initializers.GlorotUniform(seed=0)
        shapes = (FEATURES, HIDDEN), (HIDDEN, COMMUNITIES)
        self.weights = [keras.Variable(initializer(shape)) for shape in shapes]
        self.optimizer = keras.optimizers.Adam(0.01)
        self.optimizer.build(self.weights)

    def logits(self, adjacency: Any, features: Any) -> Any:
        hidden = tf.nn.relu(tf.sparse.sparse_dense_matmul(adjacency, features @ self.weights[0]))
        return tf.sparse.sparse_dense_matmul(adjacency, hidden @ self.weights[1])

    def step(self, adjacency: Any, features: Any, communities: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = self.logits(adjacency, features)[:LABELLED]
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(communities[:LABELLED], logits)
            loss = tf.reduce_mean(losses)
        self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
        return loss


def graph_convolution_train() -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Returns a new network's training step, and its arguments."""
    return Network().step, make_graph()


def train() -> float:
    """Returns the accuracy on the nodes that have no label."""
    network, (adjacency, features, communities) = Network(), make_graph()
    step = tf.function(network.step)
    for _ in range(STEPS):
        step(adjacency, features, communities)
    right = tf.argmax(network.logits(adjacency, features), axis=1) == communities
    return float(np.mean(right[LABELLED:]))


if __name__ == "__main__":
    print(f"Test accuracy after {STEPS} steps: {train():.1%}")
