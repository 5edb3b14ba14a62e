"""Compiles one kernel for a card with the offline compilers, and reads the assembly.

These are not the drivers' own compilers, so the counts are a guide.
"""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

OFFLINE = Path(__file__).resolve().parents[2] / "build" / "offline"
CLANG = "clang-19 -cl-std=CL1.2 -cl-denorms-are-zero -O3 -w -S kernel.cl -o kernel.s"


@dataclass
class Facts:
    registers: int
    spilled: int
    """Bytes per work-item, counting private arrays that did not fit the registers."""
    occupancy: int
    """The subgroups that one SIMD unit holds, as far as registers and local memory allow."""
    loads: Counter[int]
    """How many instructions load so many bytes per work-item from global memory."""
    main_loop: Counter[str]
    """The kinds of instruction in the innermost loop that has most of the multiplications."""


def _run(words: list[str | Path], folder: Path, **settings: str) -> str:
    done = subprocess.run(
        words, cwd=folder, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{Path(words[0]).name} failed: {(done.stdout + done.stderr)[-2000:]}")
    return done.stdout + done.stderr


def _clang(folder: Path, flags: str, library: str) -> str:
    link = "-Xclang -mlink-builtin-bitcode -Xclang"
    _run([*f"{CLANG} {flags} {link}".split(), OFFLINE / f"usr/lib/clc/{library}.bc"], folder)
    return (folder / "kernel.s").read_text()


def _number(pattern: str, text: str) -> int:
    return max(map(int, re.findall(pattern, text)), default=0)


def _group_size(folder: Path) -> int:
    return _number(r"reqd_work_group_size\((\d+)", (folder / "kernel.cl").read_text())


def _main_loop(lines: list[str], jump: str, kinds: dict[str, str]) -> Counter[str]:
    """`jump` captures a branch's label, and `kinds` has a pattern for each kind of instruction."""
    labels = {line.split(":")[0]: at for at, line in enumerate(lines) if re.match(r"\S+:", line)}
    spans = [
        (labels[branch[1]], at)
        for at, line in enumerate(lines)
        if (branch := re.search(jump, line)) and labels.get(branch[1], at) < at
    ]
    found = [next((kind for kind in kinds if re.search(kinds[kind], x)), "other") for x in lines]
    product = "matrix" if "matrix" in found else "fma"
    loops = [Counter(found[start + 1 : end]) for start, end in spans]
    most = max((loop[product] for loop in loops), default=0)
    hot = [loop for loop in loops if most and 2 * loop[product] >= most]
    # A dot with one K tile has no loop.
    return min(hot, key=Counter.total, default=Counter(found if product == "matrix" else ()))


def _instructions(text: str, comment: str, ignored: str) -> list[str]:
    lines = (line.split(comment)[0].strip() for line in text.splitlines())
    return [line for line in lines if line and not re.match(ignored, line)]


def _amd(card: str, folder: Path) -> Facts:
    flags = f"-target amdgcn-mesa-mesa3d -mcpu={card} -nogpulib"
    text = _clang(folder, flags, f"{card}-amdgcn-mesa-mesa3d")
    lines = _instructions(text, ";", r"\.(?!LBB)|s_delay|s_wait|s_nop|s_clause")
    sizes = {"b128": 16, "dwordx4": 16, "b96": 12, "dwordx3": 12, "b64": 8, "dwordx2": 8}
    sizes |= {"b32": 4, "dword": 4, "u8": 1, "i8": 1, "ubyte": 1, "sbyte": 1}
    kinds = {"matrix": "v_[wm][mf]ma", "fma": r"v_\w*(fma|mac)", "local": "^ds_"}
    return Facts(
        _number(r"; (?:Total)?NumVgprs: (\d+)", text),
        _number(r"; ScratchSize: (\d+)", text),
        _number(r"; Occupancy: (\d+)", text),
        Counter(sizes.get(form, 2) for form in re.findall(r"global_load_(\w+)", text)),
        _main_loop(lines, r"^s_c?branch\w* (\S+)", kinds | {"global": "^global_"}),
    )


def _nvidia(card: str, folder: Path) -> Facts:
    flags = f"-target nvptx64--nvidiacl -march={card} -Xclang -target-feature -Xclang +ptx80"
    text = _clang(folder, flags, "nvptx64--nvidiacl")
    ptxas = OFFLINE / "nvidia" / "cuda_nvcc" / "bin" / "ptxas"
    log = _run([ptxas, "-v", f"-arch={card}", "kernel.s"], folder)
    registers, warps = _number(r"Used (\d+) registers", log), _group_size(folder) // 32
    by_memory = (100 << 10) // (_number(r"(\d+) bytes smem", log) + 1024) * max(warps, 1) // 4
    kinds = {"matrix": "mma.sync", "fma": r"^fma\.", "local": r"\.shared", "global": r"\.global"}
    loads = re.findall(r"ld\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", text)
    return Facts(
        registers,
        _number(r"(\d+) bytes (?:stack frame|spill stores)", log),
        min(12, 512 // (-(-registers // 8) * 8), by_memory),
        Counter(int(lanes or 1) * int(bits) // 8 for lanes, bits in loads),
        _main_loop(_instructions(text, "//", r"[.{}]"), r"bra(?:\.uni)?\s+(\S+);", kinds),
    )


def _intel(card: str, folder: Path) -> Facts:
    libraries = OFFLINE / "usr" / "lib" / "x86_64-linux-gnu"
    options = f"compile -file kernel.cl -device {card} --format zebin -output_no_suffix -options"
    _run(
        [OFFLINE / "usr" / "bin" / "ocloc", *options.split(), "-cl-std=CL1.2 -cl-denorms-are-zero"],
        folder,
        LD_LIBRARY_PATH=f"{libraries}:{libraries}/intel-opencl",
        IGC_ShaderDumpEnable="1",
        IGC_DumpToCustomDir="dump",
    )
    info = (folder / "kernel").read_text(errors="replace")
    # The compiler may add a kernel of its own, before or after this one.
    width = int(re.findall(r"(?s)name: +k\w+\n.*?simd_size: +(\d+)", info)[0])
    text = max(folder.glob(f"dump/*_simd{width}_entry_*.asm")).read_text()
    lines = [line.strip() for line in text.splitlines() if line and not line.startswith("//")]
    kinds = {"matrix": r"\bdpas", "fma": r"\bmad .*:f\b", "local": r"0x\w{6}FE |\.slm"}
    loads = re.findall(r"0x\w{6}(?!FE)\w\w .*(?:surface read with (\w+)|scattered read)", text)
    groups = (128 << 10) // max(_number(r"slm_size: +(\d+)", info), 1)
    return Facts(
        _number(r"grf_count: +(\d+)", info),
        _number(r"usage: +(?:spill_fill|private|single)_space\s+size: +(\d+)", info) // width,
        min(8, groups * max(_group_size(folder) // width // 16, 1)),
        Counter(4 * len(lanes) or 2 for lanes in loads),
        _main_loop(
            lines, r"(?:goto\.b|jmpi|while)\s.*?(_\w+)\s*(?://|$)", kinds | {"global": "send"}
        ),
    )


def compiler_for(card: str) -> Callable[[str, Path], Facts]:
    """The function compiles `kernel.cl` in a folder. It raises RuntimeError if that fails."""
    return _amd if card.startswith("gfx") else _nvidia if card.startswith("sm_") else _intel
