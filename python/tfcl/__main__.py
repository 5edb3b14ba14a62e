"""The `tfcl` command."""

import argparse
import sys
from pathlib import Path

from tfcl import _plugin


def main() -> None:
    parser = argparse.ArgumentParser(prog="tfcl", description="TensorFlow on OpenCL devices.")
    commands = parser.add_subparsers(dest="command", required=True)
    cache = commands.add_parser("cache", help="the disk cache of compiled programs")
    cache.add_argument("action", choices=["info", "clear"], help="describe it, or empty it")
    commands.add_parser("cmake-dir", help="print tfcl_DIR, for building a kernel library")
    args = parser.parse_args()

    if args.command == "cmake-dir":
        print(Path(__file__).resolve().with_name("cmake"))
        return

    done, text = _plugin.cache(clear=args.action == "clear")
    if not done:
        sys.exit(f"tfcl: the disk cache: {text}")
    print(text, end="")


if __name__ == "__main__":
    main()
