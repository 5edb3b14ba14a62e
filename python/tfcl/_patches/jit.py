"""Makes `jit_compile=True` mean tfcl's compiler.

XLA knows no OpenCL device. The graph pass repairs a nested call, but a top-level one fails before
any plugin sees it, and a function that is traced for XLA hides its loops from the pass.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import device_util

from tfcl._patches import Function, Group


class _Declined(int):
    """Reads as False, but a copy of the function can still tell that it asked for XLA."""


def _has_device() -> bool:
    return bool(tf.config.get_visible_devices("OCL"))


def _read_request(function: Any) -> Any:
    asked = vars(function).get("_jit_compile")
    return _Declined() if asked and "_is_for_xla" not in vars(function) and _has_device() else asked


def _write_request(function: Any, value: Any) -> None:
    vars(function)["_jit_compile"] = isinstance(value, _Declined) or value


def _for_xla(function: Any) -> Any:
    """A twin, since TensorFlow shares a function's traces between devices."""
    if not isinstance(function._jit_compile, _Declined):
        return function
    if "_xla_twin" not in vars(function):
        twin = tf.function(
            function.python_function, function.input_signature, function._autograph, True
        )
        twin._is_for_xla = True
        function._xla_twin = twin
    return function._xla_twin


def _call(original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """XLA still serves a scope of another device."""
    scope = vars(function).get("_jit_compile") and device_util.current()
    # In a graph it cannot be seen in time whether XLA has access to the variables.
    if scope and "/device:" in scope and "/device:OCL" not in scope and tf.executing_eagerly():
        try:
            return original(_for_xla(function), *args, **kwargs)
        except tf.errors.InvalidArgumentError as error:
            if "Trying to access resource" not in error.message:
                raise
    return original(function, *args, **kwargs)


def _get_compiler_ir(original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original(_for_xla(function), *args, **kwargs)


def _load_functions(original: Function, library: Any, *args: Any, **kwargs: Any) -> Any:
    """Makes a SavedModel's functions what they would be had they been traced here."""

    def asks(part: Any) -> bool:
        return "_XlaMustCompile" in part.attr and bool(part.attr["_XlaMustCompile"].b)

    if any(map(asks, library.function)) and _has_device():
        for function in library.function:
            for part in filter(asks, (function, *function.node_def)):
                part.attr.pop("_XlaMustCompile")
                part.attr.pop("_noinline", None)
            for node in function.node_def:
                if node.op.removeprefix("Stateless") in ("If", "While"):
                    node.attr["_lower_using_switch_merge"].b = True
    return original(library, *args, **kwargs)


def _choose_jit(original: Function, trainer: Any) -> Any:
    """Keras would ask for XLA because there is a device, and so get it under a CPU scope."""
    return original(trainer) and not tf.config.list_physical_devices("OCL")


_JIT: Group = {
    "tensorflow.python.eager.polymorphic_function.polymorphic_function": {
        "Function._jit_compile": property(_read_request, _write_request),
        "Function.__call__": _call,
        "Function.experimental_get_compiler_ir": _get_compiler_ir,
    },
    "tensorflow.python.saved_model.function_deserialization": {
        "load_function_def_library": _load_functions
    },
}

GROUPS: dict[str, Group] = {
    "jit-compile": _JIT,
    "keras-jit-compile": {
        # The class is Trainer up to Keras 3.15.
        "keras.src.trainers.trainer": {"BaseTrainer|Trainer._resolve_auto_jit_compile": _choose_jit}
    },
}
