"""A device's roofline, which tfcl-bench measures."""

import functools
import re
import subprocess
from dataclasses import dataclass

from tfcl._plugin import system

_CACHED_BYTES = 8 << 20  # tfcl-bench measures its second bandwidth within this much memory.


@dataclass
class Ceilings:
    """Rates per nanosecond."""

    flops: float
    bytes_from_memory: float
    bytes_from_cache: float

    def least_seconds(self, traffic: float, flops: float) -> float:
        bandwidth = self.bytes_from_cache if traffic <= _CACHED_BYTES else self.bytes_from_memory
        return 1e-9 * max(traffic / bandwidth, flops / self.flops)


@functools.cache
def of_device(index: int) -> Ceilings | None:
    command = [system.program("tfcl-bench"), "--ceilings", "--seconds", "0.2"]
    options = system.child_options(TFCL_DEVICES=str(index))
    output = subprocess.run(command, capture_output=True, check=False, **options).stdout
    rates = re.findall(r"([\d.]+) G(?:FLOP|B)/s", output)
    return Ceilings(*map(float, rates)) if len(rates) == 3 else None
