#!/usr/bin/env python3
"""Measures the memory that a large file trains in, and what ten times as much of a table costs."""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

COMMAND = Path(__file__).resolve().parent.parent / "build/bin/tensorlite"
DISTINCT_ROWS = 200_000


def write_table(path: Path, rows: int, columns: int, categories: int) -> None:
    """Numbers, one column of text and a target. Beyond DISTINCT_ROWS the rows repeat."""
    draw = random.Random(0)
    lines = []
    for row in range(min(rows, DISTINCT_ROWS)):
        numbers = [draw.gauss(0, 1) for _ in range(columns)]
        shop = row % categories
        target = numbers[0] * numbers[1] + abs(numbers[2]) + shop % 3 + draw.gauss(0, 0.1)
        lines.append(",".join(f"{x:.4f}" for x in numbers) + f",shop{shop},{target:.4f}\n")
    block = "".join(lines)
    with path.open("w") as file:
        file.write(",".join(f"x{column}" for column in range(columns)) + ",shop,y\n")
        for _ in range(rows // len(lines)):
            file.write(block)
        file.writelines(lines[: rows % len(lines)])


def train(path: Path) -> tuple[float, float, float]:
    """The seconds and peak megabytes of a default run on one thread that saves, and its RMSE."""
    start = time.perf_counter()
    flags = ["--target", "y", "--threads", "1", "--model-dir", f"{path}.model", "--json"]
    # A child of this process would count this process's memory too.
    command = ["time", "-f", "%M", str(COMMAND), "train", str(path), *flags]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    megabytes = int(done.stderr.split()[-1]) * 1024 / 1e6
    return time.perf_counter() - start, megabytes, json.loads(done.stdout)["metrics"]["rmse"]


def measure_growth(folder: Path) -> None:
    small, large = folder / "small.csv", folder / "large.csv"
    for name, sizes in {
        "rows, from 500": [(500, 10, 10), (5000, 10, 10)],
        "rows, from 5,000": [(5000, 10, 10), (50_000, 10, 10)],
        "rows, from 50,000": [(50_000, 10, 10), (500_000, 10, 10)],
        "columns": [(5000, 200, 10), (5000, 2000, 10)],
        "categories": [(50_000, 10, 1000), (50_000, 10, 10_000)],
    }.items():
        write_table(small, *sizes[0])
        write_table(large, *sizes[1])
        ratios = sorted(train(large)[0] / train(small)[0] for _ in range(3))
        print(
            f"ten times the {name}: {statistics.median(ratios):.1f} times the time "
            f"({ratios[0]:.1f} to {ratios[-1]:.1f})",
            flush=True,
        )


def measure_memory(folder: Path, gigabytes: float) -> None:
    path = folder / "huge.csv"
    write_table(path, round(gigabytes * 1e9 / 160), 20, 1000)
    seconds, megabytes, rmse = train(path)
    size = os.path.getsize(path) / 1e9
    print(
        f"{size:.2f} GB: {megabytes:.0f} MB at most, {seconds:.0f} s, RMSE {rmse:.3f} (noise 0.1)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "growth"])
    parser.add_argument("--gigabytes", type=float, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "memory":
            measure_memory(Path(scratch), arguments.gigabytes)
        else:
            measure_growth(Path(scratch))


if __name__ == "__main__":
    main()
