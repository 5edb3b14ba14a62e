"""Non-maximum suppression, CTC, dilation, pooling's indices, fake quantization and statistics."""

from typing import Any

import numpy as np
import tensorflow as tf

from op_problems import RNG, normal, problem


def boxes(*shape: int) -> Any:
    """As a detector gives them: many near each of 100 objects."""
    centres = RNG.random([100, 2])[RNG.integers(0, 100, shape)] + 0.01 * normal(*shape, 2)
    half = 0.03 + 0.04 * RNG.random([*shape, 2])
    return np.concatenate([centres - half, centres + half], -1, dtype=np.float32)


def scores(*shape: int) -> Any:
    return RNG.random(shape, np.float32) ** 4


def add_suppression(count: int, size: int) -> None:
    def listed(**more: Any) -> dict[str, Any]:
        return {"boxes": boxes(count), "scores": scores(count), "max_output_size": size, **more}

    name, limits = f"{size} of {count}", {"iou_threshold": 0.5, "score_threshold": 0.05}
    problem("NonMaxSuppression", name, listed)
    problem("NonMaxSuppressionV2", name, lambda: listed(iou_threshold=0.5))
    problem("NonMaxSuppressionV3", name, lambda: listed(**limits))
    problem("NonMaxSuppressionV4", name, lambda: listed(**limits, pad_to_max_output_size=True))
    problem("NonMaxSuppressionV5", f"{name}, soft", lambda: listed(**limits, soft_nms_sigma=0.5))


add_suppression(1000, 100)
add_suppression(20000, 300)
problem(
    "NonMaxSuppressionWithOverlaps",
    "100 of 1000",
    lambda: {
        "overlaps": scores(1000, 1000) ** 10,
        "scores": scores(1000),
        "max_output_size": 100,
        "overlap_threshold": 0.5,
        "score_threshold": 0.05,
    },
)
problem(
    "CombinedNonMaxSuppression",
    "4 x 1917 boxes x 90 classes",
    lambda: {
        "boxes": boxes(4, 1917, 1),
        "scores": scores(4, 1917, 90) ** 4,
        "max_output_size_per_class": 100,
        "max_total_size": 100,
        "iou_threshold": 0.5,
        "score_threshold": 0.05,
    },
)


def add_ctc(times: int, batch: int, classes: int, length: int) -> None:
    problem(
        "CTCLoss",
        f"{times} x {batch} x {classes}, {length} labels",
        lambda: {
            "inputs": normal(times, batch, classes),
            "labels_indices": np.argwhere(np.ones([batch, length])),
            "labels_values": RNG.integers(0, classes - 1, batch * length, np.int32),
            "sequence_length": np.full(batch, times, np.int32),
        },
    )


add_ctc(400, 16, 29, 80)
add_ctc(50, 32, 1000, 10)

SHAPE, SIZE = (8, 56, 56, 64), "8 x 56 x 56 x 64"
POOL = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}


def dilated(**more: Any) -> dict[str, Any]:
    window = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
    return {"input": normal(*SHAPE), "filter": normal(3, 3, 64), **window, **more}


def pooled() -> dict[str, Any]:
    x = normal(*SHAPE)
    with tf.device("CPU"):
        y, argmax = tf.raw_ops.MaxPoolWithArgmax(input=x, **POOL)
    return {"input": x, "grad": y.numpy(), "argmax": argmax.numpy(), **POOL}


def second_derivative(pool: Any, x: Any, window: dict[str, Any]) -> dict[str, Any]:
    with tf.device("CPU"):
        y = pool(input=x, **window).numpy()
    return {"orig_input": x, "orig_output": y, "grad": -x, **window}


CUBES = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
problem("Dilation2D", SIZE, dilated)
problem(
    "Dilation2DBackpropInput Dilation2DBackpropFilter",
    SIZE,
    lambda: dilated(out_backprop=normal(*SHAPE)),
)
problem("MaxPoolWithArgmax", SIZE, lambda: {"input": normal(*SHAPE), **POOL})
problem("MaxPoolGradWithArgmax", SIZE, pooled)
problem(
    "MaxPoolGradGradV2", SIZE, lambda: second_derivative(tf.raw_ops.MaxPool, normal(*SHAPE), POOL)
)
problem(
    "MaxPool3DGradGrad",
    "4 x 16 x 28 x 28 x 32",
    lambda: second_derivative(tf.raw_ops.MaxPool3D, normal(4, 16, 28, 28, 32), CUBES),
)
problem(
    "InTopK",
    "256 x 1000",
    lambda: {"predictions": normal(256, 1000), "targets": np.arange(256), "k": 5},
)
problem("ApproxTopK", "10 of 64 x 20000", lambda: {"input": normal(64, 20000), "k": 10})


def add_fake_quant(name: str, low: Any, high: Any) -> None:
    def arguments() -> dict[str, Any]:
        return {"inputs": normal(*SHAPE), "min": low, "max": high}

    op = f"FakeQuantWithMinMax{name}"
    problem(op, SIZE, arguments)
    problem(f"{op}Gradient", SIZE, lambda: {"gradients": normal(*SHAPE), **arguments()})


LOW, HIGH = np.array(-2, np.float32), np.array(2, np.float32)
add_fake_quant("Args", -2, 2)
add_fake_quant("Vars", LOW, HIGH)
add_fake_quant("VarsPerChannel", np.full(64, LOW), np.full(64, HIGH))
ENDS = {"input_min": LOW, "input_max": HIGH}
problem(
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
    SIZE,
    lambda: {"input": normal(*SHAPE), "num_bits": 8, **ENDS},
)
problem(
    "QuantizeAndDequantizeV4Grad",
    SIZE,
    lambda: {"gradients": normal(*SHAPE), "input": normal(*SHAPE), **ENDS},
)
problem(
    "HistogramFixedWidth",
    SIZE,
    lambda: {"values": normal(*SHAPE), "value_range": [-3.0, 3.0], "nbins": 100},
)
problem("CheckNumerics CheckNumericsV2", SIZE, lambda: {"tensor": normal(*SHAPE), "message": ""})
problem("DebugNumericSummaryV2", SIZE, lambda: {"input": normal(*SHAPE), "tensor_debug_mode": 4})
