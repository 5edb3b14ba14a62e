"""The op sweep: runs an op's test cases in a given dtype, on the device and on the CPU."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.client.session import Session
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops.array_ops import placeholder

from tfcl import _plugin
from tfcl._sweep.cases import CASES, INVARIANTS, TOLERANCE_FACTORS, Var
from tfcl._sweep.data import assert_same

Arguments = dict[str, Any]
CPU = "/device:CPU:0"

# Later outputs are scratch space, whose contents differ between TensorFlow's own devices.
COMPARED_OUTPUT_COUNT = {op: 3 for op in CASES if op.startswith("FusedBatchNorm")}
TOLERANCES: dict[str | None, float] = {
    "float16": 2e-3,
    "bfloat16": 2e-2,
    "float32": 3e-5,
    "float64": 1e-11,
    "complex64": 3e-5,
    "complex128": 1e-11,
}


def raw_op(op: str) -> Any:
    return getattr(gen_xla_ops if op.startswith("Xla") else tf.raw_ops, op)


def dtype_kind(dtype: Any) -> str:
    dtype = tf.as_dtype(dtype)
    return "f" if dtype.is_floating else np.dtype(dtype.as_numpy_dtype).kind


def supported_types(op: str) -> list[str | None]:
    """Returns the op's dtypes, the most common first, or [None] if it has no type attribute.

    The list is empty if the op is left to the host, as when no device has the float64 it needs.
    """
    first = ["float32", "int64", "complex64"]
    attribute, types = _plugin.types(op)
    dtypes: list[str | None] = [None] if attribute is None else [*types]
    return sorted(dtypes, key=lambda name: first.index(name) if name in first else len(first))


def convert(x: Any, dtype: str) -> Any:
    """Casts test data. Floats are scaled to a small range of integers, so most stay distinct."""
    if x.dtype.kind != "c" and dtype_kind(dtype) == "c":
        # What complex arithmetic makes of NaN and infinity differs between TensorFlow's kernels.
        x = np.nan_to_num(x.astype(np.float32), nan=0.25, posinf=3, neginf=-3).clip(-9, 9)
        x = x + 0.75j * np.roll(x, 1)
    if x.dtype.kind == "f" and dtype_kind(dtype) != "f":
        x = np.round(np.clip(np.nan_to_num(3 * x), -100, 100))
    if x.dtype.kind in "fi" and dtype_kind(dtype) in "ub":
        x = np.abs(x) if dtype_kind(dtype) == "u" else x > 0
    return np.asarray(x).astype(tf.as_dtype(dtype).as_numpy_dtype)


def with_dtype(
    op: str, arguments: Arguments, dtype: str | None, cast: Callable[[Any, str], Any] = convert
) -> Arguments:
    """Returns the arguments with the op's main type attribute set to `dtype`."""
    if dtype is None:
        return arguments
    attribute, arguments = _plugin.types(op)[0], dict(arguments)
    names = list(inspect.signature(raw_op(op)).parameters)
    for name, argument in zip(names, op_def_registry.get(op).input_arg, strict=False):
        value = arguments[name]
        if isinstance(value, Var) and not op.startswith("Stateful"):
            arguments[name] = Var(cast(value.value, dtype))
        elif attribute in (argument.type_attr, argument.type_list_attr):
            arguments[name] = tf.nest.map_structure(lambda x: cast(x, dtype), value)
    if attribute and attribute in names:
        arguments[attribute] = tf.as_dtype(dtype)
    return with_precision(op, arguments) if dtype in ("float64", "complex128") else arguments


def with_precision(op: str, arguments: Arguments) -> Arguments:
    """Widens the other side of an op between real and complex numbers, as its kernel requires."""
    if "FFT" not in op and op not in [
        "BatchMatMulV3",
        "Complex",
        "Real",
        "Imag",
        "Angle",
        "ComplexAbs",
    ]:
        return arguments
    wider = {"float32": tf.float64, "complex64": tf.complex128}
    for name, x in arguments.items():
        if isinstance(x, tf.DType):
            arguments[name] = wider.get(x.name, x)
        elif isinstance(x, np.ndarray):
            arguments[name] = x.astype(np.result_type(x, np.float64))
    return arguments


def has_float64(x: Any) -> bool:
    dtype = x.dtype if isinstance(x, np.ndarray) else x
    return isinstance(dtype, tf.DType | np.dtype) and dtype.name in ("float64", "complex128")


def typed_cases(op: str, dtype: str | None, differentiated: bool = False) -> list[Arguments]:
    cases = [case for case in CASES[op] if dtype is None or dtype_kind(dtype) in case.kinds]
    assert cases, f"{op} has no case for {dtype}"
    typed = [
        with_dtype(op, case.arguments, dtype)
        for case in cases
        if case.differentiated or not differentiated
    ]
    if "float64" in _plugin.types("Abs")[1]:
        return typed
    return [arguments for arguments in typed if not any(map(has_float64, arguments.values()))]


def takes_ref_variables(op: str) -> bool:
    return any(argument.is_ref for argument in op_def_registry.get(op).input_arg)


def call(op: str, arguments: Arguments) -> list[Any]:
    result = tf.nest.flatten(raw_op(op)(**arguments))
    outputs = list(filter(tf.is_tensor, result[: COMPARED_OUTPUT_COUNT.get(op)]))
    return INVARIANTS[op](*outputs) if op in INVARIANTS else outputs


def is_differentiable(x: Any) -> bool:
    return tf.is_tensor(x) and dtype_kind(x.dtype) in "fc"


def call_gradient(op: str, arguments: Arguments) -> list[Any]:
    """Returns the gradients of a weighted sum of the outputs."""
    sources = list(filter(is_differentiable, tf.nest.flatten(arguments)))
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = list(filter(is_differentiable, call(op, arguments)))
    weights = []
    for y in outputs:
        steps = tf.cast(tf.reshape(tf.range(tf.size(y)) % 7 - 2, tf.shape(y)), y.dtype)
        weights.append(steps * (0.25 + 0.5j) + 0.25 if y.dtype.is_complex else steps * 0.25)
    gradients = [x for x in tape.gradient(outputs, sources, weights) if x is not None]
    assert gradients, f"{op} has no gradient"
    return list(map(tf.convert_to_tensor, gradients))


def initial_values(arguments: Arguments) -> Arguments:
    return {name: x.value for name, x in arguments.items() if isinstance(x, Var)}


def run_in_session(op: str, arguments: Arguments, device: str) -> Any:
    """Returns the outputs of a case, then the final values of its reference variables."""
    with tf.Graph().as_default(), tf.device(device):
        values = initial_values(arguments)
        variables = {
            name: tf.raw_ops.VariableV2(shape=x.shape, dtype=x.dtype) for name, x in values.items()
        }
        init_ops = [tf.raw_ops.Assign(ref=variables[name], value=x) for name, x in values.items()]
        placeholders = {
            name: placeholder(x.dtype) for name, x in arguments.items() if isinstance(x, np.ndarray)
        }
        outputs = call(op, arguments | variables | placeholders)
        with Session() as session:
            session.run(init_ops)
            results = session.run(outputs, {x: arguments[name] for name, x in placeholders.items()})
            return results + session.run(list(variables.values()))


def run(
    op: str,
    cases: list[Arguments],
    device: str,
    wrap: Callable[[Any], Any] | None = None,
    gradient: bool = False,
) -> list[Any]:
    """Returns for each case its outputs, followed by the final values of its variables.

    With `wrap`, which is applied to each output, all cases run in one tf.function. With `gradient`,
    the gradients take the place of the outputs.
    """
    if takes_ref_variables(op):
        return [run_in_session(op, arguments, device) for arguments in cases]
    leaves = tf.nest.flatten(cases)
    with tf.device(CPU):
        inputs = {
            i: tf.constant(x.copy()) for i, x in enumerate(leaves) if isinstance(x, np.ndarray)
        }
    with tf.device(device):
        variables = [
            {name: tf.Variable(x) for name, x in initial_values(case).items()} for case in cases
        ]
    if "seed2" in cases[0]:
        tf.random.set_seed(None)  # Clears the kernel cache, which resets the random streams.

    compute = call_gradient if gradient else call

    def apply(inputs: dict[int, Any]) -> Any:
        bound = tf.nest.pack_sequence_as(cases, [inputs.get(i, x) for i, x in enumerate(leaves)])
        with tf.device(device):
            outputs = [
                compute(op, case | {name: v.handle for name, v in case_variables.items()})
                for case, case_variables in zip(bound, variables, strict=True)
            ]
            return tf.nest.map_structure(wrap, outputs) if wrap else outputs

    if wrap:  # Unknown shapes keep TensorFlow from constant-folding the op. Gradients need them.
        specs = {
            i: tf.TensorSpec(x.shape if gradient else None, x.dtype) for i, x in inputs.items()
        }
        apply = tf.function(apply, input_signature=[specs], autograph=False)
    return [
        [np.asarray(x.numpy()) for x in (*outputs, *case_variables.values())]
        for outputs, case_variables in zip(apply(inputs), variables, strict=True)
    ]


def force_cluster(x: Any) -> Any:
    """Adds a real consumer, so that even a metadata-only op such as Reshape joins a cluster."""
    return tf.raw_ops.DeepCopy(x=x)


def run_on_cpu(op: str, arguments: Arguments, dtype: str | None, gradient: bool) -> Any:
    """Returns a case's results in `dtype`, or None if the CPU lacks that type."""
    same_values = with_dtype(
        op, arguments, dtype, lambda x, to: x.astype(tf.as_dtype(to).as_numpy_dtype)
    )
    try:
        return run(op, [same_values], CPU, gradient=gradient)[0]
    except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError, tf.errors.UnimplementedError):
        return None


def check(
    op: str, arguments: Arguments, dtype: str | None, actual: list[Any], gradient: bool = False
) -> None:
    """Compares a case's results with the CPU's, in the same dtype or else in a wider one.

    A wider one is allowed if the CPU lacks `dtype`, and for 16-bit floats, which it rounds often.
    """
    is_half, is_float = dtype in ("float16", "bfloat16"), dtype is None or dtype_kind(dtype) == "f"
    inputs = [x.dtype.name for x in tf.nest.flatten(arguments) if isinstance(x, np.ndarray)]
    mismatch = AssertionError(f"the CPU cannot run this case of {op}")
    wider = ("float32",) if is_float else ("int64", "int32", "float64", "float32")
    for reference in (dtype, *(("complex128",) if dtype and dtype_kind(dtype) == "c" else wider)):
        expected = run_on_cpu(op, arguments, reference, gradient)
        if expected is None:
            continue
        try:
            for got, want in zip(actual, expected, strict=True):
                with np.errstate(all="ignore"):
                    want = want if reference == dtype else np.asarray(want).astype(got.dtype)
                usual = max(TOLERANCES.get(x, 0) for x in (got.dtype.name, reference, *inputs))
                assert_same(got, want, usual * TOLERANCE_FACTORS.get(op, 1))
        except AssertionError as error:
            if not is_half:
                raise
            mismatch = error
        else:
            return
    raise mismatch
