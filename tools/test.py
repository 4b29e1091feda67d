"""The same as `aerodet test`."""

import sys

from aerodet.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
