"""Cases for every op of the table. `common.py` says how they are written."""

from tfcl._sweep.cases import arrays, elementwise, images, networks, state
from tfcl._sweep.cases.common import CASES, Case, State

__all__ = ["CASES", "Case", "State", "arrays", "elementwise", "images", "networks", "state"]
