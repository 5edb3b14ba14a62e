"""tfcl.compile()."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tfcl import _plugin
from tfcl._program import Program, convert_arg


def _to_spec(x: Any) -> Any:
    import tensorflow as tf

    spec = x if isinstance(x, tf.TensorSpec) else tf.convert_to_tensor(x)
    if spec.shape.rank is None:
        raise ValueError(f"tfcl.compile needs a known rank, and {spec} has none")
    return tf.TensorSpec(spec.shape, spec.dtype)


def _argument_position(key: int | str, fn: object, count: int) -> int:
    names = (
        list(inspect.signature(fn).parameters)[:count]
        if isinstance(key, str) and callable(fn)
        else []
    )
    if key in names:
        return names.index(str(key))
    if isinstance(key, int) and -count <= key < count:
        return key % count
    raise ValueError(f"constants= names {key!r}, which is not among the {count} arguments in specs")


def _parse_constants(
    constants: Iterable[int | str], fn: object, specs: Sequence[Any]
) -> tuple[set[int], dict[int, Any]]:
    """Returns the positions of the compile-time constants, and their values where given."""
    import tensorflow as tf

    keys = [constants] if isinstance(constants, int | str) else constants
    positions = {key: _argument_position(key, fn, len(specs)) for key in keys}
    values = {}
    if isinstance(constants, Mapping):
        with tf.init_scope():
            values = {i: convert_arg(specs[i], constants[key], i) for key, i in positions.items()}
    return set(positions.values()), values


def compile(
    fn: Callable[..., Any] | str | bytes,
    specs: Any = (),
    constants: Iterable[int | str] | Mapping[int | str, Any] = (),
    *,
    gradient: Callable[..., Any] | None = None,
    fallback: Callable[..., Any] | None = None,
) -> Program:
    """Compiles `fn` for the device now, without running it.

    `specs` has a `tf.TensorSpec`, an example tensor, or a nest of those for each argument. A size
    of `None` may differ from call to call.

    `constants` lists arguments, by position or name, that are compile-time constants. A dict also
    gives their values, and calls may then leave them out.

    `fn` may also be the text of a StableHLO module. That needs no specs, and like a custom op it
    takes a `gradient` and a `fallback`, here or through `set_gradient` and `set_fallback`.

    Raises `tf.errors.UnimplementedError` if an op cannot be compiled.
    """
    import tensorflow as tf

    arguments = list(specs) if isinstance(specs, list | tuple) else [specs]
    if isinstance(fn, str | bytes):
        from tfcl._program import stablehlo

        if arguments:
            raise TypeError("a StableHLO module declares its own types, and takes no specs")
        module = stablehlo.parse(fn)
        parsed = _parse_constants(constants, fn, module.inputs)
        return stablehlo.ModuleProgram(module, *parsed, gradient, fallback)
    if gradient or fallback:
        raise TypeError("gradient= and fallback= are for StableHLO text; a function has its own")
    if not _plugin.devices():
        raise RuntimeError("tfcl.compile needs an OpenCL device, and TensorFlow has none")
    with tf.init_scope():
        specs = [tf.nest.map_structure(_to_spec, spec) for spec in arguments]
    return Program(fn, specs, *_parse_constants(constants, fn, specs))
