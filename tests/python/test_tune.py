"""`tfcl tune`, with the gpu schedule on whatever device there is."""

import re

from support import run_python, sql, tfcl_command

PROGRAM = r"""
    import numpy as np, re, tensorflow as tf, tfcl
    x = np.arange(2500, dtype=np.float32).reshape(50, 50) % 7
    program = tfcl.compile(lambda x: x @ x, [tf.TensorSpec(x.shape)])
    assert (program(x).numpy() == x @ x).all() and tfcl.stats()["launches"]
    print(*re.findall(r"reqd_work_group_size\((\d+)", program.source))
"""

MATMUL_KEY = "BC7BEC3F12B047E01269EB8B979E01F8"  # The tuning key of ordinary matmuls, in format 1.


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

    # A 4x8 work-group; then 3x8, which is an invalid tile config, so the default is used.
    for winner, size in (0x01020802020804, 32), (0x01020802020803, 256):
        sql(cache_file, f"UPDATE tunings SET winner = {winner} WHERE hex(key) = '{MATMUL_KEY}'")
        assert group_size(cache_file) == size


def test_tune_reports_when_it_is_unneeded_or_cannot_store_results(cache_file):
    assert "needs no tuning" in tfcl_command(cache_file, "tune", TFCL_SCHEDULE="cpu").stdout
    uncached = tfcl_command(cache_file, "tune", TFCL_SCHEDULE="gpu", TFCL_CACHE_SIZE="0")
    assert uncached.returncode == 1
    assert "cannot be stored" in uncached.stderr
    assert "matches none" in tfcl_command(cache_file, "tune", TFCL_DEVICES="nonesuch").stderr
    assert tfcl_command(cache_file, "tune", "--minutes", "0").returncode == 2
