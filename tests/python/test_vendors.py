"""The vendors' real drivers, which `make test-vendors` fetches and names in DRIVERS."""

import os
from pathlib import Path

import pytest
from support import run_python

ROOTS = [Path(folder) for folder in os.environ.get("DRIVERS", "").split()]
WITH_DRIVERS = Path(__file__).parents[2] / "tools" / "with-drivers.sh"
DEBIAN_12 = [root for root in ROOTS if root.name == "bookworm"]

TRAINING = """
    import keras, numpy as np, tensorflow as tf, tfcl
    x = np.random.default_rng(0).random((64, 9), "f")

    def fit():
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model.fit(x, x[:, 0], 16, 2, verbose=0).history["loss"]

    with tf.device("CPU"):
        expected = fit()
    print(np.allclose(fit(), expected, 1e-4), tfcl.stats()["launches"] > 0, len(tfcl.devices()))
"""
TRAINED = "True True 1\n"


def for_each_release(roots):
    return pytest.mark.parametrize("root", roots, ids=lambda root: root.name)


@for_each_release(ROOTS)
def test_tensorflow_trains_with_all_of_a_releases_drivers_listed(root):
    assert run_python(TRAINING, [WITH_DRIVERS, root]) == (TRAINED, [])


@for_each_release(DEBIAN_12)
@pytest.mark.parametrize("compiler", ["libamd_comgr.so.2", "libigdfcl.so.1 libigc.so.1"])
def test_a_compiler_that_a_driver_loads_is_isolated_too(root, compiler, shim, tmp_path):
    # Debian 12's comgr and its PoCL share an LLVM, and abort in one process with no TensorFlow.
    newer = root.with_name("sid") if "comgr" in compiler else root
    settings = {"SHIM_OPEN": compiler, "LD_LIBRARY_PATH": str(root / "usr/lib/x86_64-linux-gnu")}
    settings["TFCL_CACHE_DIR"] = str(tmp_path)
    assert run_python(TRAINING, [WITH_DRIVERS, newer], **shim, **settings) == (TRAINED, [])


@for_each_release(DEBIAN_12)
def test_a_rusticl_that_truncates_long_loops_is_rejected(root):
    program = "import tfcl; print(tfcl.devices())"
    output, (line,) = run_python(program, [WITH_DRIVERS, root], TFCL_DEVICES="rusticl")
    assert output == "[]\n"
    assert "it computes wrongly (in a loop of 70,000 iterations" in line


@for_each_release([root for root in ROOTS if root.name == "sid"])
def test_exact_quotients_and_square_roots_stay_exact_on_rusticl(root):
    program = """
        import numpy as np, tensorflow as tf, tfcl
        n = np.arange(1, 2001, dtype="f")
        x, y = n[:, None] * n, tf.constant(n)
        results = x // y, tf.truncatediv(x, y), tf.floor(tf.sqrt(y * y))[:, None]
        print(tfcl.devices()[0][:8], *(np.all(r == n[:, None]) for r in results))
        print(np.mean((y / 7).numpy() == n / 7) > 0.999, tfcl.stats()["launches"] > 0)
    """
    output, _ = run_python(program, [WITH_DRIVERS, root], TFCL_DEVICES="rusticl")
    assert output == "llvmpipe True True True\nTrue True\n"
