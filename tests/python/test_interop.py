"""TensorFlow's converters, exporters and serializers, with tensors on the device."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import DEVICE, assert_same, normal, slow, value_and_grad
from tensorflow.python.grappler import tf_optimizer


@pytest.fixture
def model():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, "tanh")])
    assert model.weights[0].value.device.endswith(DEVICE)
    return model


@pytest.mark.parametrize("source", ["keras", *slow("saved", "quantized")])
def test_tflite_converts_a_model(source, model, tmp_path):
    x, converter = normal(1, 3), tf.lite.TFLiteConverter.from_keras_model(model)
    if source == "saved":
        model.export(tmp_path, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path))
    if source == "quantized":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[x]]
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    y = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert_same(y, model(x), 0.05 if source == "quantized" else 1e-5)


def test_optimize_graph_creates_no_clusters():
    with tf.Graph().as_default() as graph, tf.device(f"/job:localhost/replica:0/task:0{DEVICE}"):
        x = tf.compat.v1.placeholder(tf.float32, [100])
        graph.add_to_collection("train_op", tf.exp(tf.sin(tf.tanh(x) + x)))
        meta_graph = tf.compat.v1.train.export_meta_graph()
    optimized = tf_optimizer.OptimizeGraph(tf.compat.v1.ConfigProto(), meta_graph)
    assert {node.op for node in optimized.node} == {"Placeholder", "Tanh", "AddV2", "Sin", "Exp"}


def test_dlpack_exports_a_copy():
    x, dlpack = tf.exp(normal(2, 3)), tf.experimental.dlpack
    assert x.device.endswith(DEVICE)
    assert_same(dlpack.from_dlpack(dlpack.to_dlpack(x)), x, 0)
    if hasattr(x, "__dlpack__"):
        assert_same(np.from_dlpack(x), x, 0)
        assert x.__dlpack_device__() == (1, 0)


def test_a_snapshot_reads_live_variables_and_is_reused(model, tmp_path):
    x = normal(4, 3)
    data = tf.data.Dataset.from_tensor_slices(x).batch(4).map(model).take(1)
    snapshot = data.snapshot(str(tmp_path))
    model.weights[1].assign([1.0, 1.0])
    expected = [model(x)]
    assert_same(list(snapshot), expected)
    model.weights[1].assign([2.0, 2.0])
    assert_same(list(data.snapshot(str(tmp_path))), expected)


def test_the_data_service_gets_the_variables_values(model):
    service, x = tf.data.experimental.service, normal(4, 3)
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1]))
    data = tf.data.Dataset.from_tensors(x).map(model)
    served = list(data.apply(service.distribute("parallel_epochs", dispatcher.target)))
    worker.stop()
    assert_same(served, [model(x)])


def rows_of(values):
    return tf.RaggedTensor.from_row_lengths(values, [2, 1, 3])


def square_by_rows(values):
    return tf.map_fn(tf.square, rows_of(values)).flat_values


def square_by_decoding_twice(values):
    encoded = rows_of(values)._to_variant()
    a, b = (tf.RaggedTensor._from_variant(encoded, tf.float32, 1, 1) for _ in range(2))
    return a.flat_values * b.flat_values


@pytest.mark.parametrize("square", [square_by_rows, square_by_decoding_twice])
def test_gradients_pass_through_ragged_variants(square):
    x = tf.constant(normal(6))
    assert_same(tf.function(value_and_grad)(square, x)[1], 2 * x)
    if tf.__version__ < "2.22":  # From then on, TensorFlow's own functions replace the bridge.
        for fn in square, tf.function(square):
            assert_same(value_and_grad(fn, x)[1], 2 * x)
