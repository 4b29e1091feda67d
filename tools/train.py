"""The same as `aerodet train`."""

import sys

from aerodet.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
