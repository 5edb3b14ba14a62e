"""ctypes bindings to the plugin that TensorFlow has loaded. Importing this needs no TensorFlow."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfcl._plugin import system

HOST_LIMIT = 64  # TFCL_SMALL: math on up to this many elements may run on the host.


@functools.cache
def library() -> ctypes.CDLL:
    import tensorflow  # noqa: F401  (It loads and starts the plugin.)

    plugin = ctypes.CDLL(system.PLUGIN)
    for name_at in (
        plugin.tfcl_python_counter,
        plugin.tfcl_python_op,
        plugin.tfcl_python_type,
        plugin.tfcl_python_device,
    ):
        name_at.restype = ctypes.c_char_p
    for predicate in "is_user_op", "is_gpu", "is_math", "has_withdrawn", "withdraw", "start_trace":
        getattr(plugin, f"tfcl_python_{predicate}").restype = ctypes.c_bool
    return plugin


def _enumerate_names(name_at: Callable[..., bytes | None], *args: object) -> Iterator[str]:
    for index in itertools.count():
        name = name_at(index, *args)
        if name is None:
            return
        yield name.decode(errors="replace")


def stats() -> dict[str, int]:
    """Returns this process's counters, such as `compiles`, `launches` and `bytes_to_host`."""
    library().tfcl_python_enqueue_deferred()
    value = ctypes.c_int64()
    counters = {}
    for name in _enumerate_names(library().tfcl_python_counter, ctypes.byref(value)):
        counters[name] = value.value  # The call that returned the name also set `value`.
    return counters


def ops() -> list[str]:
    """Returns the names of the ops that run on the device, sorted."""
    return sorted(_enumerate_names(library().tfcl_python_op))


def types(op: str, on_host: bool = False) -> tuple[str | None, list[str]]:
    """Returns the name of an op's main type attribute, if any, and its supported dtypes.

    With `on_host`, those are only the ones that a CPU device leaves to TensorFlow. The name is ""
    for an op that has no such attribute, and is left to TensorFlow.
    """
    names = list(_enumerate_names(library().tfcl_python_type, op.encode(), on_host))
    return names[0] if names else None, names[1:]


def devices() -> list[str]:
    """Returns the drivers' names for `/device:OCL:0`, `/device:OCL:1` and so on."""
    return list(_enumerate_names(library().tfcl_python_device))


def describe_memory() -> str:
    """Describes each device's memory use and limits, for error messages."""
    sizes = (ctypes.c_int64 * 3)()
    return " ".join(
        f"OCL:{index} uses {sizes[0]} of {sizes[1]} bytes; the allocation limit is {sizes[2]}."
        for index in range(len(devices()))
        if library().tfcl_python_memory(index, sizes)
    )


def is_user_op(op: str) -> bool:
    """Returns whether the op is TfclCustom, or was registered with `implement`."""
    return bool(library().tfcl_python_is_user_op(op.encode()))


def is_math(op: str) -> bool:
    """Returns whether the op computes, rather than forwards, stores or inspects tensors."""
    return bool(library().tfcl_python_is_math(op.encode()))


def _call_standalone(function: str, *args: object) -> list[tuple[str, str]]:
    """Calls a C function that needs no TensorFlow. Returns the (key, text) fields that it sends."""
    fields = []

    def receive(key: bytes, text: bytes, tensor: object) -> None:
        fields.append((key.decode(), text.decode(errors="replace")))

    callback_type = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
    getattr(ctypes.CDLL(system.PLUGIN), f"tfcl_python_{function}")(*args, callback_type(receive))
    return fields


def cache(clear: bool) -> tuple[bool, str]:
    """Clears or describes the disk cache. Returns whether that succeeded, and the text to print."""
    fields = dict(_call_standalone("cache", clear))
    return "error" not in fields, "".join(fields.values())


def probe_devices() -> list[tuple[str, str]]:
    """Lists and checks drivers and devices. The C function called here documents the fields."""
    return _call_standalone("probe_devices")


def tune(seconds: float, recorded: bool, show: Callable[[str, bool], None]) -> str | None:
    """Autotunes the devices, and returns any error. Calls `show(line, transient)` with progress.

    It tunes each kind of kernel, or with `recorded` each dot since `record_shapes()`.
    """

    def decode_and_show(line: bytes, transient: bool) -> None:
        show(line.decode(errors="replace"), transient)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_bool)(decode_and_show)
    return dict(_call_standalone("tune", ctypes.c_double(seconds), recorded, callback)).get("error")


def record_shapes() -> None:
    library().tfcl_python_record_shapes()


@contextmanager
def trace() -> Iterator[list[list[str]]]:
    """Yields a list, which on exit receives the runtime's trace records, split into fields."""
    records: list[list[str]] = []
    if not library().tfcl_python_start_trace():
        raise RuntimeError("tfcl.explain() is already running")
    try:
        yield records
    finally:
        for _, record in _call_standalone("stop_trace"):
            records.extend(line.split("\t") for line in record.splitlines())
