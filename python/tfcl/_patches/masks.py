"""Keeps a large causal mask a formula.

Keras makes one from `band_part` or `cumsum` of ones. Grappler would fold either into a constant,
and then the mask's broadcast to every head. For 8192 tokens that takes 7 GB of the host's memory.
It leaves a comparison of ranges alone.
"""

from typing import Any

import tensorflow as tf

from tfcl._patches import Function, Group

_MIN_ELEMENTS = 1 << 17  # Grappler folds the comparison too, if it is smaller than about this.


def _band_part(
    original: Function, input: Any, num_lower: Any, num_upper: Any, name: Any = None
) -> Any:
    is_filled = tf.is_symbolic_tensor(input) and input.op.type in ("Fill", "Const")
    sizes = input.shape[-2:] if is_filled and (input.shape.rank or 0) >= 2 else tf.TensorShape(0)
    bounds = num_lower, num_upper
    if (
        (sizes.num_elements() or 0) < _MIN_ELEMENTS
        or not all(type(n) is int and n <= size for n, size in zip(bounds, sizes, strict=True))
        or max(bounds) < 0
    ):
        return original(input, num_lower, num_upper, name)
    rows, columns = tf.range(sizes[0])[:, None], tf.range(sizes[1])
    tests = [
        a <= b + n for a, b, n in ((rows, columns, num_lower), (columns, rows, num_upper)) if n >= 0
    ]
    inside = tests[0] if len(tests) == 1 else tests[0] & tests[1]
    return tf.where(inside, input, tf.zeros([], input.dtype), name=name or "MatrixBandPart")


def _cumsum(original: Function, x: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> Any:
    is_filled = tf.is_symbolic_tensor(x) and x.op.type == "Fill" and x.dtype == tf.int32
    if (
        not is_filled
        or (x.shape.num_elements() or 0) < _MIN_ELEMENTS
        or not (type(axis) is int and -x.shape.rank <= axis < x.shape.rank)
        or args
        or kwargs
    ):
        return original(x, axis, *args, **kwargs)
    sums = tf.range(1, x.shape[axis] + 1) * x.op.inputs[1]
    sums = tf.reshape(sums, [-1] + [1] * ((-1 - axis) % x.shape.rank))
    return tf.broadcast_to(sums, x.shape, "Cumsum")


GROUPS: dict[str, Group] = {
    "causal-masks": {
        "tensorflow._api.v2.linalg": {"band_part": _band_part},
        "tensorflow._api.v2.math": {"cumsum": _cumsum},
    }
}
