"""Saving models that have custom ops, and loading them in other processes."""

import keras
import pytest
import tensorflow as tf
import tfcl
from support import assert_same, labels_of, normal, run_python
from tensorflow.core.protobuf import saved_model_pb2

# Each kernel is off by 0.001, which shows whether it or the fallback ran.
backward = tfcl.elementwise(
    "square_backward",
    "T x, T dy",
    "T dx",
    "dx = 2 * x * dy + 0.001f;",
    fallback=lambda x, dy: 2 * x * dy,
)
square = tfcl.kernel(
    "square",
    "T x",
    "T y",
    "int i = get_global_id(0); y[i] = x[i] * x[i] + 0.001f;",
    gradient=lambda inputs, outputs, grads: backward(*inputs, *grads),
    fallback=tf.square,
)
no_fallback = tfcl.elementwise("negate", "T x", "T y", "y = -x;")


@tfcl.block(
    gradient=lambda inputs, outputs, grads: 2 * inputs[0] * grads[0] + 0.001, fallback=tf.square
)
def block_square(x):
    return x[tfcl.grid((x.size(0), 16))] ** 2 + 0.001


TRAIN = """
    import tensorflow as tf

    model = tf.saved_model.load({path!r})
    with tf.GradientTape() as tape:
        y = model.run(tf.ones([1]))
    model.w.assign_sub(tape.gradient(y, model.w) / 4)
    print(f"{{y[0]:.3f}} {{4 * model.w:.3f}} {{model.run(tf.ones([70])).shape}}")
"""
BY_KERNEL, BY_FALLBACK = "9.001 5.999 (70,)\n", "9.000 6.000 (70,)\n"


def save(op, path):
    model = tf.Module()
    model.w = tf.Variable(3.0)
    model.run = tf.function(lambda x: op(x * model.w), input_signature=[tf.TensorSpec([None])])
    tf.saved_model.save(model, path)
    return str(path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save(square, tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"TFCL_GRAPH_KERNELS": "1"}, BY_KERNEL),
        ({"OCL_ICD_VENDORS": "/nonexistent"}, BY_FALLBACK),
    ],
    ids=["device", "no device"],
)
def test_a_saved_model_trains_without_the_defining_code(saved, settings, expected):
    assert run_python(TRAIN.format(path=saved), **settings)[0] == expected


def test_a_saved_block_kernel_needs_no_trust_and_no_tfcl(tmp_path):
    program = TRAIN.format(path=save(block_square, tmp_path))
    assert run_python(program) == (BY_KERNEL, [])
    assert run_python(program, TFCL_DISABLE="1")[0] == "9.000 5.999 (70,)\n"


def test_an_export_has_no_kernels_and_trains_on_stock_tensorflow(saved, tmp_path):
    tfcl.export_fallbacks(saved, tmp_path / "plain")
    contents = (tmp_path / "plain" / "saved_model.pb").read_bytes()
    assert b"get_global_id" not in contents
    assert b"TfclCustom" not in contents
    output, _ = run_python(TRAIN.format(path=str(tmp_path / "plain")), TFCL_DISABLE="1")
    assert output == BY_FALLBACK
    with pytest.raises(ValueError, match="no fallback: negate"):
        tfcl.export_fallbacks(save(no_fallback, tmp_path / "negate"), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_a_loaded_model_can_be_saved_again(saved, tmp_path):
    tf.saved_model.save(tf.saved_model.load(saved), tmp_path)
    model = tf.saved_model.load(tmp_path)
    assert_same(model.run(tf.ones([1])), tf.constant([9.001]), 1e-6)


@pytest.mark.clustered
def test_the_gradient_may_come_from_the_fallback_or_use_the_outputs(tmp_path):
    source = "grow", "T x", "T y", "y = exp(x);"
    from_output = tfcl.elementwise(*source, lambda xs, ys, dys: ys[0] * dys[0])
    for i, op in enumerate([from_output, tfcl.elementwise(*source, fallback=tf.exp)]):
        model = tf.saved_model.load(save(op, tmp_path / str(i)))
        with tf.GradientTape() as tape:
            y = model.run(tf.constant([0.5]))
        assert_same(tape.gradient(y, model.w), 0.5 * tf.exp(1.5))


def test_a_models_kernels_run_only_once_it_is_trusted(saved, tmp_path):
    """This process puts the kernels in the disk cache, which must not make them trusted."""
    other = save(no_fallback, tmp_path)
    for model in map(tf.saved_model.load, (saved, other)):
        assert tfcl.explain(model.run, tf.ones([1])).stats["launches"]
    program = f"""
        import tensorflow as tf, tfcl

        def train(path):
            model = tf.saved_model.load(path)
            with tf.GradientTape() as tape:
                y = model.run(tf.ones([1]))
            print(f"{{y[0]:.3f}} {{tape.gradient(y, model.w):.3f}}")

        own = tfcl.elementwise("negate", "T x", "T y", "y = x + 1;")
        print(own(1.0).numpy(), tf.function(own)(1.0).numpy())
        train({saved!r})
        tfcl.trust({saved!r})
        train({saved!r})
        model = tf.saved_model.load({other!r})
        try:
            model.run(tf.ones([1]))
        except tf.errors.PermissionDeniedError as error:
            print("tfcl.trust(path)" in error.message)
        tfcl.trust({other!r})
        model = tf.saved_model.load({other!r})
        print(model.run(tf.ones([1])).numpy())
    """
    assert run_python(program)[0] == "2.0 2.0\n9.000 6.000\n9.001 6.001\nTrue\n[-3.]\n"


@pytest.mark.parametrize(
    ("part", "error"),
    [
        ("elementwise", tf.errors.PermissionDeniedError),
        ("header", tf.errors.PermissionDeniedError),
        ("inputs", tf.errors.PermissionDeniedError),
        ("op", tf.errors.InvalidArgumentError),
        ("attributes", tf.errors.InvalidArgumentError),
    ],
)
def test_a_graph_cannot_add_source_to_a_trusted_kernel(part, error):
    graph = tf.function(no_fallback).get_concrete_function(tf.TensorSpec([1])).graph.as_graph_def()
    (node,) = (node for node in graph.node if node.op == "TfclCustom")
    (x,) = (node.name for node in graph.node if node.op == "Placeholder")
    node.attr[part].s += b"; y = 7;"
    run = tf.function(lambda y: tf.graph_util.import_graph_def(graph, {x: y}, [f"{node.name}:0"]))
    with pytest.raises(error):
        run(tf.ones([1]))


@pytest.mark.clustered
def test_a_newer_format_uses_the_fallback_or_is_rejected(tmp_path):
    def load_as_format_3(op):
        path = tmp_path / op.name / "saved_model.pb"
        save(op, path.parent)
        model = saved_model_pb2.SavedModel.FromString(path.read_bytes())
        for function in model.meta_graphs[0].graph_def.library.function:
            for node in function.node_def:
                if "format" in node.attr:
                    node.attr["format"].i = 3
                if "_tfcl" in node.attr:
                    wrapped = tf.compat.v1.NodeDef.FromString(node.attr["_tfcl"].s)
                    wrapped.attr["format"].i = 3
                    node.attr["_tfcl"].s = wrapped.SerializeToString()
        path.write_bytes(model.SerializeToString())
        return tf.saved_model.load(path.parent)

    with_fallback, without = load_as_format_3(square), load_as_format_3(no_fallback)
    assert with_fallback.run(tf.ones([1])) == 9
    with pytest.raises(tf.errors.UnimplementedError, match="later release"):
        without.run(tf.ones([1]))


@pytest.mark.clustered
def test_a_node_of_format_1_runs():
    """Spells out the whole node, so that any change to the stored format fails this test."""
    node = {
        "format": {"i": 1},
        "op": {"s": b"pad"},
        "Tin": {"list": {"type": [1]}},
        "Tout": {"list": {"type": [1]}},
        "inputs": {"s": b"T x"},
        "outputs": {"s": b"T y"},
        "scratch": {"s": b"int32 spare"},
        "zeroed": {"s": b"y"},
        "attributes": {"s": b"float[] k = [2.0], int G = 1\nfloat[] k = [2.0], int G = 2"},
        "header": {"s": b"#define I get_global_id(0)"},
        "kernel": {"s": b"y[I + 1] = k[0] * x[I];"},
    }
    graph = tf.compat.v1.GraphDef()
    for name, dtype in ("x", 1), ("sizes", 3):
        graph.node.add(name=name, op="Placeholder", attr={"dtype": {"type": dtype}})
    graph.node.add(name="y", op="TfclCustom", input=["x", "sizes"], attr=node)
    tfcl.trust(graph)
    sizes = [1, 3, 0, 2, 1, 1, 0, 0, 0, 1, 3, 1, 5, 2, 1, 1, 2, 1, 1]

    @tf.function
    def run(x, sizes):
        return tf.graph_util.import_graph_def(graph, {"x": x, "sizes": sizes}, ["y:0"])[0]

    assert run(tf.constant([3.0, 4.0]), tf.constant(sizes)).numpy().tolist() == [0, 6, 8]
    with pytest.raises(tf.errors.InvalidArgumentError, match="too short"):
        run(tf.constant([3.0, 4.0]), tf.constant(sizes[:-1]))


@keras.saving.register_keras_serializable("tests")
class Square(keras.layers.Layer):
    def call(self, x):
        return square(x)


def test_keras_files_round_trip(tmp_path):
    layers = (
        keras.layers.Dense(4, no_fallback),
        Square(),
        keras.layers.Lambda(square),
        keras.layers.Activation(no_fallback),
    )
    model, x = keras.Sequential([keras.Input([3]), *layers]), normal(40, 3)
    model.save(tmp_path / "model.keras")
    report = tfcl.explain(keras.models.load_model(tmp_path / "model.keras").predict, x, verbose=0)
    assert_same(report.result, model(x))
    assert any(label.startswith("square") for label in labels_of(report))
    with pytest.raises(ValueError, match="define or load the custom op absent"):
        tfcl.Op.from_config({"name": "absent"})
