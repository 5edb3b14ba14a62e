"""tfcl.explain(): runs a function and reports its clusters, kernels and host fallbacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tfcl import _ceilings, _plugin

_HEADER = f"{'ms':>12}{'MB':>10}{'MFLOP':>10}{'ceiling':>9}{'launches':>10}"


@dataclass
class Kernel:
    """The launches of one kernel. `label` names the ops fused in it, and its last result."""

    label: str
    launches: int = 0
    seconds: float = 0.0
    bytes: int = 0
    """The least that the launches must read and write."""
    flops: int = 0
    device: int = 0
    """The device's number in `tfcl doctor`."""

    @property
    def share(self) -> float | None:
        """The time that it would take at the device's ceilings, as a share of its own time.

        The first use measures them, which takes a few seconds. It is None if that fails.
        """
        peak = _ceilings.of_device(self.device)
        if not peak or not self.seconds:
            return None
        least = peak.least_seconds(self.bytes / self.launches, self.flops / self.launches)
        return self.launches * least / self.seconds

    def row(self) -> str:
        share = "" if self.share is None else f"{self.share:.0%}"
        return (
            f"{1e3 * self.seconds:12.3f}{1e-6 * self.bytes:10.2f}{1e-6 * self.flops:10.2f}"
            f"{share:>9}{self.launches:8d} x {self.label}"
        )


@dataclass
class Cluster:
    """The calls of one cluster of `ops` ops, or of one eager op."""

    name: str
    ops: int
    calls: int = 0
    kernels: list[Kernel] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)


@dataclass(repr=False)
class Report:
    """The result of `explain`. Print it for a table."""

    result: Any
    """What the function returned."""
    clusters: list[Cluster]
    """In the order of their first calls."""
    fallbacks: list[str]
    """The op types that did tensor math on the host, on more than 64 elements."""
    stats: dict[str, int]
    """The increase in each counter of `tfcl.stats()`."""
    uncompiled_loops: list[str]
    """For each loop that TensorFlow ran an iteration at a time, its name and the reason."""

    def __repr__(self) -> str:
        lines = [_HEADER] if self.clusters else []
        for cluster in self.clusters:
            lines.append(
                f"{cluster.name}: {cluster.ops} ops, {cluster.calls} calls, "
                f"{1e3 * cluster.seconds:.3f} ms"
            )
            lines += [kernel.row() for kernel in cluster.kernels]
        lines.append(
            "{launches} launches, {compiles} compiles, {bytes_to_device} bytes to the device, "
            "{bytes_to_host} bytes to the host".format(**self.stats)
        )
        lines += [f"loop not compiled: {loop}" for loop in self.uncompiled_loops]
        lines.append(f"fallbacks: {', '.join(self.fallbacks) or 'none'}")
        return "\n".join(lines)


@contextmanager
def _eager_fallbacks() -> Iterator[set[str]]:
    """Collects this thread's eager fallbacks, which never reach the plugin."""
    import tensorflow as tf
    from tensorflow.python.framework import op_callbacks

    fallbacks: set[str] = set()

    def is_large(x: Any) -> bool:
        numeric = tf.is_tensor(x) and x.dtype not in (tf.string, tf.resource, tf.variant)
        return bool(numeric and (x.shape.num_elements() or 0) > _plugin.HOST_LIMIT)

    def record_op(
        op: str | bytes,
        inputs: Sequence[Any],
        _attrs: Any,
        outputs: Sequence[Any],
        *_: Any,
        **info: Any,
    ) -> None:
        name = op.decode() if isinstance(op, bytes) else op
        if info.get("graph") is not None or not outputs or not _plugin.is_math(name):
            return
        on_host = "CPU" in outputs[0].device or not (name in device_ops or _plugin.is_user_op(name))
        if on_host and any(map(is_large, tf.nest.flatten([inputs, outputs]))):
            fallbacks.add(name)

    device_ops = set(_plugin.ops())
    op_callbacks.add_op_callback(record_op)
    try:
        yield fallbacks
    finally:
        op_callbacks.remove_op_callback(record_op)


def _parse_clusters(records: list[list[str]]) -> list[Cluster]:
    clusters: dict[str, Cluster] = {}
    by_call: dict[str, Cluster] = {}
    kernels: dict[tuple[str, str], Kernel] = {}
    for kind, call, *numbers, name in records:
        if kind == "call" and int(numbers[0]):
            by_call[call] = clusters.setdefault(name, Cluster(name, int(numbers[0])))
            by_call[call].calls += 1
        elif kind == "kernel" and call in by_call:
            kernel = kernels.setdefault((by_call[call].name, name), Kernel(name))
            kernel.device = int(numbers[3])
            if not kernel.launches:
                by_call[call].kernels.append(kernel)
            kernel.launches += 1
            kernel.seconds += 1e-9 * int(numbers[0])
            kernel.bytes += int(numbers[1])
            kernel.flops += int(numbers[2])
    return list(clusters.values())


def explain(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Report:
    """Runs `fn(*args, **kwargs)` once, and reports its clusters, kernels, times and fallbacks.

    Each kernel is timed by itself, so the call is slower than usual. A kernel's first launch may
    include the driver's deferred compilation: call `fn` once beforehand for steady times.
    """
    before = _plugin.stats()
    with _plugin.trace() as records, _eager_fallbacks() as fallbacks:
        result = fn(*args, **kwargs)
    fallbacks.update(op for kind, *_, ops in records if kind == "host" for op in ops.split())
    loops = list(dict.fromkeys(text for kind, *_, text in records if kind == "loop"))
    stats = {name: value - before[name] for name, value in _plugin.stats().items()}
    return Report(result, _parse_clusters(records), sorted(fallbacks), stats, loops)
