"""Monkey patches to TensorFlow and Keras, in groups that are applied atomically.

Each submodule defines `GROUPS`. A group maps a module's name to dotted paths in it, and each path
to a wrapper, which is called with the original function and then its arguments. "A|B" in a path
means the first of those names that exists. A property replaces an attribute that `__init__` sets.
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
    """Maps each requested group to "applied", "waiting for MODULE" or "failed: WHY"."""
    return dict(_states)


def report_failure(name: str, error: Exception) -> None:
    """Records a failed group. Prints rather than warns, since warnings may be set to raise."""
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    _states[name] = f"failed: {reason}"
    with contextlib.suppress(AttributeError, OSError, ValueError):  # There is no standard error.
        sys.stderr.write(f'tfcl: the patch group "{name}" was not applied ({reason})\n')


def resolve(module: Any, path: str) -> tuple[Any, str]:
    """Returns the object that owns the path's last attribute, and that attribute's name."""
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


def _set_with_undo(undo: contextlib.ExitStack, owner: Any, name: str, value: Any) -> None:
    before = dict(vars(owner))
    setattr(owner, name, value)
    if name in before:
        undo.callback(setattr, owner, name, before[name])
    else:
        undo.callback(delattr, owner, name)


def apply_group(name: str, group: Group, after_import: AfterImport) -> None:
    """Applies the group now, or once the program has imported its non-TensorFlow modules."""
    for module in group:
        if not module.startswith("tensorflow.") and module not in sys.modules:
            _states[name] = f"waiting for {module}"
            after_import(module, lambda _: apply_group(name, group, after_import))
            return
    try:
        changes = []
        for module, wrappers in group.items():
            for path, wrapper in wrappers.items():
                owner, attribute = resolve(importlib.import_module(module), path)
                changes.append((owner, attribute, _replacement(owner, attribute, wrapper)))
        with contextlib.ExitStack() as undo:
            for change in changes:
                _set_with_undo(undo, *change)
            undo.pop_all()
        _states[name] = "applied"
    except Exception as error:
        report_failure(name, error)
