"""The benchmark's workloads: all on the device, and in agreement with the CPU."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
import workloads
from support import CPU, relative_error

BETA_1 = 0.9


def first_step(name, monkeypatch):
    """Returns the report of one step and, for training, the gradients that the step applied."""
    optimizers = []

    class Adam(keras.optimizers.Adam):
        def build(self, variables):
            super().build(variables)
            optimizers.append(self)

    def inference(model, x, original=workloads.inference):
        # With initial batch-norm statistics the activations vanish, and all classes tie.
        for layer in model.layers:
            layer.momentum = 0.0
        with tf.device(CPU):
            model(x, training=True)
        return original(model, x)

    with monkeypatch.context() as patch:
        patch.setattr(keras.optimizers, "Adam", Adam)
        patch.setattr(workloads, "inference", inference)
        patch.setattr(workloads, "RNG", np.random.default_rng(0))
        keras.utils.set_random_seed(0)
        step, inputs = workloads.WORKLOADS[name]()
    report = tfcl.explain(tf.function(step), *inputs)
    # After one step from zero, Adam's first moments are a multiple of the gradients.
    moments = [v for optimizer in optimizers for v in optimizer.variables if "momentum" in v.path]
    return report, [(v.path, v.numpy() / (1 - BETA_1)) for v in moments]


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workload_runs_on_the_device_and_agrees_with_the_cpu(name, monkeypatch):
    with tf.device(CPU):
        expected, expected_gradients = first_step(name, monkeypatch)
    report, gradients = first_step(name, monkeypatch)
    assert expected.stats["launches"] == 0
    assert report.fallbacks == []
    assert report.stats["bytes_to_host"] == 0
    assert (report.stats["cluster_calls"], report.stats["op_calls"]) == (1, 0)
    assert report.stats["bytes_on_device"] < 4096  # No variable or cache is copied.
    errors = [relative_error(report.result, expected.result)]
    assert errors[0] < 1e-3
    # The key bias does not affect attention weights, so its gradient is only rounding error.
    errors += [
        relative_error(ours, theirs)
        for (path, ours), (_, theirs) in zip(gradients, expected_gradients, strict=True)
        if "key_bias" not in path
    ]
    assert max(errors) < 2e-2
    assert len(errors) > 1 or not name.endswith("_train")
    print(
        f"{name}: relative error {errors[0]:.1e}, worst gradient {max(errors[1:], default=0):.1e}"
    )
