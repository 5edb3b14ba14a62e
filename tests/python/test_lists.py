"""TensorLists on the device: AddN and ZerosLike, other element types, and loop gradients."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import (
    DEVICE,
    assert_same,
    booleans,
    compare_with_cpu,
    integers,
    normal,
    peak_memory_growth,
)
from tensorflow.python.ops import list_ops


def to_list(x):
    return list_ops.tensor_list_from_tensor(x, x.shape[1:])


@pytest.mark.usefixtures("hard_placement")
@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.int64])
def test_lists_are_added_and_zeroed_on_the_device(dtype):
    x = integers(-9, 9, 3, 70, dtype=dtype.name)
    with tf.device(DEVICE):
        complete = to_list(tf.constant(x))
        partial = list_ops.tensor_list_set_item(
            list_ops.tensor_list_reserve([70], 3, dtype), 1, x[0]
        )
        lists = [complete, partial, complete]
        report = tfcl.explain(lambda: (tf.add_n(lists), tf.raw_ops.ZerosLike(x=complete)))
        total, zeros = (list_ops.tensor_list_stack(result, dtype) for result in report.result)
    assert_same([total, zeros], [2 * x + np.array([0, 1, 0], x.dtype)[:, None] * x[0], 0 * x], 0)
    assert report.stats["launches"] >= 4
    assert report.stats["bytes_to_host"] == 0


def test_lists_of_lists_are_added():
    x = tf.constant(normal(2, 5))
    outer = list_ops.tensor_list_push_back(list_ops.empty_tensor_list([], tf.variant), to_list(x))
    total = tf.add_n([outer, tf.raw_ops.ZerosLike(x=outer), outer])
    assert_same(
        list_ops.tensor_list_stack(list_ops.tensor_list_pop_back(total, tf.variant)[1], x.dtype),
        2 * x,
    )


def test_adding_lists_of_different_shapes_is_an_error():
    empty = list_ops.empty_tensor_list(None, tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        tf.add_n([list_ops.tensor_list_push_back(empty, tf.ones([n])) for n in (2, 3)])


@pytest.fixture(params=["compiled", "left to TensorFlow"])
def in_body(request):
    """A function for a loop's body to call. A print keeps the loop from being compiled."""
    return lambda: request.param == "compiled" or tf.print(end="")


@pytest.mark.parametrize(
    "x",
    [
        booleans(20, 70),
        integers(0, 256, 20, 70, dtype=np.uint8),
        integers(-(2**15), 2**15, 20, 70, dtype=np.int16),
        integers(-9, 9, 20, 70).astype(np.uint64),
    ],
    ids=lambda x: x.dtype.name,
)
def test_a_loop_over_any_type_stays_on_the_device(x, in_body):
    def reverse(row):
        in_body()
        return row[::-1]

    report = compare_with_cpu(lambda x: tf.map_fn(reverse, x), x)
    assert report.stats["launches"] >= (20 if report.uncompiled_loops else 1)
    assert report.stats["copies_to_host"] == 0


def test_saved_loop_indices_cause_no_synchronization(in_body):
    def gradient(x, steps):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows, state = tf.TensorArray(x.dtype, steps, clear_after_read=False), x[0]
            for i in tf.range(steps):
                in_body()
                state = tf.tanh(state + x[i])
                rows = rows.write(i, state)
            y = rows.stack()
            loss = tf.reduce_sum(y * y) + tf.reduce_sum(rows.read(1))
        return tape.gradient(loss, x)

    report = compare_with_cpu(gradient, normal(30, 70), np.int32(30))
    assert report.fallbacks == []
    assert report.stats["copies_to_host"] == 0


@pytest.mark.clustered
def test_a_loop_keeps_no_copies_of_its_weights(in_body):
    weights = tf.Variable(normal(256, 256) / 16)

    @tf.function
    def gradient(x):
        with tf.GradientTape() as tape:
            for _ in tf.range(40):
                in_body()
                x = tf.tanh(x @ weights)
        return tape.gradient(x, weights)

    x = tf.ones([2, 256])
    gradient(x)
    _, growth = peak_memory_growth(gradient, x)
    assert growth < 16 * weights.numpy().nbytes


def test_lists_of_unsupported_types_still_work():
    def loops(words, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            pairs = (words, tf.complex(x, -x))
            sizes, y = tf.map_fn(
                lambda p: (tf.strings.length(p[0]), p[1] * p[1]),
                pairs,
                fn_output_signature=(tf.int32, tf.complex64),
            )
            loss = tf.abs(y[0]) + tf.abs(y)
        return sizes, tape.gradient(loss, x)

    compare_with_cpu(loops, np.array(["a", "bcd", ""]), normal(3, 4))
