"""Test cases for every op in the op table. `common.py` describes their format."""

import importlib

from tfcl._sweep.cases.common import CASES, Var

__all__ = ["CASES", "FAMILIES", "Var"]

FAMILIES: dict[str, str] = {}  # For each op, the module that has its first case.
for _family in "arrays", "elementwise", "images", "networks", "state":
    importlib.import_module(f"{__name__}.{_family}")
    FAMILIES |= {op: _family for op in CASES if op not in FAMILIES}
