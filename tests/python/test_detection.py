"""Non-maximum suppression, box proposals, and the indices of pooling and top-k."""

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
    positive,
    slow,
    value_and_grad,
)


def clustered_boxes(count, objects=40):
    """As a detector gives them: many near each object."""
    centres = 5 * normal(objects, 2)[integers(0, objects, count)] + 0.3 * normal(count, 2)
    half = 0.5 + positive(count, 2) / 2
    return np.concatenate([centres - half, centres + half], 1)


def on_device(fn, *args):
    with tf.device(DEVICE):
        report = tfcl.explain(fn, *args)
    assert report.stats["launches"] > 0
    assert report.fallbacks == []
    return report


def compare_eagerly(fn, *args):
    with tf.device(CPU):
        expected = fn(*args)
    assert_same(on_device(fn, *args).result, expected)


@pytest.mark.parametrize("count", [257, *slow(1, 255, 256, 3000)])
def test_ties_go_to_the_lower_index_across_rounds(count):
    scores = np.round(normal(count))
    compare_eagerly(tf.image.non_max_suppression, clustered_boxes(count), scores, 2**31 - 1)


@pytest.mark.parametrize("floor", [-np.inf, *slow(0.05)])
def test_soft_suppression_selects_as_the_cpu_does_across_rounds(floor):
    def select(boxes, scores):
        return tf.image.non_max_suppression_with_scores(boxes, scores, 700, 0.5, floor, 0.5)

    compare_eagerly(select, clustered_boxes(900), normal(900))


@pytest.mark.full
def test_scores_that_are_not_finite_count_as_on_the_cpu():
    scores = np.tile(np.float32([np.nan, 1, -np.inf, np.inf, -0.0, 0]), 50)
    compare_eagerly(tf.image.non_max_suppression, clustered_boxes(300), scores, 300)


@pytest.mark.full
def test_memory_is_linear_in_the_boxes():
    boxes, scores = clustered_boxes(20000, 2000), normal(20000)
    report, growth = peak_memory_growth(tf.image.non_max_suppression, boxes, scores, 20000)
    with tf.device(CPU):
        assert_same(report.result, tf.image.non_max_suppression(boxes, scores, 20000))
    assert 0 < growth < 200 * len(boxes)


@pytest.mark.full
def test_other_sizes_and_thresholds_need_no_new_kernel():
    def select(count, size, threshold):
        scores = normal(count)
        tf.image.non_max_suppression(clustered_boxes(count), scores, size, threshold).numpy()

    select(601, 101, 0.5)
    assert new_kernels(on_device(select, 703, 123, 0.4).stats) == 0


def test_padded_suppression_joins_one_cluster():
    def detect(boxes, logits):
        scores = tf.sigmoid(logits)
        indices, count = tf.raw_ops.NonMaxSuppressionV4(
            boxes=boxes,
            scores=scores,
            max_output_size=50,
            iou_threshold=0.5,
            score_threshold=0.6,
            pad_to_max_output_size=True,
        )
        return tf.gather(boxes, indices) * 2, count

    report = compare_with_cpu(detect, clustered_boxes(300), normal(300))
    assert len(clusters_of(report)) == 1
    assert report.stats["op_calls"] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iou_threshold": 1.5}, r"iou_threshold must be in \[0, 1\]"),
        ({"max_output_size": -1}, "must be non-negative"),
        ({"soft_nms_sigma": -1.0}, "soft_nms_sigma must be >= 0"),
        ({"boxes": np.ones([300, 3], "f")}, "4 columns"),
        ({"boxes": 1.0}, "must be rank 2"),
        ({"scores": np.ones([299], "f")}, "scores must have the shape"),
    ],
)
def test_bad_arguments_of_suppression_are_errors(changes, message):
    arguments = {"boxes": clustered_boxes(300), "scores": normal(300), "max_output_size": 300}
    arguments |= {"iou_threshold": 0.5, "score_threshold": 0.0, "soft_nms_sigma": 0.0}
    with tf.device(DEVICE), pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.raw_ops.NonMaxSuppressionV5(**arguments | changes)


def reference_proposals(scores, deltas, info, anchors, threshold, before, min_size, after):
    """For one image."""
    order = np.argsort(-scores.ravel(), kind="stable")[:before]
    anchors, deltas = anchors.reshape(-1, 4)[order], deltas.reshape(-1, 4)[order]
    size = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + size / 2 + size * deltas[:, :2]
    half = size * np.minimum(np.exp(deltas[:, 2:]), 62.5) / 2
    low, high = (np.clip(x, 0, info[:2]) for x in (centres - half, centres + half))
    areas, kept = np.prod(high - low, 1), []
    for i in np.flatnonzero((high - low).min(1) >= min_size * info[2]):
        sides = np.minimum(high[i], high[kept]) - np.maximum(low[i], low[kept])
        shared = np.prod(np.maximum(sides, 0), 1)
        if len(kept) < after and not np.any(shared > threshold * (areas[i] + areas[kept] - shared)):
            kept.append(i)
    padding = (0, after - len(kept))
    rois = np.pad(np.concatenate([low, high], 1)[kept], [padding, (0, 0)])
    return rois, np.pad(scores.ravel()[order][kept], padding)


@pytest.mark.parametrize(
    ("wrap", "before", "after"),
    [(tf.function, 300, 250), pytest.param(lambda fn: fn, 1000, 20, marks=pytest.mark.full)],
)
def test_proposals_match_a_reference(wrap, before, after):
    scores, deltas = np.round(8 * normal(2, 10, 12, 3)), normal(2, 10, 12, 12) / 2
    deltas[:, 0, 0] = 9
    anchors = (20 + 3 * clustered_boxes(360)).reshape(10, 12, 12)
    info = np.float32([[40, 50, 1, 0, 0], [30, 35, 2, 0, 0]])

    def propose(*inputs):
        rois, best = tf.image.generate_bounding_box_proposals(*inputs, 0.5, before, 1.5, after)
        return rois * 1.5, best

    rois, best = on_device(wrap(propose), *map(tf.constant, (scores, deltas, info, anchors))).result
    for i in range(2):
        expected = reference_proposals(
            scores[i], deltas[i], info[i], anchors, 0.5, before, 1.5, after
        )
        assert_same((rois[i] / 1.5, best[i]), expected)


@pytest.mark.parametrize("whole", [False, *slow(True)])
def test_the_second_derivative_of_pooling_reads_at_the_argmax(whole):
    x, ddx = normal(2, 5, 6, 3), normal(2, 5, 6, 3)
    window = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    with tf.device(CPU):
        y, argmax = tf.raw_ops.MaxPoolWithArgmax(input=x, include_batch_in_index=whole, **window)
        expected = tf.raw_ops.MaxPoolGradGrad(orig_input=x, orig_output=y, grad=ddx, **window)

    def second(argmax):
        return tf.raw_ops.MaxPoolGradGradWithArgmax(
            input=x, grad=ddx, argmax=argmax, include_batch_in_index=whole, **window
        ).numpy()

    assert_same(on_device(second, argmax).result, expected)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"argmax .* is not in"):
        second(argmax + x.size)


def test_approximate_top_k_is_exact_along_any_axis(wrap):
    x = np.round(4 * normal(40, 3))

    def smallest(x):
        indices = tf.math.approx_min_k(x, 5, reduction_dimension=0)[1]
        return indices, *value_and_grad(lambda x: tf.math.approx_max_k(x, 2)[0] * 2, x)

    indices, *largest = on_device(wrap(smallest), tf.constant(x)).result
    assert_same(indices, np.argsort(x, 0, kind="stable")[:5].astype(np.int32))
    with tf.device(CPU):
        expected = value_and_grad(lambda x: tf.math.top_k(x, 2)[0] * 2, tf.constant(x))
    assert_same(tuple(largest), expected)
