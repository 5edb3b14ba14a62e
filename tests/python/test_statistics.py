"""The errors of histograms, and of the checks for infinities and NaNs."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, normal


@pytest.mark.parametrize("op", ["CheckNumerics", "CheckNumericsV2"])
def test_checks_name_what_they_found_as_the_cpu_does(op):
    def message(device, x):
        with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError) as error:
            getattr(tf.raw_ops, op)(tensor=x, message="here")
        return error.value.message.split("here")[1].split("values")[0]

    before = tfcl.stats()["launches"]
    for found in list(itertools.product([0, -np.inf], [0, np.inf], [0, np.nan]))[1:]:
        x = np.concatenate([normal(99), found], dtype=np.float32)
        assert message(DEVICE, x) == message(CPU, x)
    assert tfcl.stats()["launches"] > before


@pytest.mark.parametrize(
    ("last", "value_range", "bins", "message"),
    [
        (np.nan, [0.0, 1.0], 5, "must not contain NaN"),
        (0, [1.0, 1.0], 5, "value_range should satisfy"),
        (0, [0.0, 1.0, 2.0], 5, "should be a vector of 2 elements"),
        (0, [0.0, 1.0], 0, "nbins should be a positive number"),
    ],
)
def test_bad_histograms_are_the_cpus_errors(last, value_range, bins, message):
    values = np.append(normal(99), np.float32(last))
    for device in (CPU, DEVICE):
        with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tf.raw_ops.HistogramFixedWidth(
                values=values, value_range=value_range, nbins=bins
            ).numpy()
