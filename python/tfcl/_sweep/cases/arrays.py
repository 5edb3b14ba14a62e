"""Shape ops and data movement."""

import numpy as np

from tfcl._sweep.cases.common import EMPTY, IMAGE, MATRIX, RANK_7, case, int32, scalar
from tfcl._sweep.data import integers, normal

case("Identity StopGradient PreventGradient Snapshot GuaranteeConst Shape Size Rank", input=IMAGE)
case("IdentityN ShapeN", input=[IMAGE, MATRIX])
case("EnsureShape", input=MATRIX, shape=[None, 25])
case("Reshape", tensor=IMAGE, shape=[6, -1, 2])
case("Reshape", tensor=normal(0, 6), shape=[-1, 0, 2])
case("Squeeze", input=normal(1, 70, 1), axis=[-1])
case("ExpandDims", input=MATRIX, axis=-2)
case("ZerosLike OnesLike DeepCopy", x=MATRIX)
case("Fill", dims=int32(3, 25), value=scalar(3))
case("Empty", shape=int32(3, 25), init=True)
case("Range", "f", start=scalar(0.5), limit=scalar(-9), delta=scalar(-0.125))
case("Range", "iu", start=scalar(2, int), limit=scalar(120, int), delta=scalar(1, int))
case("Range", "i", start=scalar(100, int), limit=scalar(-100, int), delta=scalar(-3, int))
case("BroadcastArgs BroadcastGradientArgs", s0=int32(4, 1, 1, 3), s1=int32(5, 1, 1))
case("BroadcastGradientArgs", s0=int32(1, 3), s1=int32(1, 3))
case("BroadcastGradientArgs", s0=int32(1, 1), s1=int32(1))
case("InvertPermutation", x=int32(2, 0, 1, 3))
case("ConcatOffset", concat_dim=1, shape=[int32(2, 3), int32(2, 5), int32(2, 1)])
case("DataFormatDimMap", x=integers(-4, 4, 70))
case("DataFormatVecPermute", x=integers(0, 99, 4, 2))
case("DataFormatVecPermute", x=integers(0, 99, 3), src_format="NDHWC", dst_format="NCWDH")

case("Transpose ConjugateTranspose", x=RANK_7, perm=[2, 0, 6, 3, 1, 5, 4])
case("Transpose", x=EMPTY, perm=[1, 0])
case("Reverse", tensor=IMAGE, dims=[False, True, False, True])
case("ReverseV2", tensor=IMAGE, axis=[1, -1])
case("ReverseSequence", input=IMAGE, seq_lengths=np.array([0, 7, 3, 1]), seq_dim=1, batch_dim=3)
case("Roll", input=IMAGE, shift=int32(2, -9, 1), axis=[1, -2, 1])
case("Roll", input=EMPTY, shift=1, axis=0)
case("BroadcastTo", input=normal(3, 1), shape=[2, 3, 17])
case("Tile", input=normal(3, 1, 5), multiples=[2, 3, 4])
case("ConcatV2", values=[normal(3, 20), normal(3, 0), normal(3, 9)], axis=-1)
case("Concat", concat_dim=0, values=[MATRIX, normal(1, 25)])
case("Pack", values=[normal(3, 9) for _ in range(10)], axis=1)
case("Pack", values=[scalar(1), scalar(-2)])
case("Pad", input=MATRIX, paddings=[[1, 0], [2, 3]])
case("PadV2", input=MATRIX, paddings=np.array([[1, 2], [3, 0]]), constant_values=scalar(7))
case("PadV2", input=EMPTY, paddings=np.array([[1, 2], [0, 0]]), constant_values=scalar(7))
case("MirrorPad", input=MATRIX, paddings=[[2, 1], [0, 9]], mode="REFLECT")
case("MirrorPad", input=MATRIX, paddings=[[3, 1], [0, 0]], mode="SYMMETRIC")
case("MirrorPadGrad", input=normal(7, 25), paddings=[[2, 1], [0, 9]], mode="REFLECT")
case("MirrorPadGrad", input=normal(7, 25), paddings=[[3, 1], [0, 0]], mode="SYMMETRIC")

# Slices.
case("Slice", input=IMAGE, begin=int32(0, 2, 1, 0), size=[2, -1, 3, 4])
case("Split", axis=2, value=IMAGE, num_split=3)
case("SplitV", value=IMAGE, size_splits=[2, -1, 0], axis=1, num_split=3)
case("Unpack", value=IMAGE, num=4, axis=-1)
STRIDED_SLICES = [
    (
        {
            "begin": int32(0, -2, 9),
            "end": int32(2, 0, 0),
            "strides": int32(1, -2, -1),
            "end_mask": 4,
        },
        (2, 3, 6, 4),
    ),
    (
        {"begin": [-1, 0, 0, 1], "end": [0, 0, 0, 99], "strides": [1, 1, 1, 2]}
        | {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4},
        (1, 7, 6, 2),
    ),
    ({"begin": int32(1, 5), "end": int32(2, 2), "strides": int32(1, 1)}, (1, 0, 6, 4)),
]
for slice_args, shape in STRIDED_SLICES:
    case("StridedSlice", input=IMAGE, **slice_args)
    case("StridedSliceGrad", shape=int32(*IMAGE.shape), dy=normal(*shape), **slice_args)
    case("TensorStridedSliceUpdate", input=IMAGE, value=normal(*shape[1:]), **slice_args)

for _starts in int32(1, 2, 0, 1), int32(-1, 9, 3, 0):  # The second is clamped.
    case("XlaDynamicSlice", input=IMAGE, start_indices=_starts, size_indices=[1, 5, 6, 3])
    case("XlaDynamicUpdateSlice", input=IMAGE, update=normal(1, 3, 6, 2), indices=_starts)
case("XlaDynamicUpdateSlice", input=IMAGE, update=normal(2, 1, 6, 4), indices=int32(0, 4, 0, 0))
case(
    "XlaPad",
    input=MATRIX,
    padding_value=scalar(2),
    padding_low=[1, -2],
    padding_high=[-1, 3],
    padding_interior=[2, 0],
)
case("XlaSharding", input=MATRIX)

# Indices.
case("Gather", params=IMAGE, indices=integers(0, 2, 3))
case("GatherV2", params=IMAGE, indices=integers(0, 6, 2, 3), axis=2)
case("GatherV2", params=IMAGE, indices=integers(0, 6, 2, 3, dtype=np.int32), axis=2, batch_dims=1)
case("GatherV2", params=MATRIX, indices=int32(), axis=0)
case(
    "OneHot",
    indices=integers(-1, 9, 3, 4),
    depth=8,
    on_value=scalar(2),
    off_value=scalar(0),
    axis=1,
)
ND_INDICES = np.array([[[0, 6], [1, 2]], [[0, 6], [1, 0]]])
for indices, updates in ((ND_INDICES, normal(2, 2, 6, 4)), (ND_INDICES[0, :0], normal(0, 6, 4))):
    case("GatherNd", params=IMAGE, indices=indices)
    case("ScatterNd", indices=indices, updates=updates, shape=IMAGE.shape)
    case("ScatterNdNonAliasingAdd", input=IMAGE, indices=indices, updates=updates)
    case(
        "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin",
        tensor=IMAGE,
        indices=indices,
        updates=updates,
    )
case("GatherNd", params=MATRIX, indices=np.zeros([2, 0], np.int32))
case("InplaceUpdate InplaceAdd InplaceSub", x=normal(5, 15), i=int32(4, -4, 0), v=normal(3, 15))
case(
    "DynamicStitch ParallelDynamicStitch",
    indices=[np.array([[3, 0], [5, 1]], np.int32), int32(4, 2)],
    data=[normal(2, 2, 11), normal(2, 11)],
)
case(
    "DynamicPartition",
    data=IMAGE,
    partitions=integers(1, 4, 2, 7, dtype=np.int32),
    num_partitions=4,
)
for condition in (np.round(RANK_7), EMPTY, MATRIX):
    case("Where", condition=condition)

# Diagonals.
case("Diag", diagonal=normal(3, 4))
case("DiagPart", input=normal(3, 4, 3, 4))
case("MatrixDiag", diagonal=MATRIX[:, :7])
case("MatrixDiagPart", input=IMAGE)
case("MatrixSetDiag", input=IMAGE, diagonal=normal(2, 7, 4))
for lower, upper in ((1, -1), (0, 2)):
    case("MatrixBandPart", input=IMAGE, num_lower=scalar(lower, int), num_upper=scalar(upper, int))
for version, k, dims, options in (
    ("V2", int32(-3, 1), (5, 4), {}),
    ("V3", int32(-3, 1), (5, 4), {"align": "RIGHT_LEFT"}),
    ("V3", int32(-4, 2), (7, 4), {"align": "LEFT_RIGHT"}),
    ("V3", 2, (2,), {}),
):
    diagonal, padded = normal(2, 7, *dims), {"k": k, "padding_value": scalar(9), **options}
    case(
        f"MatrixDiag{version}",
        diagonal=diagonal,
        num_rows=-1 if len(dims) == 1 else 6,
        num_cols=-1,
        **padded,
    )
    case(f"MatrixDiagPart{version}", input=IMAGE, **padded)
    case(f"MatrixSetDiag{version}", input=IMAGE, diagonal=diagonal, k=k, **options)

case(
    "MatrixDiagV3",
    diagonal=normal(70, 2, 1),
    k=[0, 1],
    num_rows=-1,
    num_cols=-1,
    padding_value=scalar(9),
)

# Blocks.
case("SpaceToBatch", input=IMAGE, paddings=[[1, 0], [0, 2]], block_size=2)
case("SpaceToBatchND", input=IMAGE, block_shape=[3, 2], paddings=[[1, 1], [0, 0]])
case("BatchToSpace", input=normal(8, 3, 2, 3), crops=[[1, 0], [0, 2]], block_size=2)
case("BatchToSpaceND", input=normal(12, 3, 2, 3), block_shape=[3, 2], crops=[[1, 1], [0, 0]])
case("SpaceToDepth DepthToSpace", input=normal(2, 4, 6, 8), block_size=2)
case(
    "ExtractImagePatches",
    images=IMAGE,
    ksizes=[1, 3, 2, 1],
    strides=[1, 2, 1, 1],
    rates=[1, 1, 2, 1],
    padding="SAME",
)
case(
    "ExtractVolumePatches",
    input=normal(1, 4, 3, 5, 2),
    ksizes=[1, 2, 2, 3, 1],
    strides=[1, 2, 1, 1, 1],
    padding="VALID",
)
