"""Checks for custom ops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfcl import _op
from tfcl._op.block import BlockOp
from tfcl._op.gradients import Tensors
from tfcl._op.signature import Attributes, parse_tensors
from tfcl._plugin import custom_node

__all__ = ["check"]

_TOLERANCES = {tf.float16: 4e-3, tf.bfloat16: 3e-2, tf.float32: 1e-4, tf.float64: 1e-9}
_SAMPLES = 16  # Elements of each input that are checked by finite differences.


def _compare(actual: Any, expected: Any, tolerance: float, what: str) -> None:
    got, want = np.asarray(actual), np.asarray(expected)
    if got.shape != want.shape:
        raise AssertionError(f"{what}: the shapes are {got.shape} and {want.shape}")
    if not tolerance:
        return np.testing.assert_array_equal(got, want, err_msg=what)
    got, want = got.astype(np.float64), want.astype(np.float64)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=what)


def _compare_all(actual: Tensors, expected: Tensors, tolerance: float | None, what: str) -> None:
    for k, (got, want) in enumerate(zip(actual, expected, strict=True)):
        allowed = _TOLERANCES.get(got.dtype, 0) if tolerance is None else tolerance
        _compare(got, want, allowed * got.dtype.is_floating, f"{what}, in output {k}")


def _run_guarded(
    plan: _op.CallPlan, inputs: Tensors, what: str, tolerance: float | None
) -> Tensors:
    """Runs one config, with guard regions around its buffers and with outputs that start unset."""
    node = plan.node
    names = [d.name for text in (node.outputs, node.scratch) for d in parse_tensors(text)]
    guarded = replace(node, guarded=True, Tout=(*node.Tout, tf.bool))
    *outputs, overruns = _op.apply(replace(plan, node=guarded), inputs)
    for k in np.flatnonzero(overruns):
        raise AssertionError(f"{what} wrote outside {names[k] if names else f'buffer {k}'}")
    # Unset elements are NaN or all ones there, and zeros here.
    zeroed = replace(node, zeroed=" ".join(names)) if node.kernel else node
    if node.kernel or node.elementwise:
        for name, y, z in zip(
            names, outputs, _op.apply(replace(plan, node=zeroed), inputs), strict=False
        ):
            try:
                _compare_all([y], [z], tolerance, what)
            except AssertionError:
                raise AssertionError(f"{what} does not set every element of {name}") from None
    return outputs


@contextmanager
def _guard_regions(tolerance: float | None) -> Iterator[None]:
    """Makes every eager kernel run each of its configs, with guard regions around its buffers."""

    def run(plan: _op.CallPlan, inputs: Tensors) -> Tensors:
        node, results = plan.node, []
        lines = node.attributes.split("\n")
        for c, line in enumerate(lines):
            what = f"{node.op} with {line}" if len(lines) > 1 else node.op
            one = _op.CallPlan(replace(node, attributes=line), plan.sizes[c : c + 1])
            results.append(_run_guarded(one, inputs, what, tolerance))
            if c:
                _compare_all(results[c], results[0], tolerance, f"{what}, against {lines[0]}")
        return results[0]

    token = _op.runner.set(run)
    try:
        yield
    finally:
        _op.runner.reset(token)


def _finite_differences(
    loss: Callable[[Tensors], float], inputs: Tensors, k: int, indices: Sequence[int], step: float
) -> Any:
    x = inputs[k].numpy()
    slopes = []
    for i in indices:
        points = []
        for sign in (1, -1):
            shifted = np.array(x)
            shifted.flat[i] += sign * step * max(1, abs(x.flat[i]))
            points.append((float(shifted.flat[i]), loss([*inputs[:k], shifted, *inputs[k + 1 :]])))
        slopes.append((points[0][1] - points[1][1]) / (points[0][0] - points[1][0]))
    return np.array(slopes)


def _slopes(
    loss: Callable[[Tensors], float], inputs: Tensors, k: int, indices: Sequence[int]
) -> tuple[Any, float]:
    """Returns finite differences, and the tolerance that they allow."""
    if inputs[k].dtype == tf.float64:
        # A kernel may round to float inside. Small steps then measure only that noise.
        fine, other = (_finite_differences(loss, inputs, k, indices, h) for h in (1e-6, 1.7e-6))
        if np.abs(fine - other).max(initial=0) < 1e-5 * np.abs(fine).max(initial=0):
            return fine, 1e-5
    step = 3e-3 if inputs[k].dtype.size >= 4 else 0.1
    return _finite_differences(loss, inputs, k, indices, step), 2e-2


def _widen(op: _op.Op, inputs: Tensors, attributes: Attributes) -> Tensors:
    """Returns the inputs in the widest float type that the op supports."""
    for dtype in (tf.float64, tf.float32):
        wide = [tf.cast(x, dtype) if x.dtype.is_floating else x for x in inputs]
        try:
            if all(
                y.dtype == dtype
                for y in tf.nest.flatten(op(*wide, **attributes))
                if y.dtype.is_floating
            ):
                return wide
        except (TypeError, ValueError, tf.errors.OpError):
            continue
    return inputs


def _check_gradient(
    op: _op.Op, inputs: Tensors, attributes: Attributes, tolerance: float | None
) -> None:
    def results(arguments: Tensors) -> list[Any]:
        return [y for y in tf.nest.flatten(op(*arguments, **attributes)) if y.dtype.is_floating]

    def loss(arguments: Tensors) -> float:
        pairs = zip(results(arguments), weights, strict=True)
        return sum(float(np.sum(np.asarray(y, float) * np.asarray(w, float))) for y, w in pairs)

    random = np.random.default_rng(0)
    sources = {k: tf.identity(x) for k, x in enumerate(inputs) if x.dtype.is_floating}
    with _guard_regions(tolerance):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = results([sources.get(k, x) for k, x in enumerate(inputs)])
        weights = [tf.cast(random.standard_normal(y.shape), y.dtype) for y in outputs]
        grads = tape.gradient(outputs, sources, weights) if outputs and sources else {}
    wide = _widen(op, inputs, attributes)
    for k, grad in grads.items():
        if grad is None:  # The op says that it has none for this input.
            continue
        flat = np.ravel(grad)
        indices = random.permutation(flat.size)[:_SAMPLES].tolist()
        slopes, rtol = _slopes(loss, wide, k, indices)
        rtol = max(rtol, 10 * _TOLERANCES[grad.dtype], tolerance or 0)
        what = f"the gradient of {op.name} for {op._signature.inputs[k].name}"
        _compare(flat[indices], slopes, rtol, f"{what}, against finite differences")


def check(op: _op.Op, *inputs: Any, tolerance: float | None = None, **attrs: Any) -> None:
    """Runs the op on the device, and raises AssertionError if it finds a fault.

    It looks for out-of-bounds writes to outputs and scratch buffers, in every config and in the
    gradient's kernels too. It compares the results with those of the fallback or the library's CPU
    function, if there is one, a block kernel's with interpret(), and any gradient with finite
    differences at some elements. `tolerance` is relative to the largest element; its default
    depends on the dtype.
    """
    tensors, attributes = op._signature.bind(inputs, attrs)
    if type_error := op._signature.type_error(tensors):
        raise TypeError(type_error)
    node = op._planner(tensors, attributes).node
    if not tf.executing_eagerly() or not custom_node.runs_on_device(node):
        raise RuntimeError(f"to be checked, {op.name} must run eagerly on an OpenCL device")
    with _guard_regions(tolerance):
        actual = tf.nest.flatten(op(*tensors, **attributes))
    if isinstance(op, BlockOp):
        for config in op.configurations(attributes):
            ran, interpreted = (tf.nest.flatten(f(*tensors, **config)) for f in (op, op.interpret))
            _compare_all(
                ran, interpreted, tolerance, f"{op.name} with {config}, against interpret()"
            )
    if op._fallback or "cpu" in custom_node.capabilities(node):
        with tf.device("/device:CPU:0"):
            expected = tf.nest.flatten(op(*tensors, **attributes))
        _compare_all(actual, expected, tolerance, f"{op.name} against the CPU")
    elif all(np.isfinite(np.asarray(x, float)).all() for x in tensors):
        for d, y in zip(op._signature.outputs, actual, strict=False):
            if np.isnan(np.asarray(y, float)).any():
                raise AssertionError(f"{op.name} left NaN in {d.name}; is every element written?")
    if op._grad_fn(attributes):
        _check_gradient(op, tensors, attributes, tolerance)
