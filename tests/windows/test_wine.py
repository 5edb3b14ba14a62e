"""The Windows wheel, as its users meet it. These run on Linux, and start programs under Wine."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
WINE = ROOT / "tools" / "windows" / "wine.sh"
HOME = ROOT / "build" / "windows" / "wine" / "drive_c" / "users" / "Zoë Ōta"
PYTHON = Path(os.environ.get("WINDOWS_PYTHON", ROOT / "build" / "windows" / "python"))
NO_LOADER = {"WINEDLLOVERRIDES": "opencl="}
NO_DRIVER = {"OCL_ICD_VENDORS": "/nonexistent"}  # Wine's loader asks the host's.


def run(*command, status=0, **settings):
    child = subprocess.run(
        command,
        env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONIOENCODING": "utf-8"} | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert child.returncode == status, child.stdout
    return child.stdout


def windows(*arguments, **settings):
    return run(WINE, "python", *arguments, **settings)


def linux(*arguments, **settings):
    return run(sys.executable, *arguments, **settings)


def on_drive_z(path):
    return "Z:" + str(path).replace("/", "\\")


def tfcl_lines(output):
    return re.findall(r"^tfcl: .*", output, re.MULTILINE)


@pytest.fixture
def folder(tmp_path):
    """Its name has letters that no single code page has."""
    (tmp_path / "Zoë 語").mkdir()
    return tmp_path / "Zoë 語"


@pytest.fixture(autouse=True)
def _default_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TFCL_")]:
        monkeypatch.delenv(name)


@pytest.mark.short
def test_the_doctor_passes_and_the_cache_is_in_the_users_folder():
    shutil.rmtree(HOME / "AppData" / "Local" / "tfcl", ignore_errors=True)
    report = windows("-m", "tfcl", "doctor")
    assert "tfcl works." in report
    assert "a training step differs from the CPU's by" in report
    assert "Zoë Ōta\\AppData\\Local\\tfcl\\tfcl-programs.sqlite" in report
    assert (HOME / "AppData" / "Local" / "tfcl" / "tfcl-programs.sqlite").stat().st_size


DEMO = f"""if True:
    import runpy, tfcl
    result = runpy.run_path({str(ROOT / "examples" / "digits.py")!r})["train"]()
    print("=", result["device"], result["accuracy"], tfcl.stats()["compiles"])
"""


def test_the_demo_trains_as_on_linux_and_then_compiles_nothing(folder):
    def train(system, cache):
        output = system("-c", DEMO, TFCL_CACHE_DIR=cache)
        assert not tfcl_lines(output)
        assert "GPU support is not available" not in output
        device, accuracy, compiles = re.search(r"^= (\S+) (\S+) (\d+)", output, re.M).groups()
        assert device == "OCL:0"
        return float(accuracy), int(compiles)

    expected, _ = train(linux, str(folder / "linux"))
    accuracy, compiles = train(windows, on_drive_z(folder))
    assert accuracy == pytest.approx(expected, abs=0.006)  # Two of the 389 images.
    assert compiles > 0
    assert train(windows, on_drive_z(folder)) == (accuracy, 0)


@pytest.mark.parametrize("settings", [NO_LOADER, NO_DRIVER], ids=["no loader", "no driver"])
def test_without_opencl_tensorflow_works_and_one_line_says_why(settings):
    program = "import tensorflow as tf; print((tf.ones([99]) + 1).device)"
    output = windows("-c", program, TFCL_CACHE_SIZE="0", **settings)
    assert "CPU:0" in output
    [line] = tfcl_lines(output)
    assert "install the graphics driver" in line
    assert "nvidia.com/drivers" in windows("-m", "tfcl", "doctor", status=1, **settings)


@pytest.mark.parametrize(
    "interrupt", ["poller.interrupt_main()", "kernel32.GenerateConsoleCtrlEvent(0, 0)"]
)
def test_a_notebooks_button_and_ctrl_c_cancel_a_build(tmp_path, interrupt):
    program = f"""if True:
        import _thread, ctypes, sys, threading, time, types
        kernel32 = ctypes.windll.kernel32
        kernel32.FreeConsole(), kernel32.AllocConsole(), kernel32.SetConsoleCtrlHandler(None, False)
        poller = types.SimpleNamespace(interrupt_main=_thread.interrupt_main)
        sys.modules["ipykernel.parentpoller"] = poller
        import numpy as np, tensorflow as tf, tfcl

        def interrupt_the_build():
            while not tfcl.stats()["kernels_built"]:
                time.sleep(0.05)
            {interrupt}

        xs = [tf.constant(np.ones((700 + i, 20), "f")) for i in range(200)]
        products = tf.function(lambda xs: [tf.matmul(x, x, transpose_b=True) for x in xs])
        threading.Thread(target=interrupt_the_build).start()
        try:
            products(xs)
        except KeyboardInterrupt:
            print("=", tfcl.stats()["kernels_built"] < 100, products(xs[:2])[0].numpy()[0, 0])
    """
    output = windows("-c", program, TFCL_CACHE_SIZE="0", POCL_CACHE_DIR=str(tmp_path))
    assert "= True 20.0" in output


def test_kernel_libraries_are_dlls_on_a_path_with_semicolons(folder):
    package = PYTHON / "Lib" / "site-packages" / "tfcl" / "cmake"
    # Unlike tfcl, these use msvcrt.dll.
    compiler = "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-win32"
    example = ROOT / "examples" / "custom_div"
    run("cmake", "-S", example, "-B", folder, f"-Dtfcl_DIR={package.absolute()}", *compiler)
    run("cmake", "--build", folder)
    (folder / "text.dll").write_text("no library")
    program = f"""if True:
        import tensorflow as tf, tfcl
        custom_div = tfcl.load_library({on_drive_z(folder / "custom_div.dll")!r}).custom_div
        for dtype in tf.float32, tf.bfloat16:
            x, y = tf.constant([[3, 6], [9, 12]], dtype), tf.constant([1, 2.5], dtype)
            report = tfcl.explain(custom_div, x, y, epsilon=0.5)
            assert report.result.numpy().tolist() == [[2, 2], [6, 4]] and report.stats["launches"]
            print("= built-in" if "RealDiv" in str(report) else "= own")
        tfcl.testing.check(custom_div, tf.random.normal([8, 1]), tf.random.uniform([16], 1, 2))
    """
    path = ";".join(on_drive_z(folder / f"{name}.dll") for name in ("text", "own_kernel"))
    output = windows("-c", program, TFCL_KERNEL_PATH=path)
    assert re.findall(r"^= (.*)", output, re.MULTILINE) == ["own", "built-in"]
    [warning] = tfcl_lines(output)
    assert "Zoë 語\\text.dll" in warning


SAVE = """if True:
    import sys, tensorflow as tf, tfcl
    # The fallback differs, which shows that the kernel ran.
    twice = tfcl.elementwise("twice", "T x", "T y", "y = 2 * x;", fallback=tf.negative)
    model = tf.Module()
    model.w = tf.Variable(tf.range(100.0))
    model.run = tf.function(lambda x: twice(x * model.w), [tf.TensorSpec([100])])
    tf.saved_model.save(model, sys.argv[1])
"""
LOAD = """if True:
    import sys, tensorflow as tf, tfcl
    tfcl.trust(sys.argv[1])
    model = tf.saved_model.load(sys.argv[1])
    print("=", model.run(tf.ones([100])).numpy().sum())
"""


@pytest.mark.parametrize(("first", "second"), [(linux, windows), (windows, linux)])
def test_a_saved_model_opens_on_the_other_system(tmp_path, first, second):
    first("-c", SAVE, tmp_path / "my model")
    output = second("-c", LOAD, tmp_path / "my model")
    assert "= 9900.0" in output
    assert "site-packages\\tfcl" not in output  # As in a warning about a deprecated name.


@pytest.mark.parametrize(("first", "second"), [(linux, windows), (windows, linux)])
def test_a_tuning_is_used_on_the_other_system(folder, first, second):
    settings = {"TFCL_CACHE_DIR": str(folder), "TFCL_SCHEDULE": "gpu"}
    first("-m", "tfcl", "tune", "--minutes", "0.001", **settings)
    # No default has this work-group.
    cache = sqlite3.connect(folder / "tfcl-programs.sqlite", isolation_level=None)
    cache.execute("UPDATE tile_configs SET params = 'group_m=2 group_n=16' WHERE name = 'dot'")
    cache.close()
    program = """if True:
        import tensorflow as tf, tfcl
        print(tfcl.compile(lambda x: x @ x, [tf.TensorSpec([50, 50])]).source)
    """
    assert "reqd_work_group_size(32" in second("-c", program, **settings)


@pytest.mark.short
def test_tfcl_run_reads_and_writes_files_at_long_paths(folder):
    deep = folder / ("d" * 200) / ("e" * 100)
    deep.mkdir(parents=True)
    module = """
        func.func @main(%x: tensor<300xi32>) -> tensor<300xi32> {
          %y = stablehlo.add %x, %x : tensor<300xi32>
          return %y : tensor<300xi32>
        }
    """
    (deep / "m.mlir").write_text(textwrap.dedent(module), encoding="utf-8-sig", newline="\r\n")
    x = np.arange(300, dtype=np.int32)  # It has the bytes of a newline and of Ctrl-Z.
    np.save(deep / "x.npy", x)
    files = [on_drive_z(deep / name) for name in ("m.mlir", "x.npy", "out")]
    script = "C:\\users\\Zoë Ōta\\python\\Scripts\\tfcl-run.exe"
    assert "agree with" in run(WINE, script, *files[:2], "--output", files[2], "--check")
    assert (np.load(deep / "out" / "0.npy") == 2 * x).all()
    assert "Zoë 語\\none" in run(WINE, script, on_drive_z(folder / "none"), status=1)


@pytest.mark.full
@pytest.mark.parametrize(
    ("release", "works"), [("2.19.1", True), ("2.20.0", False), ("2.21.0", False)]
)
def test_other_releases_work_or_are_left_alone(tmp_path, release, works):
    python = str(tmp_path / f"python-{release}")
    target = (
        "install-windows",
        f"WINDOWS_PYTHON={python}",
        f"WINDOWS_TENSORFLOW=tensorflow=={release}",
    )
    run("make", "-C", ROOT, "-o", "wheel-windows", *target)
    report = windows("-m", "tfcl", "doctor", status=int(not works), WINDOWS_PYTHON=python)
    assert ("tfcl works." if works else "install TensorFlow 2.22 or later, or 2.19") in report
    program = """if True:
        import keras, numpy as np
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse", jit_compile=False)
        model.fit(np.ones([64, 99]), np.ones([64, 1]), verbose=0)
        print(model.weights[0].value.device)
    """
    output = windows("-c", program, WINDOWS_PYTHON=python)
    assert ("OCL:0" if works else "CPU:0") in output
    assert ["2.22" in line for line in tfcl_lines(output)] == ([] if works else [True])
    shutil.rmtree(python)
