"""Reductions, matmuls, convolutions, pooling, normalisations and recurrent cells."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfcl._sweep.cases.common import (
    EMPTY,
    IMAGE,
    MATRIX,
    RANK_7,
    case,
    gradient_case,
    int32,
    scalar,
)
from tfcl._sweep.data import booleans, integers, normal, positive

case("BiasAdd BiasAddV1", value=normal(2, 3, 17), bias=normal(17))
case("BiasAdd", value=normal(2, 3, 4, 5), bias=normal(3), data_format="NCHW")
case("BiasAddGrad", out_backprop=normal(2, 3, 17))
for logits in (30 * normal(2, 3, 17), EMPTY, np.array([[0, -np.inf, 1], [np.nan, 0, 1]], "f")):
    case("Softmax LogSoftmax", logits=logits)
case("SoftmaxCrossEntropyWithLogits", features=normal(5, 17), labels=positive(5, 17))
case("SparseSoftmaxCrossEntropyWithLogits", features=9 * normal(5, 17), labels=integers(0, 17, 5))
case(
    "InTopKV2",
    predictions=np.round(normal(70, 5)),
    targets=integers(-1, 6, 70),
    k=scalar(2, np.int64),
)
case("InTopK", predictions=np.round(normal(70, 5)), targets=integers(-1, 6, 70), k=2)
case("L2Loss", t=normal(3, 25))
for training in (False, True):
    shared = {"x": IMAGE, "scale": normal(4), "is_training": training}
    case(
        "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
        offset=normal(4),
        mean=normal(4),
        variance=positive(4),
        exponential_avg_factor=0.3,
        **shared,
    )
    shared |= {
        "y_backprop": normal(2, 7, 6, 4),
        "reserve_space_1": IMAGE.mean((0, 1, 2)),
        "reserve_space_2": IMAGE.var((0, 1, 2)),
    }
    case("FusedBatchNormGrad FusedBatchNormGradV2", **shared)
    case("FusedBatchNormGradV3", reserve_space_3=scalar(0), **shared)
LRN = {"depth_radius": 1, "bias": 1.5, "alpha": 0.3, "beta": 0.6}
case("LRN", input=IMAGE, **LRN)
case("LRNGrad", input_grads=normal(2, 7, 6, 4), input_image=IMAGE, output_image=IMAGE / 2, **LRN)

# Reductions.
for x, axis in ((RANK_7, [0, -1, 3]), (MATRIX, [0]), (scalar(2), [])):
    case("Sum Mean Prod Max Min EuclideanNorm", input=x, axis=int32(*axis), keep_dims=x is MATRIX)
case("Sum Prod Max Min", input=EMPTY, axis=0)
case("Mean", "f", input=EMPTY, axis=0)
case("All Any", input=booleans(25, 3), axis=1)
case("ArgMax ArgMin", input=np.round(normal(3, 25)), dimension=-1)
case("ArgMax", input=normal(25, 3), dimension=0, output_type=tf.int32)
case("Cumsum Cumprod", x=normal(15, 5), axis=1)
case("Cumsum Cumprod", x=MATRIX, axis=0, exclusive=True, reverse=True)
for data, ids in ((normal(2, 5, 7), integers(-1, 5, 2, 5)), (EMPTY, int32())):
    case(
        "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
        data=data,
        segment_ids=ids,
        num_segments=6,
    )
for data, ids in ((normal(7, 11), np.array([1, 1, 1, 2, 4, 4, 6])), (EMPTY, int32())):
    case("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean", data=data, segment_ids=ids)
for weights in (normal(3, 25), normal(0)):
    ids = integers(0, 9, 3, 25, dtype=np.int32)
    case("Bincount", arr=ids, size=7, weights=weights)
    case("DenseBincount", input=ids, size=7, weights=weights, binary_output=not weights.size)

# Sorting.
TIES = np.round(2 * normal(2, 3, 37))
for x, k in ((TIES, 37), (TIES, 3), (MATRIX[:, 1:], 5), (EMPTY, 2), (TIES, 0)):
    case("TopKV2", input=x, k=k)
case("NthElement", input=TIES, n=4, reverse=True)
case("Unique UniqueWithCounts", x=TIES.ravel())
case("Unique UniqueWithCounts", x=normal(0), out_idx=tf.int64)
case(
    "LowerBound UpperBound",
    sorted_inputs=np.sort(np.abs(TIES[0])),
    values=np.round(2 * normal(3, 25)),
)
case("Bucketize", input=MATRIX, boundaries=[-2.5, 0.0, 0.0, 1.0, 7.0])

# Matmuls.
case("MatMul", a=normal(9, 20), b=normal(20, 17))
case("MatMul", a=normal(20, 9), b=normal(17, 20), transpose_a=True, transpose_b=True)
case("MatMul", a=EMPTY.T, b=EMPTY)
case("BatchMatMul", x=normal(2, 7, 5), y=normal(2, 7, 6), adj_x=True)
case("BatchMatMulV2", x=normal(2, 1, 5, 7), y=normal(3, 6, 7), adj_y=True)
case("BatchMatMulV2", x=normal(2, 5, 7), y=normal(7, 3))
case(
    "BatchMatMulV3",
    "i",
    x=integers(-9, 9, 2, 5, 7, dtype=np.int8),
    y=integers(-9, 9, 7, 9, dtype=np.int8),
)
case("BatchMatMulV3", "fu", x=np.round(positive(2, 5, 7)), y=np.round(positive(7, 9)))
for equation, *shapes in (
    ("abc,cde->abde", (2, 3, 7), (7, 4, 5)),
    ("aecd,abcd->acbe", (2, 5, 3, 4), (2, 6, 3, 4)),
    ("...ij,...jk->k...i", (2, 1, 3, 4), (5, 4, 3)),
    ("iij,kl->ki", (9, 9, 2), (8, 3)),
    ("i,i->", (70,), (70,)),
    ("ij->jii", (4, 5)),
    ("ij,jk->ik", (3, 0), (0, 2)),
):
    case("Einsum", inputs=[normal(*shape) for shape in shapes], equation=equation)


def convolution(op: str, version: str, x: Any, weights: Any, outputs: Any, **window: Any) -> None:
    dy = normal(len(x), *outputs)
    case(op, input=x, filter=weights, **window)
    case(
        f"{op}BackpropInput{version}",
        input_sizes=x.shape,
        filter=weights,
        out_backprop=dy,
        **window,
    )
    case(
        f"{op}BackpropFilter{version}",
        input=x,
        filter_sizes=weights.shape,
        out_backprop=dy,
        **window,
    )


EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}
for window, output in (
    ({"strides": [1, 1, 1, 1], "padding": "SAME"}, (7, 6)),
    ({"strides": [1, 2, 2, 1], "padding": "SAME"}, (4, 3)),
    ({"strides": [1, 3, 1, 1], "padding": "VALID"}, (2, 5)),
    ({"strides": [1, 4, 3, 1], "padding": "SAME"}, (2, 2)),
):
    convolution("Conv2D", "", IMAGE, normal(3, 2, 4, 5), (*output, 5), **window)
    if window["strides"][1] == window["strides"][2]:
        convolution(
            "DepthwiseConv2dNative",
            "",
            IMAGE,
            normal(3, 2, 4, output[1] // 3),
            (*output, 4 * (output[1] // 3)),
            **window,
        )
    window["ksize"], dy, ties = [1, 3, 2, 1], normal(2, *output, 4), np.round(IMAGE)
    case("MaxPool MaxPoolV2", input=IMAGE, **window)
    case("AvgPool", value=IMAGE, **window)
    case("MaxPoolGrad MaxPoolGradV2", orig_input=ties, orig_output=dy, grad=dy, **window)
    case("AvgPoolGrad", orig_input_shape=IMAGE.shape, grad=dy, **window)
case("MaxPoolGrad", orig_input=IMAGE * np.nan, orig_output=dy, grad=dy, **window)
convolution("Conv2D", "", IMAGE, normal(3, 2, 4, 5), (4, 6, 5), strides=[1, 2, 1, 1], **EXPLICIT)
convolution(
    "DepthwiseConv2dNative",
    "",
    IMAGE,
    normal(3, 2, 4, 1),
    (4, 3, 4),
    strides=[1, 2, 2, 1],
    **EXPLICIT,
)
convolution("Conv2D", "", IMAGE[:0], normal(1, 1, 4, 5), (7, 6, 5), strides=[1] * 4, padding="SAME")
case(
    "Conv2D",
    input=IMAGE,
    filter=normal(2, 2, 2, 6),
    strides=[1] * 4,
    padding="SAME",
    dilations=[1, 2, 3, 1],
)
# Convolutions with many channels on one side and few on the other have their own formulas.
for window, output in (
    ({"strides": [1, 1, 1, 1], "padding": "SAME"}, (5, 6)),
    ({"strides": [1, 2, 1, 1], "padding": "VALID"}, (2, 3)),
    ({"strides": [1, 1, 1, 1], **EXPLICIT}, (6, 4)),
):
    for inputs, outputs in ((16, 3), (2, 17)):
        x, weights = normal(2, 5, 6, inputs) / 4, normal(3, 4, inputs, outputs)
        convolution("Conv2D", "", x, weights, (*output, outputs), **window)
case("Conv2D", "f", input=IMAGE, filter=normal(2, 2, 1, 8), strides=[1] * 4, padding="VALID")
case("MaxPool", input=IMAGE, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")
PAIRS = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "VALID"}
MAXES = np.maximum(IMAGE[:, :, ::2], IMAGE[:, :, 1::2])
case("MaxPoolGradGrad", orig_input=IMAGE, orig_output=MAXES, grad=normal(*IMAGE.shape), **PAIRS)

VOLUME = np.round(4 * normal(1, 5, 4, 4, 3)) / 4
for window, output in (
    ({"strides": [1, 2, 1, 2, 1], "padding": "SAME"}, (3, 4, 2)),
    ({"strides": [1, 1, 1, 1, 1], "padding": "VALID"}, (3, 3, 3)),
):
    convolution("Conv3D", "V2", VOLUME, normal(3, 2, 2, 3, 4), (*output, 4), **window)
    window["ksize"], dy = [1, 3, 2, 2, 1], normal(1, *output, 3)
    with tf.device("CPU"):
        maxes = tf.raw_ops.MaxPool3D(input=VOLUME, **window).numpy()
    case("MaxPool3D AvgPool3D", input=VOLUME, **window)
    case("MaxPool3DGrad", orig_input=VOLUME, orig_output=maxes, grad=dy, **window)
    case("AvgPool3DGrad", orig_input_shape=VOLUME.shape, grad=dy, **window)

# Recurrent cells: a batch of 2, 3 inputs, 5 cells and 3 steps.
for peephole in (False, True):
    cell = {
        "cs_prev": normal(2, 5),
        "h_prev": normal(2, 5),
        "w": normal(8, 20),
        "b": normal(20),
        "use_peephole": peephole,
    }
    cell |= {name: normal(5) for name in ("wci", "wcf", "wco")}
    names = ("i", "cs", "f", "o", "ci", "co", "cs_grad", "h_grad")
    clip = 0.5 if peephole else -1.0
    case("LSTMBlockCell", x=normal(2, 3), cell_clip=clip, **cell)
    case("LSTMBlockCellGrad", x=normal(2, 3), **cell, **{name: normal(2, 5) for name in names})
    cell |= {"x": normal(3, 2, 3), "seq_len_max": 3}
    case("BlockLSTM BlockLSTMV2", cell_clip=clip, **cell)
    cell |= {"x": normal(4, 2, 3)} | {name: normal(4, 2, 5) / 2 for name in (*names, "h")}
    case("BlockLSTMGrad BlockLSTMGradV2", **cell)
GRU = {"x": normal(2, 3), "h_prev": normal(2, 5), "w_ru": normal(8, 10), "w_c": normal(8, 5)}
GRU |= {"b_ru": normal(10), "b_c": normal(5)}
case("GRUBlockCell", **GRU)
case("GRUBlockCellGrad", **GRU, **{name: normal(2, 5) for name in ("r", "u", "c", "d_h")})


# Pooling's indices and second derivatives, with ties.
ROUNDED = np.round(IMAGE)
for strides, padding, whole in (([1, 2, 1, 1], "SAME", False), ([1, 1, 2, 1], "VALID", True)):
    window = {"ksize": [1, 3, 2, 1], "strides": strides, "padding": padding}
    indexed = {"input": ROUNDED, "include_batch_in_index": whole, **window}
    with tf.device("CPU"):
        maxes, argmax = (y.numpy() for y in tf.raw_ops.MaxPoolWithArgmax(**indexed))
    gradient_case("MaxPoolWithArgmax", **indexed)
    case("MaxPoolWithArgmax", "iu", **indexed)
    for positions in (argmax, argmax[:, ::-1]):  # The second lie outside their windows.
        case("MaxPoolGradWithArgmax", grad=normal(*maxes.shape), argmax=positions, **indexed)
    second = {"orig_input": ROUNDED, "orig_output": maxes, "grad": normal(*ROUNDED.shape)}
    case("MaxPoolGradGrad MaxPoolGradGradV2", **second, **window)
case("MaxPoolWithArgmax", input=np.where(ROUNDED == 0, np.nan, IMAGE), Targmax=tf.int32, **window)
window = {"ksize": [1, 3, 2, 2, 1], "strides": [1, 2, 1, 2, 1], "padding": "SAME"}
with tf.device("CPU"):
    maxes = tf.raw_ops.MaxPool3D(input=VOLUME, **window).numpy()
case(
    "MaxPool3DGradGrad", orig_input=VOLUME, orig_output=maxes, grad=normal(*VOLUME.shape), **window
)
