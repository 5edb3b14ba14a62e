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

    with monkeypatch.context() as patch:
        patch.setattr(keras.optimizers, "Adam", Adam)
        patch.setattr(workloads, "RNG", np.random.default_rng(0))
        keras.utils.set_random_seed(0)
        step, inputs = workloads.WORKLOADS[name]()
    report = tfcl.explain(tf.function(step), *inputs)
    # After one step from zero, Adam's first moments are a multiple of the gradients.
    moments = [v for optimizer in optimizers for v in optimizer.variables if "momentum" in v.path]
    return report, [v.numpy() / (1 - BETA_1) for v in moments]


@pytest.mark.parametrize("name", ["resnet20_train", "resnet50_infer", "mlp_train", "matmul_1024"])
def test_workload_runs_on_the_device_and_agrees_with_the_cpu(name, monkeypatch):
    with tf.device(CPU):
        expected, expected_gradients = first_step(name, monkeypatch)
    report, gradients = first_step(name, monkeypatch)
    assert expected.stats["launches"] == 0
    assert report.fallbacks == []
    assert (report.stats["cluster_calls"], report.stats["op_calls"]) == (1, 0)
    assert report.stats["bytes_to_host"] == 0
    errors = [relative_error(report.result, expected.result)]
    assert errors[0] < 1e-3
    if (
        name == "resnet50_infer"
    ):  # Untrained, it gives nearly equal classes: compare how they differ.
        assert relative_error(report.result.numpy() - 1e-3, expected.result.numpy() - 1e-3) < 1e-3
    if name.endswith("_train"):
        errors += [
            relative_error(*pair) for pair in zip(gradients, expected_gradients, strict=True)
        ]
        assert max(errors[1:]) < 2e-2
    print(
        f"{name}: relative error {errors[0]:.1e}, worst gradient {max(errors[1:], default=0):.1e}"
    )
