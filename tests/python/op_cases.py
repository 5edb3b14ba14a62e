"""Cases for every op of the table, as arguments to tf.raw_ops.

An array is an input that arrives at run time; any other value is a constant or an attribute. A
`State` is a variable with that initial value.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from support import flags, integers, normal, positive

CASES = defaultdict(list)


@dataclass
class State:
    value: np.ndarray


def case(ops, **arguments):
    for op in ops.split():
        CASES[op].append(arguments)


def scalar(value, dtype=np.float32):
    return np.array(value, dtype)


ODD = np.array([np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2.5, 1.5, 30, -30, 6, 100], np.float32)
WIDE = np.concatenate([ODD, 3 * normal(62)]).reshape(3, 25)
COLUMN = ODD[:, None]
WHOLE = integers(-50, 50, 3, 25)
NONZERO = np.array([3, -7, 1, -1, 11] * 5)

# Arithmetic.
case("Abs Neg Sign Floor Ceil Rint Round Square Sqrt Rsqrt Reciprocal Inv Exp Expm1", x=WIDE)
case("Log Log1p Tanh Erf Erfc Sin Cos IsNan IsInf IsFinite Sigmoid", x=WIDE)
case(
    "SqrtGrad RsqrtGrad TanhGrad SigmoidGrad ReciprocalGrad InvGrad", y=positive(70), dy=normal(70)
)
case("Add AddV2 Sub Mul Div RealDiv Maximum Minimum SquaredDifference Pow", x=COLUMN, y=ODD)
case("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", x=COLUMN[1:], y=ODD[1:])
case("Equal NotEqual Less LessEqual Greater GreaterEqual", x=COLUMN, y=ODD)
case("Equal NotEqual", x=normal(2), y=normal(3), incompatible_shape_error=False)
case("FloorDiv FloorMod Mod TruncateMod", x=5 * normal(3, 25), y=normal(25))
case("FloorDiv FloorMod Mod TruncateMod TruncateDiv Div", x=WHOLE, y=NONZERO)
case("BitwiseAnd BitwiseOr BitwiseXor", x=WHOLE, y=NONZERO)
case("LeftShift RightShift", x=WHOLE, y=integers(-2, 70, 25))
case("AddV2", x=normal(0, 3), y=normal(3))
case("Invert", x=WHOLE)
case("LogicalNot", x=flags(70))
case("LogicalAnd LogicalOr", x=flags(3, 25), y=flags(25))
case("AddN", inputs=[normal(70), normal(70), normal(70)])
case("ClipByValue", t=WIDE, clip_value_min=scalar(-1), clip_value_max=scalar(2))
case("Select", condition=flags(3), x=normal(3, 25), y=normal(3, 25))
case("SelectV2", condition=flags(25), t=normal(3, 1), e=scalar(2))
case("Cast", x=50 * normal(70), DstT=tf.int64)
case("Cast", x=WIDE, DstT=tf.bool)
case("Cast", x=integers(0, 256, 70, dtype=np.uint8), DstT=tf.float32)
case("Cast", x=WHOLE, DstT=tf.int32)
case("Bitcast", input=WHOLE, type=tf.uint16)
case("Bitcast", input=integers(0, 100, 20, 4, dtype=np.uint8), type=tf.float32)

# Neural networks.
case("Relu Relu6 LeakyRelu Elu Selu Softplus", features=WIDE)
case("Softsign", features=3 * normal(70))
case("ReluGrad Relu6Grad LeakyReluGrad", gradients=normal(3, 25), features=WIDE)
case("SoftplusGrad SoftsignGrad", gradients=normal(3, 25), features=WIDE)
case("EluGrad SeluGrad", gradients=normal(70), outputs=normal(70))
case("BiasAdd", value=normal(2, 3, 17), bias=normal(17))
case("BiasAdd", value=normal(2, 3, 4, 5), bias=normal(3), data_format="NCHW")
case("BiasAddGrad", out_backprop=normal(2, 3, 17))
case("Softmax LogSoftmax", logits=30 * normal(2, 3, 17))
case("SoftmaxCrossEntropyWithLogits", features=normal(5, 17), labels=positive(5, 17))
case("SparseSoftmaxCrossEntropyWithLogits", features=9 * normal(5, 17), labels=integers(0, 17, 5))
case(
    "InTopKV2",
    predictions=np.round(normal(30, 5)),
    targets=integers(-1, 6, 30),
    k=scalar(2, np.int64),
)
case("L2Loss", t=normal(3, 25))
IMAGE = normal(2, 7, 6, 4)
for training in (False, True):
    case(
        "FusedBatchNormV3",
        **{
            "x": IMAGE,
            "scale": normal(4),
            "offset": normal(4),
            "mean": normal(4),
            "variance": positive(4),
        },
        **{"exponential_avg_factor": 0.3, "is_training": training},
    )
    case(
        "FusedBatchNormGradV3",
        **{
            "y_backprop": normal(2, 7, 6, 4),
            "x": IMAGE,
            "scale": normal(4),
            "is_training": training,
        },
        **{"reserve_space_1": IMAGE.mean((0, 1, 2)), "reserve_space_2": IMAGE.var((0, 1, 2))},
        reserve_space_3=scalar(0),
    )

# Reductions.
case("Sum Mean Prod Max Min", input=normal(3, 4, 9), axis=[0, -1])
case("Sum Mean Max", input=WIDE, axis=[1], keep_dims=True)
case("Sum Mean Max", input=normal(0, 3), axis=0)
case("Mean", input=WHOLE, axis=1)
case("All Any", input=flags(25, 3), axis=1)
case("ArgMax ArgMin", input=np.round(normal(3, 25)), dimension=-1)
case("ArgMax", input=normal(25, 3), dimension=0, output_type=tf.int32)
case("Cumsum Cumprod", x=normal(3, 25), axis=1)
case("Cumsum Cumprod", x=normal(3, 25), axis=0, exclusive=True, reverse=True)
case(
    "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
    **{"data": normal(2, 5, 7), "segment_ids": integers(-1, 5, 2, 5), "num_segments": 6},
)

# Products and windows.
case("MatMul", a=normal(9, 20), b=normal(20, 17))
case("MatMul", a=normal(20, 9), b=normal(17, 20), transpose_a=True, transpose_b=True)
case("BatchMatMulV2", x=normal(2, 1, 5, 7), y=normal(3, 6, 7), adj_y=True)
case("BatchMatMulV2", x=normal(2, 5, 7), y=normal(7, 3))
for window, output in (
    ({"strides": [1, 1, 1, 1], "padding": "SAME"}, (7, 6)),
    ({"strides": [1, 2, 2, 1], "padding": "SAME"}, (4, 3)),
    ({"strides": [1, 3, 1, 1], "padding": "VALID"}, (2, 5)),
    ({"strides": [1, 4, 3, 1], "padding": "SAME"}, (2, 2)),
    (
        {
            "strides": [1, 2, 1, 1],
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0],
        },
        (4, 6),
    ),
):
    weights, gradient = normal(3, 2, 4, 5), normal(2, *output, 5)
    case("Conv2D", input=IMAGE, filter=weights, **window)
    case(
        "Conv2DBackpropInput",
        input_sizes=IMAGE.shape,
        filter=weights,
        out_backprop=gradient,
        **window,
    )
    case(
        "Conv2DBackpropFilter",
        input=IMAGE,
        filter_sizes=weights.shape,
        out_backprop=gradient,
        **window,
    )
    if window["padding"] != "EXPLICIT":
        window["ksize"], gradient, ties = [1, 3, 2, 1], gradient[..., :4], np.round(IMAGE)
        case("MaxPool", input=IMAGE, **window)
        case("AvgPool", value=IMAGE, **window)
        case("MaxPoolGrad", orig_input=ties, orig_output=gradient, grad=gradient, **window)
        case("AvgPoolGrad", orig_input_shape=IMAGE.shape, grad=gradient, **window)
case(
    "Conv2D",
    input=IMAGE,
    filter=normal(2, 2, 2, 6),
    strides=[1] * 4,
    padding="SAME",
    dilations=[1, 2, 3, 1],
)
case("MaxPool", input=IMAGE, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")

# Shapes.
case("Identity StopGradient PreventGradient Snapshot Shape Size Rank", input=IMAGE)
case("IdentityN ShapeN", input=[IMAGE, WIDE])
case("EnsureShape", input=WIDE, shape=[None, 25])
case("Reshape", tensor=IMAGE, shape=[6, -1, 2])
case("Reshape", tensor=normal(0, 6), shape=[-1, 0, 2])
case("Squeeze", input=normal(1, 70, 1), axis=[-1])
case("ExpandDims", input=WIDE, axis=-2)
case("ZerosLike OnesLike", x=WIDE)
case("Fill", dims=[3, 25], value=scalar(3))
case("Range", start=scalar(0.5), limit=scalar(-9), delta=scalar(-0.125))
case("Range", start=scalar(2, np.int32), limit=300, delta=3)
case("BroadcastArgs BroadcastGradientArgs", s0=[4, 1, 1, 3], s1=[5, 1, 1])
case("BroadcastGradientArgs", s0=[1, 3], s1=[1, 3])
case("BroadcastGradientArgs", s0=[1, 1], s1=[1])
case("InvertPermutation", x=[2, 0, 1, 3])
case("ConcatOffset", concat_dim=1, shape=[[2, 3], [2, 5], [2, 1]])
case(
    "DynamicStitch",
    indices=[list(range(70)), [3, 1]],
    data=[integers(0, 99, 70, dtype=np.int32), integers(0, 99, 2, dtype=np.int32)],
)

# Moving elements.
case("Transpose", x=IMAGE, perm=[2, 0, 3, 1])
case("ReverseV2", tensor=IMAGE, axis=[1, -1])
case("BroadcastTo", input=normal(3, 1), shape=[2, 3, 17])
case("Tile", input=normal(3, 1, 5), multiples=[2, 3, 4])
case("ConcatV2", values=[normal(3, 20), normal(3, 0), normal(3, 9)], axis=-1)
case("Pack", values=[normal(3, 9) for _ in range(10)], axis=1)
case("Pad", input=WIDE, paddings=[[1, 0], [2, 3]])
case("PadV2", input=WIDE, paddings=[[0, 2], [0, 0]], constant_values=scalar(7))
case("GatherV2", params=IMAGE, indices=integers(0, 6, 2, 3), axis=2)
case("GatherV2", params=IMAGE, indices=integers(0, 6, 2, 3, dtype=np.int32), axis=2, batch_dims=1)
case("OneHot", indices=integers(-1, 9, 3, 4), depth=8, on_value=2.0, off_value=-1.0, axis=1)
case("Slice", input=IMAGE, begin=[0, 2, 1, 0], size=[2, -1, 3, 4])
case("Split", axis=2, value=IMAGE, num_split=3)
case("SplitV", value=IMAGE, size_splits=[2, -1, 0], axis=1, num_split=3)
case("Unpack", value=IMAGE, num=4, axis=-1)
for selection, shape in (
    ({"begin": [0, -2, 9], "end": [2, 0, 0], "strides": [1, -2, -1], "end_mask": 4}, (2, 3, 6, 4)),
    (
        {"begin": [-1, 0, 0, 1], "end": [0, 0, 0, 99], "strides": [1, 1, 1, 2]}
        | {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4},
        (1, 7, 6, 2),
    ),
):
    case("StridedSlice", input=IMAGE, **selection)
    case("StridedSliceGrad", shape=IMAGE.shape, dy=normal(*shape), **selection)

# Variables.
TABLE, ROWS = State(normal(9, 8)), integers(0, 9, 2, 6)
case("ReadVariableOp", resource=TABLE, dtype=tf.float32)
case("AssignVariableOp AssignAddVariableOp AssignSubVariableOp", resource=TABLE, value=normal(9, 8))
case("ResourceGather", resource=TABLE, indices=ROWS, dtype=tf.float32)
case("ResourceScatterAdd ResourceScatterSub", resource=TABLE, indices=ROWS, updates=normal(2, 6, 8))
case("ResourceApplyGradientDescent", var=TABLE, alpha=scalar(0.1), delta=normal(9, 8))
for nesterov in (False, True):
    step = {"var": TABLE, "lr": scalar(0.1), "grad": normal(9, 8), "use_nesterov": nesterov}
    case(
        "ResourceApplyMomentum ResourceApplyKerasMomentum",
        accum=State(normal(9, 8)),
        momentum=scalar(0.9),
        **step,
    )
    case(
        "ResourceApplyAdam",
        **dict(m=State(normal(9, 8)), v=State(positive(9, 8)), epsilon=scalar(1e-3), **step),
        **{
            "beta1": scalar(0.9),
            "beta2": scalar(0.99),
            "beta1_power": scalar(0.8),
            "beta2_power": scalar(0.95),
        },
    )

# Random numbers.
case("StatelessRandomGetKeyCounter", seed=np.array([-3, 12345], np.int32))
case("StatelessRandomGetKeyCounter", seed=np.array([2**40, -1]))
case("StatelessRandomGetAlg")
case("RngReadAndSkip", resource=State(np.array([-5, 1, 7])), alg=1, delta=scalar(3, np.uint64))
for dtype in (tf.float32, tf.float64):
    case(
        "StatelessRandomUniformV2 StatelessRandomNormalV2",
        **{"key": np.array([2**63 + 5], np.uint64), "counter": np.array([7, 9], np.uint64)},
        **{"shape": [3, 25], "alg": 1, "dtype": dtype},
    )
