"""Non-maximum suppression, CTC, dilation, fake quantization and statistics."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfcl._sweep.cases.common import (
    EMPTY,
    IMAGE,
    INVARIANTS,
    MATRIX,
    RANK_7,
    case,
    gradient_case,
    int32,
    scalar,
)
from tfcl._sweep.data import integers, normal, positive


def boxes(*shape: int) -> Any:
    """Boxes on a coarse grid, of which some have no area and some have their corners swapped."""
    corners = integers(0, 20, *shape, 2)
    return np.concatenate([corners, corners + integers(-2, 9, *shape, 2)], -1, dtype="f") / 16


# Over 256 boxes take several rounds. The scores have ties.
for count, size in ((40, 50), (600, 500), (0, 3)):
    listed = {"scores": np.round(4 * normal(count)) / 4, "max_output_size": size}
    floor = {"score_threshold": scalar(-1)}
    case(
        "NonMaxSuppressionWithOverlaps",
        overlaps=normal(count, count),
        overlap_threshold=scalar(2),
        **listed,
        **floor,
    )
    listed["boxes"] = boxes(count)
    case("NonMaxSuppression", iou_threshold=0.25, **listed)
    listed["iou_threshold"] = scalar(0.25)
    case("NonMaxSuppressionV2", **listed)
    case("NonMaxSuppressionV3", **listed, **floor)
    padded = {**listed, **floor, "pad_to_max_output_size": count != 600}
    case("NonMaxSuppressionV4", **padded)
    case("NonMaxSuppressionV5", soft_nms_sigma=scalar(0.5 if count == 40 else 0), **padded)
for count, sets, per_class in ((30, 1, False), (300, 3, True), (0, 1, False)):
    case(
        "CombinedNonMaxSuppression",
        boxes=boxes(2, count, sets),
        scores=positive(2, count, 3),
        max_output_size_per_class=20 + count // 2,
        max_total_size=50 + 2 * count,
        iou_threshold=scalar(0.25),
        score_threshold=scalar(0.15),
        pad_per_class=per_class,
        clip_boxes=not per_class,
    )

# The second sequence has no path unless its repeats collapse, and the third ends in a null label.
LABELS = {
    "labels_indices": np.array([[row, column] for row in range(4) for column in range(3)]),
    "labels_values": int32(0, 2, 2, 1, 1, 1, 3, 0, 4, 2, 1, 2),
}
for durations, options in (
    ((9, 4, 6, 3), {}),
    ((9, 4, 6, 3), {"preprocess_collapse_repeated": True}),
    ((9, 4, 0, 2), {"ctc_merge_repeated": False, "ignore_longer_outputs_than_inputs": True}),
):
    case("CTCLoss", inputs=normal(9, 4, 5), sequence_length=int32(*durations), **LABELS, **options)
# The CPU takes its exponentials in float32 even for float64.
INVARIANTS["CTCLoss"] = lambda *outputs: [tf.cast(x, tf.float32) for x in outputs]

for window, output in (
    ({"strides": [1, 2, 1, 1], "rates": [1, 1, 1, 1], "padding": "SAME"}, (4, 6)),
    ({"strides": [1, 1, 2, 1], "rates": [1, 2, 3, 1], "padding": "VALID"}, (3, 2)),
    ({"strides": [1, 2, 1, 1], "rates": [1, 2, 2, 1], "padding": "SAME"}, (4, 6)),
):
    dilated = {"input": np.round(IMAGE), "filter": np.round(normal(3, 2, 4)) + 0.5, **window}
    gradient_case("Dilation2D", **dilated)
    case("Dilation2D", "iu", **dilated)
    dy = normal(2, *output, 4)
    case("Dilation2DBackpropInput Dilation2DBackpropFilter", out_backprop=dy, **dilated)
UNIT = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
case("Dilation2D", input=MATRIX.reshape(1, 5, 15, 1), filter=normal(1, 2, 1), **UNIT)
case("Dilation2D", input=IMAGE[:0], filter=normal(2, 2, 4), **UNIT)

# Eighths put values halfway between levels.
EIGHTHS = np.round(16 * normal(5, 6, 3)) / 8
for low, high, options in (
    (-1, 2.75, {"num_bits": 4}),
    (0.1, 3, {"narrow_range": True}),
    (-3, -0.5, {"num_bits": 16}),
    (0, 0, {}),
):
    dy, ends = normal(*EIGHTHS.shape), {"min": scalar(low), "max": scalar(high)}
    channels = {"min": np.array([low, -1, 0], "f"), "max": np.array([high, 1, 0], "f")}
    for name, given in (
        *([("Args", {"min": low, "max": high})] if low < high else []),
        ("Vars", ends),
        ("VarsPerChannel", channels),
    ):
        gradient_case(f"FakeQuantWithMinMax{name}", inputs=EIGHTHS, **given, **options)
        case(f"FakeQuantWithMinMax{name}Gradient", gradients=dy, inputs=EIGHTHS, **given, **options)
case("FakeQuantWithMinMaxArgs", inputs=MATRIX)
case("FakeQuantWithMinMaxVars", inputs=EMPTY, min=scalar(-1), max=scalar(1))
for low_end, high_end, axis in ((scalar(-2), scalar(1), -1), (-positive(6), positive(6), 1)):
    ranged = {"input": EIGHTHS, "input_min": low_end, "input_max": high_end, "axis": axis}
    for options in (
        {"range_given": True},
        {"range_given": False, "narrow_range": True},
        {"range_given": True, "signed_input": False},
    ):
        # Only in V3 does the CPU take a range for each channel.
        for version in "3" if axis >= 0 and options["range_given"] else "234":
            gradient_case(f"QuantizeAndDequantizeV{version}", num_bits=4, **ranged, **options)
    case("QuantizeAndDequantizeV2", num_bits=4, round_mode="HALF_UP", **ranged)
    case("QuantizeAndDequantizeV4Grad", gradients=normal(*EIGHTHS.shape), **ranged)

# Tenths lie on the bins' edges, to rounding.
TENTHS = np.concatenate([np.arange(-12, 13) / 10, [np.inf, -np.inf]], dtype=np.float32)
for values, bins in ((TENTHS, 100), (integers(-9, 9, 30, 3), 7), (EMPTY, 3), (MATRIX, 1)):
    value_range = np.array([-1, 4], values.dtype)
    case("HistogramFixedWidth", values=values, value_range=value_range, nbins=bins)
case("CheckNumericsV2", tensor=IMAGE, message="fine")
for mode in (4, 2, 3, 5, 8):
    case("DebugNumericSummaryV2", input=MATRIX, tensor_debug_mode=mode, tensor_id=7)
case("DebugNumericSummaryV2", "f", input=RANK_7, tensor_debug_mode=5, output_dtype=tf.float64)
case("DebugNumericSummaryV2", "f", input=EMPTY, tensor_debug_mode=4)
