"""The programs that tfcl.compile() returns. Pickles record the module path of `Listing`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfcl._program.aot import Compiled

# Substituted in turn for dynamic dimensions. A prime is least likely to be a special case; the
# others are for functions that divide the dimension.
_SAMPLE_SIZES = (101, 96, 720, 1)


@dataclass(frozen=True, repr=False)
class Listing:
    """What was compiled for one device, or for all."""

    fingerprint: str
    """Covers the computation, shapes, constants, device, driver and tfcl's version; no names."""
    ir: str
    source: str
    """The OpenCL C of the kernels."""


def convert_arg(spec: Any, argument: Any, position: int) -> Any:
    import tensorflow as tf

    def convert(leaf: Any, x: Any) -> Any:
        tensor = tf.convert_to_tensor(x, dtype_hint=leaf.dtype)
        if not leaf.is_compatible_with(tensor):
            raise ValueError(
                f"argument {position} is {tensor.dtype.name}{tensor.shape}, "
                f"but the program is for {leaf.dtype.name}{leaf.shape}"
            )
        return tensor

    return tf.__internal__.nest.map_structure_up_to(spec, convert, spec, argument)


class Program:
    """A compiled function. Call it with one argument for each spec."""

    input_specs: tuple[Any, ...]
    output_specs: Any
    """A `tf.TensorSpec` for each result, with the same nesting as the results."""

    def __init__(
        self,
        fn: Callable[..., Any],
        specs: Sequence[Any],
        constants: Collection[int],
        bound: Mapping[int, Any],
    ) -> None:
        import tensorflow as tf

        from tfcl._plugin import graph_pass
        from tfcl._program import aot

        def with_constants(*args: Any) -> Any:
            return fn(
                *(
                    tf.nest.map_structure(graph_pass.as_const, arg) if i in constants else arg
                    for i, arg in enumerate(args)
                )
            )

        self.input_specs = tuple(specs)
        self._bound = bound
        self._traced = tf.function(with_constants).get_concrete_function(*specs)
        shapes = [spec.shape for spec in tf.nest.flatten(specs)]
        dynamic = not all(shape.is_fully_defined() for shape in shapes)
        self._graph = graph_pass.ClusteredGraph(self._traced, dynamic)
        self._compiler = aot.Compiler(self._graph)
        self._error: Exception | None = None
        self._compiled = self._compile(dynamic)
        self.output_specs = self._infer_outputs(dynamic)

    def _compile(self, dynamic: bool) -> "Compiled | None":
        """Returns None if compiling needs the real arguments; the first call then compiles."""
        import tensorflow as tf

        from tfcl._program.aot import NeedsValuesError, Value

        for size in _SAMPLE_SIZES if dynamic else _SAMPLE_SIZES[:1]:
            arguments: list[Value] = []
            for i, spec in enumerate(self.input_specs):
                if i in self._bound:
                    arguments += map(Value.from_tensor, tf.nest.flatten(self._bound[i]))
                    continue
                for leaf in tf.nest.flatten(spec):
                    shape = tuple(size if dim is None else dim for dim in leaf.shape)
                    arguments.append(Value(leaf.dtype, shape))
            try:
                return self._compiler.compile(arguments)
            except (tf.errors.InvalidArgumentError, NeedsValuesError) as error:
                if not dynamic and not isinstance(error, NeedsValuesError):
                    raise
                self._error = self._error or error
        return None

    def _infer_outputs(self, dynamic: bool) -> Any:
        import tensorflow as tf

        shapes = [tensor.shape for tensor in self._traced.outputs]
        if self._compiled and not self._compiled.guessed and not dynamic:
            shapes = [value.shape for value in self._compiled.outputs]
        return self._unflatten(map(tf.TensorSpec, shapes, (x.dtype for x in self._traced.outputs)))

    def _unflatten(self, results: Iterable[Any]) -> Any:
        import tensorflow as tf

        remaining = iter(results)
        return tf.nest.map_structure(
            lambda x: None if x is None else next(remaining), self._traced.structured_outputs
        )

    @property
    def per_device(self) -> dict[str, Listing]:
        """The program of each device that the function is placed on, such as `"OCL:0"`."""
        from tfcl._program.aot import digest

        if self._compiled is None:
            raise ValueError(
                "this program is compiled only when it is called: give the sizes in specs, and the "
                f"values that determine shapes in constants=. With guessed values: {self._error}"
            )
        sizes = [tuple(spec.shape) for spec in self._graph.input_specs]
        return {
            device: Listing(
                digest(clusters.fingerprints, sizes),
                "\n".join(clusters.irs),
                "\n".join(dict.fromkeys(clusters.sources)),
            )
            for device, clusters in sorted(self._compiled.per_device.items())
        }

    @property
    def fingerprint(self) -> str:
        """Equal for programs that compute the same thing, in any process."""
        from tfcl._program.aot import digest

        listings = [listing.fingerprint for listing in self.per_device.values()]
        assert self._compiled
        return digest(listings, [value.fingerprint for value in self._compiled.outputs])

    @property
    def ir(self) -> str:
        """The compiler's IR, as text."""
        return "\n".join(listing.ir for listing in self.per_device.values())

    @property
    def source(self) -> str:
        """The OpenCL C of the kernels."""
        return "\n".join(dict.fromkeys(listing.source for listing in self.per_device.values()))

    def __call__(self, *args: Any) -> Any:
        count = len(self.input_specs)
        if len(args) == count - len(self._bound):
            rest = iter(args)
            args = tuple(self._bound[i] if i in self._bound else next(rest) for i in range(count))
        if len(args) != count:
            raise TypeError(f"the program takes {count} arguments, and was given {len(args)}")
        return self._run(tuple(map(convert_arg, self.input_specs, args, range(count))))

    def _run(self, args: Sequence[Any]) -> Any:
        import tensorflow as tf
        from tensorflow.python.eager import record

        # The traced function can be differentiated, saved, and fused with its neighbours.
        if not tf.executing_eagerly() or record.could_possibly_record():
            return self._traced(*args)
        return self._unflatten(self._graph.run(*tf.nest.flatten(args)))
