"""The entry points of the `tfcl` and `tfcl-run` commands."""

import argparse
import importlib
import io
import runpy
import shutil
import signal
import sys
from pathlib import Path

from tfcl import _doctor, _plugin
from tfcl._plugin import system


def _cache(args: argparse.Namespace) -> None:
    ok, text = _plugin.cache(clear=args.action == "clear")
    if not ok:
        sys.exit(f"tfcl: the disk cache: {text}")
    print(text, end="")


def _print(line: str, transient: bool) -> None:
    # Spaces erase the last transient line, since an older console knows no escape sequences.
    width = shutil.get_terminal_size().columns - 1
    if not sys.stdout.isatty():
        print(line, flush=True)
    elif transient:
        print(line[:width].ljust(width), end="\r", flush=True)
    else:
        print(f"{' ' * width}\r{line}", flush=True)


def _run_doctor(args: argparse.Namespace) -> None:
    sys.exit(0 if _doctor.diagnose(args.full, lambda line: _print(line, transient=True)) else 1)


def _run_recorded(script: str, arguments: list[str]) -> None:
    """Runs the script as Python would, until it ends or is interrupted."""
    if not Path(script).is_file():
        sys.exit(f"tfcl: {script} is not a file")
    importlib.import_module("tensorflow")
    _plugin.record_shapes()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except KeyboardInterrupt:
        pass
    except SystemExit as stop:
        if stop.code:
            raise


def _tune(args: argparse.Namespace) -> None:
    if args.script:
        _run_recorded(args.script, args.arguments)
    # Python cannot handle Ctrl-C during the C call. Exiting is safe: each result is stored at once.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if error := _plugin.tune(60 * args.minutes, bool(args.script), _print):
        sys.exit(f"tfcl: {error}")


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tfcl", description="TensorFlow on OpenCL devices.")
    commands = parser.add_subparsers(dest="command", required=True)
    doctor = commands.add_parser("doctor", help="check the installation and diagnose problems")
    doctor.add_argument(
        "--full", action="store_true", help="also check every op and time kernels, for a bug report"
    )
    doctor.set_defaults(run=_run_doctor)
    cache = commands.add_parser("cache", help="the disk cache of compiled programs")
    cache.add_argument("action", choices=["info", "clear"], help="describe it, or empty it")
    cache.set_defaults(run=_cache)
    tune = commands.add_parser("tune", help="autotune and store the tile configs of each GPU")
    tune.add_argument("--minutes", type=positive, default=15, help="approximate time limit (15)")
    tune.add_argument("script", nargs="?", help="run this, and tune its matmuls and convolutions")
    tune.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    tune.set_defaults(run=_tune)
    cmake_dir = commands.add_parser("cmake-dir", help="print tfcl_DIR, for a kernel library")
    cmake_dir.set_defaults(run=lambda _: print(Path(__file__).resolve().with_name("cmake")))
    args = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's encoding may lack a path's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    args.run(args)


def run() -> None:
    system.become([system.program("tfcl-run"), *sys.argv[1:]])


if __name__ == "__main__":
    main()
