"""Sparse and ragged programs stay on the device, whatever their number of entries."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import (
    CPU,
    assert_same,
    clusters_of,
    integers,
    new_kernels,
    normal,
    peak_memory_growth,
    positive,
    run_python,
    slow,
)

EXAMPLES = Path(__file__).parents[2] / "examples"


def int64(*values):
    return np.array(values, np.int64)


def ragged_ids(rows, vocabulary, low=0):
    """Some rows are empty, but not the last."""
    lengths = np.append(integers(0, 6, rows - 2), [0, 2])
    with tf.device(CPU):
        return tf.RaggedTensor.from_row_lengths(integers(low, vocabulary, lengths.sum()), lengths)


def sparse_matrix(count, rows, columns):
    indices = np.stack([integers(0, rows, count), integers(0, columns, count)], axis=1)
    return tf.SparseTensor(indices, normal(count), [rows, columns])


def test_the_graph_convolution_example_learns_with_no_fallback():
    program = f"""
        import sys
        sys.path.append({str(EXAMPLES)!r})
        import graph_convolution, tensorflow as tf, tfcl

        step, inputs = graph_convolution.graph_convolution_train()
        report = tfcl.explain(tf.function(step), *inputs)
        print(len(report.fallbacks), report.stats["cluster_calls"], graph_convolution.train())
    """
    fallbacks, clusters, accuracy = run_python(program, TFCL_HOST_KERNELS="1")[0].split()
    assert (fallbacks, clusters) == ("0", "1")
    assert float(accuracy) > 0.95


def test_a_product_stores_nothing_as_large_as_its_terms():
    a, b = sparse_matrix(20_000, 50, 40), tf.constant(normal(40, 256))
    report, growth = peak_memory_growth(tf.function(tf.sparse.sparse_dense_matmul), a, b)
    with tf.device(CPU):
        assert_same(report.result, tf.sparse.sparse_dense_matmul(a, b), 1e-3)
    assert len(clusters_of(report)) == 1
    assert growth < 20_000 * 256 * 4 / 10


def test_a_product_may_replace_its_own_operand():
    a, start = sparse_matrix(60, 20, 20), normal(20, 8)

    def iterate(x):
        for _ in tf.range(3):
            x.assign(tf.sparse.sparse_dense_matmul(a, x) / 2)
            x.assign(tf.sparse.sparse_dense_matmul(a, x, adjoint_a=True))
        return x.read_value()

    with tf.device(CPU):
        expected = iterate(tf.Variable(start))
    report = tfcl.explain(tf.function(iterate), tf.Variable(start))
    assert_same(report.result, expected, 1e-3)
    assert clusters_of(report)
    assert report.fallbacks == report.uncompiled_loops == []


def check_lookup(lookup, wrap, *inputs):
    """Compares a lookup and its gradients with the CPU's."""

    def step(table, ids, weights=None):
        sources = [table] if weights is None else [table, weights.values]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            y = lookup(table, ids, weights)
            loss = tf.reduce_sum(tf.where(tf.math.is_nan(y), 0.0, y) ** 2)
        return y, [tf.convert_to_tensor(x) for x in tape.gradient(loss, sources)]

    table = tf.constant(normal(50, 8))
    with tf.device(CPU):
        expected = step(table, *inputs)
    report = tfcl.explain(wrap(step), table, *inputs)
    assert_same(report.result, expected, 1e-4)
    assert report.fallbacks == []
    assert report.stats["launches"] > 0


def lookups():
    usual = (True, False, False, False)
    for options in np.ndindex(2, 2, 2, 2):
        yield pytest.param(*map(bool, options), marks=[] if options == usual else pytest.mark.full)


@pytest.mark.parametrize(("safe", "ragged", "weighted", "fast"), list(lookups()))
def test_embedding_bags_have_no_fallback(safe, ragged, weighted, fast):
    ids = ragged_ids(40, 50, low=-5 if safe else 0)
    inputs = [ids, ids.with_values(positive(len(ids.values)))][: 1 + weighted]
    with tf.device(CPU):
        inputs = inputs if ragged else [x.to_sparse() for x in inputs]
    lookup = tf.nn.safe_embedding_lookup_sparse if safe else tf.nn.embedding_lookup_sparse
    check_lookup(
        lambda *x: lookup(*x, combiner="mean", allow_fast_lookup=fast), tf.function, *inputs
    )


@pytest.mark.full
def test_a_mean_over_ragged_rows_has_no_fallback(wrap):
    def lookup(table, ids, _):
        return tf.reduce_mean(tf.nn.embedding_lookup(table, ids), axis=1)

    check_lookup(lookup, wrap, ragged_ids(40, 50))


def bag_means(table, ids):
    return tf.sparse.segment_mean(table, ids.values, ids.indices[:, 0])


def bag_sums(table, ids):
    cells = tf.stack([ids.indices[:, 0], ids.values], axis=1)
    matrix = tf.SparseTensor(cells, tf.ones_like(ids.values, tf.float32), [40, 50])
    return tf.sparse.sparse_dense_matmul(matrix, table)


@pytest.mark.parametrize("lookup", [bag_sums, *slow(bag_means, tf.nn.safe_embedding_lookup_sparse)])
def test_another_number_of_entries_needs_no_new_kernel(lookup):
    table = tf.constant(normal(50, 8))
    specs = [tf.TensorSpec(table.shape), tf.SparseTensorSpec([None, None], tf.int64)]
    function = tf.function(lambda table, ids: lookup(table, ids), input_signature=specs)
    built = []
    for _ in range(30):
        with tf.device(CPU):
            ids = ragged_ids(40, 50).to_sparse()
            expected = lookup(table, ids)
        report = tfcl.explain(function, table, ids)
        assert_same(report.result, expected)
        assert report.stats["launches"] > 0
        built.append(new_kernels(report.stats))
    assert not any(built[15:])


def test_sparse_tensors_of_strings_and_from_datasets_keep_working():
    def tokens(lines):
        words = tf.sparse.reshape(tf.strings.split(lines).to_sparse(), [1, -1])
        return tf.sparse.reorder(tf.sparse.concat(0, [words, words]))

    lines = ["a b c", "d"]
    expected = [[b"a", b"b", b"c", b"d", b"", b""]] * 2
    before = tfcl.stats()["launches"]
    (batch,) = tf.data.Dataset.from_tensors(lines).map(tokens)
    assert tfcl.stats()["launches"] == before
    for words in (batch, tf.function(tokens)(tf.constant(lines))):
        assert tf.sparse.to_dense(words).numpy().tolist() == expected


INDICES, VALUES, SHAPE = int64([0, 1], [2, 0]), normal(2), int64(3, 2)
ROWS, ZERO = normal(3, 2), np.float32(0)
GOOD = {
    "SparseTensorDenseMatMul": (INDICES, VALUES, SHAPE, normal(2, 4)),
    "SparseSegmentSum": (ROWS, int64(0, 2), int64(0, 1)),
    "SparseSegmentSumWithNumSegments": (ROWS, int64(0, 2), int64(0, 1), 2),
    "SparseSegmentSumGrad": (ROWS, int64(0, 2), int64(0, 1), 3),
    "SparseSegmentSumGradV2": (ROWS, int64(0, 2), int64(0, 1), 3),
    "SparseFillEmptyRows": (INDICES, VALUES, SHAPE, ZERO),
    "SparseFillEmptyRowsGrad": (int64(0, 2), normal(3)),
    "SparseConcat": ([INDICES] * 2, [VALUES] * 2, [SHAPE] * 2, 0),
    "SparseReorder": (INDICES, VALUES, SHAPE),
    "SparseReshape": (INDICES, SHAPE, int64(2, 3)),
    "SparseSlice": (INDICES, VALUES, SHAPE, int64(0, 0), int64(2, 2)),
    "SparseSliceGrad": (normal(1), INDICES, int64(0, 0), INDICES[:1]),
    "SparseSplit": (0, INDICES, VALUES, SHAPE, 2),
    "SparseToDense": (INDICES, SHAPE, VALUES, ZERO),
}
# An op, which of its arguments is replaced, by what, and a part of the error's message.
BAD = [
    ("SparseTensorDenseMatMul", 0, int64([0, 2], [2, 0]), "has 2, which is out of bounds"),
    ("SparseTensorDenseMatMul", 0, int64([-1, 1], [2, 0]), "has -1, which is out of bounds"),
    ("SparseTensorDenseMatMul", 2, int64(3, 5), "inner dimension does not match"),
    ("SparseSegmentSum", 1, int64(0, 3), "Index 3 out of range"),
    ("SparseSegmentSum", 2, int64(0, -2), "segment ids must be >= 0"),
    ("SparseSegmentSumWithNumSegments", 2, int64(1, 0), "not increasing"),
    ("SparseSegmentSumWithNumSegments", 2, int64(0, 2), "must be < num_segments"),
    ("SparseSegmentSumGrad", 2, int64(0, 3), "Segment id 3 out of range"),
    ("SparseSegmentSumGradV2", 1, int64(0, 3), "Index 3 out of range"),
    ("SparseFillEmptyRows", 2, int64(2, 2), r"indices\(1, 0\) is invalid"),
    ("SparseFillEmptyRows", 2, int64(0, 2), "is invalid"),
    ("SparseFillEmptyRows", 2, int64(), "must match the second dimension"),
    ("SparseFillEmptyRowsGrad", 0, int64(0, 3), "Elements in reverse index must be in"),
    ("SparseConcat", 2, [SHAPE, int64(3, 3)], "Input shapes must match"),
    ("SparseConcat", 2, [SHAPE, int64(2**40, 2**40)], "overflow"),
    ("SparseConcat", 3, 2, "out of range"),
    ("SparseReorder", 1, normal(3), "indices and values do not match"),
    ("SparseReshape", 2, int64(-1, -1), "only one output dimension may be -1"),
    ("SparseReshape", 2, int64(4, -1), "requires a multiple of 4"),
    ("SparseReshape", 2, int64(4, 2), "tensor with 6 dense values"),
    ("SparseReshape", 2, int64(-2, -3), "non-negative"),
    ("SparseSlice", 4, int64(2, -1), "negative"),
    ("SparseSlice", 3, int64(0), "start must have the shape"),
    ("SparseSliceGrad", 3, int64([0, 0]), "not a slice"),
    ("SparseSplit", 3, int64(2, 2), r"indices\[1\] is out of bounds"),
    ("SparseSplit", 4, 4, "num_split should be between"),
    ("SparseToDense", 1, int64(2, 2), r"indices\[1\] is out of bounds"),
    ("SparseToDense", 0, INDICES[::-1], r"indices\[1\] is out of order"),
    ("SparseToDense", 0, INDICES[[0, 0]], r"indices\[1\] is repeated"),
]


@pytest.mark.parametrize(("op", "position", "bad", "message"), BAD)
def test_bad_input_is_the_same_error_as_on_the_cpu(op, position, bad, message):
    function = getattr(tf.raw_ops, op)
    values = [bad if k == position else x for k, x in enumerate(GOOD[op])]
    arguments = dict(zip(inspect.signature(function).parameters, values, strict=False))
    with tf.device(CPU), pytest.raises(tf.errors.OpError) as expected:
        function(**arguments)
    with pytest.raises(expected.type, match=message):
        [x.numpy() for x in tf.nest.flatten(function(**arguments))]
