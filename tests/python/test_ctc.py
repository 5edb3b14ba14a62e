"""The CTC loss: its gradient, its accuracy, its memory and its errors."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import (
    CPU,
    DEVICE,
    assert_same,
    clusters_of,
    compare_with_cpu,
    integers,
    new_kernels,
    normal,
    peak_memory_growth,
    value_and_grad,
)


def problem(times, lengths, classes=6):
    return {
        "inputs": 2 * normal(times, len(lengths), classes),
        "labels_indices": np.array([[row, i] for row, n in enumerate(lengths) for i in range(n)]),
        "labels_values": integers(0, classes - 1, sum(lengths), dtype=np.int32),
        "sequence_length": times - np.arange(len(lengths), dtype=np.int32),
    }


def test_the_loss_and_its_gradient_are_one_cluster():
    arguments = problem(20, [4, 1, 7])

    def step(logits, *labels):
        def loss(x):
            return tf.raw_ops.CTCLoss(**dict(zip(arguments, (x, *labels), strict=True)))[0]

        return value_and_grad(lambda x: tf.reduce_mean(loss(tf.tanh(x))), logits)

    report = compare_with_cpu(step, *arguments.values())
    assert len(clusters_of(report)) == 1
    assert report.fallbacks == []


def test_v2_has_the_blank_first_and_takes_empty_labels():
    arguments = problem(9, [3, 0, 4, 2])
    labels = tf.SparseTensor(arguments["labels_indices"], arguments["labels_values"] + 1, [4, 4])
    arguments["labels_values"] += 1

    def dense_loss(x):
        lengths = [3, 0, 4, 2], arguments["sequence_length"]
        return tf.nn.ctc_loss(tf.sparse.to_dense(labels), x, *lengths, blank_index=0)

    with tf.device(CPU):
        loss, (gradient,) = value_and_grad(dense_loss, tf.constant(arguments["inputs"]))
    report = tfcl.explain(lambda: tuple(tf.raw_ops.CTCLossV2(**arguments)))
    assert report.stats["launches"] > 0
    assert_same(report.result, (loss, gradient))


@pytest.mark.full
def test_v2_without_any_label_has_only_the_path_of_blanks():
    arguments = problem(9, [0, 0]) | {"labels_indices": np.zeros([0, 2], np.int64)}
    with tf.device(CPU):
        blanks = tf.nn.log_softmax(arguments["inputs"]).numpy()[..., 0]
    report = tfcl.explain(lambda: tf.raw_ops.CTCLossV2(**arguments)[0])
    assert report.stats["launches"] > 0
    assert_same(report.result, -np.float32([blanks[:, 0].sum(), blanks[:8, 1].sum()]))


@pytest.mark.full
def test_long_sequences_are_accurate_and_need_memory_for_their_own_labels_only():
    arguments = problem(1000, [200, *[10] * 15], 30)
    with tf.device(CPU):
        exact = tf.raw_ops.CTCLoss(
            **arguments | {"inputs": tf.cast(arguments["inputs"], tf.float64)}
        )
        theirs = tf.raw_ops.CTCLoss(**arguments)
    report, growth = peak_memory_growth(lambda: tf.raw_ops.CTCLoss(**arguments))
    for got, other, want in zip(report.result, theirs, exact, strict=True):
        errors = [np.abs(x.numpy() - want.numpy()).max() for x in (got, other)]
        assert errors[0] < 3 * errors[1]
    states = 2 * len(arguments["labels_values"]) + 16
    assert 0 < growth < 16 * 4 * 1000 * states  # Padding to the longest has 9 times the states.


@pytest.mark.full
def test_other_lengths_need_no_new_kernel():
    def run(times, lengths):
        return tf.raw_ops.CTCLoss(**problem(times, lengths))[0].numpy()

    run(101, [20, 31, 12])
    assert new_kernels(tfcl.explain(run, 107, [22, 30, 15]).stats) == 0


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("labels_values", 4, -1, "All labels must be nonnegative integers, batch: 1"),
        ("labels_values", 0, 5, "Saw a non-null label .*following a null label, batch: 0"),
        ("labels_indices", (1, 1), 0, "label SparseTensor is not valid"),
        ("labels_indices", (11, 0), 2**40, "label SparseTensor is not valid"),
        (
            "labels_indices",
            slice(9, 12),
            [[2, 3], [2, 4], [2, 5]],
            "Labels length is zero in batch 3",
        ),
        ("sequence_length", 2, 10, r"sequence_length\(2\)"),
        ("sequence_length", 2, 2, "Not enough time for target transition sequence"),
    ],
)
def test_bad_labels_and_lengths_are_the_cpus_errors(name, place, value, message):
    arguments = problem(9, [3] * 4)
    arguments[name][place] = value
    for device in (CPU, DEVICE):
        with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tf.raw_ops.CTCLoss(**arguments)[0].numpy()
