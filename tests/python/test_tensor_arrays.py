"""TensorFlow 1's TensorArray: on the device, with the CPU's results and errors, and no leaks."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, normal, slow
from tensorflow.python.ops.parallel_for import gradients as pfor_gradients

v1, raw = tf.compat.v1, tf.raw_ops
STEPS, WIDTH = 12, 80


@pytest.fixture(autouse=True)
def control_flow_v1():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def session_of(build, values, device):
    """Returns a function that runs `build`'s results, with its arguments fed."""
    with tf.Graph().as_default(), tf.device(device):
        inputs = [v1.placeholder(x.dtype, [None] * min(x.ndim, 1) + [*x.shape[1:]]) for x in values]
        outputs = build(*inputs)
        session = v1.Session(config=v1.ConfigProto(allow_soft_placement=True))
    return lambda **options: session.run(outputs, dict(zip(inputs, values, strict=True)), **options)


def compare(build, *values, on_device=True):
    """Checks results against the CPU's, and where the arrays are. Returns the run's counters."""
    trace = v1.RunMetadata()
    options = v1.RunOptions(output_partition_graphs=True)
    report = tfcl.explain(session_of(build, values, None), options=options, run_metadata=trace)
    assert_same(report.result, session_of(build, values, CPU)())
    nodes = [node for graph in trace.partition_graphs for node in graph.node]
    devices = {node.device for node in nodes if node.op.startswith(("TensorArray", "Stack"))}
    assert devices
    assert all(name.endswith(DEVICE if on_device else CPU) for name in devices)
    return report.stats


def memory_in_use():
    return tf.config.experimental.get_memory_info("OCL:0")["current"]


def array(size, dtype=tf.float32, **options):
    return tf.TensorArray(dtype, size, **options)


def with_gradient(fn):
    def build(x):
        y = fn(x)
        return y, tf.gradients(y * y, x)[0]

    return build


def growing(x):
    rows = array(0, dynamic_size=True, element_shape=x.shape[1:])

    def body(i, rows):
        return i + 1, rows.write(i, tf.sin(x)[0] * tf.cast(i, x.dtype))

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], body, [0, rows])[1].stack()


LOOPS = {
    "map_fn": lambda x: tf.map_fn(tf.tanh, x, parallel_iterations=10),
    "scan": lambda x: tf.scan(lambda a, row: tf.tanh(a + row), x, tf.zeros([WIDTH])),
    "foldr": lambda x: tf.foldr(lambda a, row: tf.tanh(a + row), x, tf.zeros([WIDTH])),
    "nested": lambda x: tf.map_fn(lambda y: tf.map_fn(tf.tanh, tf.reshape(y, [5, -1])), x),
    "growing": growing,
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_and_its_gradient_copy_only_their_input_and_results(name):
    x = normal(STEPS, WIDTH)
    stats = compare(with_gradient(LOOPS[name]), x)
    assert stats["copies_to_host"] == 2
    assert stats["launches"] >= STEPS
    assert stats["bytes_to_device"] < 1.5 * x.nbytes


def test_dynamic_rnn_trains_without_copying_a_step():
    tf_keras = pytest.importorskip("tf_keras")
    w, x = normal(2 * WIDTH, WIDTH) / 9, normal(4, STEPS, WIDTH)

    class Cell(tf_keras.layers.AbstractRNNCell):
        state_size = output_size = WIDTH

        def __call__(self, inputs, state):
            return (tf.tanh(tf.concat([inputs, state], 1) @ self.w),) * 2

    def build(x, w):
        cell = Cell()
        cell.w = tf.ensure_shape(w, [2 * WIDTH, WIDTH])
        y, _ = v1.nn.dynamic_rnn(cell, x, initial_state=tf.zeros([4, WIDTH]))
        return tf.gradients(y * y, [x, w])

    assert compare(build, x, w)["copies_to_host"] == 2


def test_an_unstacked_tensor_is_copied_once():
    stats = compare(lambda x: array(STEPS).unstack(x).read(5), normal(STEPS, WIDTH))
    assert stats["copies_on_device"] == 1


@pytest.mark.parametrize("width", [0, 3, 64])
@pytest.mark.parametrize(
    "dtype",
    ["float32", "int32", "bool", *slow("float16", "float64", "int64", "uint8", "complex128")],
)
def test_elements_of_any_type_and_alignment_move_and_add(dtype, width):
    def build(x):
        rows = array(7, dtype, clear_after_read=False).scatter([4, 0, 2, 5], x)
        parts = array(3, dtype, infer_shape=False).split(x, [1, 0, 3])
        results = [rows.read(2), rows.read(3), rows.gather([5, 1, 5, 0]), parts.concat()]
        if dtype == "bool":
            return results
        sums = rows.grad("g").scatter([0, 2, 0, 6], x).write(2, x[3])
        return *results, sums.stack(), parts.size(), rows.flow

    compare(build, abs(9 * normal(4, width)).astype(dtype))


def test_strings_stay_on_the_cpu():
    compare(lambda x: tf.map_fn(tf.strings.upper, x), np.array([b"a", b"bc"]), on_device=False)


def test_elements_may_have_many_axes():
    compare(lambda x: array(2).unstack(x).gather([1, 0]), normal(2, *[1] * 11, 3))


def test_gradients_add_up_over_reads_and_are_zero_for_unread_elements():
    def reads(x):
        rows = array(4, clear_after_read=False).unstack(x)
        parts = array(2, infer_shape=False).split(x, [3, 1])
        return rows.read(1) * rows.read(1) + rows.gather([1, 2, 2]) + parts.read(1)

    compare(with_gradient(reads), normal(4, 5))


def test_each_call_of_gradients_has_arrays_of_its_own():
    def build(x):
        y = array(3).unstack(x).read(1)
        return tf.gradients(y * y, x), tf.gradients(3 * y, x)

    compare(build, normal(3, 5))


def test_a_jacobian_prepends_an_axis_to_gradient_arrays():
    def build(x):
        jacobian = pfor_gradients.jacobian(tf.sin(array(3).unstack(x).gather([2, 0])), x)
        assert any(op.type == "TensorArrayGradWithShape" for op in x.graph.get_operations())
        return jacobian

    compare(build, normal(3, 5))


def test_an_empty_array_stacks_to_its_element_shape():
    def build(x):
        rows = array(0, element_shape=[2, 5]).unstack(x)
        return rows.stack(), rows.concat()

    compare(build, normal(0, 2, 5))


def test_unstacked_rows_outlive_an_assignment_to_their_variable():
    def build(x):
        variable = raw.VariableV2(shape=[2, 64], dtype=x.dtype)
        rows = array(2).unstack(raw.Assign(ref=variable, value=x + 1))
        with tf.control_dependencies([rows.flow]):
            update = raw.AssignAdd(ref=variable, value=x)
        with tf.control_dependencies([update]):
            return rows.read(1)

    compare(build, normal(2, 64))


def after(op, fn):
    with tf.control_dependencies([op]):
        return fn()


def unknown(x):
    return v1.placeholder_with_default(x, None)


def closed(x):
    rows = array(3).unstack(x)
    return after(after(rows.flow, rows.close), lambda: rows.read(0))


def written_after_read(x):
    rows = array(3, element_shape=[5])
    return rows.write(0, rows.read(0) + x[0]).flow


def read_as_double(x):
    rows = array(3).unstack(x)
    return raw.TensorArrayReadV3(handle=rows.handle, index=0, flow_in=rows.flow, dtype=tf.float64)


def ragged(x):
    return array(2, infer_shape=False).write(0, x).write(1, x[:, 1:])


ERRORS = {
    "Size should be >= 0": lambda x: array(-1).write(0, x).flow,
    "index must be scalar": lambda x: array(3).write(unknown([0]), x).flow,
    "write to index 3": lambda x: array(3).write(3, x).flow,
    "write to index -1": lambda x: array(3, dynamic_size=True).write(-1, x).flow,
    "read from index 3": lambda x: array(3).unstack(x).read(3),
    "already been written": lambda x: array(3).write(1, x).write(1, x).flow,
    "already been read": written_after_read,
    "already been closed": closed,
    "twice": lambda x: array(3).unstack(x).gather([1, 1]),
    "value shape is": lambda x: array(3).write(0, x).write(1, unknown(x[0])).flow,
    "Could not read from": lambda x: array(3, infer_shape=False).write(0, x).read(1),
    "requested dtype double": read_as_double,
    "Max scatter index": lambda x: array(2).unstack(x).flow,
    "len.indices.": lambda x: array(3).scatter(unknown([0]), x).flow,
    "inconsistent shapes": lambda x: ragged(x).stack(),
    "has inconsistent": lambda x: ragged(x).concat(),
    "scalar shape": lambda x: array(3, infer_shape=False).unstack(x[:, 0]).concat(),
    "sum of lengths": lambda x: array(2).split(x, [1, 1]).flow,
    "size of lengths": lambda x: array(2).split(x, [1, 1, 1]).flow,
    "size zero": lambda x: array(0).unstack(unknown(x[:0])).stack(),
    "Could not aggregate": lambda x: ragged(x).grad("g").write(1, x).flow,
}


@pytest.mark.parametrize("phrase", ERRORS)
def test_misuse_fails_as_on_the_cpu_and_leaks_nothing(phrase):
    values = [normal(3, 5)]
    with pytest.raises(tf.errors.OpError, match=phrase) as expected:
        session_of(ERRORS[phrase], values, CPU)()
    run, used = session_of(ERRORS[phrase], values, DEVICE), []
    for _ in range(5):
        calls = tfcl.stats()["op_calls"]
        with pytest.raises(expected.type, match=phrase):
            run()
        assert tfcl.stats()["op_calls"] > calls
        used.append(memory_in_use())
    assert min(used[2:]) <= used[0]  # A failed step may free its tensors after it has returned.


@pytest.mark.parametrize(
    "build",
    [
        lambda x: array(2, infer_shape=False).split(x, unknown([4, -1])).flow,
        lambda x: array(0, dynamic_size=True).write(2**31 - 1, x).flow,
        lambda x: array(1, element_shape=[2**31, 2**31]).read(0),
        lambda x: array(3).unstack(x).grad("g").grad("h").flow,
    ],
)
def test_impossible_requests_are_errors(build):
    with pytest.raises(tf.errors.InvalidArgumentError):
        session_of(build, [normal(3, 5)], DEVICE)()


@pytest.mark.parametrize("name", ["scan", "nested"])
def test_a_step_frees_its_arrays(name):
    run = session_of(with_gradient(LOOPS[name]), [normal(STEPS, WIDTH)], DEVICE)
    used = [(run(), memory_in_use())[1] for _ in range(6)]
    assert used[-1] <= used[0]


def test_a_failed_assertion_reaches_the_reader_through_an_array():
    def build(x, indices):
        return array(2).unstack(tf.gather(x, indices)).stack()

    with pytest.raises(tf.errors.InvalidArgumentError, match="index 7 is not in"):
        session_of(build, [normal(3, 128), np.array([0, 7])], DEVICE)()


def test_an_array_lives_as_long_as_its_handle_and_passes_into_functions():
    @tf.function(input_signature=[tf.TensorSpec(None, tf.resource), tf.TensorSpec([])])
    def read(handle, flow):
        return raw.TensorArrayReadV3(handle=handle, index=1, flow_in=flow, dtype=tf.float32) + 1

    x = normal(2, 1 << 16)
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32, clear_after_read=False)
    flow = raw.TensorArrayScatterV3(handle=handle, indices=[0, 1], value=x, flow_in=flow)
    assert handle.device.endswith(DEVICE)
    assert_same(read(handle, flow), x[1] + 1)
    held = memory_in_use()
    del handle
    assert memory_in_use() <= held - x.nbytes


def test_the_handle_of_another_resource_is_rejected():
    with pytest.raises(tf.errors.InvalidArgumentError, match="another kind of resource"):
        raw.TensorArraySizeV3(handle=tf.Variable(1.0).handle, flow_in=0.0)


def test_arrays_work_without_the_graph_pass():
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    values = normal(3, WIDTH)
    with tf.Graph().as_default(), tf.device(DEVICE), v1.Session(config=config) as session:
        x = v1.placeholder(tf.float32, values.shape)
        assert_same(session.run(tf.map_fn(tf.tanh, x), {x: values}), np.tanh(values))


def closed_stack(x, of_handles, pops=False):
    rows = array(3).unstack(x)
    element = rows.handle if of_handles else x
    stack = raw.StackV2(max_size=-1, elem_type=element.dtype)
    last = raw.StackPushV2(handle=stack, elem=element)
    for handle in stack, tf.identity(stack):
        with tf.control_dependencies([last]):
            last = raw.StackCloseV2(handle=handle)
    with tf.control_dependencies([last]):
        last = raw.StackPopV2(handle=stack, elem_type=element.dtype) if pops else tf.no_op()
    with tf.control_dependencies([last]):
        return rows.read(1)


@pytest.mark.parametrize("of_handles", [True, False])
def test_closing_a_stack_ends_it_but_not_its_arrays(of_handles):
    x = normal(3, WIDTH)
    compare(lambda x: closed_stack(x, of_handles), x)
    for device in CPU, DEVICE:
        with pytest.raises(tf.errors.InvalidArgumentError, match="already been closed"):
            session_of(lambda x: closed_stack(x, of_handles, pops=True), [x], device)()
