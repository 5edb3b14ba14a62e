"""Kernel libraries, built here against the installed header."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, integers, labels_of, normal, run_python

ROOT = Path(__file__).parents[2]
HEADER = "#include <tfcl/library.h>\n"


def build(path, source, language="c"):
    include = Path(tfcl.__file__).with_name("include")
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{include}", "-x", language, "-"]
    subprocess.run([*command, "-o", path], input=source, text=True, check=True)
    return str(path)


def with_ops(entries, functions=""):
    return f"{HEADER}{functions}\nstatic const tfcl_op ops[] = {{{entries}}};\nTFCL_LIBRARY(ops);"


# A library stays loaded, and a worker may leave this module and come back.
@pytest.fixture(scope="session")
def path(tmp_path_factory):
    source = Path(__file__).with_name("sample_library.c").read_text()
    return build(tmp_path_factory.mktemp("library") / "sample.so", source)


@pytest.fixture(scope="session")
def library(path):
    return tfcl.load_library(path)


@pytest.mark.full
def test_the_example_builds_outside_the_repository_and_passes_its_tests(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "custom_div", tmp_path / "project")
    proc = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=project, capture_output=True, text=True
    )
    assert "5 passed" in proc.stdout, proc.stdout


def test_the_documented_library_works(tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs" / "custom-ops.md").read_text(), re.DOTALL)
    hypot = tfcl.load_library(build(tmp_path / "hypot.so", source[1])).hypot
    assert hypot(3.0, 4.0) == 5
    tfcl.testing.check(hypot, normal(3, 4), normal(4))


def test_the_header_compiles_as_cpp(tmp_path):
    source = with_ops('{"FromCpp", "T x", "T y", 0, 0, 0, 0, "Neg"}')
    assert tfcl.load_library(build(tmp_path / "cpp.so", source, "c++")).from_cpp(2.0) == -2


@pytest.mark.clustered
def test_a_kernel_with_a_shape_a_grid_and_a_cpu_function(library):
    x = normal(5, 12)
    expected = x.reshape(5, 4, 3).sum(-1)
    traced = tf.function(
        lambda x: library.pool(x, width=3), input_signature=[tf.TensorSpec([None, 12])]
    )
    assert traced.get_concrete_function().output_shapes.as_list() == [None, 4]
    for fn in lambda x: library.Pool(x, width=3), traced:
        report = tfcl.explain(fn, x)
        assert_same(report.result, expected)
        assert labels_of(report) == ["Pool float32[5,4]"]
        with tf.device(CPU):
            report = tfcl.explain(fn, x)
        assert_same(report.result, expected)
        assert report.stats["launches"] == 0
    assert_same(next(iter(tf.data.Dataset.from_tensors(x).map(traced))), expected)
    tfcl.testing.check(library.pool, x, width=3)
    for device in "OCL", CPU:
        with (
            tf.device(device),
            pytest.raises(tf.errors.InvalidArgumentError, match="whole windows"),
        ):
            library.pool(x, width=5)
    with pytest.raises(TypeError, match="needs the attribute width"):
        library.pool(x)
    with pytest.raises(TypeError, match="must be float32 or float64, not int64"):
        library.pool(integers(0, 3, 2, 4), width=2)


def test_a_type_with_only_a_cpu_function_runs_on_the_cpu(library):
    x = np.ones((50, 4))
    for fn in library.pool, tf.function(library.pool):
        report = tfcl.explain(fn, x, width=2)
        assert_same(report.result, np.full((50, 2), 2.0))
        assert not any("Pool" in label for label in labels_of(report))


def test_a_built_in_op_gets_the_attributes(library):
    x, y = normal(7, 3), normal(7, 5)
    assert_same(library.product(x, y, transpose_a=True), x.T @ y)
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        library.product(x, y)


def test_a_formula_can_use_every_builder_function(library):
    x = normal(4, 6)
    picked = np.where(x[:, 1:4] < 0, np.exp(x[:, 1:4]), 7)[:, [2, 0]]
    expected = (picked.T @ np.arange(4, dtype="f")[:, None].repeat(3, 1)).max(1).reshape(1, 2)
    report = tfcl.explain(library.everything, x)
    assert_same(report.result, np.concatenate([expected, expected]).astype("f"))
    assert report.stats["launches"]


FORMULA_ERRORS = [
    "slice.. a bad",
    "no elementwise primitive frob",
    "no built-in op Frob",
    "no attribute absent",
    "apply.. a bad",
    "gives no y",
    "reshape",
    "does not take these inputs",
]


@pytest.mark.parametrize(("case", "message"), list(enumerate(FORMULA_ERRORS)))
def test_a_faulty_formula_is_an_error(library, case, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        library.faulty(normal(3), which=case)


def test_loading_again_gives_the_same_ops(library, path):
    assert tfcl.load_library(Path(path)).pool is library.Pool
    with pytest.raises(AttributeError, match="no op absent; it has Pool, Product"):
        library.absent()


UNARY = '.inputs = "T x", .outputs = "T y", .elementwise = "y = x;"'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int unrelated;", "lacks TFCL_LIBRARY"),
        (
            HEADER + "const tfcl_library tfcl_this_library = {2};",
            "version 2, and this tfcl has version 1",
        ),
        (with_ops(f'{{"no name", {UNARY}}}'), "not an identifier"),
        (with_ops(f'{{"Twice", {UNARY}}}, {{"Twice", {UNARY}}}'), "repeated for the same types"),
        (with_ops(f'{{"Pool", {UNARY}}}'), "sample.so has an op of that name"),
        (with_ops(f'{{"A", {UNARY}, .gradient = "B"}}'), "gradient is not an op"),
        (with_ops(f'{{"A", {UNARY}, .builtin = "Neg"}}'), "only one of"),
        (with_ops('{"A", "T x,", "T y"}'), "expected a type at column 5"),
        (with_ops('{"A", "word x", "T y"}'), "unknown type word"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_library_is_rejected(library, tmp_path, source, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tfcl.load_library(build(tmp_path / "bad.so", source))


def test_a_missing_invalid_or_rebuilt_file_is_rejected(tmp_path):
    path = tmp_path / "library.so"
    with pytest.raises(tf.errors.NotFoundError, match=r"library\.so: No such file"):
        tfcl.load_library(path)
    path.write_text("This is no shared object, though it is long enough to have been one." * 9)
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid ELF header"):
        tfcl.load_library(path)
    tfcl.load_library(build(path, with_ops(f'{{"First", {UNARY}}}')))
    with pytest.raises(tf.errors.FailedPreconditionError, match="restart the process"):
        tfcl.load_library(build(path, with_ops(f'{{"Second", {UNARY}}}')))


@pytest.mark.full
def test_the_kernel_path_replaces_built_in_ops_in_order(tmp_path):
    def library_returning(number, types):
        return with_ops(
            f'{{"RealDiv", "T x, T y", "T z", .types = {types}, .elementwise = "z = {number};"}},'
            '{"LeakyRelu", "T x", "T y", "float alpha", .kernel = "y[get_global_id(0)] = alpha;"},'
            f'{{"AssignAddVariableOp", {UNARY}, .types = {types}}}'
        )

    first = build(tmp_path / "first.so", library_returning(11, "1 << TFCL_F32"))
    second = build(tmp_path / "second.so", library_returning(22, "1 << TFCL_F32 | 1 << TFCL_F16"))
    program = """
        import tensorflow as tf

        for fn in tf.divide, tf.function(tf.divide):
            inputs = [tf.ones([9], dtype) for dtype in ("float32", "half", "double")]
            print(*(float(fn(x, x)[0]) for x in inputs))
        print(float(tf.nn.leaky_relu(tf.ones([2, 3]), 0.5)[1, 2]))
    """
    output, warnings = run_python(
        program, TFCL_KERNEL_PATH=f"{first}::{tmp_path}/absent.so:{second}"
    )
    assert output == "11.0 22.0 1.0\n11.0 22.0 1.0\n0.5\n"
    assert "absent.so: No such file" in warnings[0]
    assert all("does not replace TensorFlow's AssignAddVariableOp" in line for line in warnings[1:])
    assert len(warnings) == 3


def test_with_no_device_a_saved_model_uses_the_cpu_function(library, path, tmp_path):
    model = tf.Module()
    model.run = tf.function(lambda x: library.pool(x, width=2), [tf.TensorSpec([1, 4])])
    tf.saved_model.save(model, tmp_path)
    program = f"""
        import tensorflow as tf, tfcl

        model = tf.saved_model.load({str(tmp_path)!r})
        try:
            model.run(tf.ones([1, 4]))
        except tf.errors.NotFoundError as error:
            print("tfcl.load_library()" in error.message)
        library = tfcl.load_library({path!r})
        print(model.run(tf.ones([1, 4])).numpy(), library.pool(tf.ones([1, 3]), width=3).numpy())
        print(tfcl.elementwise("op", "T x", "T y", "y = x;", fallback=tf.negative)(1.0).numpy())
    """
    output, _ = run_python(program, OCL_ICD_VENDORS="/nonexistent")
    assert output == "True\n[[2. 2.]] [[3.]]\n-1.0\n"
