"""`tfcl tune`, with the gpu schedule on whatever device there is."""

import re
import textwrap

from support import run_python, sql, tfcl_command

PROGRAM = r"""
    import numpy as np, re, tensorflow as tf, tfcl
    x = np.arange(2500, dtype=np.float32).reshape(50, 50) % 7
    program = tfcl.compile(lambda x: x @ x, [tf.TensorSpec(x.shape)])
    assert (program(x).numpy() == x @ x).all() and tfcl.stats()["launches"]
    print(*re.findall(r"reqd_work_group_size\((\d+)", program.source))
"""

MATMUL_KEY = "BC7BEC3F12B047E01269EB8B979E01F8"  # The key of ordinary matmuls, in format 1.


def group_size(cache_file):
    output, warnings = run_python(
        PROGRAM, TFCL_CACHE_DIR=str(cache_file.parent), TFCL_SCHEDULE="gpu"
    )
    assert not warnings
    return int(output)


def test_the_best_configs_are_stored_and_later_processes_use_them(cache_file):
    tuned = tfcl_command(cache_file, "tune", "--minutes", "0.001", TFCL_SCHEDULE="gpu")
    assert (tuned.returncode, tuned.stderr) == (0, "")
    assert len(re.findall(r"try 1: ", tuned.stdout)) == 7
    assert len(re.findall(r" ms, was ", tuned.stdout)) == 7
    assert "tunings:  7\n" in tfcl_command(cache_file, "cache", "info").stdout

    # A later release may add parameters. 3x8 is an invalid work-group, so the default is used.
    for params, size in ("group_m=4 later=7 group_n=16", 64), ("group_m=3 group_n=8", 256):
        sql(cache_file, f"UPDATE tile_configs SET params = '{params}' WHERE name = 'dot'")
        assert group_size(cache_file) == size

    # Format 1 has a 4x8 work-group here.
    row = f"device, driver, x'{MATMUL_KEY}', {0x01020802020804}"
    sql(cache_file, f"INSERT INTO tunings SELECT {row} FROM tile_configs LIMIT 1")
    sql(cache_file, "DROP TABLE tile_configs")
    assert group_size(cache_file) == 32


def test_a_scripts_own_shapes_are_tuned(cache_file, tmp_path):
    script = tmp_path / "my model.py"
    script.write_text(
        f"import sys; assert sys.argv[1:] == ['--epochs']\n{textwrap.dedent(PROGRAM)}"
    )
    arguments = "tune", "--minutes", "0.02", str(script), "--epochs"
    tuned = tfcl_command(cache_file, *arguments, TFCL_SCHEDULE="gpu")
    assert tuned.returncode == 0, tuned.stderr
    assert sql(cache_file, "SELECT name FROM tile_configs") == [("product-nn 1x50x50x50",)]
    sql(cache_file, "UPDATE tile_configs SET params = 'group_m=2 group_n=8'")
    assert group_size(cache_file) == 16
    assert "is not a file" in tfcl_command(cache_file, "tune", "missing.py").stderr


def test_tune_reports_when_it_is_unneeded_or_cannot_store_results(cache_file):
    assert "needs no tuning" in tfcl_command(cache_file, "tune", TFCL_SCHEDULE="cpu").stdout
    uncached = tfcl_command(cache_file, "tune", TFCL_SCHEDULE="gpu", TFCL_CACHE_SIZE="0")
    assert uncached.returncode == 1
    assert "cannot be stored" in uncached.stderr
    assert "matches none" in tfcl_command(cache_file, "tune", TFCL_DEVICES="nonesuch").stderr
    assert tfcl_command(cache_file, "tune", "--minutes", "0").returncode == 2
