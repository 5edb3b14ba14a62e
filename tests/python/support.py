"""What the tests share: seeded data, comparisons with the CPU, and fresh processes."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from tfcl._sweep.data import assert_same, booleans, integers, normal, positive  # noqa: F401

DEVICE = "/device:OCL:0"
CPU = "/device:CPU:0"
TWO_DEVICES = {"OCL_ICD_VENDORS": "pocl.icd", "POCL_DEVICES": "pthread pthread"}


def slow(*values):
    """Marks parameters that run only with --full."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def not_in_wine(lacking):
    return pytest.mark.skipif(sys.platform == "win32", reason=f"Wine lacks {lacking}")


def relative_error(actual, expected):
    """The relative L2 error of a list of tensors, taken as one vector."""
    ours, theirs = (
        np.concatenate([np.ravel(x).astype(np.float64) for x in tf.nest.flatten(tensors)])
        for tensors in (actual, expected)
    )
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def clusters_of(report):
    return [cluster for cluster in report.clusters if cluster.name.startswith("cluster_")]


def labels_of(report):
    return [kernel.label for cluster in report.clusters for kernel in cluster.kernels]


def new_kernels(stats):
    """Counts kernels built or loaded. Unlike `compiles`, it ignores what is in the disk cache."""
    return stats["kernels_built"] + stats["kernels_loaded"]


def peak_memory_growth(fn, *args):
    """Returns the report of `fn(*args)`, and how far the device's memory use rose during it."""
    tf.config.experimental.reset_memory_stats("OCL:0")
    before = tf.config.experimental.get_memory_info("OCL:0")["current"]
    report = tfcl.explain(fn, *args)
    return report, tf.config.experimental.get_memory_info("OCL:0")["peak"] - before


def value_and_grad(fn, *args):
    """Returns `fn(*args)`, and the list of its gradients."""
    with tf.GradientTape() as tape:
        tape.watch(args)
        y = fn(*args)
    return y, tape.gradient(y, list(args))


def compare_with_cpu(fn, *args, **options):
    """Checks `fn` as a tf.function with clusters against its eager CPU run. Returns the report."""
    with tf.device(CPU):
        expected = fn(*map(tf.constant, args))
    report = tfcl.explain(tf.function(fn, **options), *map(tf.constant, args))
    assert_same(report.result, expected)
    assert any(cluster.kernels for cluster in clusters_of(report))
    return report


def run_on_both(build, run):
    """Returns `run(build())` with default placement and on the CPU, from the same seed."""
    with tf.device(CPU):
        keras.utils.set_random_seed(1)
        expected = run(build())
    keras.utils.set_random_seed(1)
    return run(build()), expected


def _run(command, settings, timeout=300):
    env = os.environ | settings
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)


def run_python(program, wrapper=(), **settings):
    """Runs a program in a new process. Returns its output, and the lines that tfcl printed."""
    child = _run([*wrapper, sys.executable, "-c", textwrap.dedent(program)], settings)
    assert child.returncode == 0, child.stderr
    return child.stdout, [line for line in child.stderr.splitlines() if line.startswith("tfcl:")]


def sql(cache_file, statement):
    with contextlib.closing(sqlite3.connect(cache_file, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def tfcl_command(cache_file, *args, **settings):
    """Runs the `tfcl` command with `cache_file` as its disk cache."""
    settings = {"TFCL_CACHE_DIR": str(cache_file.parent), **settings}
    return _run([sys.executable, "-m", "tfcl", *args], settings, timeout=None)


def tfcl_run(*args, **settings):
    return _run([Path(sys.executable).with_name("tfcl-run"), *args], settings)
