"""`tfcl tune`, with the gpu schedule on whatever device there is."""

import re

from support import command, run_python, sql

PROGRAM = r"""
    import numpy as np, re, tensorflow as tf, tfcl
    x = np.arange(2500, dtype=np.float32).reshape(50, 50) % 7
    program = tfcl.compile(lambda x: x @ x, [tf.TensorSpec(x.shape)])
    assert (program(x).numpy() == x @ x).all() and tfcl.stats()["launches"]
    print(*re.findall(r"reqd_work_group_size\((\d+)", program.source))
"""

USUAL_PRODUCTS = "BC7BEC3F12B047E01269EB8B979E01F8"  # Format 1's key for them.


def group_size(file):
    output, warnings = run_python(PROGRAM, TFCL_CACHE_DIR=str(file.parent), TFCL_SCHEDULE="gpu")
    assert not warnings
    return int(output)


def test_winners_are_stored_and_later_processes_use_them(file):
    tuned = command(file, "tune", "--minutes", "0.001", TFCL_SCHEDULE="gpu")
    assert (tuned.returncode, tuned.stderr) == (0, "")
    assert len(re.findall(r"try 1: ", tuned.stdout)) == 7
    assert len(re.findall(r" ms, was ", tuned.stdout)) == 7
    assert "tunings:  7\n" in command(file, "cache", "info").stdout

    # A group of 4x8; then one of 3x8, which is no tiling and gives way to the default.
    for winner, size in (0x01020802020804, 32), (0x01020802020803, 256):
        sql(file, f"UPDATE tunings SET winner = {winner} WHERE hex(key) = '{USUAL_PRODUCTS}'")
        assert group_size(file) == size


def test_tuning_that_would_be_useless_or_lost_says_so(file):
    assert "needs no tuning" in command(file, "tune", TFCL_SCHEDULE="cpu").stdout
    lost = command(file, "tune", TFCL_SCHEDULE="gpu", TFCL_CACHE_SIZE="0")
    assert lost.returncode == 1
    assert "cannot be stored" in lost.stderr
    assert "matches none" in command(file, "tune", TFCL_DEVICES="nonesuch").stderr
    assert command(file, "tune", "--minutes", "0").returncode == 2
