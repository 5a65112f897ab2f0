#!/usr/bin/env python3
"""Compares train_step with PyTorch and JAX, in interleaved pairs of runs.

A ratio is the peer's step time over ours, so above 1 we are faster. One short run of each peer
mode finds the fastest, and the pairs are run against that one. The ratio is their median, with the
lowest and highest in brackets.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import workload_sizes as sizes

ROOT = Path(__file__).resolve().parent.parent
PEERS = sizes.PEERS
TRAINING_MODES = ("torch:eager", "jax:jit", "jax:scan")
INFERENCE_MODES = ("torch:infer", "torch:infer-plain")
JAX_KINDS = ("mlp", "gelu", "resmlp", "pinn", "gpt")

Command = list[object]


@dataclass
class Pairs:
    """Microseconds a step, ours and one peer mode's, from runs that followed each other."""

    peer: str
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    def __str__(self) -> str:
        spread = f"[{min(self.ratios):.2f}, {max(self.ratios):.2f}]"
        time = statistics.median(self.theirs)
        return f"{self.peer:<30} {time:>11,.1f} us  {self.ratio:6.2f}x {spread}"


def run(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"{error}. Run scripts/build, and check --bin and --peers.")
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


def run_for_json(command: Sequence[object]) -> Any:
    return json.loads(run(command).splitlines()[-1])


def microseconds(command: Command) -> float:
    return float(run_for_json(command)["us_per_step"])


def batches_for(flops: int) -> int:
    """A timer runs five rounds at least, so slow steps get fewer batches in a round."""
    return max(2, min(8, round(8e9 / flops)))


def peer_commands(
    workload: str, threads: int, batches: int, args: argparse.Namespace
) -> dict[str, Command]:
    python = ["env", f"PEERS_BATCHES={batches}", args.peers / "python"]
    commands = {}
    for peer_mode in args.peer_modes:
        peer, mode = peer_mode.split(":")
        if peer == "torch" or sizes.kind_of(workload) in JAX_KINDS:
            timer = [*python, args.peers / f"{peer}_step.py", "--workload", workload]
            # A peer is often slower on more threads, so it is tried on one as well.
            for count in sorted({1, threads}):
                flags = ["--mode", mode, "--threads", count]
                commands[f"{peer} {mode}, threads {count}"] = [*timer, *flags]
    if not commands:
        sys.exit(f"None of {', '.join(args.peer_modes)} runs {workload}. Add a mode of torch.")
    return commands


def screen(commands: dict[str, Command], seconds: float) -> dict[str, float]:
    """One time for each peer mode, unless there is only one."""
    if len(commands) == 1:
        return {}
    return {name: microseconds([*words, "--seconds", seconds]) for name, words in commands.items()}


def measure(name: str, ours: Command, theirs: Command, args: argparse.Namespace) -> Pairs:
    pairs = Pairs(name)
    for repeat in range(args.pairs):
        runs = [(pairs.ours, ours), (pairs.theirs, theirs)]
        for times, command in reversed(runs) if repeat % 2 else runs:
            times.append(microseconds([*command, "--seconds", args.seconds]))
    return pairs


def compare(workload: str, attention: str, threads: int, args: argparse.Namespace) -> float:
    """Prints a workload's results and returns the ratio against the fastest peer mode."""
    flops = sizes.step_flops(workload, trains=args.mode != "predict")
    batches = args.batches or batches_for(flops)
    alone: Command = [args.bin / "train_step", "--workload", workload, "--mode", args.mode]
    alone += ["--attention", attention, "--batches", batches]
    ours = [*alone, "--threads", threads, *(["--strategy", args.strategy] if args.strategy else [])]

    commands = peer_commands(workload, threads, batches, args)
    screened = screen(commands, args.seconds / 2)
    fastest = min(commands, key=lambda name: screened.get(name, 0))
    pairs = measure(fastest, ours, commands[fastest], args)
    lines = [str(pairs)]
    lines += [f"{name:<30} {time:>11,.1f} us  in screening" for name, time in screened.items()]
    if threads > 1:
        lines.append(str(measure("ourselves, threads 1", ours, alone, args)))

    time = statistics.median(pairs.ours)
    gflops = flops / time / 1e3
    title = workload + (f", attention {attention}" if sizes.kind_of(workload) == "gpt" else "")
    summary = f"{title}, threads {threads}: {time:,.1f} us, {pairs.ratio:.2f}x the fastest peer"
    summary += f", {gflops:.1f} GFLOP/s, {gflops / (args.peak_gflops * threads):.0%} of peak"
    print(summary, *lines, sep="\n    ", flush=True)
    return pairs.ratio


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="names or KIND:WIDTHS:BATCH (default: all the named ones)")
    add("--random", type=positive, metavar="N", help="N more workloads of random shapes")
    add("--seed", type=int, default=random.randrange(10**6), help="of --random (default: fresh)")
    add("--kinds", nargs="+", choices=sizes.RANDOM_KINDS, help="of --random (default: all)")
    add("--attention", choices=["fused", "ops"], help="ours (default: fused, but ops for --random)")
    add("--threads", type=positive, nargs="+", default=[1])
    add("--pairs", type=positive, default=3)
    add("--seconds", type=float, default=1.0, help="of each run")
    add("--batches", type=positive, help="in a round (default: 8, down to 2 for slow steps)")
    add("--mode", choices=["trainer", "eager", "predict"], default="trainer", help="train_step's")
    add("--strategy", help="train_step's")
    add("--peer-modes", nargs="+", choices=[*TRAINING_MODES, "torch:compile", *INFERENCE_MODES])
    add("--peers", type=Path, default=PEERS, help="the peers' timers")
    add("--bin", type=Path, default=ROOT / "build" / "bin", help="the built programs")
    args = parser.parse_args()
    infers = args.mode == "predict"
    args.peer_modes = args.peer_modes or (INFERENCE_MODES if infers else TRAINING_MODES)
    if any((mode in INFERENCE_MODES) != infers for mode in args.peer_modes):
        parser.error(f"--mode predict goes with {' and '.join(INFERENCE_MODES)}, and with no other")
    if not args.workloads and not args.random:
        args.workloads = sizes.INFERRED if infers else sizes.TRAINED
    for workload in args.workloads:
        try:
            sizes.step_flops(workload)
        except (ValueError, IndexError):
            names = ", ".join(sizes.TRAINED + sizes.INFERRED)
            parser.error(f"{workload} is no workload: give one of {names}, or KIND:WIDTHS:BATCH")
    if not (args.peers / "workloads.py").is_file():
        parser.error(f"{args.peers} has no workloads.py: give the peers' folder with --peers")
    return args


def main() -> None:
    args = parse_arguments()
    cases = [(workload, args.attention or "fused") for workload in args.workloads]
    if args.random:
        print(f"seed {args.seed}")
        drawn = sizes.random_workloads(args.random, args.seed, args.kinds or sizes.RANDOM_KINDS)
        cases += [(workload, args.attention or "ops") for workload in drawn]

    peak = run_for_json([args.bin / "peak_flops"])
    args.peak_gflops = peak["gflops"]
    print(f"peak of one core: {peak['gflops']} GFLOP/s ({peak['instruction_set']})")
    for threads in args.threads:
        ratios = [compare(workload, attention, threads, args) for workload, attention in cases]
        mean = statistics.geometric_mean(ratios)
        print(f"threads {threads}: geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
