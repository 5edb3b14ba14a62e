"""The plugin without Python, and loaded more than once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
import tfcl
from support import run_python

EXAMPLE = Path(__file__).parents[2] / "examples" / "serve_c"
PLUGIN = Path(tfcl.__file__).parents[1] / "tensorflow-plugins" / "libtfcl.so"


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    folder = f"-DTENSORFLOW={Path(tf.__file__).parent}"
    subprocess.run(["cmake", "-S", EXAMPLE, "-B", build, folder], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build / "serve"


def test_a_c_program_serves_a_block_kernel_without_trust(serve, tmp_path):
    @tfcl.block(configs=[{"N": 8}, {"N": 32}])
    def squashed_dense(x, w, *, N):
        y = x[tfcl.grid((x.size(0), N))] @ w[:]
        return y / (1 + abs(y))

    model = tf.Module()
    model.weights = tf.Variable(tf.fill([16, 4], 1 / 16))
    model.serve = tf.function(
        lambda x: squashed_dense(x, model.weights), [tf.TensorSpec([None, 16], name="x")]
    )
    tf.saved_model.save(model, tmp_path, model.serve)
    settings = {**os.environ, "TFCL_GRAPH_KERNELS": "0", "TFCL_DEBUG": "2"}
    proc = subprocess.run([serve, PLUGIN, tmp_path], env=settings, capture_output=True, text=True)
    assert proc.stdout == "1602 of 1602 answers were right\n", proc.stderr[-2000:]
    assert "ms  squashed_dense float32" in proc.stderr


def test_a_c_program_serves_a_custom_op_from_a_read_only_cache(serve, cache_file, tmp_path):
    model = tmp_path / "model"
    subprocess.run([sys.executable, EXAMPLE / "export.py", model], check=True)
    settings = {**os.environ, "TFCL_CACHE_DIR": str(cache_file.parent), "TFCL_DEBUG": "1"}
    settings["TFCL_GRAPH_KERNELS"] = "1"
    for first in True, False:
        proc = subprocess.run([serve, PLUGIN, model], env=settings, capture_output=True, text=True)
        assert proc.stdout == "1602 of 1602 answers were right\n", proc.stderr
        assert proc.returncode == 0
        assert "compiled cluster_" in proc.stderr
        assert ("building the kernel" in proc.stderr) == first
        cache_file.chmod(0o400)
        cache_file.parent.chmod(0o500)
    cache_file.parent.chmod(0o700)


@pytest.mark.full
def test_loading_the_plugin_again_through_a_symlink_is_harmless(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "tensorflow-plugins").symlink_to(PLUGIN.parent)
    program = """
        import tensorflow as tf, tfcl
        y = tf.function(lambda x: tf.reduce_sum(x @ x + 1))(tf.ones([9, 9]))
        assert tfcl.stats()["cluster_calls"]
        print(y.numpy(), y.device[-5:], *(d.device_type for d in tf.config.list_physical_devices()))
    """
    settings = {"PYTHONPATH": str(tmp_path / "site-packages")}
    assert run_python(program, **settings) == ("810.0 OCL:0 CPU OCL\n", [])
