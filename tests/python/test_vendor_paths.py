"""Which shuffles and matrix units a card's kernels get, and the check that each must pass first."""

import re
import subprocess
from pathlib import Path

import pytest
from support import run_python, sql, tfcl_run

ROOT = Path(__file__).parents[2]

SOFTMAX = """
    import numpy as np, tensorflow as tf, tfcl
    x = np.random.default_rng(0).normal(size=(9, 100)).astype(np.float32)
    program = tfcl.compile(tf.nn.softmax, [tf.TensorSpec(x.shape)])
    np.testing.assert_allclose(program(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)
    assert tfcl.stats()["launches"] and "shuffle" not in program.source
"""

SHUFFLE = "#define __builtin_amdgcn_ds_bpermute(lane, x)"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("", "error"),
        (f"{SHUFFLE} (x)\n", "an element is"),
        (f'{SHUFFLE} _Pragma("clang __debug crash") (x)\n', "the driver crashes on it"),
    ],
    ids=["unknown", "wrong", "fatal"],
)
def test_a_faulty_instruction_costs_only_its_path_and_is_checked_once(
    drivers, cache_file, source, reason
):
    settings = drivers("rocm") | {"TFCL_CACHE_DIR": str(cache_file.parent), "TFCL_DEBUG": "1"}
    _, lines = run_python(SOFTMAX, SHIM_SOURCE=source, **settings)
    (verdict,) = (line for line in lines if "shuffles" in line)
    assert verdict.startswith("tfcl: not using the shuffles of gfx1100")
    assert reason in verdict or not source

    assert len(sql(cache_file, "SELECT * FROM verdicts WHERE fault != ''")) == 1
    sql(cache_file, "UPDATE verdicts SET fault = 'it was stored' WHERE fault != ''")
    _, lines = run_python(SOFTMAX, SHIM_SOURCE=source, **settings)
    assert "tfcl: not using the shuffles of gfx1100: it was stored" in lines


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    source = ROOT / "tools" / "paper" / "driver.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libOpenCL.so.1"], check=True)
    return {"LD_LIBRARY_PATH": str(folder), "TFCL_CACHE_SIZE": "0", "TFCL_DEBUG": "3"}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    """A dot in each of three types, and a row sum."""
    path = tmp_path_factory.mktemp("module") / "dots.mlir"
    types = [f"tensor<256x256x{dtype}>" for dtype in ("f16", "bf16", "f32")]
    dots = "".join(
        f"%d{i} = stablehlo.dot %x{i}, %x{i} : ({t}, {t}) -> {t}\n" for i, t in enumerate(types)
    )
    arguments, results = ", ".join(f"%x{i}: {t}" for i, t in enumerate(types)), ", ".join(types)
    path.write_text(f"""func.func @main({arguments}) -> ({results}, tensor<256xf32>) {{
        {dots}
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %sum = stablehlo.reduce(%x2 init: %zero) applies stablehlo.add across dimensions = [1]
            : ({types[2]}, tensor<f32>) -> tensor<256xf32>
        return %d0, %d1, %d2, %sum : {results}, tensor<256xf32> }}""")
    return path


@pytest.mark.parametrize(
    ("card", "settings", "expected"),
    [
        ("gfx1100", {}, "shuffle_amd wmma_gfx11_bf16 wmma_gfx11_f16"),
        ("gfx1201", {"TFCL_TF32": "1"}, "shuffle_amd wmma_gfx12_bf16 wmma_gfx12_f16"),
        ("gfx90a", {}, "mfma_bf16 mfma_f16 mfma_f32 shuffle_amd"),
        ("dg2", {}, "dpas8_bf16 dpas8_f16 shuffle_intel"),
        ("tgllp", {}, "shuffle_intel"),
        ("sm_75", {}, "mma_k8_f16 shuffle_ptx"),
        ("sm_80", {}, "mma_bf16 mma_f16 shuffle_ptx"),
        ("sm_80", {"TFCL_TF32": "1"}, "mma_bf16 mma_f16 mma_tf32 shuffle_ptx"),
        ("sm_80", {"TFCL_PORTABLE": "1"}, ""),
    ],
)
def test_each_card_gets_its_own_instructions(paper, module, card, settings, expected):
    done = tfcl_run(module, PAPER_CARD=card, **paper, **settings)
    assert done.returncode == 0, done.stderr
    assert "runs no kernels" in done.stderr
    used = re.findall(r"#define TFCL_((?:shuffle|w?mma|mfma|dpas)\w+)", done.stderr)
    assert sorted(set(used)) == expected.split()
