"""The plugin that TensorFlow has loaded, through ctypes."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

SMALL = 64  # TFCL_SMALL: math on this many elements or fewer is worth doing on the host.
_PATH = str(Path(__file__).parents[2] / "tensorflow-plugins" / "libtfcl.so")


@functools.cache
def loaded() -> ctypes.CDLL:
    import tensorflow  # noqa: F401  (It loads and starts the plugin.)

    library = ctypes.CDLL(_PATH)
    for listing in (
        library.tfcl_python_counter,
        library.tfcl_python_op,
        library.tfcl_python_type,
        library.tfcl_python_device,
    ):
        listing.restype = ctypes.c_char_p
    for question in "is_added", "is_gpu", "is_math", "has_withdrawn", "withdraw", "start_trace":
        getattr(library, f"tfcl_python_{question}").restype = ctypes.c_bool
    return library


def _names(listing: Callable[..., bytes | None], *args: object) -> Iterator[str]:
    for index in itertools.count():
        name = listing(index, *args)
        if name is None:
            return
        yield name.decode(errors="replace")


def stats() -> dict[str, int]:
    """Returns this process's counters, such as `compiles`, `launches` and `bytes_to_host`."""
    value = ctypes.c_int64()
    counters = {}
    for name in _names(loaded().tfcl_python_counter, ctypes.byref(value)):
        counters[name] = value.value  # Asking for the name has just set it.
    return counters


def ops() -> list[str]:
    """Returns the names of the ops that run on the device, sorted."""
    return sorted(_names(loaded().tfcl_python_op))


def types(op: str) -> tuple[str | None, list[str]]:
    """Returns an op's main type attribute, if it has one, and the types that this may be."""
    names = list(_names(loaded().tfcl_python_type, op.encode()))
    return names[0] if names else None, names[1:]


def devices() -> list[str]:
    """Returns the drivers' names for `/device:OCL:0`, `/device:OCL:1` and so on."""
    return list(_names(loaded().tfcl_python_device))


def describe_memory() -> str:
    """Returns a sentence for each device."""
    sizes = (ctypes.c_int64 * 3)()
    return " ".join(
        f"OCL:{index} has taken {sizes[0]} of {sizes[1]} bytes, and can take {sizes[2]} at once."
        for index in range(len(devices()))
        if loaded().tfcl_python_memory(index, sizes)
    )


def is_added(op: str) -> bool:
    """Returns whether the op stands for custom ops, or was given to `implement`."""
    return bool(loaded().tfcl_python_is_added(op.encode()))


def is_math(op: str) -> bool:
    """Returns whether the op computes, as opposed to passing on, storing or describing tensors."""
    return bool(loaded().tfcl_python_is_math(op.encode()))


def _ask_alone(function: str, *args: object) -> list[tuple[str, str]]:
    """Calls a function that needs no TensorFlow. Returns the name and text of each part sent."""
    parts = []

    def receive(what: bytes, text: bytes, tensor: object) -> None:
        parts.append((what.decode(), text.decode(errors="replace")))

    receiver = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
    getattr(ctypes.CDLL(_PATH), f"tfcl_python_{function}")(*args, receiver(receive))
    return parts


def cache(clear: bool) -> tuple[bool, str]:
    """Clears or describes the disk cache. Returns whether that worked, and what to print."""
    answer = dict(_ask_alone("cache", clear))
    return "error" not in answer, "".join(answer.values())


def survey() -> list[tuple[str, str]]:
    """Lists the devices, in parts that src/plugin/python.c describes."""
    return _ask_alone("survey")


def tune(seconds: float, show: Callable[[str, bool], None]) -> str | None:
    """Tunes the devices; `show` gets each line, and whether it is passing. Returns any error."""

    def pass_on(line: bytes, passing: bool) -> None:
        show(line.decode(errors="replace"), passing)

    shower = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_bool)(pass_on)
    return dict(_ask_alone("tune", ctypes.c_double(seconds), shower)).get("error")


@contextmanager
def trace() -> Iterator[list[list[str]]]:
    """Yields a list that afterwards holds the records of src/runtime/trace.h, split into fields."""
    records: list[list[str]] = []
    if not loaded().tfcl_python_start_trace():
        raise RuntimeError("tfcl.explain() is already running")
    try:
        yield records
    finally:
        for _, record in _ask_alone("stop_trace"):
            records.extend(line.split("\t", 3) for line in record.splitlines())
