"""A bad index, label or divisor raises the CPU's error class, by the next read at the latest."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, clusters_of, normal, run_python
from tfcl import _sweep as sweep
from tfcl._sweep.cases.common import Var, int32

TABLE, IMAGE = normal(5, 3), normal(2, 4, 4, 1)
ROWS, BOXES = normal(2, 3), np.array([[0, 0, 1, 1]] * 2, np.float32)
VARIABLE = Var(TABLE)


def int64(*values):
    return np.array(values, np.int64)


# (op, arguments, part of the error message)
BAD = [
    ("GatherV2", {"params": TABLE, "indices": int64(1, 5), "axis": 0}, "index 5 is not in [0, 5)"),
    ("GatherV2", {"params": TABLE, "indices": int32(-1), "axis": 1}, "index -1 is not in [0, 3)"),
    ("Gather", {"params": TABLE, "indices": np.arange(40, dtype=np.int32)}, "index 39 "),
    ("Gather", {"params": TABLE, "indices": int64(2**32 + 1)}, "index 4294967297 "),
    ("Gather", {"params": TABLE, "indices": int64(-(2**63))}, "or less is not in"),
    ("Gather", {"params": TABLE[:0], "indices": int64(0)}, "index 0 is not in [0, 0)"),
    ("Gather", {"params": int32(4, 5), "indices": int32(2)}, "index 2 "),
    ("GatherNd", {"params": TABLE, "indices": int64([0, 0], [1, 3])}, "coordinate 3 "),
    ("ScatterNd", {"indices": int64([0], [7]), "updates": ROWS, "shape": int64(5, 3)}, " 7 "),
    ("TensorScatterAdd", {"tensor": TABLE, "indices": int64([-2], [0]), "updates": ROWS}, " -2 "),
    ("ResourceGather", {"resource": VARIABLE, "indices": int64(9), "dtype": tf.float32}, " 9 "),
    ("ResourceGatherNd", {"resource": VARIABLE, "indices": int64([9]), "dtype": tf.float32}, " 9 "),
    ("ResourceScatterAdd", {"resource": VARIABLE, "indices": int64(0, 5), "updates": ROWS}, " 5 "),
    (
        "ResourceScatterNdUpdate",
        {"ref": VARIABLE, "indices": int64([5], [0]), "updates": ROWS},
        "5",
    ),
    ("ScatterUpdate", {"ref": VARIABLE, "indices": int64(0, 6), "updates": ROWS}, "index 6 "),
    (
        "ResourceSparseApplyAdagrad",
        {"var": VARIABLE, "accum": VARIABLE, "lr": 0.5, "grad": ROWS, "indices": int64(0, 8)},
        "index 8 ",
    ),
    ("UnsortedSegmentSum", {"data": ROWS, "segment_ids": int64(-1, 4), "num_segments": 4}, "id 4 "),
    ("Bincount", {"arr": int32(1, -3), "size": 4, "weights": normal(0)}, "-3"),
    ("DynamicPartition", {"data": ROWS, "partitions": int32(0, 2), "num_partitions": 2}, " 2 "),
    ("SparseSoftmaxCrossEntropyWithLogits", {"features": ROWS, "labels": int64(0, 3)}, "label 3 "),
    ("FloorDiv", {"x": int64(1, 2), "y": int64(1, 0)}, "Integer division by zero"),
    ("FloorMod", {"x": int32(1, 2), "y": int32(0)}, "Integer division by zero"),
    ("Div", {"x": int64(1, 2), "y": int64(0)}, "Integer division by zero"),
    ("Pow", {"x": int64(2, 3), "y": int64(1, -4)}, "-4"),
    (
        "CropAndResize",
        {"image": IMAGE, "boxes": BOXES, "box_ind": int32(0, 2), "crop_size": [2, 2]},
        "box index 2 ",
    ),
    (
        "CropAndResize",
        {"image": IMAGE, "boxes": BOXES * np.nan, "box_ind": int32(0, 1), "crop_size": [2, 2]},
        "finite",
    ),
    (
        "ResourceApplyProximalAdagrad",
        {"var": VARIABLE, "accum": VARIABLE, "lr": 0.5, "l1": -1.0, "l2": 0.0, "grad": TABLE},
        "no penalty negative",
    ),
    ("ReverseSequence", {"input": ROWS, "seq_lengths": int64(3, 4), "seq_dim": 1}, "length 4 "),
    ("MatrixBandPart", {"input": ROWS, "num_lower": np.int64(3), "num_upper": np.int64(3)}, "3"),
]
UNCLUSTERED = "ScatterUpdate", "ResourceSparseApplyAdagrad", "DynamicPartition"

# The CPU accepts these.
GOOD = [
    ("Gather", {"params": TABLE[:, :0], "indices": int64(9)}),
    ("GatherNd", {"params": TABLE, "indices": int64([9], [1]), "bad_indices_policy": "IGNORE"}),
    ("UnsortedSegmentSum", {"data": ROWS, "segment_ids": int64(-9, 1), "num_segments": 2}),
    ("Bincount", {"arr": int32(1, 9), "size": 4, "weights": normal(0)}),
    ("OneHot", {"indices": int64(-1, 9), "depth": 3, "on_value": 1.0, "off_value": 0.0}),
    ("FloorDiv", {"x": int64(), "y": int64(0)}),
]


@pytest.mark.usefixtures("hard_placement")
@pytest.mark.parametrize("wrap", [None, sweep.force_cluster], ids=["eager", "cluster"])
@pytest.mark.parametrize(("op", "arguments", "message"), BAD, ids=[case[0] for case in BAD])
def test_a_bad_value_raises_what_the_cpu_raises(op, arguments, message, wrap):
    with pytest.raises(tf.errors.OpError) as expected:
        sweep.run(op, [arguments], CPU)
    calls = tfcl.stats()["cluster_calls"]
    with pytest.raises(expected.type) as raised:
        sweep.run(op, [arguments], DEVICE, wrap)
    assert not wrap or op in UNCLUSTERED or tfcl.stats()["cluster_calls"] > calls
    assert f"{op}: " in raised.value.message
    assert message in raised.value.message
    assert tf.square(3.0).numpy() == 9


@pytest.mark.usefixtures("hard_placement")
@pytest.mark.parametrize(("op", "arguments"), GOOD, ids=[case[0] for case in GOOD])
def test_input_that_the_cpu_accepts_raises_nothing(op, arguments):
    assert_same(sweep.run(op, [arguments], DEVICE), sweep.run(op, [arguments], CPU))


def test_checks_never_synchronize_and_every_read_raises_the_first_failure():
    table = tf.Variable(TABLE)
    step = tf.function(lambda ids, y: tf.gather(table, ids) * tf.cast(1 // y, tf.float32))
    good, bad, one, zero = (tf.constant(x, tf.int64) for x in ([1, 2], [1, 7], 1, 0))
    assert clusters_of(tfcl.explain(step, good, one))
    before = tfcl.stats()["copies_to_host"]
    total = step(bad, one) + step(good, zero)
    for _ in range(20):
        total += step(good, one)
    assert tfcl.stats()["copies_to_host"] == before
    for read in np.asarray, np.array, lambda x: (x + 1).numpy():
        with pytest.raises(tf.errors.InvalidArgumentError, match="ResourceGather: index 7"):
            read(total)
    del total
    assert_same([step(good, one) for _ in range(30)], [TABLE[1:3]] * 30)


def test_a_failure_survives_more_runs_than_there_are_error_flags():
    table, good = tf.constant(TABLE), tf.constant([1], tf.int64)
    total = tf.gather(table, good + 9)
    for _ in range(200):
        total += tf.gather(table, good)
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 10 "):
        tf.argmax(total, output_type=tf.int32)


def test_more_failures_than_error_flags_do_not_affect_valid_results():
    table, kept = tf.constant(TABLE), []
    for index in range(5, 150):
        kept.append(tf.gather(table, np.int64(index)))
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"index {index} "):
            kept[-1].numpy()
        assert_same(tf.gather(table, np.int64(1)), TABLE[1])


@pytest.mark.clustered
def test_a_bad_label_stops_fit_and_leaves_the_weights_finite():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(4)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"label 4 is not in \[0, 4\)"):
        model.fit(normal(40, 3), np.arange(40) % 5, batch_size=20, verbose=0)
    assert all(np.isfinite(w).all() for w in model.get_weights())


def test_any_read_raises_in_a_single_threaded_program():
    program = """
        import tensorflow as tf

        v, other = tf.Variable([1.0, 2.0]), tf.square(3.0)
        scatter = tf.function(lambda at: v.scatter_nd_add(at, [1.0]))
        for read in other.numpy, tf.test.experimental.sync_devices:
            scatter(tf.constant([[2]], tf.int64))
            try:
                read()
            except tf.errors.InvalidArgumentError as error:
                print("ResourceScatterNdAdd: coordinate 2" in error.message)
        print(v.numpy())
    """
    assert run_python(program) == ("True\nTrue\n[1. 2.]\n", [])
