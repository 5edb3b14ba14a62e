"""Cases for every op of the table. `common.py` says how they are written."""

import importlib

from tfcl._sweep.cases.common import CASES, Case, State

__all__ = ["CASES", "FAMILIES", "Case", "State"]

FAMILIES: dict[str, str] = {}  # For each op, the module that has its first case.
for _family in "arrays", "elementwise", "images", "networks", "state":
    importlib.import_module(f"{__name__}.{_family}")
    FAMILIES |= {op: _family for op in CASES if op not in FAMILIES}
