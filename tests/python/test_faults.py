"""Fault injection in drivers, devices with little memory, and forks."""

import json
import re
from pathlib import Path

import pytest
from support import run_python, tfcl_run

# A failure may make a device unusable, so each case gets its own device, with nothing cached.
FAILING_STEPS = """
    import ctypes, json, os, numpy as np, tensorflow as tf
    shim = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"])
    shim.shim_stop_failing.restype = ctypes.c_bool
    x, start = np.linspace(-1, 1, 2 * 81, dtype="f").reshape(2, 9, 9)

    def train(device, results):
        with tf.device(device):
            w = tf.Variable(-tf.negative(start))  # The next upload has to queue behind this.
            def step(x):
                with tf.GradientTape() as tape:
                    y = tf.tanh(x @ w)
                w.assign_sub(tape.gradient(y, w))
                return y
            results += [tf.function(step, autograph=False)(tf.constant(x)), w]
            for tensor in results:
                tensor.numpy()

    expected = []
    train("CPU", expected)
    train("OCL:0", [])
    functions, call = {functions}, {call}
    for device in range(1, {devices}):
        results, raised = [], False
        shim.shim_fail(functions[0], ctypes.c_long(call), {late})
        try:
            train(f"OCL:{{device}}", results)
        except tf.errors.OpError:
            raised = True
        failed = shim.shim_stop_failing()
        for tensor, reference in zip(results, expected):  # Even a retry must give no wrong value.
            try:
                np.testing.assert_allclose(tensor.numpy(), reference.numpy(), atol=1e-5)
            except tf.errors.OpError:
                assert raised
        print(json.dumps([functions[0].decode(), call, failed, raised]))
        functions, call = (functions, call + 1) if failed else (functions[1:], 1)
        if not functions:
            break
"""
SHIM_SOURCE = Path(__file__).parents[1] / "shim" / "shim.c"
FAILING_FUNCTIONS = re.findall(
    r'(?:FORWARD\(|AWAIT\(|CREATE\(\w+, |fails\(")(cl[A-Z]\w+)', SHIM_SOURCE.read_text()
)


def fail_each_call(functions, late, **settings):
    """Fails each call of each function in turn. Returns the function's name for each, and whether
    that raised an exception. Calls are counted per function, as background builds reorder them."""
    cases, call, devices = [], 1, 48
    functions = [name.encode() for name in functions]
    while functions:
        program = FAILING_STEPS.format(devices=devices, functions=functions, call=call, late=late)
        output, _ = run_python(program, SHIM_DEVICES=str(devices), **settings)
        for name, last, failed, raised in map(json.loads, output.splitlines()):
            functions, call = (functions, last + 1) if failed else (functions[1:], 1)
            cases += [(name, raised)] * failed
    return cases


@pytest.mark.parametrize("limits", ["0", "1"], ids=["cpu", "gpu"])
def test_any_call_may_fail_during_a_training_step(limits, shim):
    cases = fail_each_call(FAILING_FUNCTIONS, False, SHIM_LIMITS=limits, **shim)
    assert {("clEnqueueNDRangeKernel", True), ("clWaitForEvents", True)} <= set(cases)
    # These may be retried, and then raise nothing.
    retried = {"clCreateContext", "clCreateBuffer", "clBuildProgram", "clEnqueueWriteBuffer"}
    assert retried <= {name for name, _ in cases}


def test_a_small_allocation_on_a_lost_device_is_an_error(shim):
    program = """
        import ctypes, os, tensorflow as tf
        shim = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"])
        with tf.device("CPU"):
            tf.constant(0.0) + 1
        shim.shim_exhaust(False, True)
        for _ in range(2):
            try:
                tf.constant([1.0, 2.0]) + 1
            except tf.errors.InternalError as error:
                print("is lost to this process" in error.message)
    """
    assert run_python(program, SHIM_LIMITS="1", **shim)[0] == "True\n" * 2


def test_a_deferred_driver_error_is_always_raised(shim):
    cases = fail_each_call(["clEnqueueNDRangeKernel"], True, **shim)
    assert cases
    assert all(raised for _, raised in cases)


def test_a_build_that_fails_once_is_retried(shim, cache_file):
    module = Path(__file__).parents[1] / "stablehlo" / "control.mlir"
    settings = shim | {"TFCL_CACHE_DIR": str(cache_file.parent)}
    tfcl_run(module.with_name("views.mlir"), **settings)  # Caches the conformance result.
    proc = tfcl_run(module, "--check", SHIM_RACE="1", **settings)
    assert proc.returncode == 0, proc.stderr


@pytest.mark.full
def test_any_call_may_fail_during_start_up(shim):
    module = Path(__file__).parents[1] / "stablehlo" / "control.mlir"
    outcomes = set()
    for call in range(1, 80):
        proc = tfcl_run(module, "--check", SHIM_FAIL=str(call), **shim)
        assert "should be" not in proc.stderr
        outcomes.add(proc.returncode)
    assert (outcomes, proc.returncode) == ({0, 1}, 0)


def test_a_small_gpu_without_float64_trains_and_reports_out_of_memory(shim):
    program = """
        import keras, numpy as np, tensorflow as tf, tfcl
        x = np.random.default_rng(0).random((32, 12, 12, 3), "f")

        def fit(x=x):
            keras.utils.set_random_seed(0)
            layers = keras.layers.Conv2D(8, 3), keras.layers.Flatten(), keras.layers.Dense(3)
            model = keras.Sequential(layers)
            model.compile("sgd", "mse")
            return model.fit(x, x[:, 0, 0], 16, verbose=0).history["loss"]

        with tf.device("CPU"):
            expected = fit()
        print(np.allclose(fit(), expected, 1e-4), tfcl.stats()["launches"] > 0)
        print(tf.exp(tf.zeros(99, tf.float64)).device[-5:])
        held = [tf.ones([7 << 20]) for _ in range(2)]  # Together, more than one allocation.
        try:
            fit(np.ones((24000, 12, 12, 3), "f"))
        except tf.errors.OpError as error:
            print(type(error).__name__, "41472000" in error.message and "33554432" in error.message)
        print(tf.reduce_sum(held[0][:99] + held[1][:99]).numpy())
    """
    output, _ = run_python(program, SHIM_LIMITS="1", **shim)
    assert output.split() == ["True", "True", "CPU:0", "ResourceExhaustedError", "True", "198.0"]


def test_a_float64_module_is_rejected_on_a_device_without_float64(shim, tmp_path):
    module = tmp_path / "doubles.mlir"
    module.write_text("""
        func.func @main(%x: tensor<99xf32>) -> tensor<99xf32> {
          %0 = stablehlo.convert %x : (tensor<99xf32>) -> tensor<99xf64>
          %1 = stablehlo.sine %0 : tensor<99xf64>
          %2 = stablehlo.convert %1 : (tensor<99xf64>) -> tensor<99xf32>
          return %2 : tensor<99xf32>
        }
    """)
    proc = tfcl_run(module, "--check", SHIM_LIMITS="1", **shim)
    assert (proc.returncode, "cannot compute in float64" in proc.stderr) == (1, True)
    assert tfcl_run(module, "--check", **shim).returncode == 0


def test_forked_children_run_ops_whether_or_not_the_parent_used_the_device():
    program = """
        import multiprocessing, tensorflow as tf

        def fresh(_):
            y = tf.reduce_sum(tf.exp(tf.zeros(99)))
            return float(y), y.device[-5:]

        def inherited(_):
            try:
                with tf.device("OCL:0"):
                    return float(tf.reduce_sum(x + x))
            except tf.errors.OpError as error:
                return "after a fork" in error.message

        def in_child(work):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply_async(work, [0]).get(100)

        print(*in_child(fresh))
        x = tf.exp(tf.zeros(99))
        print(*in_child(fresh), in_child(inherited), inherited(0))
    """
    assert run_python(program)[0] == "99.0 OCL:0\n99.0 CPU:0 True 198.0\n"
