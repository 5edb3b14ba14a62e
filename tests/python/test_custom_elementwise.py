"""tfcl.elementwise, and what all custom ops share: gradients, fallbacks and errors."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import (
    CPU,
    assert_same,
    clusters_of,
    integers,
    labels_of,
    new_kernels,
    normal,
    positive,
    value_and_grad,
)


def div_gradient(inputs, outputs, grads):
    return grads[0] / inputs[1], -grads[0] * outputs[0] / inputs[1]


def make_div(**options):
    return tfcl.elementwise("div", "T x, T y", "T z", "z = x / y;", **options)


def make_marked(**options):
    """The kernel adds 1 and the fallback 2, so a result tells which ran."""
    return tfcl.elementwise(
        "marked", "T x", "T y", "y = x + 1;", fallback=lambda x: x + 2, **options
    )


def gradients(fn, *args):
    args = map(tf.convert_to_tensor, args)
    return value_and_grad(lambda *xs: tf.reduce_sum(tf.square(fn(*xs))), *args)[1]


@pytest.mark.usefixtures("implements")
def test_the_documented_examples_run_and_the_first_fits_in_ten_lines():
    docs = (Path(__file__).parents[2] / "docs" / "custom-ops.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", docs, re.DOTALL)
    assert len(examples[0].splitlines()) <= 10
    names = {}
    for example in examples:
        launches = tfcl.stats()["launches"]
        exec(example, names)
        assert tfcl.stats()["launches"] > launches


def test_an_elementwise_op_fuses_with_its_neighbours_into_one_launch():
    div, x, y = make_div(gradient=div_gradient, fallback=tf.divide), normal(9, 37), positive(37)
    for op in div, make_div():
        report = tfcl.explain(tf.function(lambda x, y, op=op: tf.nn.relu(op(x, y) + 1)), x, y)
        assert_same(report.result, np.maximum(x / y + 1, 0))
        assert report.stats["launches"] == 1
        assert labels_of(report) == ["div+AddV2+Relu float32[9,37]"]


def test_an_elementwise_op_fuses_into_a_matmul_and_a_reduction():
    div, x, w, y = make_div(), normal(19, 23), normal(23, 35), positive(35)
    report = tfcl.explain(tf.function(lambda x, w, y: div(x @ w, y)), x, w, y)
    assert_same(report.result, x @ w / y, 1e-4)
    assert all("MatMul" in label for label in labels_of(report))
    report = tfcl.explain(tf.function(lambda w, y: tf.reduce_sum(div(w, y), 1)), w, y)
    assert_same(report.result, (w / y).sum(1), 1e-4)
    assert report.stats["launches"] == 1


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64, tf.int32, tf.uint8])
def test_an_elementwise_op_is_generic_in_its_types(dtype):
    x, y = tf.cast(3 * integers(1, 9, 4, 1, 33), dtype), tf.cast([[3], [1]], dtype)
    report = tfcl.explain(make_div(), x, y)
    assert_same(report.result, tf.cast(tf.cast(x, tf.float32) / [[3], [1]], dtype), 0)
    assert report.stats["launches"] == 1


@pytest.mark.clustered
def test_several_outputs_types_attributes_and_a_header():
    op = tfcl.elementwise(
        "mixed",
        "T x, I index, bool flag",
        "T y, bool large, int64 picked",
        "y = flag && doubled ? twice(x) : x * gains[1]; large = x > limit;\n"
        "picked = table[index % table_size] + offset",
        header="float twice(float x) { return 2 * x; }",
        attrs="float limit, bool doubled = true, int[] table = [5, 6], float[] gains, "
        "int offset = 0",
    )
    x, index, flag = normal(70), integers(0, 9, 70, dtype=np.int32), normal(70) > 0
    attrs = {"limit": 0.25, "table": [7, -8, 9], "gains": (1, -0.5), "offset": 2**40}
    expected = np.where(flag, 2 * x, -x / 2), x > 0.25, np.array([7, -8, 9])[index % 3] + 2**40
    assert_same(op(x, index, flag=flag, **attrs), expected)
    report = tfcl.explain(tf.function(lambda *args: op(*args, **attrs)), x, index, flag)
    assert_same(report.result, expected)
    assert report.stats["launches"] == 1


def test_scalars_empty_tensors_and_python_numbers():
    div = make_div()
    assert div(6, 3.0).numpy() == 2
    assert div(np.ones(2), tf.ones([2])).dtype == tf.float32
    assert div(1, tf.constant([4.0], tf.float64)).numpy().tolist() == [0.25]
    assert div(tf.zeros([0, 3]), tf.ones([3])).shape == (0, 3)


@pytest.mark.clustered
def test_an_integer_result_may_determine_a_shape():
    div = make_div()
    fill = tf.function(lambda n: tf.ones([div(n, 2)]))
    assert [fill(tf.constant(n)).shape for n in (6, 10)] == [(3,), (5,)]


def test_source_may_have_a_byte_order_mark_crlf_and_non_ascii_text():
    body = "\ufeff// Größe, 100%s $NAME\r\n\ty = twice(x) // No semicolon."
    op = tfcl.elementwise(
        "op", " T\tx\r\n", "T y", body, header="\ufeff#define twice(x) (2 * x)\r\n"
    )
    assert op(4.0) == 8
    with pytest.raises(tf.errors.InvalidArgumentError, match="op:3:"):
        tfcl.elementwise("op", "T x", "T y", "\r\n\r\ny = oops;")(4.0)


def test_new_sizes_compile_nothing():
    div = make_div()
    div(normal(3, 50), positive(50))
    assert new_kernels(tfcl.explain(div, normal(8, 71), positive(71)).stats) == 0


@pytest.mark.parametrize("options", [{"gradient": div_gradient}, {"fallback": tf.divide}], ids=list)
@pytest.mark.parametrize("traced", [False, True])
def test_gradients_are_summed_over_broadcast_axes(options, traced):
    div, x, y = make_div(**options), normal(4, 1, 5), 1 + positive(3, 1)
    specs = [tf.TensorSpec([None, None, 5]), tf.TensorSpec([None, 1])]
    fn = tf.function(div, input_signature=specs) if traced else div
    assert_same(gradients(fn, x, y), gradients(tf.divide, x, y))


def test_one_tensor_as_both_inputs():
    product = tfcl.elementwise("product", "T x, T y", "T z", "z = x * y;", fallback=tf.multiply)
    x = normal(6)
    assert_same(gradients(lambda x: product(x, x), x), [4 * x**3])


def test_the_gradient_is_differentiable():
    exp = tfcl.elementwise("e", "T x", "T y", "y = exp(x);", lambda _, ys, dys: ys[0] * dys[0])
    x = normal(6) / 4
    second = gradients(lambda x: gradients(exp, x)[0], x)
    assert_same(second, [16 * np.exp(4 * x)], 1e-4)
    x = tf.constant(x)
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        y = exp(x)
    assert_same(accumulator.jvp(y), np.exp(x))


@pytest.mark.parametrize(
    "wrap", [lambda f: f, tf.function(autograph=False)], ids=["eager", "traced"]
)
def test_the_error_for_a_missing_gradient_says_how_to_add_one(wrap):
    with pytest.raises(LookupError, match=r"div has no gradient.*gradient=.*set_gradient"):
        wrap(lambda x: gradients(make_div(), x, x))(positive(3))


def test_fit_gives_the_same_weights_as_with_tensorflow_ops():
    swish = tfcl.elementwise("swish", "T x", "T y", "y = x / (1 + exp(-x));", fallback=tf.nn.silu)
    x, y, weights = normal(64, 8), normal(64, 1), []
    for activation in tf.nn.silu, swish:
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [keras.Input([8]), keras.layers.Dense(8, activation), keras.layers.Dense(1)]
        )
        model.compile("sgd", "mse")
        report = tfcl.explain(model.fit, x, y, epochs=2, shuffle=False, verbose=0)
        weights.append(model.get_weights())
    assert_same(*weights)
    assert any("swish" in label for label in labels_of(report))


def test_the_fallback_runs_wherever_the_kernel_cannot():
    op, x = make_marked(types=[tf.float32]), tf.zeros([100])
    for fn in op, tf.function(op), tf.function(op, jit_compile=True):
        assert fn(x)[0] == 1
        with tf.device(CPU):
            assert fn(x)[0] == 2
        assert fn(tf.cast(x, tf.float64))[0] == 2
        assert fn(tf.cast(x, tf.complex64))[0] == 2
    assert next(iter(tf.data.Dataset.from_tensors(x).map(op)))[0] == 2

    @tf.function
    def both(x):
        with tf.device(CPU):
            y = op(x)
        return op(10 * y)

    assert both(x)[0] == 21


def test_the_kernel_runs_in_control_flow_on_constants_and_ahead_of_time():
    op = make_marked()

    @tf.function
    def loop(x, n):
        for _ in tf.range(n):
            x = op(x) if x[0] < 2 else x
        return x

    assert loop(tf.zeros([100]), tf.constant(5))[0] == 2
    assert loop(tf.zeros([100]), tf.constant(1))[0] == 1
    assert tf.function(lambda: op(tf.zeros([3])))()[0] == 1
    program = tfcl.compile(op, tf.TensorSpec([None]))
    assert "y = x + 1" in program.source
    assert program(tf.zeros([7]))[0] == 1
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None])
        assert session.run(2 * op(x), {x: [0]}) == 2


def test_a_fallback_may_capture_tensors_and_have_unused_outputs():
    table = tf.constant(normal(500))
    op = tfcl.elementwise(
        "pair", "T x", "T a, T b", "a = x; b = x + 1;", fallback=lambda x: (x, x + 0 * table + 2)
    )
    second = tf.function(lambda x: op(x)[1])
    report = tfcl.explain(second, tf.zeros([500]))
    assert (report.result[0], len(clusters_of(report))) == (1, 1)
    with tf.device(CPU):
        assert second(tf.zeros([500]))[0] == 2


def test_running_on_the_cpu_without_a_fallback_is_an_error():
    div = make_div()
    for fn in div, tf.function(div):
        with (
            tf.device(CPU),
            pytest.raises(tf.errors.UnimplementedError, match="give it a fallback"),
        ):
            fn(tf.ones([2]), tf.ones([2]))


@pytest.mark.clustered
def test_a_compile_error_names_the_users_line_and_the_op_can_be_redefined():
    x = tf.ones([100])
    broken = tfcl.elementwise("again", "T x", "T y", "T twice = 2 * x;\ny = twice + oops;")
    for fn in broken, tf.function(lambda x: broken(x) + 1):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"again:2:13: .*oops"):
            fn(x)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"again\.header:3:"):
        tfcl.elementwise("again", "T x", "T y", "y = x;", header="\n\nnonsense here;")(x)
    first = tfcl.elementwise("again", "T x", "T y", "y = 2 * x;")
    second = tfcl.elementwise("again", "T x", "T y", "y = 3 * x;")
    assert (first(x)[0], second(x)[0]) == (2, 3)
    assert tf.function(lambda x: first(second(x)))(x)[0] == 6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "my op"}, "not an identifier"),
        ({"inputs": "T x, T x"}, "x is repeated"),
        ({"outputs": "T x"}, "x is repeated"),
        ({"attrs": "int x"}, "x is repeated"),
        ({"inputs": "T global"}, "reserved"),
        ({"inputs": "x"}, "not a declaration"),
        ({"inputs": "Tx"}, "not a declaration"),
        ({"inputs": "T x,"}, "not a declaration"),
        ({"inputs": ""}, "from 1 to 16"),
        ({"inputs": "string x"}, "only a type"),
        ({"outputs": "U y"}, "no input has"),
        ({"attrs": "str s"}, "not int, float or bool"),
        ({"attrs": "int n = many"}, "not a declaration"),
        ({"attrs": "float f = inf"}, "must be finite"),
        ({"attrs": "int n\0, int m"}, "not a declaration"),
        ({"attrs": "int n = 0.5"}, "must be a Python int"),
        ({"body": " "}, "empty"),
        ({"types": [tf.string]}, "not support the type string"),
        ({"gradient": 3}, "not callable"),
    ],
)
def test_a_bad_definition_is_rejected(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tfcl.elementwise(
            **{"name": "op", "inputs": "T x", "outputs": "T y", "body": "y = x;"} | changes
        )


def test_defaults_may_be_written_as_in_c_or_in_python():
    attrs = "bool a = True, bool b=false,\r\n int[] c = [1, 0x10,], float d = -.5e1"
    op = tfcl.elementwise("op", "T x", "T y", "y = a + 2 * b + c[1] + d + x;", attrs=attrs)
    assert op(100.0) == 112


def test_a_bad_call_is_rejected():
    op = tfcl.elementwise(
        "op", "T x, T y, int32 i", "T z", "z = x;", attrs="int n = 1", types=tf.float32
    )
    x, i = tf.ones([2]), tf.ones([2], tf.int32)
    for args, attrs, message in [
        ((x, x), {}, "takes .T x, T y, int32 i., and got 2"),
        ((x, i, i), {}, "y is int32, but another input has made T float32"),
        ((x, x, x), {}, "i must be int32, not float32"),
        ((i, i, i), {}, "x must be float32, not int32"),
        ((x, x, i), {"m": 1}, "no attribute m"),
        ((x, x, i), {"n": i}, "must be a Python int"),
    ]:
        with pytest.raises(TypeError, match=message):
            op(*args, **attrs)
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not broadcast"):
        op(x, tf.ones([3]), i)
