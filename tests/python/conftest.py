import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# The run's workers and child processes share one disk cache, which is not the user's.
if "TFCL_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="tfcl-tests-")
    os.environ["TFCL_CACHE_DIR"] = _cache.name

# The reference is TensorFlow's own CPU kernels. On some CPUs it would default to oneDNN's, which
# differ on empty tensors, NaN and bad input.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

# The tests run on a CPU device, and must reach every formula that a graphics card would.
os.environ["TFCL_HOST_KERNELS"] = "0"

import tensorflow as tf
import tfcl
from tensorflow.python.eager import context

assert tf.config.list_physical_devices("OCL"), "these tests need tfcl and an OpenCL device"

POCL = "libpocl.so.2"


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="also run what takes too long for `make test`"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def _reseed(node):
    """Makes test data independent of which other tests run, and of their order."""
    from tfcl._sweep import data  # This first draws the sweep's cases, from their own fixed seed.

    data.reseed(node.nodeid)


def pytest_collectstart(collector):
    _reseed(collector)  # For the data that a test file draws when it is imported.


def pytest_runtest_setup(item):
    _reseed(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Enforces `clustered`. If the graph pass fails, ops run one by one with the same results."""
    before = tfcl.stats()
    yield
    after = tfcl.stats()
    no_build_failed = tfcl._plugin.library().tfcl_python_allow_background_builds(True)
    assert no_build_failed, "the host computed an op whose kernel did not build"
    if mark := item.get_closest_marker("clustered"):
        assert after["cluster_calls"] > before["cluster_calls"], "the test ran no cluster"
        assert after["launches"] > before["launches"] or mark.kwargs.get("launches") is False


@pytest.fixture(params=["eager", pytest.param("cluster", marks=pytest.mark.clustered)])
def wrap(request):
    """Runs a test twice: with functions left eager, and wrapped in tf.function."""
    return tf.function if request.param == "cluster" else lambda fn: fn


@pytest.fixture
def hard_placement():
    """Turns soft placement off, so an op under the device's scope runs there or fails."""
    tf.config.set_soft_device_placement(False)
    yield
    tf.config.set_soft_device_placement(True)


@pytest.fixture
def implements():
    """Undoes the test's calls of tfcl.implement for built-in ops."""
    yield
    tfcl._plugin.library().tfcl_python_forget_implementations()
    context.context().clear_kernel_cache()


@pytest.fixture
def cache_file(tmp_path):
    """The path of a disk cache that is private to the test."""
    return tmp_path / "cache" / "tfcl-programs.sqlite"


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    """The environment variables that make tests/shim/shim.c the only OpenCL driver."""
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    source = Path(__file__).parents[1] / "shim" / "shim.c"
    flags = "-shared", "-fPIC", "-Wl,-Bsymbolic", "-D_GNU_SOURCE", f'-DREAL_DRIVER="{POCL}"'
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return {"OCL_ICD_VENDORS": str(library)}


@pytest.fixture(scope="session")
def drivers(shim, tmp_path_factory):
    """Returns a function from driver names ("pocl", or a shim profile) to environment variables."""
    copies = Path(shim["OCL_ICD_VENDORS"]).parent

    def install(*names):
        folder = tmp_path_factory.mktemp("vendors")
        for name in names:
            library = POCL if name == "pocl" else copies / f"{name}.so"
            if name != "pocl":
                shutil.copy(shim["OCL_ICD_VENDORS"], library)
            (folder / f"{name}.icd").write_text(str(library))
        return {"OCL_ICD_VENDORS": str(folder)}

    return install
