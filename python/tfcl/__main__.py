"""The `tfcl` command."""

import argparse
import sys

from tfcl import _plugin


def main() -> None:
    parser = argparse.ArgumentParser(prog="tfcl", description="TensorFlow on OpenCL devices.")
    commands = parser.add_subparsers(dest="command", required=True)
    cache = commands.add_parser("cache", help="the disk cache of compiled programs")
    cache.add_argument("action", choices=["info", "clear"], help="describe it, or empty it")
    args = parser.parse_args()

    done, text = _plugin.cache(clear=args.action == "clear")
    if not done:
        sys.exit(f"tfcl: the disk cache: {text}")
    print(text, end="")


if __name__ == "__main__":
    main()
