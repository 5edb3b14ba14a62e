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

While every device is a CPU, TensorFlow's own kernel runs an op in the types of the last column,
since it is [much the faster](performance.md#single-ops). So it does `RFFT` and `IRFFT` above 2048
points.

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
Temporary variables run there too, and so does TensorFlow 1's `TensorArray`, through its `V3` ops
and `TensorArrayGradWithShape`.

## What is left

Of the ops that Intel's and DirectML's plugins have, these are not on the device:

| Ops | Reason |
|---|---|
| `BatchFFT`, `TopK` and other deprecated ops | TensorFlow's Python no longer emits them. |
| `TensorArrayConcatV2` | Only deprecated ops make its handle. |
| `CudnnRNN...` | They convert cuDNN's own layout of weights. |
| `QuantizeV2`, `Dequantize`, `Quantized...` and kin | Their types, such as `qint8`, are legacy. |
""".rstrip()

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
