"""tfcl.explain(): runs a function and reports its clusters, kernels and host fallbacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tfcl import _plugin


@dataclass
class Kernel:
    """The launches of one kernel. `label` names the ops fused in it, and its last result."""

    label: str
    launches: int = 0
    seconds: float = 0.0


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

    def __repr__(self) -> str:
        lines = []
        for cluster in self.clusters:
            lines.append(
                f"{cluster.name}: {cluster.ops} ops, {cluster.calls} calls, "
                f"{1e3 * cluster.seconds:.3f} ms"
            )
            lines += [
                f"{1e3 * kernel.seconds:12.3f} ms {kernel.launches:5d} x {kernel.label}"
                for kernel in cluster.kernels
            ]
        lines.append(
            "{launches} launches, {compiles} compiles, {bytes_to_device} bytes to the device, "
            "{bytes_to_host} bytes to the host".format(**self.stats)
        )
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
    for kind, call, number, name in records:
        if kind == "call" and int(number):
            by_call[call] = clusters.setdefault(name, Cluster(name, int(number)))
            by_call[call].calls += 1
        elif kind == "kernel" and call in by_call:
            kernel = kernels.setdefault((by_call[call].name, name), Kernel(name))
            if not kernel.launches:
                by_call[call].kernels.append(kernel)
            kernel.launches += 1
            kernel.seconds += 1e-9 * int(number)
    return list(clusters.values())


def explain(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Report:
    """Runs `fn(*args, **kwargs)` once, and reports its clusters, kernels, times and fallbacks.

    Each kernel is timed by itself, so the call is slower than usual. A kernel's first launch may
    include the driver's deferred compilation: call `fn` once beforehand for steady times.
    """
    before = _plugin.stats()
    with _plugin.trace() as records, _eager_fallbacks() as fallbacks:
        result = fn(*args, **kwargs)
    fallbacks.update(op for kind, _, _, ops in records if kind == "host" for op in ops.split())
    stats = {name: value - before[name] for name, value in _plugin.stats().items()}
    return Report(result, _parse_clusters(records), sorted(fallbacks), stats)
