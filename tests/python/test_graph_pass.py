"""The graph pass: where clusters form and end, and that the ops around them still work."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import (
    CPU,
    DEVICE,
    assert_same,
    clusters_of,
    compare_with_cpu,
    integers,
    new_kernels,
    normal,
    peak_memory_growth,
)
from tensorflow.python.grappler import tf_optimizer


def test_a_dense_layer_is_one_kernel():
    report = compare_with_cpu(
        lambda x, w, b: tf.nn.relu(tf.nn.bias_add(x @ w, b)),
        normal(9, 20),
        normal(20, 17),
        normal(17),
    )
    assert report.stats["launches"] == report.stats["cluster_calls"] == 1
    assert report.stats["op_calls"] == 0
    assert report.result.numpy().min() == 0


def test_shape_arithmetic_is_constant_folded_and_new_sizes_compile_nothing():
    @tf.function(input_signature=[tf.TensorSpec([None, None, 4])])
    def flatten(x):
        size = tf.shape(x)
        rows = tf.reshape(tf.tanh(x), [size[0], size[1] * 4])
        return tf.reduce_sum(rows, 1) / tf.cast(size[1], tf.float32)

    for n in range(2, 12):
        x = normal(n, 3 * n, 4)
        report = tfcl.explain(flatten, x)
        assert_same(report.result, np.tanh(x).sum((1, 2)) / np.float32(3 * n))
        assert report.stats["cluster_calls"] == 1
        assert report.stats["bytes_to_host"] == 0
        assert n < 5 or new_kernels(report.stats) == 0


def test_a_cluster_ends_where_a_shape_depends_on_data():
    def positives(x):
        return tf.ones([tf.reduce_sum(tf.cast(x > 0, tf.int32))]) * tf.reduce_max(x)

    assert len(clusters_of(compare_with_cpu(positives, normal(100)))) == 2


@pytest.mark.clustered
def test_a_shape_argument_is_part_of_the_cache_key():
    repeat = tf.function(lambda x, n: tf.tile(x + 1, [n * 2]))
    for n in (1, 3, 1):
        assert repeat(tf.zeros([2]), tf.constant(n)).numpy().tolist() == [1] * 4 * n


def test_an_op_without_a_kernel_falls_back_between_clusters():
    def around(x):
        y = x @ tf.transpose(x) + 12 * tf.eye(12)
        return tf.linalg.sqrtm(y) @ y + y

    report = compare_with_cpu(around, normal(12, 12))
    assert "MatrixSquareRoot" in report.fallbacks
    assert len(clusters_of(report)) == 2


def test_ops_that_the_optimizers_insert_run_on_the_device():
    def rewritten(x):  # These become Square, SquaredDifference, Neg, Sqrt, Log1p and Mul.
        return x * x, (x - 1) ** 2, -1 * tf.abs(x) ** 0.5, tf.math.log(1 + x * x), x + x + x

    assert compare_with_cpu(rewritten, normal(70)).fallbacks == []


def test_a_node_that_is_placed_without_a_kernel_moves_to_the_cpu():
    # Grappler's optimizers leave nodes like this, when they create them after placement.
    task = "/job:localhost/replica:0/task:0"
    with tf.Graph().as_default() as graph, tf.device(task + DEVICE):
        x = tf.compat.v1.placeholder(tf.float32, [3])
        y = tf.raw_ops.IsotonicRegression(input=tf.sin(x), name="stray").output + x
        graph.add_to_collection("train_op", y)
        exported = tf.compat.v1.train.export_meta_graph()
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.use_plugin_optimizers = "ON"
    optimized = tf_optimizer.OptimizeGraph(config, exported)
    assert [node.device for node in optimized.node if "stray" in node.name] == [task + CPU]


@pytest.mark.parametrize("taken", [False, True])
def test_only_the_taken_branch_runs(taken):
    left, right = tf.Variable(0.0), tf.Variable(0.0)

    @tf.function
    def choose(x, condition):
        y = x * 2
        z = tf.cond(condition, lambda: y + left.assign_add(1.0), lambda: y - right.assign_add(2.0))
        return z + y

    report = tfcl.explain(choose, tf.ones([3]), tf.constant(taken))
    assert report.result.numpy().tolist() == [5 if taken else 2] * 3
    assert (left.numpy(), right.numpy()) == ((1, 0) if taken else (0, 2))
    assert report.stats["cluster_calls"] == 3


@pytest.mark.parametrize("branch", [0, 1, 2])
def test_a_switch_runs_one_case(branch):
    def choose(x, index):
        return tf.switch_case(index, [lambda: x + 1, lambda: x * 3, lambda: -x]) * x

    assert clusters_of(compare_with_cpu(choose, normal(5), np.int32(branch)))


@pytest.mark.parametrize(("dtype", "syncs"), [(np.int32, 0), (np.int64, 4)])
def test_a_loop_counter_causes_no_synchronization(dtype, syncs):
    def loop(x, steps):
        scale = tf.tanh(x)  # Feeds the loop and what follows it: no cluster may span the loop.
        for i in tf.range(steps):
            x = x * scale + tf.cast(i, tf.float32) + x[i]
        return x + scale

    report = compare_with_cpu(loop, normal(70), dtype(20))
    assert report.stats["launches"] >= 20
    assert report.stats["cluster_calls"] <= 2 * 20 + 4  # The condition and the body.
    assert report.stats["copies_to_host"] <= syncs  # An int64 argument arrives on the device.


def test_nested_control_flow_and_its_gradient_match_the_cpu():
    def nested(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for i in tf.range(3):
                for _ in tf.range(i):
                    y = tf.sin(y) if tf.reduce_sum(y) > 0 else y * 0.5 + 1
        return y, tape.gradient(y, x)

    assert clusters_of(compare_with_cpu(nested, normal(6)))


@pytest.mark.clustered
def test_an_assertion_still_fires():
    @tf.function
    def checked(x):
        tf.debugging.assert_positive(x + 1, message="too low")
        return tf.sqrt(x + 1)

    assert checked(tf.constant([3.0])).numpy() == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="too low"):
        checked(tf.constant([-3.0]))


def test_large_int32_tensors_are_computed_on_the_device():
    report = compare_with_cpu(lambda x: x * x + 1, integers(-99, 99, 1000, dtype=np.int32))
    assert report.stats["launches"] == 1


def on_cpu(*arrays):
    with tf.device(CPU):
        return [tf.identity(tf.constant(array)) for array in arrays]


@pytest.mark.parametrize(("rows", "copies"), [(1, 1), (32, 1), (5000, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_a_cluster_uploads_small_host_inputs_in_one_copy(dtype, rows, copies):
    step = tf.function(lambda x, y, z: x * y + z)
    for offset in (False, True):
        x, y, z = (integers(-9, 9, *shape, dtype=dtype) for shape in [(rows, 8), (8,), (1,)])
        report = tfcl.explain(step, *on_cpu(x + offset, y, z))
        assert_same(report.result, (x + offset) * y + z)
        assert report.result.device.endswith("OCL:0")
        assert report.stats["launches"] == 1
        assert report.stats["copies_to_device"] == copies
    assert new_kernels(report.stats) == 0


def test_a_host_input_is_uploaded_once_for_all_its_consumers():
    def positives(x):
        return tf.ones([tf.reduce_sum(tf.cast(x > 0, tf.int32)), 1]) * x[:2] + tf.reduce_max(x)

    x = normal(4000)
    report = tfcl.explain(tf.function(positives), *on_cpu(x))
    assert_same(report.result, np.ones([(x > 0).sum(), 1], np.float32) * x[:2] + x.max())
    assert len(clusters_of(report)) == 2
    assert x.nbytes <= report.stats["bytes_to_device"] < 2 * x.nbytes


@pytest.mark.parametrize("size", [0, 3, 50000])
@pytest.mark.clustered(launches=False)
def test_a_host_input_may_pass_through_a_cluster_or_into_a_variable(size):
    v = tf.Variable(tf.zeros([size]))

    def keep(x):
        v.assign(x)
        return tf.reshape(x, [1, -1]), tf.raw_ops.GuaranteeConst(input=x), -x

    x = normal(size)
    (held,) = on_cpu(x)
    assert_same(tf.function(keep)(held), (x[None], x, -x))
    v.assign_add(v)
    assert_same([v.read_value(), held], [2 * x, x])


@pytest.mark.parametrize("nested", [False, True])
def test_jit_compile_forms_a_cluster(nested):
    v = tf.Variable([1.0, 2.0])
    inner = tf.function(lambda x: tf.reduce_sum(v * v * x), jit_compile=True)

    def gradient(x):
        with tf.GradientTape() as tape:
            y = inner(x)
        return tape.gradient(y, v)

    report = tfcl.explain(tf.function(gradient) if nested else gradient, tf.constant(3.0))
    assert report.result.numpy().tolist() == [6, 12]
    assert clusters_of(report)


def test_a_loop_donates_its_carry_but_not_buffers_that_others_hold():
    def accumulate(start):
        def step(i, total):
            return i + 1, total * 2 + 1

        return tf.while_loop(lambda i, _: i < 5, step, (0, start), parallel_iterations=1)[1]

    start, function = tf.ones([512, 512]), tf.function(accumulate)
    function(start)
    report, growth = peak_memory_growth(function, start)
    assert report.stats["launches"] == 5
    assert growth < 2 * 512 * 512 * 4
    assert (report.result.numpy() == 63).all()
    assert (start.numpy() == 1).all()


def test_a_session_can_feed_and_fetch_any_node():
    with tf.Graph().as_default(), tf.device(DEVICE):
        x = tf.compat.v1.placeholder(tf.float32, [3])
        v = tf.compat.v1.get_variable("v", initializer=[1.0, 1.0, 1.0], use_resource=True)
        middle = tf.square(x + v)
        y = tf.sqrt(middle * 4 + 0.0) - v
        with tf.compat.v1.Session() as session:
            session.run(v.initializer)
            report = tfcl.explain(session.run, y, {x: [1, 2, 3]})
            assert report.result.tolist() == [3, 5, 7]
            assert clusters_of(report)
            assert session.run(y, {middle: [1, 4, 9]}).tolist() == [1, 3, 5]
            session.run(v.assign_add([1.0, 1.0, 1.0]))
            assert np.array_equal(session.run([middle, y], {x: [0, 0, 0]}), [[4] * 3, [2] * 3])


@pytest.mark.parametrize("pruned", [True, False])
def test_a_session_runs_only_what_its_fetches_need(pruned):
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_model_pruning = not pruned
    with tf.Graph().as_default(), tf.device(DEVICE):
        unfed, x = (tf.compat.v1.placeholder(tf.float32, []) for _ in range(2))
        runs = tf.compat.v1.get_variable("runs", initializer=0.0, use_resource=True)
        fed = tf.sin(unfed * 2 + runs.assign_add(1.0))
        y = tf.abs(x * 3) + fed
        with tf.compat.v1.Session(config=config) as session:
            session.run(runs.initializer)
            report = tfcl.explain(session.run, y, {x: -1, fed: 5})
            assert (report.result, session.run(runs)) == (8, 0)
            assert clusters_of(report)


def test_a_sum_that_grappler_spreads_over_a_temporary_variable_is_put_together_again():
    with tf.Graph().as_default(), tf.device(DEVICE), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [70])
        with tf.name_scope("sum/"):
            variable = tf.raw_ops.TemporaryVariable(
                shape=[70], dtype=tf.float32, var_name="sum", name="tmp_var"
            )
            zeros = tf.raw_ops.Assign(
                ref=variable, value=tf.zeros([70]), name="tmp_var_initializer"
            )
            parts = [
                tf.raw_ops.AssignAdd(ref=zeros, value=term, name="tmp_var_accum")
                for term in (tf.sin(x), tf.cos(x), x)
            ]
        with tf.control_dependencies(parts):
            total = tf.raw_ops.DestroyTemporaryVariable(ref=zeros, var_name="sum", name="sum/")
        data = normal(70)
        report = tfcl.explain(session.run, tf.identity(tf.tanh(total)), {x: data})
    assert_same(report.result, np.tanh(np.sin(data) + np.cos(data) + data))
    assert report.stats["launches"] == 1
