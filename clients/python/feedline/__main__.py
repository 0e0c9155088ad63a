"""Runs the feedline command that was installed with the package."""

import os
import sys

from feedline._library import PROGRAM


def main() -> None:
    os.environ.setdefault("FEEDLINE_PYTHON", sys.executable)  # which opens Parquet and Arrow
    os.execv(PROGRAM, ["feedline", *sys.argv[1:]])


if __name__ == "__main__":
    main()
