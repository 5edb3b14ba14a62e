"""tf.distribute on two devices and on two workers, with the "GPU" alias."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import TWO_DEVICES, run_python

# train() returns the number of replicas, and the weights after some steps at batch size 32.
TRAINING = """
import json, tempfile
import keras, numpy as np, tensorflow as tf, tfcl
from tensorflow.tsl.profiler.protobuf import xplane_pb2

def train(strategy, with_fit):
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((128, width), np.float32) for width in (10, 1))
    data = tf.data.Dataset.from_tensor_slices((x, y)).batch(32)
    with strategy.scope():
        layers = keras.layers.Dense(20, "tanh"), keras.layers.Dense(1)
        model = keras.Sequential([keras.Input([10]), *layers])
        model.set_weights([random.standard_normal(w.shape) / 3 for w in model.weights])
        model.compile(keras.optimizers.SGD(0.05, momentum=0.9), "mse")
        model.optimizer.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((model(x) - y) ** 2) / 32
        weights = model.trainable_variables
        model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    run = tf.function(lambda batch: strategy.run(step, batch))
    if with_fit:
        model.fit(data, verbose=0)
    else:
        for batch in strategy.experimental_distribute_dataset(data):
            run(batch)
    weights = np.concatenate([w.ravel() for w in model.get_weights()]).tolist()
    return strategy.num_replicas_in_sync, weights

# Also prints the devices that launched matmuls.
def profile(*args):
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            result = train(*args)
        [path] = tf.io.gfile.glob(f"{folder}/plugins/profile/*/*.xplane.pb")
        planes = xplane_pb2.XSpace.FromString(open(path, "rb").read()).planes
    planes = [plane for plane in planes if plane.name.startswith("/device")]
    active = [p.name for p in planes if any("MatMul" in e.name for e in p.event_metadata.values())]
    print(json.dumps([sorted(active), *result]))
"""


def train(program, **settings):
    output, _ = run_python(TRAINING + program, TFCL_DEVICE_TYPE="GPU", **settings)
    return [json.loads(line) for line in output.splitlines()]


def test_two_devices_match_one_device_with_the_same_global_batch():
    program = """
profile(tf.distribute.get_strategy(), True)
profile(tf.distribute.MirroredStrategy(), True)
profile(tf.distribute.MirroredStrategy(), False)
profile(tf.distribute.MirroredStrategy(["/gpu:0", "/gpu:1"], tf.distribute.NcclAllReduce()), False)
"""
    (active, _, expected), *mirrored = train(program, **TWO_DEVICES)
    assert (active, len(mirrored)) == (["/device:GPU:0"], 3)
    for active, replicas, weights in mirrored:
        assert (replicas, active) == (2, ["/device:GPU:0", "/device:GPU:1"])
        np.testing.assert_allclose(weights, expected, atol=1e-5)


@pytest.mark.full
def test_two_workers_match_one_device_with_the_same_global_batch():
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]
    # Not profiled: with several workers, TensorFlow's host tracer writes to freed memory.
    program = """
for strategy in tf.distribute.MultiWorkerMirroredStrategy(), tf.distribute.get_strategy():
    report = tfcl.explain(train, strategy, False)
    launched = any("MatMul" in k.label for cluster in report.clusters for k in cluster.kernels)
    print(json.dumps([launched, *report.result]))
"""

    def work(index):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        return train(program, TF_CONFIG=json.dumps(config), no_proxy="127.0.0.1")

    with ThreadPoolExecutor(2) as pool:
        for (launched, replicas, weights), (_, _, expected) in pool.map(work, range(2)):
            assert (launched, replicas) == (True, 2)
            np.testing.assert_allclose(weights, expected, atol=1e-5)
