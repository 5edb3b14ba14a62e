"""Scripts for CUDA, under TFCL_DEVICE_TYPE=GPU. Each runs in a process with two devices."""

import importlib.util
import subprocess
import textwrap
from pathlib import Path

import pytest
import tensorflow as tf
from support import TWO_DEVICES, run_python

PRELUDE = """
import numpy as np, tensorflow as tf, tfcl

def launches(fn, *args, **kwargs):
    report = tfcl.explain(fn, *args, **kwargs)
    assert not report.fallbacks, report
    return report.stats["launches"]
"""


def run_aliased(program, **settings):
    return run_python(
        PRELUDE + textwrap.dedent(program),
        **{"TFCL_DEVICE_TYPE": " Gpu", **TWO_DEVICES, **settings},
    )


def test_listings_scopes_and_tf1_graphs_reach_the_devices():
    program = """
        import tempfile
        from tensorflow.python.client import device_lib

        gpus = tf.config.list_physical_devices("GPU")
        assert [d.name for d in gpus] == ["/physical_device:GPU:0", "/physical_device:GPU:1"]
        assert [d.device_type for d in tf.config.list_physical_devices()] == ["CPU", "GPU", "GPU"]
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        assert tf.config.experimental.get_memory_growth(gpus[1])
        details = tf.config.experimental.get_device_details(gpus[1])
        assert details["device_name"] == tfcl.devices()[1]
        assert tf.test.gpu_device_name() == "/device:GPU:0" and tf.test.is_gpu_available()
        assert [d.device_type for d in device_lib.list_local_devices()] == ["CPU", "GPU", "GPU"]
        assert len(tf.config.list_logical_devices("OCL")) == 2

        data = tf.data.Dataset.range(3).apply(tf.data.experimental.prefetch_to_device("/gpu:0"))
        assert [int(x) for x in data] == [0, 1, 2]

        tf.config.set_soft_device_placement(False)
        second = tf.config.list_logical_devices("GPU")[1]
        for name in "/gpu:1", "GPU:1", "/job:localhost/device:GPU:1", second, second.name:
            with tf.device(name):
                y = tf.exp(tf.ones([100]))
            assert y.device.endswith("OCL:1"), name
        assert tf.config.experimental.get_memory_info("GPU:1")["current"] >= 400
        assert y.gpu().device.endswith("OCL:0") and y.gpu().numpy()[0] == y.numpy()[0]

        @tf.function
        def pinned(x):
            with tf.device("/gpu:1"):
                return tf.exp(x)

        assert launches(pinned, y) == 1

        module = tf.Module()
        module.pinned = pinned
        for _ in "saved", "loaded and saved":
            with tempfile.TemporaryDirectory() as folder:
                tf.saved_model.save(module, folder)
                contents = open(f"{folder}/saved_model.pb", "rb").read()
                assert b"device:GPU:1" in contents and b"OCL" not in contents
                module = tf.saved_model.load(folder)
            assert launches(module.pinned, y) == 1

        v1 = tf.compat.v1
        with tf.Graph().as_default() as graph:
            with tf.device("/gpu:0"):
                w = v1.Variable(np.ones(100, "f"), use_resource=False)
            with graph.device(lambda op: "/device:GPU:1" if op.type == "Square" else op.device):
                loss = tf.reduce_sum(tf.square(w), name="loss")
            step = v1.train.AdamOptimizer(0.5).minimize(loss, name="step")
            v1.variables_initializer(v1.global_variables(), "init")
        saved = graph.as_graph_def()
        assert b"OCL" not in saved.SerializeToString()
        with tf.Graph().as_default() as imported:
            tf.import_graph_def(saved, name="")
        assert any("GPU:1" in node.device for node in saved.node)
        for each in graph, imported:
            with v1.Session(graph=each, config=v1.ConfigProto()) as session:
                session.run("init")
                assert launches(session.run, "step")
                assert abs(session.run("loss:0") - 25) < 1e-3
        with v1.Session(config=v1.ConfigProto(device_count={"GPU": 0})) as session:
            assert [d.device_type for d in session.list_devices()] == ["CPU"]
    """
    assert run_aliased(program) == ("", [])


def test_one_device_can_be_chosen_and_its_memory_capped():
    program = """
        second = tf.config.list_physical_devices("GPU")[1]
        tf.config.set_visible_devices(second, "GPU")
        config = tf.config.LogicalDeviceConfiguration(memory_limit=64)
        try:
            tf.config.set_logical_device_configuration(second, [config, config])
        except ValueError as error:
            print("cannot be divided" in str(error))
        tf.config.set_logical_device_configuration(second, [config])
        assert tf.config.get_visible_devices("GPU") == [second]
        assert [d.name for d in tf.config.list_logical_devices("GPU")] == ["/device:GPU:0"]
        with tf.device("/gpu:0"):
            assert launches(tf.exp, tf.ones([100]))
        from tensorflow.python.client import device_lib
        from tensorflow.python.eager import context

        print(device_lib.list_local_devices(context.context().config)[1].memory_limit <= 64 << 20)
    """
    assert run_aliased(program)[0] == "True\nTrue\n"


@pytest.mark.full
def test_a_session_config_chooses_a_device():
    program = """
        v1 = tf.compat.v1
        options = v1.GPUOptions(visible_device_list="1", allow_growth=True)
        config = v1.ConfigProto(gpu_options=options)
        with tf.Graph().as_default(), v1.Session(config=config) as session:
            x = v1.placeholder(tf.float32)
            with tf.device("/gpu:0"):
                assert launches(session.run, tf.exp(x) + 1, {x: np.ones(100)})
            print(len(session.list_devices()))
    """
    assert run_aliased(program)[0] == "2\n"


@pytest.mark.full
def test_hiding_the_gpus_leaves_the_cpu():
    program = """
        tf.config.set_visible_devices([], "GPU")
        print(tf.exp(tf.ones([100])).device[-5:], tf.config.list_logical_devices("GPU"))
    """
    assert run_aliased(program)[0] == "CPU:0 []\n"


def test_a_cpu_device_is_not_aliased_by_default():
    assert not tf.config.list_physical_devices("GPU")
    assert tf.DeviceSpec.from_string("/gpu:0").device_type == "GPU"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "2 gfx1100, Iris Xe"),
        pytest.param({"TFCL_DEVICES": "radeon"}, "1 gfx1100", marks=pytest.mark.full),
        pytest.param(
            {"TFCL_DEVICE_TYPE": "OCL", "TFCL_DEVICES": "iris"}, "0 Iris Xe", marks=pytest.mark.full
        ),
    ],
)
def test_gpus_are_aliased_and_discrete_ones_come_first(settings, expected, drivers):
    program = """
        import tensorflow as tf, tfcl
        print(len(tf.config.list_physical_devices("GPU")), ", ".join(tfcl.devices()), end="")
    """
    assert run_python(program, **drivers("iris", "pocl", "rocm"), **settings) == (expected, [])


@pytest.mark.full
@pytest.mark.parametrize("library", ["keras", "tf_keras"])
@pytest.mark.parametrize("masked", [True, False])
def test_default_models_train_without_cuda_kernels(library, masked):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    program = f"""
        import {library} as keras

        def build():
            keras.utils.set_random_seed(0)
            layers = keras.layers
            model = keras.Sequential([
                keras.Input([6], dtype="int64"),
                layers.Embedding(9, 4, mask_zero={masked}),
                layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
                layers.GRU(16),
                layers.Reshape([2, 2, 4]),
                layers.Conv2D(4, 2, padding="same", activation="relu", groups=2),
                layers.Flatten(),
                layers.Dense(1),
            ])
            model.compile("adam", "mse")
            return model

        x, y = np.random.default_rng(0).integers(1, 9, (32, 6)), np.ones((32, 1))
        x[:, 4:] = 0
        model = build()
        with tf.device("CPU"):
            reference = build()
            reference.set_weights(model.get_weights())
            expected = reference(x)
        np.testing.assert_allclose(model(x), expected, atol=1e-5)
        before = model.train_on_batch(x, y)
        assert launches(model.fit, x, y, epochs=5, verbose=0)
        assert model.train_on_batch(x, y) < before

        logits, labels = tf.random.normal([5, 2, 4]), tf.sparse.from_dense([[1, 2], [3, 1]])
        assert tf.nn.ctc_loss(labels, logits, None, [5, 5], blank_index=0).shape == [2]
    """
    legacy = str(int(library == "tf_keras"))
    assert run_aliased(program, TF_USE_LEGACY_KERAS=legacy) == ("", [])


# A plugin with one device of the type "GPU", which can only be listed.
OTHER_GPU = """
#include <string.h>
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

static void nothing(void) {}

template <class T> static void fill(T *table) {
  for (size_t i = 2; i < table->struct_size / sizeof(void *); i++)
    ((void (**)())table)[i] = nothing;
}

extern "C" void SE_InitPlugin(SE_PlatformRegistrationParams *params, TF_Status *) {
  params->platform->name = "OTHER", params->platform->type = "GPU";
  params->destroy_platform = [](SP_Platform *) {};
  params->destroy_platform_fns = [](SP_PlatformFns *) {};
  SP_PlatformFns *fns = params->platform_fns;
  fill(fns);
  fns->get_device_count = [](auto, int *count, auto) { *count = 1; };
  fns->create_stream_executor = [](auto, auto made, auto) { fill(made->stream_executor); };
}
"""


@pytest.mark.full
def test_with_a_native_gpu_the_device_is_offered_only_on_request(tmp_path):
    include = Path(tf.__file__).with_name("include")
    command = ["c++", "-shared", "-fPIC", f"-I{include}", "-xc++", "-", "-o", tmp_path / "other.so"]
    subprocess.run(command, input=OTHER_GPU, text=True, check=True)
    program = """
        import warnings, tensorflow as tf, tfcl

        print(*(d.device_type for d in tf.config.list_physical_devices()), len(tfcl.devices()))
        tf.config.set_visible_devices([], "GPU")
        op = tfcl.elementwise("marked", "T x", "T y", "y = 1;", fallback=lambda x: x + 2)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = op(0.0).numpy(), op(0.0).numpy()
        print(*results, sum("TFCL_DEVICES" in str(w.message) for w in caught))
    """
    other = {"TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(tmp_path / "other.so")}
    assert run_python(program, **other) == ("CPU GPU 0\n2.0 2.0 1\n", [])
    listed, results = run_python(program, TFCL_DEVICES="0", **other)[0].splitlines()
    assert (sorted(listed.split()), results) == (["1", "CPU", "GPU", "OCL"], "1.0 1.0 0")
