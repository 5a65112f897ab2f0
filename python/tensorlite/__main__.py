"""Starts the `tensorlite` command, which is a compiled program in this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "tensorlite", ["tensorlite", *sys.argv[1:]])


if __name__ == "__main__":
    main()
