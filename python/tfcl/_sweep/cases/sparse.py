"""Cases for ops on sparse and ragged tensors."""

from typing import Any

import numpy as np

from tfcl._sweep.cases.common import case, gradient_case, int32, scalar
from tfcl._sweep.data import integers, normal


def int64(*values: Any) -> Any:
    return np.array(values, np.int64)


def entries(count: int, *shape: int, ordered: bool = True) -> tuple[Any, Any, Any]:
    """A sparse tensor's indices, which are distinct, its values and its dense shape."""
    indices = np.unique(np.stack([integers(0, size, count) for size in shape], axis=1), axis=0)
    if not ordered:
        indices = indices[np.argsort(normal(len(indices)))]
    return indices, normal(len(indices)), int64(*shape)


def named(names: str, parts: Any) -> dict[str, Any]:
    return dict(zip(names.split(), parts, strict=True))


MATMUL = "SparseTensorDenseMatMul"
A = named("a_indices a_values a_shape", entries(40, 9, 7, ordered=False))
gradient_case(MATMUL, **A, b=normal(7, 20))
gradient_case(MATMUL, **A, b=normal(5, 9), adjoint_a=True, adjoint_b=True)
case(MATMUL, **A, b=normal(9, 1), adjoint_a=True)
case(MATMUL, **A, b=normal(7, 0))
case(MATMUL, a_indices=int32([1, 0], [1, 0]), a_values=normal(2), a_shape=[2, 1], b=normal(1, 4))
case(MATMUL, **named("a_indices a_values a_shape", entries(0, 3, 2)), b=normal(2, 4))

# Segments 0 and 3 are empty, and rows are used twice or never.
BAGS = {"indices": int32(4, 0, 4, 7, 2, 2, 8), "segment_ids": int64(1, 1, 1, 2, 4, 4, 5)}
OTHER_TYPES = {"indices": int64(2, 0, 2), "segment_ids": int32(0, 0, 1)}
NO_BAGS = {"indices": int32(), "segment_ids": int32()}
for reduction in ("Sum", "Mean", "SqrtN"):
    op = f"SparseSegment{reduction}"
    for add_case, arguments, shape in (
        (gradient_case, BAGS, (9, 20)),
        (case, OTHER_TYPES, (3, 2, 3)),
        (case, NO_BAGS, (3,)),
    ):
        add_case(op, data=normal(*shape), **arguments)
        add_case(f"{op}WithNumSegments", data=normal(*shape), **arguments, num_segments=7)
        grad = normal(6, *shape[1:])
        case(f"{op}GradV2", grad=grad, **arguments, dense_output_dim0=shape[0])
        if arguments is not NO_BAGS:  # For which the CPU leaves its result unset.
            case(f"{op}Grad", grad=grad, **arguments, output_dim0=shape[0])

for add_case, (indices, values, dense_shape) in (
    (gradient_case, entries(12, 15, 4)),
    (case, entries(12, 15, 4, 3, ordered=False)),
    (case, entries(40, 2, 30)),
    (case, entries(0, 3, 2)),
):
    filled = {"values": values, "default_value": scalar(2.5)}
    add_case("SparseFillEmptyRows", indices=indices, dense_shape=dense_shape, **filled)
    rows = {"value_rowids": indices[:, 0], "nrows": int(dense_shape[0])}
    add_case("RaggedFillEmptyRows", **rows, **filled)
FILL_GRADS = "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad"
case(FILL_GRADS, reverse_index_map=int64(4, 0, 1, 6), grad_values=normal(8))
case(FILL_GRADS, reverse_index_map=int64(), grad_values=normal(3))

REORDERED = "input_indices input_values input_shape"
gradient_case("SparseReorder", **named(REORDERED, entries(90, 9, 5, 7, ordered=False)))
case("SparseReorder", **named(REORDERED, entries(30, 9, 7)))
case("SparseReorder", **named(REORDERED, entries(30, 3, 2**40, 2**40, ordered=False)))
case("SparseReorder", **named(REORDERED, entries(0, 9, 7)))

for axis, tensors in (
    (1, [entries(20, 6, 5), entries(9, 6, 3, ordered=False), entries(0, 6, 2)]),
    (-3, [entries(20, 2, 5, 3), entries(9, 4, 5, 3)]),
):
    lists = map(list, zip(*tensors, strict=True))
    case("SparseConcat", **named("indices values shapes", lists), concat_dim=axis)

for (indices, _, dense_shape), new_shape in (
    (entries(30, 6, 5, 4), int64(8, -1)),
    (entries(30, 2**20, 3 * 2**30), int64(3, 2**35, 2**15)),
    (entries(9, 6, 5), int64(6, 5)),
    (entries(0, 6, 5), int64(30)),
):
    case("SparseReshape", input_indices=indices, input_shape=dense_shape, new_shape=new_shape)

WHOLE = named("indices values shape", entries(50, 8, 11))
SHUFFLED = named("indices values shape", entries(50, 5, 4, 7, ordered=False))
gradient_case("SparseSlice", **WHOLE, start=int64(2, 3), size=int64(4, 20))
gradient_case("SparseSlice", **SHUFFLED, start=int64(1, 0, 2), size=int64(3, 4, 4))
case("SparseSlice", **WHOLE, start=int64(0, 4), size=int64(8, 5))
case("SparseSlice", **WHOLE, start=int64(9, 0), size=int64(2, 2))
INDICES = int64([0, 1], [1, 2], [1, 5], [3, 1], [2, 1])
for sliced in (int64([0, 1], [1, 0]), INDICES[:0]):
    case(
        "SparseSliceGrad",
        backprop_val_grad=normal(len(sliced)),
        input_indices=INDICES,
        input_start=int64(1, 1),
        output_indices=sliced,
    )

case("SparseSplit", split_dim=1, **WHOLE, num_split=3)
case("SparseSplit", split_dim=-3, **SHUFFLED, num_split=2)
case("SparseSplit", split_dim=0, **named("indices values shape", entries(1, 4, 2)), num_split=2)

DENSE = "sparse_indices sparse_values output_shape"
gradient_case("SparseToDense", **named(DENSE, entries(30, 6, 9)), default_value=scalar(2))
for indices, values in ((int32(4, 1, 4), normal(3)), (scalar(3, np.int32), scalar(1.5))):
    arguments = named(DENSE, (indices, values, [70]))
    case("SparseToDense", **arguments, default_value=scalar(0), validate_indices=False)
case("SparseToDense", **named(DENSE, entries(0, 2, 3)), default_value=scalar(1))
