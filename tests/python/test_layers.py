"""tools/check_layers.py, which `make lint` runs, finds each kind of fault."""

import json
import subprocess

import check_layers
import pytest


def faults_in(tmp_path, files):
    """Compiles the files as a source tree, and checks it."""
    source, commands = tmp_path / "src", []
    for name, text in files.items():
        path = (tmp_path / "python" if name.endswith(".py") else source) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    for number, path in enumerate(source.rglob("*.c")):
        command = ["cc", "-Isrc", "-o", f"{number}.o", "-c", str(path)]
        subprocess.run(command, cwd=tmp_path, check=True)
        commands.append({"file": str(path), "command": " ".join(command)})
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))
    return check_layers.check(tmp_path, tmp_path)


F, G = "void f(void) {}", "void g(void) {}"
F_CALLS_G = "void g(void); void f(void) { g(); }"
G_CALLS_F = "void f(void); void g(void) { f(); }"


def test_uses_that_follow_the_order_pass(tmp_path):
    files = {"base/f.c": F, "base/f.h": "", "compiler/cpu/g.c": f'#include "base/f.h"\n{G_CALLS_F}'}
    assert faults_in(tmp_path, files) == []


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"base/f.h": '#include "ir/g.h"', "ir/g.h": ""}, "base/f.h may not include ir/g.h"),
        ({"base/f.c": F_CALLS_G, "ir/g.c": G}, "base/f.c may not use g of ir/g.c"),
        ({"compiler/gpu/f.c": F_CALLS_G, "compiler/cpu/g.c": G}, "may not use g of compiler/cpu"),
        ({"stablehlo/lower/f.c": F_CALLS_G, "ops/g.c": G}, "may not use g of ops/g.c"),
        ({"ir/f.c": F_CALLS_G, "ir/g.c": G_CALLS_F}, "form a cycle"),
        ({"ir/f.h": '#include "ir/g.h"', "ir/g.h": '#include "ir/f.h"'}, "form a cycle"),
        ({"ir/f.h": "#include <CL/cl.h>"}, "may not include CL/cl.h"),
        ({"ir/new/f.h": ""}, "not in the list of layers"),
        ({"tfcl/_plugin/f.py": "from tfcl._op import g", "tfcl/_op/g.py": ""}, "may not import"),
        ({"tfcl/f.py": "import tfcl.g", "tfcl/g.py": "from tfcl.f import x"}, "form a cycle"),
    ],
)
def test_a_fault_is_named(tmp_path, files, fault):
    (found,) = faults_in(tmp_path, files)
    assert fault in found
