"""Products with sparse matrices, embedding bags, and ops on a sparse tensor's entries."""

from typing import Any

import numpy as np

from op_problems import RNG, normal, problem


def entries(names: str, count: int, *shape: int, ordered: bool = True) -> dict[str, Any]:
    """A sparse tensor's indices and values, and its dense shape as a constant."""
    cells = np.unique(RNG.integers(0, np.prod(shape), count))
    indices = np.stack(np.unravel_index(cells if ordered else RNG.permutation(cells), shape), 1)
    return dict(zip(names.split(), (indices, normal(len(cells)), list(shape)), strict=True))


def add_product(width: int, dtype: str = "float32", adjoint_a: bool = False) -> None:
    def arguments() -> dict[str, Any]:
        a = entries("a_indices a_values a_shape", 400_000, 20_000, 20_000)
        values, b = a["a_values"].astype(dtype), normal(20_000, width, dtype=dtype)
        return a | {"a_values": values, "b": b, "adjoint_a": adjoint_a}

    size = f"400k entries x {width}, {dtype}{', adjoint' * adjoint_a}"
    problem("SparseTensorDenseMatMul", size, arguments)


for width in (1, 16, 128):
    add_product(width)
add_product(64, adjoint_a=True)
add_product(32, "float64")
add_product(32, "complex64")

BAGS, IDS, ROWS = 4096, 80_000, 100_000


def bags(**others: Any) -> dict[str, Any]:
    segment_ids = np.sort(RNG.integers(0, BAGS, IDS))
    return {"indices": RNG.integers(0, ROWS, IDS), "segment_ids": segment_ids, **others}


def segment_ops(suffix: str) -> str:
    return " ".join(f"SparseSegment{name}{suffix}" for name in ("Sum", "Mean", "SqrtN"))


SIZE = "80k ids x 64"
problem(segment_ops(""), SIZE, lambda: bags(data=normal(ROWS, 64)))
problem(
    segment_ops("WithNumSegments"), SIZE, lambda: bags(data=normal(ROWS, 64), num_segments=BAGS)
)
problem(segment_ops("Grad"), SIZE, lambda: bags(grad=normal(BAGS, 64), output_dim0=ROWS))
problem(segment_ops("GradV2"), SIZE, lambda: bags(grad=normal(BAGS, 64), dense_output_dim0=ROWS))


def batch(names: str, ordered: bool = True, **others: Any) -> dict[str, Any]:
    return entries(names, IDS, 5 * BAGS, 100, ordered=ordered) | others


def ragged() -> dict[str, Any]:
    indices, values, shape = batch("indices values shape").values()
    return {
        "value_rowids": indices[:, 0],
        "values": values,
        "nrows": shape[0],
        "default_value": 0.0,
    }


def joined() -> dict[str, Any]:
    parts = [batch("indices values shapes") for _ in range(2)]
    return {name: [part[name] for part in parts] for name in parts[0]} | {"concat_dim": 1}


def reshaped() -> dict[str, Any]:
    indices, _, shape = batch("indices values shape").values()
    return {"input_indices": indices, "input_shape": shape, "new_shape": [-1, 25]}


def slice_grad() -> dict[str, Any]:
    indices = batch("indices values shape")["indices"]
    sliced = indices[indices[:, 1] < 50]
    arguments = {"input_indices": indices, "input_start": [0, 0], "output_indices": sliced}
    return {"backprop_val_grad": normal(len(sliced)), **arguments}


SIZE = "80k entries"
problem("SparseFillEmptyRows", SIZE, lambda: batch("indices values dense_shape", default_value=0.0))
problem("RaggedFillEmptyRows", SIZE, ragged)
problem(
    "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad",
    SIZE,
    lambda: {"reverse_index_map": np.arange(IDS) * 51 // 50, "grad_values": normal(IDS * 51 // 50)},
)
problem("SparseConcat", f"2 x {SIZE}", joined)
problem("SparseReorder", SIZE, lambda: batch("input_indices input_values input_shape", False))
problem("SparseReorder", f"{SIZE}, sorted", lambda: batch("input_indices input_values input_shape"))
problem("SparseReshape", SIZE, reshaped)
problem("SparseSlice", SIZE, lambda: batch("indices values shape", start=[0, 0], size=[ROWS, 50]))
problem("SparseSliceGrad", SIZE, slice_grad)
problem("SparseSplit", SIZE, lambda: batch("indices values shape", split_dim=1, num_split=4))
problem(
    "SparseToDense",
    SIZE,
    lambda: batch("sparse_indices sparse_values output_shape", default_value=0.0),
)
