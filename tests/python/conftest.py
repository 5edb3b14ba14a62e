import os
import tempfile

import pytest

# The run's workers and child processes share one disk cache, which is not the user's.
if "TFCL_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="tfcl-tests-")
    os.environ["TFCL_CACHE_DIR"] = _cache.name

# The reference is TensorFlow's own CPU kernels. On some processors it would take oneDNN's, which
# differ on empty tensors, NaN and bad input.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import tensorflow as tf

assert tf.config.list_physical_devices("OCL"), "these tests need tfcl and an OpenCL device"


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="also run what takes too long for `make test`"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture
def strict():
    """With soft placement off, an op under the device's scope runs there or fails."""
    tf.config.set_soft_device_placement(False)
    yield
    tf.config.set_soft_device_placement(True)


@pytest.fixture
def file(tmp_path):
    """A disk cache of the test's own."""
    return tmp_path / "cache" / "tfcl-programs.sqlite"
