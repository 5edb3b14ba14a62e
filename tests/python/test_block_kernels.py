"""tfcl.block: the tutorial, the language, its errors and its place in models."""

import inspect
import re
import subprocess
from pathlib import Path

import block_programs
import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from block_programs import TUTORIAL, assert_ran_and_matches
from support import CPU, assert_same, labels_of, normal, not_in_wine, run_on_both, run_python, slow


@pytest.fixture(scope="module")
def tutorial():
    return TUTORIAL["load"]()


@tfcl.block(fallback=lambda x, factor: x * factor)
def scale(x, *, factor=2.0, size=8):
    return x[tfcl.grid((x.size(0), size))] * factor


def test_the_tutorial_runs_and_its_kernels_are_short():
    TUTORIAL["load"](run_examples=True)
    for name, most in ("dense", 15), ("causal_attention", 30):
        example = next(text for text in TUTORIAL["examples"]() if f"def {name}(" in text)
        assert len(example.splitlines()) <= most


def test_the_tutorial_matches_plain_tensorflow():
    block_programs.check_tutorial()


@pytest.mark.parametrize("seed", [*range(10), *slow(*range(10, 100))])
def test_a_random_kernel_matches_its_interpretation(seed):
    block_programs.check_random_kernel(seed)


@pytest.mark.parametrize(
    ("device", "seeds"),
    [
        ("gpu", range(100, 112)),
        pytest.param("oclgrind", range(112, 116), marks=not_in_wine("Oclgrind")),
    ],
)
def test_all_that_holds_on_the_gpu_schedule(device, seeds):
    settings = {"TFCL_SCHEDULE": "gpu", "PYTHONPATH": str(Path(__file__).parent)}
    if device == "oclgrind":
        files = subprocess.check_output(["dpkg", "-S", "liboclgrind-rt-icd.so"], text=True)
        settings |= {"OCL_ICD_VENDORS": files.split()[-1], "OCLGRIND_DATA_RACES": "1"}
        settings |= {"OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable", "OCLGRIND_LOG": "/dev/stdout"}
    program = f"""
        import block_programs, tfcl
        block_programs.check_tutorial()
        for seed in {seeds}:
            block_programs.check_random_kernel(seed)
        print("Oclgrind" in str(tfcl.devices()))
    """
    assert run_python(program, **settings) == (f"{device == 'oclgrind'}\n", [])


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64])
def test_a_product_takes_other_types(tutorial, dtype):
    inputs = [tf.cast(normal(*shape), dtype) for shape in ((20, 33), (33, 70), (70,))]
    with tf.device(CPU):
        expected = tutorial["dense"](*inputs)
    assert_ran_and_matches(lambda: tutorial["dense"](*inputs, M=16, N=32, K=8), expected, 2e-2)


def test_an_eager_kernel_on_integers_reads_no_freed_memory():
    program = """
        import tensorflow as tf, tfcl

        @tfcl.block
        def twice(x):
            return 2 * x[tfcl.grid((x.size(0), 4))]

        print(twice(tf.constant(range(70), tf.int64)).numpy().sum())
    """
    # With these, glibc overwrites or unmaps what is freed.
    settings = {"MALLOC_PERTURB_": "165", "MALLOC_MMAP_THRESHOLD_": "4096", "TFCL_CACHE_SIZE": "0"}
    assert run_python(program, **settings) == ("4830\n", [])


def test_every_kind_of_index(wrap):
    @tfcl.block
    def kernel(x, ids, offset):
        i = tfcl.grid((ids.size(0), 2))
        return x[ids[i], -1], x[i + offset, 1:3], x[i, ..., 0], x[i[:, None] + [0, 1], 0, 0]

    x = np.arange(48, dtype=np.int32).reshape(4, 4, 3)
    padded = np.concatenate([x, np.zeros_like(x)])
    expected = (
        padded[[3, 7, 0], -1],
        padded[2:5, 1:3],
        x[:3, :, 0],
        x[[[0, 1], [1, 2], [2, 3]], 0, 0],
    )
    inputs = tf.constant(x), tf.constant([3, 2**40, 0], tf.int64), tf.constant(2)
    assert_ran_and_matches(lambda: wrap(kernel)(*inputs), expected, 0)
    assert_same(kernel.interpret(*inputs), tuple(map(tf.constant, expected)))


def test_other_sizes_need_no_new_trace_and_soon_no_new_kernel():
    traces = []

    @tfcl.block
    def kernel(x):
        traces.append(x.shape[1])
        return tf.reduce_sum(x[tfcl.grid((x.size(0), 4))], 1)

    for rows in 9, 10, 11, 0, 13, 14:
        built = tfcl.stats()["compiles"]
        assert kernel(tf.ones([rows, 5])).numpy().tolist() == [5] * rows
    assert tfcl.stats()["compiles"] == built
    assert kernel(tf.ones([2, 7])).numpy().tolist() == [7, 7]
    assert traces == [5, 7]


@pytest.mark.clustered
def test_a_function_knows_the_sizes_that_are_static(tutorial):
    @tf.function(input_signature=[tf.TensorSpec([None, 6]), tf.TensorSpec([9, 6])])
    def f(x, y):
        dx, dscale, _ = tutorial["layer_norm_backward"](y, y[0], y)
        z = tutorial["layer_norm"](x, y[0], y[1])
        assert (dx.shape, dscale.shape, z.shape.as_list()) == ([9, 6], [3, 6], [None, 6])
        return z + 1

    report = tfcl.explain(f, tf.ones([5, 6]), tf.ones([9, 6]))
    assert_same(report.result, tf.fill([5, 6], 2.0))
    assert "layer_norm float32[5,6]" in labels_of(report)


def test_configs_are_tuned_once_and_those_that_do_not_fit_are_skipped(cache_file, tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import tfcl\n"
        "@tfcl.block(configs=[dict(N=1000), dict(N=8), dict(N=16)])\n"
        "def square(x, *, N):\n"
        "    i, j = tfcl.grid((x.size(0), N), (x.size(1), N))\n"
        "    return x[i, :] @ x[:, j]\n"
    )
    program = """
        import tensorflow as tf, tfcl, kernel
        print(kernel.square(tf.ones([20, 20]))[19, 19].numpy(), tfcl.stats()["tunings"])
    """
    settings = {"PYTHONPATH": str(tmp_path), "TFCL_CACHE_DIR": str(cache_file.parent)}
    assert [run_python(program, **settings)[0] for _ in "12"] == ["20.0 1\n", "20.0 0\n"]


def test_interpret_shows_each_tile(capsys):
    @tfcl.block
    def kernel(x):
        i = tfcl.grid((x.size(0), 2))
        total = 0.0
        for j in tfcl.tiles(i[0], 2):
            print(j.numpy())
            total += x[j]
        return total

    assert kernel.interpret([1.0, 2.0, 3.0, 4.0, 5.0]).numpy().tolist() == [0, 0, 1, 2, 4]
    assert capsys.readouterr().out == "[0 1]\n[0 1]\n[2 3]\n"


def mismatched(x):
    i = tfcl.grid((x.size(0), 4))
    return x[i] @ x[i]  # Here: Dimensions must be equal


def sorts(x):
    i = tfcl.grid((x.size(0), 4))
    return tf.sort(x[i])  # Here: tiles have no sort


def scatters(x):
    i = tfcl.grid((x.size(0), 4))
    return tf.math.unsorted_segment_sum(x[i], i // 2, 4)  # Here: tiles have no scatter


def branches(x):
    tile = x[tfcl.grid((x.size(0), 4))]
    if tile[0, 0] > 0:  # Here: use tf.where
        tile = -tile
    return tile


def overflows(x):
    i = tfcl.grid((x.size(0), 1000))
    square = x[i] @ tf.transpose(x[i])  # Here: configuration with smaller tiles
    return tf.reduce_sum(square, 1)


def grows(x):
    total = tf.zeros([4, 1]) * x[tfcl.grid((x.size(0), 4)), :1]
    for j in tfcl.tiles(x.size(0), 4):  # Here: turns total from float32.4, 1. into float32.4, 6.
        total += x[j]
    return total


def breaks(x):
    total = x[tfcl.grid((x.size(0), 4))]
    for j in tfcl.tiles(x.size(0), 4):  # Here: no `break`
        total += x[j]
        break
    return total


def has_a_run_time_tile(x):
    return x[tfcl.grid((x.size(0), x.size(1)))]  # Here: positive Python int


def has_a_grid_of_data(x):
    return x[tfcl.grid((tf.cast(x[0, 0], tf.int32), 4))]  # Here: not on their elements


def returns_another_tile(x):  # Here: result 0 has the shape .6, 4.
    return tf.transpose(x[tfcl.grid((x.size(0), 4))])


def has_no_grid(x):  # Here: must call tfcl.grid
    return x[0]


def prints(x):
    tile = x[tfcl.grid((x.size(0), 4))]
    tf.print(tile)  # Here: interpret
    return tile


MISTAKES = [
    *(mismatched, sorts, scatters, branches, overflows, grows, breaks, has_a_run_time_tile),
    *(has_a_grid_of_data, returns_another_tile, has_no_grid, prints),
]


@pytest.mark.parametrize("fn", MISTAKES)
def test_a_mistake_names_the_users_line_and_what_to_change(fn):
    lines, first = inspect.getsourcelines(fn)
    number, line = next((first + k, line) for k, line in enumerate(lines) if "# Here" in line)
    with pytest.raises((ValueError, TypeError)) as caught:
        tfcl.block(fn)(tf.ones([8, 6]))
    message = re.sub("# Here[^`\n]*", "", str(caught.value))
    assert re.search(line.split("# Here: ")[1].strip(), message)
    assert re.search(rf'{Path(__file__).name}(:|", line ){number}\b', message)


def test_mistakes_outside_the_body_are_named():
    weight = tf.Variable(2.0)
    with pytest.raises(ValueError, match="make it an input"):
        tfcl.block(lambda x: x[tfcl.grid((8, 4))] * weight)(tf.ones([8]))
    with pytest.raises(TypeError, match=r"after a \*"):
        tfcl.block(configs=[{"N": 4}])(lambda x, N: x)
    with pytest.raises(TypeError, match="scale: factor must be hashable"):
        scale(tf.ones([8]), factor=tf.constant(2.0))
    with pytest.raises(ValueError, match=r"axis 1 of x has no static size; use x.size\(1\)"):
        tf.function(scale).get_concrete_function(tf.TensorSpec([3, None]))


def test_the_fallback_runs_wherever_the_kernel_cannot():
    launches = tfcl.stats()["launches"]
    with tf.device(CPU):
        assert scale([1.0], factor=3.0) == 3
        assert scale(tf.constant([1j])) == 2j
    assert list(tf.data.Dataset.from_tensors([1.0]).map(scale).as_numpy_iterator()) == [2]
    assert tfcl.stats()["launches"] == launches


@pytest.mark.clustered
@pytest.mark.usefixtures("implements")
def test_a_kernel_runs_in_a_compiled_loop_and_implements_an_op():
    @tf.function
    def repeat(x):
        for _ in tf.range(5):
            x = scale(x) + 1
        return x

    report = tfcl.explain(repeat, tf.zeros([20]))
    assert_same(report.result, tf.fill([20], 31.0))
    assert "scale float32[20]" in labels_of(report)
    tfcl.implement("Spence", scale, types=[tf.float64])
    assert tf.math.special.spence(tf.ones([70], tf.float64)).numpy().tolist() == [2] * 70


@pytest.mark.clustered
def test_a_layer_trains_in_fit_as_on_the_cpu(tutorial):
    class Dense(keras.layers.Layer):
        def build(self, shape):
            self.w, self.b = self.add_weight([shape[1], 3]), self.add_weight([3])

        def call(self, x):
            return tutorial["dense"](x, self.w.value, self.b.value, M=16, N=16, K=4)

    def fit(model):
        model.compile("sgd", "mse")
        model.fit(x, np.abs(x[:, :3]), batch_size=20, shuffle=False, verbose=0)
        return model.get_weights()

    x = normal(50, 7)
    assert_same(*run_on_both(lambda: keras.Sequential([keras.Input([7]), Dense()]), fit))


def run_node(programs, x):
    graph = tf.compat.v1.GraphDef()
    for name, dtype in ("x", 1), ("sizes", 3):
        graph.node.add(name=name, op="Placeholder", attr={"dtype": {"type": dtype}})
    attr = {
        "format": {"i": 2},
        "op": {"s": b"sums"},
        "programs": {"s": programs.SerializeToString()},
    }
    attr |= {"Tin": {"list": {"type": [1]}}, "Tout": {"list": {"type": [1]}}}
    graph.node.add(name="y", op="TfclCustom", input=["x", "sizes"], attr=attr)

    def run(x):
        return tf.graph_util.import_graph_def(
            graph, {"x": x, "sizes": tf.zeros([0], tf.int32)}, ["y:0"]
        )

    return tf.function(run).get_concrete_function(x)(x)[0]


def spelled_out_programs():
    """The whole format, so that any change to it fails a test."""
    zero = {"dtype": {"type": 3}, "value": {"tensor": {"dtype": 3, "int_val": [0]}}}
    nodes = [
        ("TfclSize", [], {"input": {"i": 0}, "axis": {"i": 0}}),
        ("TfclGrid", ["0:0"], {"steps": {"list": {"i": [2]}}}),
        ("TfclLoad", ["1:0"], {"input": {"i": 0}}),
        ("Const", [], zero),
        ("TfclLoop", ["3:0", "0:0", "2:0"], {"step": {"i": 2}}),
        ("TfclLoad", ["4:0"], {"input": {"i": 0}}),
        ("AddV2", ["4:1", "5:0"], {"T": {"type": 1}}),
        ("TfclEndLoop", ["6:0"], {}),
        ("TfclReturn", ["7:0"], {}),
    ]
    return tf.compat.v1.GraphDef(node=[{"op": op, "input": i, "attr": a} for op, i, a in nodes])


def test_a_node_of_format_2_runs_untrusted():
    x = tf.constant([1.0, 10.0, 100.0])
    assert_ran_and_matches(lambda: run_node(spelled_out_programs(), x), tf.constant([102, 20, 201]))


def test_a_damaged_program_runs_or_is_an_error():
    random, errors = np.random.default_rng(0), 0
    ops = [node.op for node in spelled_out_programs().node] + [
        "AddN",
        "MatMul",
        "TfclCustom",
        "Split",
    ]
    for _ in range(150):
        programs = spelled_out_programs()
        node = programs.node[random.integers(len(programs.node))]
        match random.integers(4):
            case 0:
                node.op = random.choice(ops)
            case 1:
                node.input[:] = [
                    f"{random.integers(-1, 9)}:{random.integers(2)}"
                    for _ in range(random.integers(4))
                ]
            case 2:
                node.attr.clear()
            case _:
                for name in node.attr:
                    node.attr[name].i = random.choice([-1, 0, 3, 2**40])
        try:
            run_node(programs, tf.ones([3])).numpy()
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            errors += 1
    assert 100 < errors < 150
