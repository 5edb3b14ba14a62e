"""Variables on the device: through the bridge on TensorFlow 2.21, and natively after it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, clusters_of, normal


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "cluster"])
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


def test_two_handles_to_one_variable_are_found_out():
    spec = tf.TensorSpec([], tf.resource)

    @tf.function(input_signature=[spec, spec, spec])
    def bump(*handles):
        for amount, handle in enumerate(handles, 1):
            tf.raw_ops.AssignAddVariableOp(resource=handle, value=float(amount))

    a, b, c = (tf.Variable(0.0) for _ in range(3))
    bump(a.handle, b.handle, c.handle)
    bump(a.handle, a.handle, b.handle)
    assert [v.numpy() for v in (a, b, c)] == [4, 5, 3]


def test_an_assignment_may_change_the_shape():
    v = tf.Variable([1.0], shape=tf.TensorShape([None]))
    grow = tf.function(lambda: v.assign(tf.concat([v, v + 1], 0)))
    grow()
    grow()
    assert v.numpy().tolist() == [1, 2, 2, 3]


def test_threads_lose_no_update():
    a, b = tf.Variable(0.0), tf.Variable(0.0)
    steps = [
        tf.function(lambda: (a.assign_add(1.0), b.assign_add(2.0))).get_concrete_function(),
        tf.function(lambda: (b.assign_add(2.0), a.assign_add(1.0))).get_concrete_function(),
        lambda: (a.assign_add(1.0), b.assign_add(2.0)),
    ]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: steps[i % 3](), range(900)))
    assert (a.numpy(), b.numpy()) == (900, 1800)


def test_updating_an_uninitialised_variable_is_an_error():
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="never_assigned")
    with pytest.raises(tf.errors.OpError, match=r"(?i)variable"):
        tf.raw_ops.AssignAddVariableOp(resource=handle, value=1.0)


def test_a_mismatched_update_is_an_error():
    v = tf.Variable([1.0, 2.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\], not \[3\]"):
        tf.raw_ops.AssignAddVariableOp(resource=v.handle, value=normal(3))
    assert v.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("dtype", "update"),
    [
        (tf.complex64, lambda v: v.assign_add(v)),
        (tf.float16, lambda v: v.assign_sub(v)),
        (tf.float32, lambda v: v.scatter_nd_update([[0]], [5.0])),
        (tf.float32, lambda v: v[:1].assign([5.0])),
    ],
)
def test_a_resource_op_that_is_not_built_says_so(dtype, update):
    v = tf.Variable(np.array([1, 2], dtype.as_numpy_dtype))
    with pytest.raises(tf.errors.UnimplementedError, match=r"tfcl cannot run \w+.*CPU"):
        update(v)
    assert v.numpy().tolist() == [1, 2]
    with tf.device(CPU):
        v = tf.Variable(v.numpy())
    update(v)
    assert v.numpy().tolist() != [1, 2]


def test_a_generator_gives_the_cpus_numbers():
    def draw():
        generator = tf.random.Generator.from_seed(7)
        return generator.normal([70]), generator.uniform([70])

    with tf.device(CPU):
        expected = draw()
    report = tfcl.explain(draw)
    assert_same(report.result, expected)
    assert report.fallbacks == []


def test_a_checkpoint_moves_between_devices(tmp_path):
    on_device = tf.Variable(normal(4, 5))
    on_device.assign_add(on_device)
    path = tf.train.Checkpoint(v=on_device).save(tmp_path / "checkpoint")
    with tf.device(CPU):
        on_host = tf.Variable(tf.zeros([4, 5]))
    tf.train.Checkpoint(v=on_host).restore(path).assert_consumed()
    assert_same(on_host, on_device, 0)
