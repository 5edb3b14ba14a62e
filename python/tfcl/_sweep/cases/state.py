"""Variables, optimizers and random numbers."""

from typing import Any

import numpy as np
from tensorflow.python.framework import op_def_registry

from tfcl._sweep.cases.arrays import ND_INDICES, STRIDED_SLICES
from tfcl._sweep.cases.common import IMAGE, Var, case, int32, scalar
from tfcl._sweep.data import integers, normal, positive


def positional(ops: str, *inputs: Any, **attributes: Any) -> None:
    """Adds a case with positional inputs, for ops that differ only in the names of their inputs."""
    for op in ops.split():
        names = [argument.name for argument in op_def_registry.get(op).input_arg]
        case(op, **dict(zip(names, inputs, strict=True)), **attributes)


TABLE, ROWS = Var(normal(9, 8)), integers(0, 9, 2, 6)
case("ReadVariableOp", resource=TABLE)
case("VariableShape", input=TABLE)
positional(
    "AssignVariableOp AssignAddVariableOp AssignSubVariableOp Assign AssignAdd AssignSub",
    TABLE,
    normal(9, 8),
)
case("Assign", ref=TABLE, value=normal(70), validate_shape=False)
case("ResourceGather", resource=TABLE, indices=ROWS)
case("ResourceGather", resource=TABLE, indices=integers(0, 8, 9, 2, dtype=np.int32), batch_dims=1)
case("ResourceGatherNd", resource=Var(IMAGE), indices=ND_INDICES)
for name in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
    for indices, updates in ((ROWS, 1 + positive(2, 6, 8)), (int32(3, 3), scalar(2))):
        positional(f"ResourceScatter{name} Scatter{name}", TABLE, indices, updates)
    if name not in ("Mul", "Div"):
        positional(
            f"ResourceScatterNd{name} ScatterNd{name}", Var(IMAGE), ND_INDICES, normal(2, 2, 6, 4)
        )
for slice_args, shape in STRIDED_SLICES:
    case(
        "ResourceStridedSliceAssign StridedSliceAssign",
        ref=Var(IMAGE),
        value=normal(*shape),
        **slice_args,
    )

# Optimizer inputs, by name. Any other input is a slot variable that must be positive.
SCALARS = {
    "lr": 0.1,
    "alpha": 0.1,
    "momentum": 0.9,
    "rho": 0.75,
    "epsilon": 0.01,
    "l1": 0.3,
    "l2": 0.2,
}
SCALARS |= {"beta": 0.9, "beta1": 0.9, "beta2": 0.95, "beta1_power": 0.8, "beta2_power": 0.9}
SCALARS |= {"lr_power": -0.4, "l2_shrinkage": 0.1, "sign_decay": 0.8, "logbase": 0.7}
INPUTS = {name: scalar(value) for name, value in SCALARS.items()}
INPUTS |= {"var": TABLE, "mg": Var(normal(9, 8) / 8), "global_step": scalar(3, np.int64)}


def optimizer(name: str, **attributes: Any) -> None:
    for prefix in ("ResourceApply", "Apply", "ResourceSparseApply", "SparseApply"):
        op_def = op_def_registry.get(prefix + name)
        if op_def:
            g = normal(5 if "Sparse" in prefix else 9, 8)
            by_name = INPUTS | {"grad": g, "delta": g, "indices": np.array([7, 2, 7, 0, 7])}
            inputs = [
                by_name.get(x.name) if x.name in by_name else Var(1 + positive(9, 8))
                for x in op_def.input_arg
            ]
            positional(prefix + name, *inputs, **attributes)


for name in (
    "GradientDescent",
    "AdamWithAmsgrad",
    "AdaMax",
    "Adadelta",
    "AdagradDA",
    "RMSProp",
    "CenteredRMSProp",
    "AddSign",
    "PowerSign",
    "ProximalGradientDescent",
    "ProximalAdagrad",
):
    optimizer(name)
for flag in (False, True):
    for name in ("Momentum", "KerasMomentum", "Adam"):
        optimizer(name, use_nesterov=flag)
    for name in ("Adagrad", "AdagradV2"):
        optimizer(name, update_slots=flag)
    for name in ("Ftrl", "FtrlV2"):
        optimizer(name, multiply_linear_by_lr=flag)

# Random numbers.
GENERATOR, SEED = Var(np.array([-5, 1, 7])), np.array([2**40, -1])
KEY = {"key": np.array([2**63 + 5], np.uint64), "counter": np.array([7, 9], np.uint64), "alg": 1}
BOUNDS = {"minval": scalar(3, int), "maxval": scalar(1000, int)}
for seed in (SEED, int32(-3, 12345)):
    case("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", seed=seed)
case("StatelessRandomGetAlg")
case("RngReadAndSkip", resource=GENERATOR, alg=1, delta=scalar(3, np.uint64))
case("RngSkip", resource=GENERATOR, algorithm=1, delta=scalar(3, np.int64))
for shape in (int32(3, 25), int32(), int32(0, 2)):
    case("RandomUniform RandomStandardNormal TruncatedNormal", shape=shape, seed=5, seed2=-7)
    case("RandomUniformInt", shape=shape, seed=5, seed2=-7, **BOUNDS)
    case(
        "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal "
        "StatelessRandomUniformFullInt",
        shape=shape,
        seed=SEED,
    )
    case("StatelessRandomUniformInt", shape=shape, seed=SEED, **BOUNDS)
    case(
        "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2 "
        "StatelessRandomUniformFullIntV2",
        shape=shape,
        **KEY,
    )
    case("StatelessRandomUniformIntV2", shape=shape, **KEY, **BOUNDS)
    stateful = {"resource": GENERATOR, "algorithm": 1, "shape": shape}
    case(
        "StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniformFullInt",
        **stateful,
    )
    case("StatefulUniformInt", **stateful, **BOUNDS)
ALPHA = np.array([[0.1, 0.5, 1], [1.001, 2.5, 90]], np.float32)
for shape in (int32(300, 2, 3), int32(0, 2, 3)):
    case("StatelessRandomGammaV2", shape=shape, seed=SEED, alpha=ALPHA)
    case("StatelessRandomGammaV3", shape=shape, alpha=ALPHA, **KEY)
