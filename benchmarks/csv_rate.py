"""The CSV reader's rate and memory beside pandas' C engine, on one thread, in interleaved pairs.

Both are timed by the processor time that the reading takes, which other programs disturb least.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# In a process of its own, as ours is, so that both start with cold memory.
PANDAS = """
import json, sys, time, pandas
start = time.process_time()
rows = len(pandas.read_csv(sys.argv[1], engine="c"))
print(json.dumps({"rows": rows, "seconds": time.process_time() - start}))
"""


def repeat_rows(sample: Path, path: Path, megabytes: float) -> None:
    header, rows = sample.read_bytes().split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < megabytes * 1e6:
            file.write(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=Path, default=ROOT / "data/diamonds.csv")
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/csv_read")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        repeat_rows(arguments.sample, path, arguments.megabytes)
        size = path.stat().st_size
        commands = [str(arguments.program), str(path)], [sys.executable, "-c", PANDAS, str(path)]
        pairs = [
            [json.loads(subprocess.check_output(command)) for command in commands]
            for _ in range(arguments.pairs)
        ]
    if any(ours["rows"] != theirs["rows"] for ours, theirs in pairs):
        sys.exit("The two readers found different numbers of rows.")
    for side, name in enumerate(["tensorlite", "pandas"]):
        print(
            f"{name}: {size / 1e6 / statistics.median(p[side]['seconds'] for p in pairs):.0f} MB/s"
        )
    ratio = statistics.median(theirs["seconds"] / ours["seconds"] for ours, theirs in pairs)
    memory = max(ours["peak_bytes"] for ours, _ in pairs) / size
    print(f"ratio {ratio:.2f}; peak memory {memory:.2f} times the file's {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
