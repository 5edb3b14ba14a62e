"""Checks that includes, calls and imports follow the order of folders, and form no cycle.

Usage: check_layers.py BUILD. Calls are read from the symbols of the object files in that build.
"""

import ast
import graphlib
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A layer is a folder of src/ or python/, or one module. It may use those listed, and all that
# they may use.
LAYERS = {
    "base": "",
    "ir": "base",
    "plan": "ir",
    "ops/lib": "ir",
    "ops/custom": "ops/lib",
    "ops": "ops/fourier ops/special",
    "ops/fourier": "ops/lib",
    "ops/linalg": "ops/lib",
    "ops/sparse": "ops/lib",
    "ops/special": "ops/lib",
    "ops/table": "ops ops/linalg ops/sparse ops/special",
    "stablehlo": "ops/lib",
    "stablehlo/lower": "stablehlo ops/table",
    "stablehlo/parse": "stablehlo/lower",
    "compiler/nest": "plan",
    "compiler/fusion": "compiler/nest",
    "compiler/kernel": "plan",
    "compiler/print": "compiler/kernel",
    "compiler/codegen": "compiler/nest compiler/print",
    "compiler/cpu": "compiler/codegen",
    "compiler/gpu": "compiler/codegen",
    "compiler/rewrite": "compiler/cpu compiler/gpu",
    "compiler/rewrite/attention": "compiler/rewrite",
    "compiler": "compiler/rewrite/attention compiler/fusion",
    "device": "plan",
    "runtime/cache": "device compiler/print",
    "runtime/exec": "runtime/cache compiler ops/custom",
    "runtime/bench": "runtime/exec ops/table",
    "runtime/conformance": "runtime/bench",
    "runtime/autotune": "runtime/conformance",
    "worker": "runtime/conformance",
    "plugin/api": "runtime/autotune stablehlo/parse",
    "plugin/device": "plugin/api",
    "plugin/lowering": "plugin/api",
    "plugin/grappler": "plugin/lowering",
    "plugin/grappler/regions": "plugin/grappler",
    "plugin/grappler/pass": "plugin/grappler/regions",
    "plugin/kernels": "plugin/lowering",
    "plugin/python": "plugin/kernels plugin/grappler/pass",
    "plugin": "plugin/python plugin/device",
    "bridge": "",
    "tfcl/_plugin": "",
    "tfcl/_op": "tfcl/_plugin",
    "tfcl/_op/block": "tfcl/_op",
    "tfcl/_program": "tfcl/_op",
    "tfcl/_xla_rewrite": "tfcl/_program",
    "tfcl/_patches": "tfcl/_xla_rewrite",
    "tfcl/_startup": "tfcl/_patches",
    "tfcl/_doctor": "tfcl/_patches",
    "tfcl/_sweep": "tfcl/_sweep/cases",
    "tfcl/_sweep/cases": "tfcl/_sweep/data",
    "tfcl/_sweep/data": "tfcl/_plugin",
    "tfcl": "tfcl/_op/block tfcl/_program tfcl/_doctor",
}

# Pairs of patterns: what matches the first may be used only by files that match the second.
PRIVATE = {
    r"CL/|device/(opencl|driver)\.h": r"device/",
    r"tensorflow/": r"plugin/|bridge/",
    r"ops/(?!table)\w+\.": r"ops/",
    r"sys/|(dlfcn|fcntl|glob|poll|pthread|sched|semaphore|signal|spawn|unistd)\.h": r"base/linux/",
    r"(aclapi|bcrypt|process|sddl|wchar|windows)\.h": r"base/windows/",
    r"base/(linux|windows)/.*\.h": r"base/(linux/|windows/|platform\.h)",
}

# For each file: the files and headers that it uses, each with how it does.
Uses = dict[str, dict[str, str]]


def layer_of(file: str) -> str:
    file = re.sub(r"^base/(linux|windows)/", "base/", file)  # They implement base's headers.
    module = file.rpartition(".")[0]
    return module if module in LAYERS else file.rpartition("/")[0]


@cache
def below(layer: str) -> frozenset[str]:
    return frozenset({layer}).union(*map(below, LAYERS[layer].split()))


def read_includes(source: Path) -> Uses:
    pattern = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.M)
    return {
        str(path.relative_to(source)): dict.fromkeys(pattern.findall(path.read_text()), "include")
        for path in sorted(source.rglob("*"))
        if path.suffix in (".c", ".h", ".cc")
    }


def read_calls(source: Path, build: Path) -> Uses:
    """A use of another file's variable counts too, since tables hold pointers to functions."""
    defined, wanted = {}, defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path, output = Path(entry["file"]), re.findall(r" -o (\S+)", entry["command"])[0]
        if path.suffix != ".c" or not path.is_relative_to(source):
            continue
        file = str(path.relative_to(source))
        for line in subprocess.check_output(["nm", "-gP", build / output], text=True).splitlines():
            symbol, kind = line.split()[:2]
            if kind == "U":
                wanted[file].append(symbol)
            elif kind not in "Vvw":  # Weak symbols come from headers.
                defined[symbol] = file
    return {
        file: {defined[symbol]: f"use {symbol} of" for symbol in symbols if symbol in defined}
        for file, symbols in wanted.items()
    }


def read_imports(package: Path) -> Uses:
    """Imports inside functions count too."""
    files = {
        ".".join(file.with_suffix("").parts).removesuffix(".__init__"): file
        for file in (path.relative_to(package.parent) for path in sorted(package.rglob("*.py")))
    }

    def imported(file: Path) -> Iterator[str]:
        for node in ast.walk(ast.parse((package.parent / file).read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield name if name in files else str(node.module)

    return {
        str(file): {str(files[name]): "import" for name in imported(file) if name in files}
        for file in files.values()
    }


def cycle(uses: Uses) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield "these files form a cycle: " + " -> ".join(reversed(error.args[1]))


def faults(uses: Uses) -> Iterator[str]:
    for file, used in uses.items():
        if layer_of(file) not in LAYERS:
            yield f"{file}: its folder is not in the list of layers"
            continue
        if file.endswith(".cc") and layer_of(file) != "bridge":
            yield f"{file}: C++ belongs in src/bridge"
        for other, verb in used.items():
            upward = other in uses and layer_of(other) not in below(layer_of(file))
            private = any(re.match(a, other) and not re.match(b, file) for a, b in PRIVATE.items())
            if upward or private or ".." in other:
                yield f"{file} may not {verb} {other}"
    yield from cycle(uses)


def check(root: Path, build: Path) -> list[str]:
    uses = read_includes(root / "src")
    for file, calls in read_calls(root / "src", build).items():
        uses[file] |= calls
    return [*faults(uses), *faults(read_imports(root / "python" / "tfcl"))]


if __name__ == "__main__":
    sys.exit("\n".join(check(ROOT, Path(sys.argv[1]))) or None)
