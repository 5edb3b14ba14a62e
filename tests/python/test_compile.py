"""tfcl.compile()."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, TWO_DEVICES, assert_same, new_kernels, normal, run_python

Spec = tf.TensorSpec


def layer(x, w):
    return tf.nn.softmax(x @ w + 0.375)


def run_precompiled(program, *args):
    """Calls the program, and asserts that it launches kernels but builds none."""
    report = tfcl.explain(program, *args)
    assert new_kernels(report.stats) == 0
    assert report.stats["launches"] > 0
    return report.result


def test_all_is_known_and_built_before_anything_runs():
    report = tfcl.explain(tfcl.compile, layer, [Spec([3, 8]), Spec([8, 21])])
    program = report.result
    assert new_kernels(report.stats) > 0
    assert report.stats["launches"] == 0
    assert program.output_specs == Spec([3, 21])
    assert "float32[3,21] dot" in program.ir
    assert "__kernel" in program.source
    x, w = normal(3, 8), normal(8, 21)
    assert tfcl.explain(program, x, w).stats["executables"] == 0
    with tf.device(CPU):
        expected = layer(x, w)
    assert_same(run_precompiled(program, x, w), expected)


def test_the_fingerprint_covers_computation_shapes_and_constants_but_not_names():
    def fingerprint(name="a", op=tf.sin, shape=(4,), number=2.0, table=np.arange(100.0)):  # noqa: B008
        def f(x):
            with tf.name_scope(name):
                return op(x) * number + tf.gather(table.astype("f"), tf.cast(x, tf.int64))

        return tfcl.compile(f, [Spec(shape, name=name)]).fingerprint

    changes = [{"op": tf.cos}, {"shape": [5]}, {"shape": [None]}, {"number": 3.0}]
    changes += [{"table": np.arange(100.0) + 1}, {}]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
    assert fingerprint(name="b") == fingerprint()


@pytest.mark.full
def test_the_fingerprint_is_the_same_in_another_process_but_not_with_other_options():
    program = "import tensorflow as tf, tfcl; print(tfcl.compile(tf.exp, tf.ones(9)).fingerprint)"
    ours = tfcl.compile(tf.exp, [Spec([9])]).fingerprint
    others = {run_python(program, TFCL_SCHEDULE=name)[0].strip() for name in ("cpu", "gpu")}
    assert len(others - {ours}) == 1


def test_none_is_a_dynamic_dimension():
    def f(x, y):
        return tf.reduce_sum(tf.reshape(x * y, [-1, 4, 5]), 1)

    program = tfcl.compile(f, [Spec([None, 5]), Spec([None, 5])])
    assert program.output_specs == Spec([None, 5])
    for rows in (8, 12, 400):
        x, y = normal(rows, 5), normal(rows, 5)
        assert_same(run_precompiled(program, x, y), (x * y).reshape(-1, 4, 5).sum(1))


def test_arguments_and_results_may_be_nested():
    def f(pair, named):
        return {"sum": pair[0] + pair[1], "rest": (named["x"], None, tf.shape(named["x"])[0] * 2)}

    program = tfcl.compile(f, [(Spec([2]), Spec([2])), {"x": np.ones(3, np.int64)}])
    rest = Spec([3], tf.int64), None, Spec([], tf.int32)
    assert program.output_specs == {"sum": Spec([2]), "rest": rest}
    result = run_precompiled(program, ([1, 2], [3, 4]), {"x": [5, 6, 7]})
    leaves = result["sum"], *result["rest"][::2]
    assert [x.numpy().tolist() for x in leaves] == [[4, 6], [5, 6, 7], 6]


def test_a_training_step_compiles_with_its_variables_and_nested_functions():
    def build(jit_compile):
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [keras.Input([6]), keras.layers.Dropout(0.5), keras.layers.Dense(3)]
        )
        optimizer, forward = keras.optimizers.Adam(0.1), tf.function(model, jit_compile=jit_compile)
        optimizer.build(model.trainable_variables)

        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(forward(x, training=True) ** 2)
            weights = model.trainable_variables
            optimizer.apply(tape.gradient(loss, weights), weights)

        return step, model, optimizer

    x = normal(4, 6)
    with tf.device(CPU):
        step, expected, _ = build(False)  # XLA draws different random numbers.
        step(x), step(x)
    step, model, optimizer = build(True)
    program = tfcl.compile(step, [x])
    assert optimizer.iterations.numpy() == 0
    assert [run_precompiled(program, x), run_precompiled(program, x)] == [None, None]
    assert_same(model.get_weights(), expected.get_weights())


def test_a_program_can_be_differentiated_traced_and_saved(tmp_path):
    x, w = tf.constant(normal(3, 80)), tf.constant(normal(80, 4))
    module = tf.Module()
    program = tfcl.compile(layer, [x, w], constants=["w"])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, w])
        losses = program(x, w)[0, 0], layer(x, w)[0, 0]
    assert_same(*(tape.gradient(loss, [x, w]) for loss in losses))
    module.f = tf.function(lambda x: program(x, w) + 1, input_signature=[Spec([3, 80])])
    tf.saved_model.save(module, tmp_path)
    assert b"TfclCluster" not in (tmp_path / "saved_model.pb").read_bytes()
    assert_same(tf.saved_model.load(tmp_path).f(x), layer(x, w) + 1)


def test_constants_are_marked_by_position_or_name_and_may_come_with_values():
    def f(x, w, scale):
        return x @ w * scale

    x, w = normal(2, 30), tf.constant(normal(30, 40))
    specs = [x, w, Spec([])]
    bound = tfcl.compile(f, specs, constants={"w": w, 2: 3.0})
    assert "const 3" in bound.ir
    assert bound.fingerprint != tfcl.compile(f, specs, constants={"w": w, 2: 4.0}).fingerprint
    assert_same(run_precompiled(bound, x), x @ w * 3)
    assert tfcl.explain(bound, x).stats["packings"] == 0
    assert_same(bound(x, -w, 5.0), x @ w * -5)
    marked = tfcl.compile(f, specs, constants=[1, "scale"])
    assert "__kernel" in marked.source
    reports = [tfcl.explain(marked, x, w, scale) for scale in (6.0, 6.0)]
    assert [report.stats["packings"] for report in reports] == [1, 0]
    assert_same(reports[1].result, x @ w * 6)


def test_a_shape_argument_is_a_constant_or_defers_compilation():
    def f(x, shape):
        return tf.exp(tf.reshape(x, shape))

    specs = [Spec([6]), Spec([2], tf.int32)]
    assert tfcl.compile(f, specs, constants={1: [2, 3]}).output_specs == Spec([2, 3])
    deferred = tfcl.compile(f, specs)
    assert deferred.output_specs == Spec([None, None])
    assert deferred(normal(6), [3, 2]).shape == (3, 2)
    with pytest.raises(ValueError, match="compiled only when it is called"):
        _ = deferred.source


def on_cpu(x):
    with tf.device(CPU):
        return tf.exp(x, name="culprit")


@pytest.mark.parametrize(
    ("f", "op"),
    [
        (lambda x: tf.raw_ops.Eig(input=x * 2, Tout=tf.complex64, name="culprit"), "Eig"),
        (lambda x: tf.where(x > 0, name="culprit"), "Where"),
        (tf.function(lambda x: tf.linalg.sqrtm(x, name="culprit")), "MatrixSquareRoot"),
        (on_cpu, "Exp"),
    ],
)
def test_the_error_for_an_unsupported_op_names_its_node(f, op):
    with pytest.raises(tf.errors.UnimplementedError, match=rf"{op} at node \S*culprit"):
        tfcl.compile(f, [Spec([3, 3])])


def test_invalid_arguments_raise_clear_errors():
    program = tfcl.compile(layer, [Spec([None, 8]), Spec([8, 2])])
    with pytest.raises(ValueError, match=r"argument 0 is float32\(3, 9\)"):
        program(normal(3, 9), normal(8, 2))
    with pytest.raises(TypeError, match="takes 2 arguments"):
        program(normal(3, 8))
    with pytest.raises(ValueError, match="'bias'"):
        tfcl.compile(layer, program.input_specs, constants=["bias"])
    with pytest.raises(ValueError, match="known rank"):
        tfcl.compile(tf.exp, [Spec(None)])


def test_a_deleted_program_releases_its_executables():
    program = tfcl.compile(lambda x: tf.sinh(x) * 4.5, [Spec([7])])
    program(normal(7))
    gc.collect()
    before = tfcl.stats()["executables_released"]
    del program
    gc.collect()
    assert tfcl.stats()["executables_released"] == before + 1


@pytest.mark.full
def test_each_device_gets_a_program_and_identical_ones_share_the_compile():
    program = """
        import numpy as np, tensorflow as tf, tfcl

        def towers(x, y):
            with tf.device("OCL:0"):
                x = tf.exp(x) * 2
            with tf.device("OCL:1"):
                return x, tf.exp(y) * 2

        program = tfcl.compile(towers, [tf.TensorSpec([99])] * 2)
        first, second = program.per_device.values()
        report = tfcl.explain(program, np.zeros(99), np.zeros(99))
        print(*program.per_device, first.source == second.source, tfcl.stats()["compiles"])
        print(len(report.clusters), *(y.numpy().sum() for y in report.result))
    """
    output, _ = run_python(program, TFCL_CACHE_SIZE="0", **TWO_DEVICES)
    assert output == "OCL:0 OCL:1 True 1\n2 198.0 198.0\n"
