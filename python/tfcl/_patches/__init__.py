"""Patches to TensorFlow's and Keras's Python, in groups that are applied whole or not at all.

Each module here has `GROUPS`. A group maps a module's name to the dotted paths in it, and each path
to a wrapper, which gets the original function and then its arguments. "A|B" in a path means the
first of those names that exists. A property takes over an attribute that `__init__` sets.
"""

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
Group = dict[str, dict[str, Any]]
AfterImport = Callable[[str, Callable[[Any], None]], None]

_states: dict[str, str] = {}


def states() -> dict[str, str]:
    """Returns, for each group that is wanted, "applied", "waiting for MODULE" or "failed: WHY"."""
    return dict(_states)


def report_failure(name: str, error: Exception) -> None:
    """Prints, since a program may have made Python's warnings errors."""
    why = " ".join(f"{type(error).__name__}: {error}".split())
    _states[name] = f"failed: {why}"
    with contextlib.suppress(AttributeError, OSError, ValueError):  # There is no standard error.
        sys.stderr.write(f'tfcl: the patch group "{name}" is left out ({why})\n')


def locate(module: Any, path: str) -> tuple[Any, str]:
    """Returns the owner of the path's last attribute, and its name."""
    *parents, name = path.split(".")
    for parent in parents:
        choices = parent.split("|")
        module = getattr(module, next((c for c in choices if hasattr(module, c)), parent))
    return module, name


def _replacement(owner: Any, name: str, wrapper: Any) -> Any:
    if isinstance(wrapper, property):
        if name not in inspect.unwrap(owner.__init__).__code__.co_names:
            raise AttributeError(f"{owner.__name__} does not set {name}")
        return wrapper
    original = getattr(owner, name)
    if isinstance(original, property):
        return original.getter(functools.partial(wrapper, original.fget))
    if not callable(original):
        raise TypeError(f"{name} is not a function")
    wrapped = functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k))
    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    return staticmethod(wrapped) if is_static else wrapped


def _set(undo: contextlib.ExitStack, owner: Any, name: str, value: Any) -> None:
    before = dict(vars(owner))
    setattr(owner, name, value)
    if name in before:
        undo.callback(setattr, owner, name, before[name])
    else:
        undo.callback(delattr, owner, name)


def apply_group(name: str, group: Group, after_import: AfterImport) -> None:
    """Applies the group now, or once the program has imported its modules outside TensorFlow."""
    for module in group:
        if not module.startswith("tensorflow.") and module not in sys.modules:
            _states[name] = f"waiting for {module}"
            after_import(module, lambda _: apply_group(name, group, after_import))
            return
    try:
        changes = []
        for module, wrappers in group.items():
            for path, wrapper in wrappers.items():
                owner, attribute = locate(importlib.import_module(module), path)
                changes.append((owner, attribute, _replacement(owner, attribute, wrapper)))
        with contextlib.ExitStack() as undo:
            for change in changes:
                _set(undo, *change)
            undo.pop_all()
        _states[name] = "applied"
    except Exception as error:
        report_failure(name, error)
