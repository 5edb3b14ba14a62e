"""Test cases for every op in the op table. `common.py` describes their format."""

import importlib

from tfcl._sweep.cases.common import CASES, INVARIANTS, TOLERANCE_FACTORS, Var
from tfcl._sweep.data import reseed

__all__ = ["CASES", "FAMILIES", "INVARIANTS", "TOLERANCE_FACTORS", "Var"]

FAMILIES: dict[str, str] = {}  # For each op, the module that has its first case.
_MODULES = (
    "arrays elementwise images networks state solvers factorizations special sparse detection "
    "signal"
)
for _family in _MODULES.split():
    reseed(_family)  # So that a new case changes no other family's data.
    importlib.import_module(f"{__name__}.{_family}")
    FAMILIES |= {op: _family for op in CASES if op not in FAMILIES}
