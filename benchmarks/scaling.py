#!/usr/bin/env python3
"""Measures workers of one core each over a limited link, and projects to more of them.

It needs root, for scripts/testnet. The rows per worker are fixed, and efficiency is one worker's
step time alone over the job's: the median of interleaved pairs, with the lowest and highest. The
hosts share one machine's caches and memory, so it is also given against "unlinked", the slowest of
as many processes that each train a model of their own. PyTorch is timed in the exact cases.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare_peers import ROOT, positive, run
from scaling_model import CostModel, Step, fit, sent_share

TESTNET = ROOT / "scripts" / "testnet"
WORKLOADS = {  # Each with its rows a worker.
    "mlp-medium": ("mlp:128-1024-512-256-1", 256),
    "lstm-ctc": ("lstm-ctc:", 32),
    "gpt-small": ("gpt:65-128-4-4-64", 48),
}
PARAMETERS = {"mlp-medium": 788_481, "lstm-ctc": 838_941, "gpt-small": 818_241}
CASES = (
    "lstm-ctc,1000,none",
    "gpt-small,1000,none",
    "lstm-ctc,100,powersgd",
    "mlp-medium,1000,none",
    "mlp-medium,1000,bfloat16",
    "mlp-medium,1000,powersgd",
)
COMPRESSIONS = ("none", "bfloat16", "powersgd")
FITTED_MBITS = (100, 1000)


@dataclass(frozen=True)
class Case:
    workload: str
    mbit: int
    compression: str


def parse_case(written: str) -> Case:
    workload, mbit, compression = written.split(",")
    if workload not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"choose a workload from {', '.join(WORKLOADS)}")
    if compression not in COMPRESSIONS:
        raise argparse.ArgumentTypeError(f"choose a compression from {', '.join(COMPRESSIONS)}")
    return Case(workload, int(mbit), compression)


@contextmanager
def network(hosts: int, mbit: int) -> Iterator[None]:
    try:
        run([TESTNET, "up", hosts, f"{mbit}mbit"])
        yield
    finally:
        run([TESTNET, "down"])


def run_on_hosts(workers: int, command: Sequence[object]) -> list[list[Any]]:
    """The lines of JSON from a process on each host, pinned to a core of its own."""
    cores = sorted(os.sched_getaffinity(0))
    job = {"WORLD_SIZE": str(workers), "MASTER_ADDR": "10.77.0.1", "MASTER_PORT": "29500"}
    processes = [
        subprocess.Popen(
            [str(word) for word in (TESTNET, "run", rank, "taskset", "-c", cores[rank], *command)],
            env={**os.environ, **job, "RANK": str(rank), "GLOO_SOCKET_IFNAME": "eth0"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(workers)
    ]
    outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode != 0 for process in processes):
        sys.exit(f"{command[0]} failed")
    return [
        [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        for output in outputs
    ]


def run_job(workers: int, command: Sequence[object]) -> list[Any]:
    """The chief's lines of JSON."""
    return run_on_hosts(workers, command)[0]


def train_step(args: argparse.Namespace, workload: str, rows: int, mode: str = "") -> list[object]:
    """The command for a worker that compresses by `mode`, or without one for a plain process."""
    command = [args.bin / "train_step", "--workload", f"{WORKLOADS[workload][0]}:{rows}"]
    command += ["--threads", 1, "--seconds", args.seconds]
    return command + (["--strategy", "multi-worker", "--compression", mode] if mode else [])


def slowest_unlinked(hosts: int, command: Sequence[object]) -> float:
    own_job = ["env", "WORLD_SIZE=1", "RANK=0", "MASTER_ADDR=127.0.0.1", *command]
    return max(float(lines[-1]["us_per_step"]) for lines in run_on_hosts(hosts, own_job))


def torch_microseconds(args: argparse.Namespace, case: Case) -> float:
    script = [args.peers / "python", args.peers / "torch_ddp_step.py"]
    workload, rows = WORKLOADS[case.workload]
    command = [*script, "--workload", f"{workload}:{rows}", "--mode", "exact"]
    return float(run_job(args.workers, command)[-1]["us_per_step"])


def beside(name: str, theirs: Sequence[float], linked: Sequence[float], form: str) -> str:
    ratios = [one / other for one, other in zip(theirs, linked, strict=True)]
    spread = f"[{min(ratios):{form}}, {max(ratios):{form}}]"
    time = statistics.median(theirs) / 1e3
    return f"  {name:<9}{time:7.1f} ms {statistics.median(ratios):>5{form}} {spread}"


def measure(args: argparse.Namespace, case: Case, model: CostModel | None) -> Step:
    rows = WORKLOADS[case.workload][1]
    plain = train_step(args, case.workload, rows)
    worker = train_step(args, case.workload, rows * args.workers, case.compression)
    alone, unlinked, jobs, torch = [], [], [], []
    with network(args.workers, case.mbit):
        for _ in range(args.pairs):
            alone.append(slowest_unlinked(1, plain))
            unlinked.append(slowest_unlinked(args.workers, plain))
            jobs.append(run_job(args.workers, worker)[-1])
            if args.peers and case.compression == "none":
                torch.append(torch_microseconds(args, case))
    linked = [job["us_per_step"] for job in jobs]
    time, sent = statistics.median(linked), jobs[0]["bytes_sent_per_step"]
    step = Step(
        compute=statistics.median(unlinked),
        parameters=PARAMETERS[case.workload],
        summed_bytes=sent / sent_share(args.workers),
        compression=case.compression,
    )
    print(f"{case.workload}, {case.mbit} Mbit, {case.compression}: {time / 1e3:.1f} ms, {sent:,} B")
    print(beside("alone", alone, linked, ".0%"))
    print(beside("unlinked", unlinked, linked, ".0%"))
    if torch:
        print(beside("PyTorch", torch, linked, ".2f"))
    if model:
        predicted = model.microseconds(step, args.workers, case.mbit)
        print(f"  {'model':<9}{predicted / 1e3:7.1f} ms {predicted / time - 1:+5.0%}")
    sys.stdout.flush()
    return step


def time_coding(args: argparse.Namespace) -> dict[str, float]:
    """The microseconds a parameter that being a job's only worker adds to a step of a few rows."""
    workload, rows = "mlp-medium", 8
    brief = argparse.Namespace(bin=args.bin, seconds=args.seconds / 5)
    added: dict[str, list[float]] = {mode: [] for mode in COMPRESSIONS}
    with network(args.workers, max(FITTED_MBITS)):
        for _ in range(args.pairs):
            plain = slowest_unlinked(args.workers, train_step(brief, workload, rows))
            for mode, times in added.items():
                coded = slowest_unlinked(args.workers, train_step(brief, workload, rows, mode))
                times.append(max(coded - plain, 0) / PARAMETERS[workload])
    return {mode: statistics.median(times) for mode, times in added.items()}


def fit_model(args: argparse.Namespace) -> CostModel:
    sums = {}
    for mbit in FITTED_MBITS:
        with network(2, mbit):
            sums[mbit] = run_job(2, [args.bin / "exchange"])
    model = fit(sums, time_coding(args))
    print(model, flush=True)
    return model


def project(model: CostModel, steps: dict[tuple[str, str], Step]) -> None:
    counts = (2, 8, 64)
    print(f"\nProjected efficiency on {counts} workers, at 1, 10 and 100 Gbit:")
    for (workload, compression), step in steps.items():
        cells = (
            " ".join(f"{step.compute / model.microseconds(step, n, mbit):4.0%}" for n in counts)
            for mbit in (1_000, 10_000, 100_000)
        )
        print(f"{workload:<11}{compression:<9}", " | ".join(cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=parse_case, help="WORKLOAD,MBIT,COMPRESSION")
    parser.add_argument("--workers", type=positive, default=2)
    parser.add_argument("--pairs", type=positive, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each train_step run")
    parser.add_argument("--peers", type=Path, help="the folder of python and torch_ddp_step.py")
    parser.add_argument("--project", action="store_true", help="fit, check and use the cost model")
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    args = parser.parse_args()
    if not 2 <= args.workers <= len(os.sched_getaffinity(0)):
        parser.error("--workers must be 2 or more, and no more than there are cores")
    os.environ.setdefault("TESTNET", f"scaling{os.getpid()}")
    os.environ.setdefault("TENSORLITE_TOKEN", secrets.token_hex())

    model = fit_model(args) if args.project else None
    steps = {}
    for case in args.cases or map(parse_case, CASES):
        steps[case.workload, case.compression] = measure(args, case, model)
    if model:
        project(model, steps)


if __name__ == "__main__":
    main()
