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

# The reference is TensorFlow's own CPU kernels. On some processors it would take oneDNN's, which
# differ on empty tensors, NaN and bad input.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import tensorflow as tf

assert tf.config.list_physical_devices("OCL"), "these tests need tfcl and an OpenCL device"

POCL = "libpocl.so.2"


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


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    """The settings that make tests/shim/shim.c the only driver."""
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    source = Path(__file__).parents[1] / "shim" / "shim.c"
    flags = "-shared", "-fPIC", "-Wl,-Bsymbolic", "-D_GNU_SOURCE", f'-DREAL_DRIVER="{POCL}"'
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return {"OCL_ICD_VENDORS": str(library)}


@pytest.fixture(scope="session")
def drivers(shim, tmp_path_factory):
    """Gives the settings for a system with these drivers: "pocl", or a copy of the shim."""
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
