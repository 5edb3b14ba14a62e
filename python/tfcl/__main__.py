"""The `tfcl` command, and the way to the program `tfcl-run`."""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

from tfcl import _doctor, _plugin


def _cache(args: argparse.Namespace) -> None:
    done, text = _plugin.cache(clear=args.action == "clear")
    if not done:
        sys.exit(f"tfcl: the disk cache: {text}")
    print(text, end="")


def _cmake_dir(args: argparse.Namespace) -> None:
    print(Path(__file__).resolve().with_name("cmake"))


def _show(line: str, passing: bool) -> None:
    if not sys.stdout.isatty():
        print(line, flush=True)
    elif passing:
        print(f"\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="\r", flush=True)
    else:
        print(f"\x1b[K{line}", flush=True)


def _examine(args: argparse.Namespace) -> None:
    sys.exit(0 if _doctor.examine(args.full, lambda line: _show(line, passing=True)) else 1)


def _tune(args: argparse.Namespace) -> None:
    # Python would not see Ctrl-C until the end. Each winner is stored as soon as it is known.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if error := _plugin.tune(60 * args.minutes, _show):
        sys.exit(f"tfcl: {error}")


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tfcl", description="TensorFlow on OpenCL devices.")
    commands = parser.add_subparsers(dest="command", required=True)
    doctor = commands.add_parser("doctor", help="say whether tfcl works, and if not, why")
    doctor.add_argument(
        "--full", action="store_true", help="also check every op and time kernels, for a bug report"
    )
    doctor.set_defaults(run=_examine)
    cache = commands.add_parser("cache", help="the disk cache of compiled programs")
    cache.add_argument("action", choices=["info", "clear"], help="describe it, or empty it")
    cache.set_defaults(run=_cache)
    tune = commands.add_parser("tune", help="find and store the fastest tiles for each GPU")
    tune.add_argument("--minutes", type=positive, default=15, help="about the longest to take (15)")
    tune.set_defaults(run=_tune)
    cmake_dir = commands.add_parser("cmake-dir", help="print tfcl_DIR, for a kernel library")
    cmake_dir.set_defaults(run=_cmake_dir)
    args = parser.parse_args()
    args.run(args)


def run() -> None:
    program = Path(__file__).with_name("tfcl-run")
    os.execv(program, [program.name, *sys.argv[1:]])


if __name__ == "__main__":
    main()
