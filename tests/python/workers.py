"""Finds compile workers. It imports no TensorFlow, so that a test's child process may use it."""

import contextlib
from pathlib import Path

IMPORTABLE = {"PYTHONPATH": str(Path(__file__).parent)}  # The setting for such a child.


def workers_of(cache_dir):
    """The process ids of the workers that have this TFCL_CACHE_DIR."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            ours = f"TFCL_CACHE_DIR={cache_dir}\0".encode() in (process / "environ").read_bytes()
            if ours and (process / "comm").read_text() == "tfcl-build\n":
                found.append(int(process.name))
    return found
