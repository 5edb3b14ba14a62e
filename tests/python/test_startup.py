"""Settings and start-up, each in a process of its own."""

import pytest
import tfcl
from support import run_python

SMALL_PROGRAM = """
    import tensorflow as tf
    import tfcl

    @tf.function(jit_compile=True)
    def f(x):
        return tf.reduce_sum(x @ x)

    y = f(tf.ones([9, 9]))
    devices = [d.device_type for d in tf.config.list_physical_devices()]
    uses_xla = bool(f._jit_compile)
    print(y.numpy(), y.device.split("device:")[1], *devices, uses_xla, len(tfcl.devices()))
"""
ON_CPU = "729.0 CPU:0 CPU True 0\n"


def test_tfcl_disable_gives_stock_tensorflow():
    assert run_python(SMALL_PROGRAM, TFCL_DISABLE="1", TFCL_DEBUG="3") == (ON_CPU, [])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"OCL_ICD_VENDORS": "EMPTY"}, "no OpenCL driver is installed"),
        (
            {"POCL_DEVICES": "none", "OCL_ICD_VENDORS": "pocl.icd"},
            "no OpenCL driver offers a device",
        ),
        (
            {"TFCL_DEVICES": "abacus"},
            '"abacus" in TFCL_DEVICES matches none of the OpenCL devices (0: ',
        ),
    ],
)
def test_no_device_causes_one_warning(settings, reason, tmp_path):
    settings = {name: value.replace("EMPTY", str(tmp_path)) for name, value in settings.items()}
    output, (line,) = run_python(SMALL_PROGRAM, **settings)
    assert output == ON_CPU
    assert reason in line


def test_an_uncached_build_works_silently_without_importing_tfcl(tmp_path):
    program = """
        import tensorflow as tf
        v = tf.Variable(tf.ones([300, 300]))
        step = tf.function(lambda: v.assign(v @ v / 300), jit_compile=True)
        print(step()[0, 0].numpy(), v.device.split("device:")[1])
        for _ in range(200):  # Leaves work in flight at exit.
            step()
    """
    assert run_python(program, POCL_CACHE_DIR=str(tmp_path)) == ("1.0 OCL:0\n", [])


@pytest.mark.full
def test_onednn_fusions_do_not_change_results():
    program = """
        import keras, numpy as np, tensorflow as tf
        def predict():
            keras.utils.set_random_seed(0)
            model = keras.Sequential([
                keras.layers.Conv2D(4, 3, activation="swish"), keras.layers.BatchNormalization(),
                keras.layers.Dense(8, "gelu"), keras.layers.LayerNormalization(),
                keras.layers.Dense(8, "mish"),
            ])
            return model.predict(np.linspace(0, 1, 100).reshape(2, 5, 5, 2), verbose=0)
        with tf.device("CPU"):
            expected = predict()
        print(np.allclose(predict(), expected, atol=1e-4))
    """
    assert run_python(program, TF_ENABLE_ONEDNN_OPTS="1") == ("True\n", [])


def test_the_hook_imports_nothing():
    output, _ = run_python(
        "import sys; print(sorted(m for m in sys.modules if 'tf' in m[:3] or 'tensorflow' in m))"
    )
    assert output == "['_tfcl_hook']\n"


@pytest.mark.full
def test_debug_shows_compiles_timings_and_source_for_the_chosen_schedule():
    output, lines = run_python(
        SMALL_PROGRAM,
        TFCL_DEBUG="3",
        TFCL_SCHEDULE=" GPU ",
        TFCL_DEVICES=tfcl.devices()[0][:6].upper(),
        TFCL_MEMORY_LIMIT="lots",
        TFCL_DEVICE="0",
    )
    assert output.startswith("729.0 OCL:0")
    for expected in (
        "ignoring TFCL_MEMORY_LIMIT=lots: expected a size",
        "ignoring TFCL_DEVICE: the settings are TFCL_DISABLE TFCL_DEVICES ",
        "with the gpu schedule",
        "compiled cluster_",
        " ms  MatMul",
        "the graph:",
        "the kernel for MatMul",
    ):
        assert any(expected in line for line in lines), expected


@pytest.mark.full
def test_devices_are_chosen_by_index_and_copy_to_each_other():
    program = """
        import tensorflow as tf
        import tfcl
        with tf.device("OCL:1"):
            x = tf.range(100.0) * 2
        with tf.device("OCL:0"):
            y = tf.reduce_sum(x)
        print(len(tfcl.devices()), x.device[-5:], y.device[-5:], y.numpy())
    """
    output, _ = run_python(
        program,
        OCL_ICD_VENDORS="pocl.icd",
        POCL_DEVICES="pthread pthread pthread",
        TFCL_DEVICES="2, 0",
    )
    assert output == "2 OCL:1 OCL:0 9900.0\n"


def test_memory_beyond_one_allocation_can_be_used():
    program = """
        import tensorflow as tf, tfcl

        @tf.function
        def spread(x):
            parts = [tf.cumsum(x + i) for i in range(4)]
            return tf.reduce_max(tf.add_n([part[::-1] for part in parts]))

        y = spread(tf.zeros([2, 6 << 20]))
        assert tfcl.stats()["cluster_calls"]
        print(y.numpy(), tf.config.experimental.get_memory_info("OCL:0")["peak"] > 256 << 20)
    """
    # PoCL then allocates at most 256 MiB at once.
    limits = {"POCL_MEMORY_LIMIT": "1", "TFCL_MEMORY_LIMIT": "1G"}
    assert run_python(program, OCL_ICD_VENDORS="pocl.icd", **limits)[0] == "12.0 True\n"


def test_out_of_memory_is_a_recoverable_error():
    program = """
        import tensorflow as tf
        try:
            tf.ones([100 << 20])
        except tf.errors.ResourceExhaustedError as error:
            print("104857600" in error.message, tf.reduce_sum(tf.ones([1000])).numpy())
    """
    assert run_python(program, TFCL_MEMORY_LIMIT="256M")[0] == "True 1000.0\n"


def test_loading_the_drivers_leaves_the_programs_signal_handlers_alone():
    program = """
        import os, signal
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        import tensorflow as tf
        tf.exp(tf.ones(99)).numpy()
        os.kill(os.getpid(), signal.SIGUSR1)
    """
    assert run_python(program) == ("handled\n", [])
