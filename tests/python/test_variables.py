"""Variables on the device: through the bridge on TensorFlow 2.21, and natively after it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, clusters_of, normal, peak_memory_growth


def assert_one_cluster_launches(fn, *args):
    (cluster,) = clusters_of(tfcl.explain(fn, *args))
    assert cluster.kernels


@pytest.mark.parametrize("dtype", [tf.float32, tf.int64])
def test_an_update_runs_on_the_device_and_an_earlier_read_keeps_its_value(wrap, dtype):
    initial = tf.constant([1, 2, 3], dtype)
    v = tf.Variable(initial)
    earlier = v.read_value()
    report = tfcl.explain(wrap(lambda: (v.read_value(), v.assign_add(v * 2).read_value())))
    assert v.device.endswith(DEVICE)
    assert report.stats["launches"] > 0
    assert report.stats["bytes_to_host"] == 0
    values = [x.numpy().tolist() for x in (initial, earlier, *report.result, v)]
    assert values == [[1, 2, 3]] * 3 + [[3, 6, 9]] * 2


def test_reads_and_writes_are_one_cluster_in_program_order():
    a, b = tf.Variable([1.0, 2.0]), tf.Variable([10.0, 20.0])

    @tf.function
    def shuffle():
        first, second = a.read_value(), b.read_value()
        a.assign(second)
        b.assign(first)
        a.assign_sub(b)
        return a + b

    report = tfcl.explain(shuffle)
    assert len(report.clusters) == len(clusters_of(report)) == 1
    assert [x.numpy().tolist() for x in (a, b, report.result)] == [[9, 18], [1, 2], [10, 20]]


def test_aliased_handles_to_one_variable_are_detected():
    spec = tf.TensorSpec([], tf.resource)

    @tf.function(input_signature=[spec, spec, spec])
    def bump(*handles):
        for amount, handle in enumerate(handles, 1):
            tf.raw_ops.AssignAddVariableOp(resource=handle, value=float(amount))

    a, b, c = (tf.Variable(0.0) for _ in range(3))
    for variables in (a, b, c), (a, a, b):
        assert_one_cluster_launches(bump, *(v.handle for v in variables))
    assert [v.numpy() for v in (a, b, c)] == [4, 5, 3]


def test_an_assignment_may_change_the_shape():
    v = tf.Variable([1.0], shape=tf.TensorShape([None]))
    grow = tf.function(lambda: v.assign(tf.concat([v, v + 1], 0)))
    assert_one_cluster_launches(grow)
    assert_one_cluster_launches(grow)
    assert v.numpy().tolist() == [1, 2, 2, 3]


def test_threads_lose_no_update():
    a, b = tf.Variable(0.0), tf.Variable(0.0)
    steps = [
        tf.function(lambda: (a.assign_add(1.0), b.assign_add(2.0))).get_concrete_function(),
        tf.function(lambda: (b.assign_add(2.0), a.assign_add(1.0))).get_concrete_function(),
        lambda: (a.assign_add(1.0), b.assign_add(2.0)),
    ]
    before = tfcl.stats()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: steps[i % 3](), range(900)))
    assert tfcl.stats()["cluster_calls"] == before["cluster_calls"] + 600
    assert tfcl.stats()["launches"] >= before["launches"] + 900
    assert (a.numpy(), b.numpy()) == (900, 1800)


UPDATES = {
    "add": lambda v: tf.raw_ops.AssignAddVariableOp(resource=v, value=[1.0]),
    "gather": lambda v: tf.raw_ops.ResourceGather(resource=v, indices=[0], dtype=tf.float32),
    "scatter": lambda v: tf.raw_ops.ResourceScatterUpdate(resource=v, indices=[0], updates=[1.0]),
    "apply": lambda v: tf.raw_ops.ResourceApplyGradientDescent(var=v, alpha=1.0, delta=[1.0]),
    "read": lambda v: tf.raw_ops.ReadVariableOp(resource=v, dtype=tf.float32) * 2 + 1,
    "complex": lambda v: tf.raw_ops.AssignAddVariableOp(resource=v, value=[1j]),
}


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "cluster"])
@pytest.mark.parametrize("name", UPDATES)
def test_an_uninitialised_variable_is_an_error(name, wrap):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[1], shared_name="never_assigned")
    # Without the bridge, TensorFlow reports it before tfcl can.
    expected = tf.errors.FailedPreconditionError if tf.__version__ < "2.22" else tf.errors.OpError
    calls = tfcl.stats()["cluster_calls"]
    with pytest.raises(expected, match=r"uninitialized|not find|Invalid variable"):
        wrap(lambda v: tf.is_tensor(y := UPDATES[name](v)) and y)(handle)
    if wrap is tf.function and name != "complex" and tf.__version__ < "2.22":
        assert tfcl.stats()["cluster_calls"] > calls


def test_a_mismatched_update_is_an_error():
    v = tf.Variable([1.0, 2.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\], not \[3\]"):
        tf.raw_ops.AssignAddVariableOp(resource=v.handle, value=normal(3))
    assert v.numpy().tolist() == [1, 2]


@pytest.mark.clustered
def test_threads_lose_no_sparse_update():
    table, rows = tf.Variable(tf.zeros([5, 3])), tf.IndexedSlices(tf.ones([3, 3]), [4, 1, 4])
    steps = [
        lambda: table.scatter_add(rows),
        tf.function(lambda: table.scatter_add(rows)).get_concrete_function(),
    ]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: steps[i % 2](), range(600)))
    assert table.numpy()[:, 0].tolist() == [0, 600, 0, 0, 1200]


SPARSE_UPDATES = {
    "scatter": lambda v, _, rows, ids: v.scatter_sub(tf.IndexedSlices(rows, ids)),
    "twice": lambda v, _, rows, ids: [v.scatter_nd_add(ids[:, None], rows) for _ in range(2)],
    "gathered": lambda v, _, rows, ids: v.scatter_update(
        tf.IndexedSlices(tf.gather(v, ids) + rows, ids)
    ),
    "slice": lambda v, _, rows, ids: v[5:7].assign(2 * rows),
    "apply": lambda v, slot, rows, ids: tf.raw_ops.ResourceSparseApplyAdagrad(
        var=v.handle, accum=slot.handle, lr=rows[0, 0], grad=rows, indices=ids
    ),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, tf.float32) for name in SPARSE_UPDATES), ("twice", tf.float16)]
)
def test_a_sparse_update_does_not_copy_the_table(name, dtype, wrap):
    table, slot = (tf.Variable(tf.ones([1 << 16, 16], dtype)) for _ in range(2))
    rows, ids = tf.ones([2, 16], dtype), tf.constant([5, 6], tf.int64)

    def update(rows, ids):
        SPARSE_UPDATES[name](table, slot, rows, ids)

    update = wrap(update)
    earlier = table.read_value()
    update(rows, ids)
    report, growth = peak_memory_growth(update, rows, ids)
    assert growth < 1 << 16
    assert report.stats["launches"] > 0
    assert np.all(earlier.numpy() == 1)
    assert np.flatnonzero((table.numpy() != 1).any(1)).tolist() == [5, 6]


def test_an_update_out_of_range_is_an_error_and_touches_no_other_row():
    v, ids = tf.Variable([1.0, 1.0]), tf.constant([-1, 2, 2**40, 1], tf.int64)
    v.scatter_add(tf.IndexedSlices(tf.ones([4]), ids))
    v.scatter_nd_add(ids[:, None], tf.ones([4]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="ResourceScatterAdd: index"):
        v.numpy()
    assert v.numpy().tolist() == [1, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_an_update_that_has_no_formula_goes_through_the_host(dtype, wrap):
    start = (normal(9, 8) + 1j * normal(9, 8)).astype(dtype)

    def update(v):
        v.assign_add(start)
        v.scatter_mul(tf.IndexedSlices(start[:2], [4, 0]))
        v[1].assign(start[0])
        tf.raw_ops.ResourceApplyGradientDescent(var=v.handle, alpha=dtype(1j), delta=start)
        return v.sparse_read([4, 1]), v.read_value()

    with tf.device(CPU):
        expected = update(tf.Variable(start))
    v = tf.Variable(start)
    earlier = v.read_value()
    report = tfcl.explain(wrap(update), v)
    assert v.device.endswith(DEVICE)
    assert_same([earlier, report.result], [start, expected])
    assert "ResourceScatterMul" in report.fallbacks


def test_a_variable_trains_through_an_op_that_only_the_cpu_has(wrap):
    v = tf.Variable(4 * tf.eye(9))

    def step():
        with tf.GradientTape() as tape:
            loss = tf.linalg.trace(tf.linalg.sqrtm(v))
        v.assign_sub(tape.gradient(loss, v))

    report = tfcl.explain(wrap(step))
    assert report.fallbacks == ["MatrixSquareRoot"]
    assert v.device.endswith(DEVICE)
    assert_same(v, 3.75 * tf.eye(9))


def test_an_error_in_a_host_fallback_leaves_the_variable_unchanged():
    counter = tf.Variable(0, dtype=tf.int64)
    assert [counter.count_up_to(2).numpy() for _ in range(2)] == [0, 1]
    with pytest.raises(tf.errors.OutOfRangeError):
        counter.count_up_to(2)
    assert counter.numpy() == 2


def test_a_checkpoint_moves_between_devices(tmp_path):
    on_device = tf.Variable(normal(4, 5))
    on_device.assign_add(on_device)
    path = tf.train.Checkpoint(v=on_device).save(tmp_path / "checkpoint")
    with tf.device(CPU):
        on_host = tf.Variable(tf.zeros([4, 5]))
    tf.train.Checkpoint(v=on_host).restore(path).assert_consumed()
    assert_same(on_host, on_device, 0)
