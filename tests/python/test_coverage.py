"""The op table has every op that Keras emits, and docs/ops.md matches the table."""

import functools
import inspect
import re
from pathlib import Path

import keras
import list_ops
import pytest
import tensorflow as tf
import tfcl
from keras import layers
from support import CPU, run_python
from tensorflow.python.framework import kernels
from tfcl import _plugin
from tfcl._plugin.graph_pass import all_nodes


@pytest.fixture(autouse=True)
def _trace_on_cpu():
    with tf.device(CPU):
        yield


def test_the_list_of_ops_is_current():
    listed = (Path(__file__).parents[2] / "docs" / "ops.md").read_text()
    assert listed == list_ops.page() + "\n", "run `make docs`"
    assert re.findall(r"^\| `(\w+)`", listed.split("##")[0], re.MULTILINE) == tfcl.ops()


@pytest.mark.parametrize(
    ("schedule", "fallbacks"), [("cpu", ["MatrixDeterminant", "RFFT"]), ("gpu", [])]
)
def test_only_a_cpu_leaves_an_op_to_tensorflows_faster_kernel(schedule, fallbacks):
    program = """
        import tensorflow as tf, tfcl
        def f(x):
            spectrum = tf.signal.rfft(tf.tile(tf.linalg.det(x + x), [100]))
            return tf.signal.irfft(spectrum[:65])
        for wrap in (lambda f: f), tf.function:
            report = tfcl.explain(wrap(f), tf.eye(2, batch_shape=[40]))
            print(round(report.result.numpy().mean()), sorted(report.fallbacks))"""
    output, _ = run_python(program, TFCL_HOST_KERNELS="1", TFCL_SCHEDULE=schedule)
    assert output.splitlines() == [f"125 {fallbacks}"] * 2


@functools.cache
def is_host_fallback(op):
    devices = {kernel.device_type for kernel in kernels.get_registered_kernels_for_op(op).kernel}
    return _plugin.is_math(op) and "CPU" in devices and not devices & {"OCL", "DEFAULT"}


def fallback_ops(fn, *shapes, differentiable=True):
    """Returns the unsupported ops in `fn` and its gradient, traced with a dynamic batch size."""

    def with_grad(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = fn(*inputs)
        return outputs, tape.gradient(
            outputs, [inputs, tape.watched_variables()]
        ) if differentiable else []

    specs = [tf.TensorSpec([None, *shape]) for shape in shapes]
    traced = tf.function(with_grad, autograph=False).get_concrete_function(*specs)
    ops = {node.op for node in all_nodes(traced.graph.as_graph_def())}
    return set(filter(is_host_fallback, ops))


def subclasses(module, base):
    return {
        name: cls
        for name, cls in vars(module).items()
        if inspect.isclass(cls) and issubclass(cls, base) and cls is not base
    }


def build(cls, **options):
    """Instantiates a class, with a plausible value for each required argument."""
    values = dict.fromkeys(["units", "filters", "height", "width", "output_dim", "key_dim"], 4)
    values |= dict.fromkeys(
        ["kernel_size", "pool_size", "output_size", "n", "num_heads", "axes"], 2
    )
    values |= dict.fromkeys(["head_dim", "num_query_heads", "num_key_value_heads"], 2)
    values |= dict.fromkeys(
        ["factor", "height_factor", "width_factor", "rate", "stddev", "scale"], 0.2
    )
    values |= dict.fromkeys(["precision", "recall", "sensitivity", "specificity"], 0.5)
    values |= {"value_range": (0, 255), "activation": "gelu", "target_class_ids": [0]}
    values |= {"num_classes": 6, "input_dim": 9, "dims": (2, 1, 3), "target_shape": (-1,)}
    parameters = inspect.signature(cls.__init__).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.name in values]
    return cls(**{name: values[name] for name in needed} | options)


def layer_ops(name, shapes, **options):
    layer, is_mha = build(getattr(layers, name), **options), "Query" in name or "MultiHead" in name

    def call(*inputs):
        return layer(*([list(inputs)] if len(inputs) > 1 and not is_mha else inputs), training=True)

    # Augmentation layers are not differentiated in practice.
    return fallback_ops(call, *shapes, differentiable="preprocessing" not in type(layer).__module__)


SEQUENCE, IMAGE, VOLUME = (6, 6), (6, 6, 3), (6, 6, 6, 3)
LAYER_OVERRIDES = {
    "EinsumDense": ([SEQUENCE], {"equation": "abc,cd->abd", "output_shape": (6, 2)}),
    "GroupNormalization": ([IMAGE], {"groups": 3}),
    "RepeatVector": ([(6,)], {}),
    "CategoryEncoding": ([(6,)], {"num_tokens": 4, "output_mode": "count"}),
    "Discretization": ([(6,)], {"bin_boundaries": [0.0, 1.0]}),
    "RandomPosterization": ([IMAGE], {"factor": 4}),
    "STFTSpectrogram": ([(64, 1)], {"frame_length": 8}),
    "Resizing": ([IMAGE], {"interpolation": "lanczos3"}),
}
# These wrap other layers or code, are RNN cells, or work on strings, tables or spectra.
SKIPPED_LAYERS = re.compile(
    r"Cells?$|Lookup|Hash|Text|Mel|Wrapper|Layer$|^(Lambda|Pipeline|RNN|Bidirectional|TimeDistributed|SpectralNormalization|MaxNumBoundingBoxes)$"
)


def shapes_for(name, cls):
    spatial_rank = next((int(digit) for digit in "123" if f"{digit}D" in name), 2)
    if "attention" in cls.__module__ or "merging" in cls.__module__:
        return [SEQUENCE] * 2
    if "rnn" in cls.__module__:
        return [(3, *[6] * spatial_rank, 3) if "Conv" in name else SEQUENCE]
    return [(*[6] * spatial_rank, 3)]


SLOW_TO_TRACE = re.compile("Aug|Equalization")
LAYERS = [
    pytest.param(name, marks=[pytest.mark.full] if SLOW_TO_TRACE.search(name) else [])
    for name in subclasses(layers, layers.Layer)
    if not SKIPPED_LAYERS.search(name)
]


@pytest.mark.parametrize("name", LAYERS)
def test_no_layer_needs_a_host_fallback(name):
    shapes, options = LAYER_OVERRIDES.get(name, (shapes_for(name, getattr(layers, name)), {}))
    assert layer_ops(name, shapes, **options) == set()


@pytest.mark.parametrize("base", [keras.losses.Loss, keras.metrics.Metric])
def test_no_loss_or_metric_needs_a_host_fallback(base):
    is_loss, found = base is keras.losses.Loss, {}
    for name, cls in subclasses(keras.losses if is_loss else keras.metrics, base).items():
        if "Wrapper" not in name:
            shapes = [() if "Sparse" in name else (6,), SEQUENCE if name == "CTC" else (6,)]
            found[name] = fallback_ops(build(cls), *shapes, differentiable=is_loss)
    assert len(found) > 20
    assert {name: ops for name, ops in found.items() if ops} == {}
