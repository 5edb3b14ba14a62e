"""StableHLO text, through tfcl.compile() and tfcl-run. See also tests/stablehlo/."""

import os
import pickle
import subprocess
import sys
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
    labels_of,
    new_kernels,
    normal,
    relative_error,
    run_python,
    slow,
    tfcl_run,
    value_and_grad,
)
from tensorflow.compiler.mlir.stablehlo import stablehlo as portable
from tensorflow.compiler.tf2xla.python import xla

JAX = Path(__file__).parents[2] / "build" / "jax"
T = "tensor<2x3xf32>"
MODULE = f"""module {{
  func.func @main(%x: {T}, %y: {T}) -> {T} {{
    %0 = stablehlo.multiply %x, %y : {T}
    %1 = stablehlo.tanh %0 : {T}
    return %1 : {T}
  }}
}}
"""
X, Y = normal(2, 3), normal(2, 3)


def on_device(program, *args):
    report = tfcl.explain(program, *args)
    assert report.stats["launches"] > 0
    return report.result


def to_mlir(fn, *args):
    with tf.device(CPU):
        compiled = tf.function(fn, jit_compile=True, autograph=False)
        return compiled.experimental_get_compiler_ir(*map(tf.constant, args))(stage="stablehlo")


@pytest.mark.skipif(not JAX.exists(), reason="`make test-python` installs JAX")
@pytest.mark.parametrize(
    "name",
    [
        "elementwise",
        "sorts",
        "indexing",
        "control_flow",
        "complex_numbers",
        "reductions",
        "convolutions",
        "pools",
        "transformer",
        *slow("large_transformer"),
    ],
)
def test_jax_functions_match_jax_in_pretty_and_generic_syntax(name, tmp_path):
    script = Path(__file__).with_name("jax_modules.py")
    subprocess.run(
        [sys.executable, script, tmp_path, name],
        env={**os.environ, "PYTHONPATH": str(JAX)},
        check=True,
    )
    pretty, generic, inputs, expected = pickle.loads((tmp_path / name).read_bytes())
    program = tfcl.compile(pretty)
    assert tfcl.compile(generic).source == program.source
    for ours, theirs in zip(tf.nest.flatten(on_device(program, *inputs)), expected, strict=True):
        scale = (
            np.abs(np.nan_to_num(np.array(theirs, float))).max() if ours.dtype.is_floating else 0
        )
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * scale)


def call_module(text, inputs, shapes, platforms):
    """Adds the node that jax2tf would."""
    artifact = portable.serialize_portable_artifact_str(text, portable.get_minimum_version())
    types = [tf.float32] * len(shapes)
    return xla.call_module(
        inputs, version=9, module=artifact, Tout=types, Sout=shapes, platforms=platforms
    )


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("platforms", [["CPU"], ["TPU", "CPU"]])
def test_an_xla_call_module_joins_the_cluster(platforms, jit_compile):
    index = "%platform: tensor<i32>, " if platforms[1:] else ""
    weights = normal(3, 100)
    text = f"""module {{ func.func @main({index}%x: {T}) -> tensor<2x100xf32> {{
        %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : tensor<3x100xf32>
        %y = stablehlo.dot %x, %w : ({T}, tensor<3x100xf32>) -> tensor<2x100xf32>
        return %y : tensor<2x100xf32>
    }} }}"""

    @tf.function(jit_compile=jit_compile)
    def fn(x):
        return tf.tanh(call_module(text, [x * 2], [(2, 100)], platforms)[0])

    report = tfcl.explain(fn, tf.constant(X))
    assert_same(report.result, np.tanh(2 * X @ weights))
    assert (report.stats["cluster_calls"], report.fallbacks) == (1, [])
    assert any("Tanh" in label and "dot" in label for label in labels_of(report))
    with tf.device(CPU):
        assert_same(fn(tf.constant(X)), report.result)


def test_an_xla_call_module_that_cannot_be_read_is_left_to_xla():
    text = """module { func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
        %y = stablehlo.cholesky %x, lower = true : tensor<2x2xf32>
        return %y : tensor<2x2xf32>
    } }"""
    fn = tf.function(lambda x: call_module(text, [x * 4], [(2, 2)], ["CPU"])[0] + 1)
    assert_same(fn(tf.eye(2)), 2 * np.eye(2, dtype=np.float32) + 1)


def network_step(x, w):
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        y = tf.nn.conv2d(x, w, 2, "SAME")
        y = tf.compat.v1.nn.fused_batch_norm(y, w[0, 0, 0], w[1, 1, 1])[0]
        y = tf.nn.avg_pool2d(tf.nn.max_pool2d(y, 2, 1, "SAME"), 2, 1, "SAME")
        y = tf.nn.depthwise_conv2d(y, w[..., :1], [1, 1, 1, 1], "VALID")
        y = tf.nn.softmax(tf.reshape(y, [2, -1]) @ tf.reshape(w, [16, -1]))
        loss = tf.reduce_sum(y * y)
    return (
        *tape.gradient(loss, [x, w]),
        tf.argmax(y, 1),
        tf.sort(tf.math.erf(y)),
        tf.math.top_k(y, 2)[1],
    )


def test_a_tensorflow_function_gives_tensorflows_results():
    args = normal(2, 8, 8, 4), normal(3, 3, 4, 4)
    with tf.device(CPU):
        expected = network_step(*map(tf.constant, args))
    assert_same(on_device(tfcl.compile(to_mlir(network_step, *args)), *args), expected, 1e-4)


@pytest.mark.full
def test_resnet50_gives_tensorflows_result():
    with tf.device(CPU):
        model = keras.applications.ResNet50(weights=None, classifier_activation=None)
        args = [normal(1, 224, 224, 3), *(w.numpy() for w in model.variables)]

        def forward(x, *weights):
            with keras.StatelessScope(list(zip(model.variables, weights, strict=True))):
                return model(x)

        expected = model(args[0])
    assert relative_error(on_device(tfcl.compile(to_mlir(forward, *args)), *args), expected) < 1e-4


def test_the_program_is_precompiled_fuses_with_its_neighbours_and_is_cached():
    program = tfcl.compile(MODULE)
    assert isinstance(program, tfcl.Program)
    assert program.input_specs == (tf.TensorSpec([2, 3]),) * 2
    assert program.output_specs == tf.TensorSpec([2, 3])
    assert "tanh" in program.ir
    again = tfcl.explain(lambda: tfcl.compile(MODULE)(X, Y))
    assert (new_kernels(again.stats), again.stats["launches"]) == (0, 1)
    assert_same(again.result, np.tanh(X * Y))
    assert program.fingerprint == tfcl.compile(MODULE).fingerprint
    assert program.fingerprint != tfcl.compile(MODULE.replace("tanh", "sine")).fingerprint

    report = tfcl.explain(
        tf.function(lambda x, y: program(x + 1, y) * 2), tf.constant(X), tf.constant(Y)
    )
    assert (len(clusters_of(report)), report.stats["launches"]) == (1, 1)
    assert_same(report.result, 2 * np.tanh((X + 1) * Y))
    assert_same(on_device(tfcl.compile(MODULE, constants={1: Y}), X), np.tanh(X * Y))
    with pytest.raises(ValueError, match="argument 1 is float32"):
        program(X, Y.T)


def test_a_module_may_have_no_input():
    text = """func.func @f() -> (tensor<99xf32>, tensor<i32>) {
        %0 = stablehlo.iota dim = 0 : tensor<99xf32>
        %1 = stablehlo.constant dense<7> : tensor<i32>
        return %0, %1 : tensor<99xf32>, tensor<i32> }"""
    program = tfcl.compile(text)
    for call in program, tf.function(program):
        assert_same(on_device(call), (np.arange(99, dtype="f"), np.int32(7)))


def test_a_module_takes_a_gradient_and_a_fallback(wrap):
    def gradient_of(program):
        return on_device(wrap(value_and_grad), lambda x: program(x, Y), tf.constant(X))[1]

    assert_same(gradient_of(tfcl.compile(MODULE, gradient=lambda xs, ys, grads: xs)), X)
    program = tfcl.compile(MODULE)
    program.set_fallback(lambda x, y: x * y)  # Differs from the module, to show which ran.
    assert_same(gradient_of(program), Y)
    assert_same(on_device(wrap(program), tf.constant(X), tf.constant(Y)), np.tanh(X * Y))
    with tf.device(CPU):
        assert_same(wrap(program)(tf.constant(X), tf.constant(Y)), X * Y)


def test_a_saved_model_keeps_the_module_and_its_fallback(tmp_path):
    program = tfcl.compile(MODULE, fallback=lambda x, y: x * y)
    module = tf.Module()
    module.f = tf.function(lambda x: program(x, x), [tf.TensorSpec([2, 3])])
    tf.saved_model.save(module, tmp_path)
    script = f"""
        import tensorflow as tf, tfcl
        x = tf.fill([2, 3], 2.0)
        defined = tfcl.compile({MODULE!r}, fallback=tf.multiply)
        for y in tf.saved_model.load({str(tmp_path)!r}).f(x), defined(x, x):
            print(round(float(y[0, 0]), 3))
    """
    assert run_python(script)[0].split() == ["0.999"] * 2
    assert run_python(script, TFCL_DISABLE="1")[0].split() == ["4.0"] * 2


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MODULE.replace("\n", "\r\n"),
        MODULE.replace("\n", "\r"),
        MODULE.replace("\n", ' // a comment with } and " and \u00e9\n').encode(),
        MODULE.replace("\n", " ").replace(", ", ",").replace(" : ", ":").replace(" = ", "\t=\n\n"),
        MODULE.replace("<2x3xf32>", " < 2 x 3 x f32 >").rstrip() + "//",
    ],
    ids=["crlf", "cr", "comments", "tight", "loose"],
)
def test_whitespace_and_comments_change_nothing(text):
    assert tfcl.compile(text).source == tfcl.compile(MODULE).source


def call_chain(depth, calls):
    """Returns a module of `depth` functions, each of which calls the next `calls` times."""
    call = "%{} = call @f{}(%x) : (tensor<f32>) -> tensor<f32>\n"
    bodies = ["".join(call.format(i, k + 1) for i in range(calls)) for k in range(depth)]
    return "".join(
        f"func.func {'private' * bool(k)} @f{k}(%x: tensor<f32>) -> tensor<f32> {{\n"
        f"{body}return %x : tensor<f32> }}\n"
        for k, body in enumerate([*bodies, ""])
    )


def padded(size, interior):
    x = f"tensor<{size}xf32>"
    return f"""func.func @main(%x: {x}, %y: tensor<f32>) -> {x} {{
      %0 = stablehlo.pad %x, %y, low = [0], high = [0], interior = [{interior}]
        : ({x}, tensor<f32>) -> {x}
      return %0 : {x} }}"""


MALFORMED = {
    "interior_padding must be a short list of integers within": padded(2, 2**62),
    "does not fit an i32": f"""func.func @main(%x: tensor<{2**31}xi8>) -> tensor<i32> {{
      %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<{2**31}xi8>) -> tensor<i32>
      return %0 : tensor<i32> }}""",
    "line 1, column 1: expected a module or a function, found the end": "",
    "line 4, column 25: %7 is not defined": MODULE.replace("tanh %0", "tanh %7"),
    "line 4, column 5: %0 is defined twice": MODULE.replace("%1 =", "%0 ="),
    'line 3, column 32: expected "," or ":"': MODULE.replace("%x, %y :", "%x %y :"),
    "line 3, column 10: stablehlo.multiply: expected 2 operands": MODULE.replace(
        "%x, %y :", "%x :"
    ),
    "line 3, column 10: stablehlo.multiply: operand 1 is a tensor<3xf32>": MODULE.replace(
        "%y: tensor<2x", "%y: tensor<"
    ),
    "line 4, column 10: stablehlo.popcnt: ": MODULE.replace("tanh", "popcnt"),
    'line 7, column 1: expected a function or "}", found the end': MODULE[:-2],
    "line 8, column 1: expected the end of the text, found the byte 0x00": MODULE + "\0",
    "line 4, column 35: this list has 1 entries": MODULE.replace(
        "tanh %0", "constant dense<[[1.0, 2.0, 3.0]]>"
    ),
    "line 4, column 35: invalid value for i8": MODULE.replace(
        f"tanh %0 : {T}", "constant dense<300> : tensor<i8>"
    ),
}
UNSUPPORTED = {
    "line 4, column 10: the op stablehlo.all_reduce is not": MODULE.replace("tanh", "all_reduce"),
    "line 2, column 34: the type f8E5M2 is not": MODULE.replace("f32", "f8E5M2"),
    "floor does not take complex": MODULE.replace("f32", "complex<f32>").replace("tanh", "floor"),
    "line 2, column 30: dynamic shapes": MODULE.replace("<2x", "<?x"),
    "line 2, column 30: a tensor has at most": MODULE.replace("<2x", f"<{2**39}x"),
    "line 2, column 30: a tensor has at most 16 axes and": MODULE.replace("<2x", f"<0x{2**64}x"),
    "a dilated axis is too long": padded(2**30, 2**40),
    "the target @lapack is not": MODULE.replace("tanh %0", "custom_call @lapack(%0)"),
    "MLIR bytecode": b"ML\xefR\x0d",
    "nested over 64 deep": "#a = " + "[" * 10**6,
    "calls are nested over 64 deep": call_chain(70, 1),
    "over 250000 ops": call_chain(60, 2),
    "recursion": call_chain(1, 1).replace("@f1(%x)", "@f0(%x)"),
}


@pytest.mark.parametrize("message", [*MALFORMED, *UNSUPPORTED])
def test_the_error_for_a_bad_module_gives_the_position_and_the_cause(message):
    kind = tf.errors.InvalidArgumentError if message in MALFORMED else tf.errors.UnimplementedError
    with pytest.raises(kind, match=r"line \d+, column \d+: ") as caught:
        tfcl.compile((MALFORMED | UNSUPPORTED)[message])
    assert message in caught.value.message


@pytest.mark.parametrize(("part", "dtype"), [("f32", np.complex64), ("f64", np.complex128)])
def test_complex_tensors_enter_and_leave_a_module(part, dtype, tmp_path):
    text = MODULE.replace("f32", f"complex<{part}>")
    x, y = (X + 1j * Y).astype(dtype), np.asfortranarray(Y - 0.5j * X).astype(dtype)
    assert_same(on_device(tfcl.compile(text), x, y), np.tanh(x * y))
    (tmp_path / "m.mlir").write_text(text)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    files = (tmp_path / name for name in ("m.mlir", "x.npy", "y.npy"))
    child = tfcl_run(*files, "--check", "--output", tmp_path)
    assert f"result 0: {np.dtype(dtype)}[2,3] = (" in child.stdout, child.stderr
    assert_same(np.load(tmp_path / "0.npy"), np.tanh(x * y))


def test_tfcl_run_reads_writes_checks_and_times(tmp_path):
    module, x, y = tmp_path / "m.mlir", tmp_path / "x.npy", tmp_path / "y.npy"
    module.write_text(MODULE)
    np.save(x, X)
    np.save(y, np.asfortranarray(Y))
    proc = tfcl_run(module, x, y, "--output", tmp_path / "out", "--check", "--bench")
    assert (proc.returncode, proc.stderr) == (0, "")
    assert "agree with the interpreter" in proc.stdout
    assert " ms  multiply+tanh float32[2,3]" in proc.stdout
    assert_same(np.load(tmp_path / "out" / "0.npy"), np.tanh(X * Y))
    assert "result 0: float32[2,3] = " in tfcl_run(module).stdout

    np.save(y, Y.astype(float))
    x.with_name("short.npy").write_bytes(x.read_bytes()[:-1])
    for cause, *args in [
        ("y.npy must be float32[2,3]", module, x, y),
        ("is truncated", module, x, tmp_path / "short.npy"),
        ("is not a .npy file", module, x, module),
        ("2 inputs, and 1 were given", module, x),
        ("No such file", tmp_path / "none"),
        ("x.npy: line 1, column 1: ", x),
        ("usage", module, "--fast"),
    ]:
        failed = tfcl_run(*args)
        assert failed.returncode == 1 + (cause == "usage")
        assert cause in failed.stderr
    check = f"stablehlo.custom_call @check.expect_eq(%x, %y) : ({T}, {T}) -> ()\nreturn"
    module.write_text(MODULE.replace("return", check))
    assert "the module's check 0: an element is" in tfcl_run(module).stderr
