"""What python/_tfcl_hook.py runs once TensorFlow has been imported."""

import _thread
import atexit
import importlib
import sys
from typing import Any

from tfcl import _patches, _plugin
from tfcl._startup import build_monitor, fork

_PATCH_MODULES = (
    "eager",
    "jit",
    "visible",
    "memory",
    "converters",
    "datasets",
    "dlpack",
    "saving",
    "masks",
    "float8",
)


def apply_patches(module: str, after_import: _patches.AfterImport) -> None:
    """Applies the groups of one module of tfcl._patches."""
    try:
        groups = importlib.import_module(f"tfcl._patches.{module}").GROUPS
    except Exception as error:
        _patches.report_failure(module, error)
        return
    for name, group in groups.items():
        _patches.apply_group(name, group, after_import)


def start(tf: Any, after_import: _patches.AfterImport) -> None:
    try:
        if not tf.config.list_physical_devices("OCL"):
            return
        plugin = _plugin.library()
        # Or TensorFlow would say, at the next line, that no GPU will be used on Windows.
        vars(sys.modules["tensorflow.python.framework.config"])["_warned_windows_gpu"] = True
        has_gpu = bool(tf.config.list_physical_devices("GPU"))
        if has_gpu and plugin.tfcl_python_withdraw():
            sys.modules["tensorflow.python.eager.context"].context().reinitialize_physical_devices()
            return
        alias_module = ["alias"] if plugin.tfcl_python_is_gpu(has_gpu) else []
        for module in *_PATCH_MODULES, *alias_module:
            apply_patches(module, after_import)
        fork.register_handler()
        plugin.tfcl_python_start_build_monitor()
        _thread.start_new_thread(build_monitor.run, (plugin,))
        atexit.register(plugin.tfcl_python_allow_background_builds, False)
        plugin.tfcl_python_allow_background_builds(True)
    except Exception as error:  # TensorFlow's internals have changed, or no thread can start.
        _patches.report_failure("start-up", error)
