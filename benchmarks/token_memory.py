#!/usr/bin/env python3
"""Prints a transformer's peak memory against its number of tokens, for one sequence.

The growth leaves out what the process takes for a single token: its code, the weights and the
optimizer's state. Memory that is linear in the length then grows as the tokens do.
"""

import argparse
from pathlib import Path

from compare_peers import ROOT, positive, run_for_json


def peak_mib(tokens: int, args: argparse.Namespace) -> float:
    flags = ["--workload", f"{args.model}-{tokens}:1", "--attention", args.attention]
    flags += ["--mode", args.mode, "--batches", "1", "--seconds", "0"]
    return float(run_for_json([args.bin / "train_step", *flags])["peak_memory_mib"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tokens", nargs="*", type=positive, default=[512, 1024, 2048, 5120])
    add("--model", default="gpt:65-128-2-4", help="gpt or bert:VOCABULARY-WIDTH-LAYERS-HEADS")
    add("--attention", choices=["fused", "ops"], default="fused")
    add("--mode", choices=["trainer", "eager", "predict"], default="trainer", help="train_step's")
    add("--bin", type=Path, default=ROOT / "build" / "bin", help="the built programs")
    args = parser.parse_args()

    base = peak_mib(1, args)
    print(f"{'tokens':>8}{'peak MiB':>10}{'less base':>11}{'tokens grew':>13}{'memory grew':>13}")
    print(f"{1:>8}{base:>10.1f}")
    first = 0.0
    for tokens in args.tokens:
        own = peak_mib(tokens, args) - base
        first = first or own
        growth = f"{tokens / args.tokens[0]:>12.1f}x{own / first:>12.1f}x" if first > 0 else ""
        print(f"{tokens:>8}{base + own:>10.1f}{own:>11.1f}{growth}", flush=True)


if __name__ == "__main__":
    main()
