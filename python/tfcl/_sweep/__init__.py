"""Runs an op's cases in a given type, on the device and on the CPU."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tfcl import _plugin
from tfcl._sweep.cases import CASES, State
from tfcl._sweep.data import assert_same

Arguments = dict[str, Any]
CPU = "/device:CPU:0"

# Outputs after these are scratch space, whose contents differ between TensorFlow's own devices.
MEANINGFUL_OUTPUTS = {op: 3 for op in CASES if op.startswith("FusedBatchNorm")}
TOLERANCES: dict[str | None, float] = {
    "float16": 2e-3,
    "bfloat16": 2e-2,
    "float32": 3e-5,
    "float64": 1e-11,
}


def kind_of(dtype: Any) -> str:
    dtype = tf.as_dtype(dtype)
    return "f" if dtype.is_floating else np.dtype(dtype.as_numpy_dtype).kind


def types_of(op: str) -> list[str | None]:
    """The op's types, the most usual first. An op with no type attribute has the one type None.

    One that needs float64 whatever its type has none, if no device has that.
    """
    usual = ["float32", "int64"]
    attribute, types = _plugin.types(op)
    listed: list[str | None] = [*types] if attribute else [None]
    return sorted(listed, key=lambda name: usual.index(name) if name in usual else len(usual))


def convert(x: Any, dtype: str) -> Any:
    """Floats are spread over a small range of whole numbers, so that most still differ."""
    if x.dtype.kind == "f" and kind_of(dtype) != "f":
        x = np.round(np.clip(np.nan_to_num(3 * x), -100, 100))
    if x.dtype.kind in "fi" and kind_of(dtype) in "ub":
        x = np.abs(x) if kind_of(dtype) == "u" else x > 0
    return np.asarray(x).astype(tf.as_dtype(dtype).as_numpy_dtype)


def retype(
    op: str, arguments: Arguments, dtype: str | None, change: Callable[[Any, str], Any] = convert
) -> Arguments:
    """Returns the arguments with the op's main type attribute set to `dtype`."""
    if dtype is None:
        return arguments
    attribute, arguments = _plugin.types(op)[0], dict(arguments)
    names = list(inspect.signature(getattr(tf.raw_ops, op)).parameters)
    for name, argument in zip(names, op_def_registry.get(op).input_arg, strict=False):
        value = arguments[name]
        if isinstance(value, State) and not op.startswith("Stateful"):
            arguments[name] = State(change(value.value, dtype))
        elif attribute in (argument.type_attr, argument.type_list_attr):
            arguments[name] = tf.nest.map_structure(lambda x: change(x, dtype), value)
    if attribute and attribute in names:
        arguments[attribute] = tf.as_dtype(dtype)
    return arguments


def cases_in(op: str, dtype: str | None) -> list[Arguments]:
    cases = [case for case in CASES[op] if dtype is None or kind_of(dtype) in case.kinds]
    assert cases, f"{op} has no case for {dtype}"
    typed = [retype(op, case.arguments, dtype) for case in cases]
    if "float64" in _plugin.types("Abs")[1]:
        return typed
    return [
        arguments for arguments in typed if not any(x is tf.float64 for x in arguments.values())
    ]


def takes_references(op: str) -> bool:
    return any(argument.is_ref for argument in op_def_registry.get(op).input_arg)


def call(op: str, arguments: Arguments) -> list[Any]:
    result = tf.nest.flatten(getattr(tf.raw_ops, op)(**arguments))
    return list(filter(tf.is_tensor, result[: MEANINGFUL_OUTPUTS.get(op)]))


def states_of(arguments: Arguments) -> Arguments:
    return {name: x.value for name, x in arguments.items() if isinstance(x, State)}


def run_in_session(op: str, arguments: Arguments, device: str) -> Any:
    """Returns the outputs of a case, then the final values of its reference variables."""
    with tf.Graph().as_default(), tf.device(device):
        states = states_of(arguments)
        variables = {
            name: tf.raw_ops.VariableV2(shape=x.shape, dtype=x.dtype) for name, x in states.items()
        }
        starts = [tf.raw_ops.Assign(ref=variables[name], value=x) for name, x in states.items()]
        fed = {
            name: tf.compat.v1.placeholder(x.dtype)
            for name, x in arguments.items()
            if isinstance(x, np.ndarray)
        }
        outputs = call(op, arguments | variables | fed)
        with tf.compat.v1.Session() as session:
            session.run(starts)
            results = session.run(outputs, {x: arguments[name] for name, x in fed.items()})
            return results + session.run(list(variables.values()))


def run(
    op: str, cases: list[Arguments], device: str, wrap: Callable[[Any], Any] | None = None
) -> list[Any]:
    """Returns for each case its outputs, then the final values of its variables.

    With `wrap`, which is applied to each output, they all run in one tf.function.
    """
    if takes_references(op):
        return [run_in_session(op, arguments, device) for arguments in cases]
    given = tf.nest.flatten(cases)
    with tf.device(CPU):
        inputs = {
            i: tf.constant(x.copy()) for i, x in enumerate(given) if isinstance(x, np.ndarray)
        }
    with tf.device(device):
        variables = [
            {name: tf.Variable(x) for name, x in states_of(case).items()} for case in cases
        ]
    if "seed2" in cases[0]:
        tf.random.set_seed(None)  # Forgets the kernels, and so how far their streams have come.

    def apply(inputs: dict[int, Any]) -> Any:
        bound = tf.nest.pack_sequence_as(cases, [inputs.get(i, x) for i, x in enumerate(given)])
        with tf.device(device):
            outputs = [
                call(op, case | {name: v.handle for name, v in own.items()})
                for case, own in zip(bound, variables, strict=True)
            ]
            return tf.nest.map_structure(wrap, outputs) if wrap else outputs

    if wrap:  # With the shapes unknown, TensorFlow can fold nothing away.
        specs = {i: tf.TensorSpec(None, x.dtype) for i, x in inputs.items()}
        apply = tf.function(apply, input_signature=[specs], autograph=False)
    return [
        [np.asarray(x.numpy()) for x in (*outputs, *own.values())]
        for outputs, own in zip(apply(inputs), variables, strict=True)
    ]


def relabel(x: Any) -> Any:
    """Draws an op that only relabels into a cluster."""
    return tf.raw_ops.DeepCopy(x=x)


def run_on_cpu(op: str, arguments: Arguments, dtype: str | None) -> Any:
    """Returns a case's results in `dtype`, or None if the CPU lacks that type."""
    same_values = retype(
        op, arguments, dtype, lambda x, to: x.astype(tf.as_dtype(to).as_numpy_dtype)
    )
    try:
        return run(op, [same_values], CPU)[0]
    except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError, tf.errors.UnimplementedError):
        return None


def check(op: str, arguments: Arguments, dtype: str | None, actual: list[Any]) -> None:
    """Compares a case's results with the CPU's, or else with the CPU's in a wider type.

    That will do where the CPU lacks `dtype`, and for halves, which it may round at each step.
    """
    is_half, is_real = dtype in ("float16", "bfloat16"), dtype is None or kind_of(dtype) == "f"
    inputs = [x.dtype.name for x in tf.nest.flatten(arguments) if isinstance(x, np.ndarray)]
    mismatch = AssertionError(f"the CPU cannot run this case of {op}")
    for reference in (dtype, *(() if is_real else ("int64", "int32", "float64")), "float32"):
        expected = run_on_cpu(op, arguments, reference)
        if expected is None:
            continue
        try:
            for ours, theirs in zip(actual, expected, strict=True):
                with np.errstate(all="ignore"):
                    theirs = theirs if reference == dtype else np.asarray(theirs).astype(ours.dtype)
                assert_same(
                    ours,
                    theirs,
                    max(TOLERANCES.get(name, 0) for name in (ours.dtype.name, reference, *inputs)),
                )
        except AssertionError as error:
            if not is_half:
                raise
            mismatch = error
        else:
            return
    raise mismatch
