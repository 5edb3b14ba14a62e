"""Hides tfcl from the converters and from Grappler, whose graphs are meant to run elsewhere."""

from typing import Any

from tensorflow.python.eager import context

from tfcl import _plugin
from tfcl._patches import Function, Group


def _call_with_tfcl_hidden(original: Function, *args: Any, **kwargs: Any) -> Any:
    _plugin.library().tfcl_python_hide_devices(True)
    try:
        return original(*args, **kwargs)
    finally:
        _plugin.library().tfcl_python_hide_devices(False)


def _quantize(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Initializes the eager context before hiding tfcl, since it lists its devices only once."""
    context.ensure_initialized()
    return _call_with_tfcl_hidden(original, *args, **kwargs)


def _optimize(original: Function, config_proto: Any, *args: Any, **kwargs: Any) -> Any:
    """Keeps the graph pass if the caller has explicitly enabled plugin optimizers."""
    options = getattr(getattr(config_proto, "graph_options", None), "rewrite_options", None)
    if options and options.use_plugin_optimizers == options.ON:
        return original(config_proto, *args, **kwargs)
    return _call_with_tfcl_hidden(original, config_proto, *args, **kwargs)


GROUPS: dict[str, Group] = {
    "tflite": {"tensorflow.lite.python.convert": {"convert": _call_with_tfcl_hidden}},
    "grappler": {"tensorflow.python.grappler.tf_optimizer": {"OptimizeGraph": _optimize}},
    "mlir": {
        "tensorflow.python.pywrap_mlir": {
            "experimental_convert_saved_model_to_mlir": _call_with_tfcl_hidden,
            "experimental_convert_saved_model_v1_to_mlir": _call_with_tfcl_hidden,
        }
    },
    "quantization": {
        "tensorflow.compiler.mlir.quantization.tensorflow.python.quantize_model": {
            "_static_range_quantize": _quantize,
            "_dynamic_range_quantize": _quantize,
            "_weight_only_quantize": _quantize,
        }
    },
}
