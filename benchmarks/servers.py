#!/usr/bin/env python3
"""Measures two parameter servers and two workers. The parts on a 1 Gbit link need root.

overhead: what a synchronous step of lstm-ctc takes, 32 rows to a worker, beside one worker's alone
  and beside the slower of two unlinked processes, which share the machine as the workers do.
uneven: asynchronous mode against all-reduce, with worker 1 running for a quarter of the time.
accuracy: the test error in either mode on the real tables, with every fifth row held out.
"""

import argparse
import json
import os
import secrets
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compare_peers import ROOT, positive
from scaling import TESTNET, WORKLOADS, network, run_job, slowest_unlinked

HOSTS = ["--worker_hosts=10.77.0.1:2222,10.77.0.2:2222", "--ps_hosts=10.77.0.3:2222,10.77.0.4:2222"]
MODEL, ROWS = WORKLOADS["lstm-ctc"]
TARGETS = {"diamonds": "price", "housing": "median_house_value", "adult": "income"}
SLOWED = [sys.executable, __file__, "--slow-worker-1"]


def run_slowed(command: Sequence[str]) -> int:
    """Stops worker 1 for 15 ms in every 20."""
    process = subprocess.Popen(command)
    while os.environ["RANK"] == "1" and process.poll() is None:
        for order, seconds in ((signal.SIGSTOP, 0.015), (signal.SIGCONT, 0.005)):
            process.send_signal(order)
            time.sleep(seconds)
    return process.wait()


def train_step(args: argparse.Namespace, rows: int) -> list[object]:
    return [args.bin / "train_step", "--workload", f"{MODEL}:{rows}", "--seconds", args.seconds]


def with_servers(args: argparse.Namespace, command: Sequence[object]) -> Any:
    """The chief's JSON. Each process has a host, and the servers are not pinned."""
    server = [str(args.bin / "train_step"), "--job_name=ps", *HOSTS]
    servers = [
        subprocess.Popen([TESTNET, "run", str(2 + task), *server, f"--task_id={task}"])
        for task in range(2)
    ]
    try:
        as_worker = ["sh", "-c", 'exec "$@" --job_name=worker --task_id=$RANK', "sh"]
        return run_job(2, [*as_worker, *command, *HOSTS])[-1]
    finally:
        for process in servers:
            process.kill()
            process.wait()


def spread(values: Sequence[float], style: str) -> str:
    return f"{statistics.median(values):{style}} [{min(values):{style}}, {max(values):{style}}]"


def overhead(args: argparse.Namespace) -> None:
    alone, unlinked, job = [], [], []
    with network(4, 1000):
        for _ in range(args.pairs):
            unlinked.append(slowest_unlinked(2, train_step(args, ROWS)) / 1e3)
            command = [*train_step(args, 2 * ROWS), "--compression", args.compression]
            job.append(with_servers(args, command)["us_per_step"] / 1e3)
            alone.append(slowest_unlinked(1, train_step(args, ROWS)) / 1e3)
    print(f"ms with servers {spread(job, '.1f')}")
    for name, times in (("alone", alone), ("unlinked", unlinked)):
        pairs = list(zip(times, job, strict=True))
        print(f"ms {name} {spread(times, '.1f')}", end=", ")
        print(f"added {spread([b - a for a, b in pairs], '.1f')}", end=", ")
        print(f"rate kept {spread([a / b for a, b in pairs], '.0%')}")


def uneven(args: argparse.Namespace) -> None:
    reduced, served = [], []
    with network(4, 1000):
        for _ in range(args.pairs):
            command = [*SLOWED, *train_step(args, 2 * ROWS), "--strategy", "multi-worker"]
            command += ["--batches", 2]  # Its steps are long, and all alike.
            reduced.append(run_job(2, command)[-1]["examples_per_s"])
            command = [*SLOWED, *train_step(args, args.asynchronous_rows), "--asynchronous"]
            served.append(with_servers(args, command)["examples_per_s"])
    ratios = [b / a for a, b in zip(reduced, served, strict=True)]
    print(f"examples/s all-reduce {spread(reduced, '.0f')}", end=", ")
    print(f"asynchronous {spread(served, '.0f')}, ratio {spread(ratios, '.2f')}")


def accuracy(args: argparse.Namespace) -> None:
    program = args.bin / "tensorlite"
    for table in sorted(path.stem for path in args.data.glob("*.csv") if path.stem in TARGETS):
        header, *rows = (args.data / f"{table}.csv").read_text().splitlines(keepends=True)
        test = rows[4::5]
        del rows[4::5]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "train.csv").write_text("".join([header, *rows]))
            Path(folder, "test.csv").write_text("".join([header, *test]))
            command = [program, "launch", "--workers", "2", "--ps", "2", "--", program, "train"]
            command += ["train.csv", "--test", "test.csv", "--target", TARGETS[table], "--json"]
            command += ["--seed", "1", "--threads", "1", *args.flags.split()]
            exact, loose = (
                json.loads(subprocess.check_output([*command, *mode], cwd=folder))
                for mode in ([], ["--asynchronous"])
            )
        name = "rmse" if "rmse" in exact["metrics"] else "log_loss"
        errors = exact["metrics"][name], loose["metrics"][name]
        print(f"{table:<9}{name} {errors[0]:.5g} synchronous, {errors[1]:.5g}", end=" ")
        print(f"asynchronous, {errors[1] / errors[0] - 1:+.1%}", end="; ")
        print(f"mean staleness {loose['cluster']['mean_staleness']:.2f}", flush=True)


def main() -> None:
    if sys.argv[1:2] == SLOWED[-1:]:
        sys.exit(run_slowed(sys.argv[2:]))
    parts = {part.__name__: part for part in (overhead, uneven, accuracy)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--pairs", type=positive, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of each train_step run")
    parser.add_argument("--compression", default="none", help="for overhead")
    parser.add_argument("--asynchronous-rows", type=positive, default=2 * ROWS, help="for uneven")
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="the real tables' folder")
    parser.add_argument("--flags", default="", help="further flags of train, for accuracy")
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    args = parser.parse_args()
    args.bin = args.bin.resolve()
    os.environ.setdefault("TESTNET", f"servers{os.getpid()}")
    os.environ["TENSORLITE_TOKEN"] = secrets.token_hex()
    parts[args.part](args)


if __name__ == "__main__":
    main()
