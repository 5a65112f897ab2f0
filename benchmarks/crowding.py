#!/usr/bin/env python3
"""Measures what too many threads or trainings cost.

Each figure is the median of interleaved pairs of runs, with the lowest and highest in brackets.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from compare_peers import ROOT, positive


def report(name: str, above: Callable[[], float], below: Callable[[], float], pairs: int) -> None:
    times = [(above(), below()) for _ in range(pairs)]
    ratios = [a / b for a, b in times]
    medians = " / ".join(f"{statistics.median(side):,.1f}" for side in zip(*times, strict=True))
    spread = f"[{min(ratios):.2f}, {max(ratios):.2f}]"
    print(f"{name:<44} {statistics.median(ratios):5.2f} {spread}  {medians}", flush=True)


def seconds_for_all(commands: Sequence[Sequence[str]]) -> float:
    start = time.perf_counter()
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any(process.wait() != 0 for process in processes):
        raise SystemExit("a training failed")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=positive, default=3)
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    args = parser.parse_args()
    cores = len(os.sched_getaffinity(0))

    print("Seconds to train on the diamonds:")
    train = [str(args.bin / "tensorlite"), "train", str(ROOT / "data" / "diamonds.csv")]
    train += ["--target", "price", "--steps", "2500", "--json"]
    report(
        f"{2 * cores} at once over 1 alone on 1 thread",
        partial(seconds_for_all, [train] * 2 * cores),
        partial(seconds_for_all, [[*train, "--threads", "1"]]),
        args.pairs,
    )
    report(
        f"--threads {8 * cores} over the default",
        partial(seconds_for_all, [[*train, "--threads", str(8 * cores)]]),
        partial(seconds_for_all, [train]),
        args.pairs,
    )


if __name__ == "__main__":
    main()
