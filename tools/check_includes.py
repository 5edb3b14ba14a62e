"""Checks that includes point only upward in the list of layers, and who sees whose headers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = "base ir ops stablehlo compiler device runtime builder plugin bridge".split()  # noqa: SIM905
# Headers that only some layers may include, by the start of their path.
PRIVATE = {
    "CL/": {"device"},
    "device/opencl.h": {"device"},
    "device/driver.h": {"device"},
    "tensorflow/": {"plugin", "bridge"},
}

# Those of the operating system belong in src/base/system.c.
SYSTEM = re.compile(r"sys/|(dlfcn|fcntl|glob|poll|sched|semaphore|signal|spawn|unistd)\.h")


def faults(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*")):
        if path.suffix not in (".c", ".h", ".cc"):
            continue
        layer = path.relative_to(source).parts[0]
        if layer not in LAYERS:
            yield f"{path}: src/{layer} is not in the list of layers"
            continue
        if path.suffix == ".cc" and layer != "bridge":
            yield f"{path}: C++ belongs in src/bridge"
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M):
            folder = header.split("/")[0]
            below = folder in LAYERS[LAYERS.index(layer) + 1 :] or folder == ".."
            private = any(header.startswith(s) and layer not in who for s, who in PRIVATE.items())
            private |= bool(SYSTEM.match(header)) and path.name != "system.c"
            if below or private:
                yield f"{path}: src/{layer} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parent.parent / "src")) or None)
