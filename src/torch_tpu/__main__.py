"""The `torch-tpu` command."""

import argparse

from torch_tpu import bench


def main() -> None:
    parser = argparse.ArgumentParser(prog="torch-tpu")
    commands = parser.add_subparsers(required=True, dest="command")
    command = commands.add_parser("bench", help="time workloads on devices")
    bench.add_arguments(command)
    try:
        bench.run(parser.parse_args())
    except argparse.ArgumentTypeError as error:
        parser.exit(2, f"torch-tpu: {error}\n")


if __name__ == "__main__":
    main()
