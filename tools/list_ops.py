"""Prints docs/ops.md from the op table of the installed plugin. `make docs` runs it."""

import tfcl
from tfcl import _plugin

INTRODUCTION = """\
# Ops

These {count} ops run on the device. `tfcl.ops()` returns the same names, and `make docs` writes
this page from the op table. [usage.md](usage.md) says what happens to other ops and types.

The types are those of the op's main type attribute, such as `T`. Indices and shapes may have any
type that TensorFlow allows. float64 needs a device that has it.

| Word | Types |
|---|---|
| floats | float16, bfloat16, float32, float64 |
| signed | int8, int16, int32, int64 |
| unsigned | uint8, uint16, uint32, uint64 |
| integers | signed and unsigned |
| numbers | floats and integers |
| all | numbers and bool |

| Op | Types |
|---|---|"""

# A word stands for its parts, which may be earlier words.
WORDS = {
    "floats": ["float16", "bfloat16", "float32", "float64"],
    "signed": ["int8", "int16", "int32", "int64"],
    "unsigned": ["uint8", "uint16", "uint32", "uint64"],
    "integers": ["signed", "unsigned"],
    "numbers": ["floats", "integers"],
    "all": ["numbers", "bool"],
}


def describe(types: list[str]) -> str:
    for word, parts in WORDS.items():
        if set(parts) <= set(types):
            types = [word, *(name for name in types if name not in parts)]
    return ", ".join(types) or "as TensorFlow defines it"


def page() -> str:
    rows = [f"| `{op}` | {describe(_plugin.types(op)[1])} |" for op in tfcl.ops()]
    return "\n".join([INTRODUCTION.format(count=len(rows)), *rows])


if __name__ == "__main__":
    print(page())
