"""Prints docs/ops.md from the op table of the installed plugin. `make docs` runs it."""

import os

os.environ["TFCL_HOST_KERNELS"] = "0"  # The page lists what a graphics card runs.

import tfcl
from tfcl import _plugin

INTRODUCTION = """\
# Ops

These {count} ops run on the device. `tfcl.ops()` returns the same names, and `make docs` writes
this page from the op table. [usage.md](usage.md) says what happens to other ops and types.

The types are those of the op's main type attribute, such as `T`. Indices and shapes may have any
type that TensorFlow allows. float64 needs a device that has it.

Where TensorFlow's own kernel is [much the faster on a CPU](performance.md#single-ops), it runs there
in the types of the last column, as a fallback. So it does for `RFFT` and `IRFFT` above 2048 points.
Both hold while every device is a CPU.

| Word | Types |
|---|---|
| floats | float16, bfloat16, float32, float64 |
| signed | int8, int16, int32, int64 |
| unsigned | uint8, uint16, uint32, uint64 |
| integers | signed and unsigned |
| numbers | floats and integers |
| real | numbers and bool |
| complex | complex64, complex128 |
| all | real and complex |

| Op | Types | Left to TensorFlow on a CPU |
|---|---|---|"""

CONCLUSION = """
TensorFlow 1's `TensorArray` runs there too, through its `V3` ops and `TensorArrayGradWithShape`, and so
do temporary variables.

## What is left

Of the ops that Intel's and DirectML's plugins have, these fall back to the CPU:

| Ops | Reason |
|---|---|
| Those that TensorFlow has deprecated, such as `BatchFFT` and `TopK` | Its Python no longer emits them. |
| `TensorArrayConcatV2` | Only deprecated ops make its handle. |
| `CudnnRNN...` | They convert cuDNN's own layout of weights, and have no CPU kernel either. |
| `Quantized...`, `QuantizeV2`, `Dequantize`, `Requantiz...` | They are on the legacy quantized types, such as `qint8`. Products of plain `int8` run on the device. |"""

# A word stands for its parts, which may be earlier words.
WORDS = {
    "floats": ["float16", "bfloat16", "float32", "float64"],
    "signed": ["int8", "int16", "int32", "int64"],
    "unsigned": ["uint8", "uint16", "uint32", "uint64"],
    "integers": ["signed", "unsigned"],
    "numbers": ["floats", "integers"],
    "real": ["numbers", "bool"],
    "complex": ["complex64", "complex128"],
    "all": ["real", "complex"],
}


def describe(types: list[str]) -> str:
    for word, parts in WORDS.items():
        if set(parts) <= set(types):
            types = [word, *(name for name in types if name not in parts)]
    return ", ".join(types) or "as TensorFlow defines it"


def row(op: str) -> str:
    types, (attribute, on_host) = _plugin.types(op)[1], _plugin.types(op, on_host=True)
    if attribute == "" or (on_host and on_host == types):
        return f"| `{op}` | {describe(types)} | always |"
    return f"| `{op}` | {describe(types)} | {describe(on_host) if on_host else ''} |"


def page() -> str:
    rows = list(map(row, tfcl.ops()))
    return "\n".join([INTRODUCTION.format(count=len(rows)), *rows, CONCLUSION])


if __name__ == "__main__":
    print(page())
