"""Sets MiniLM's step, imported from ONNX, beside PyTorch's and beside one written by hand.

Needs torch and transformers, and the encoder.onnx that examples/fine_tune/export.py writes. Each
run is a process of its own, and a ratio is the median over rounds in which all take a turn.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def pytorch_steps(threads: int, rows: int, steps: int, length: int, compiles: bool) -> None:
    import torch
    from transformers import AutoModel

    torch.set_num_threads(threads)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = AutoModel.from_pretrained(name, add_pooling_layer=False).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5, fused=True)
    forward = torch.compile(model) if compiles else model
    start = 0.0
    for step in range(-2, steps):
        start = time.perf_counter() if step == 0 else start
        ids = torch.randint(1000, model.config.vocab_size, (rows, length))
        pooled = forward(ids, torch.ones_like(ids)).last_hidden_state.mean(1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(pooled, torch.randint(2, (rows,))).backward()
        optimizer.step()
    seconds = (time.perf_counter() - start) / (steps * rows * length)
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoder")
    parser.add_argument("--program", default=str(ROOT / "build/bin/imported_step"))
    parser.add_argument("--ways", default="written,changing,recomputed,pytorch,compiled")
    parser.add_argument("--peer", choices=["pytorch", "compiled"], help=argparse.SUPPRESS)
    for name, default in {"threads": 2, "rows": 16, "length": 64, "steps": 9, "rounds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    if given.peer:
        pytorch_steps(
            given.threads, given.rows, given.steps, given.length, given.peer == "compiled"
        )
        return

    def command(way: str) -> list[str]:
        if way in ("pytorch", "compiled"):
            return [sys.executable, *sys.argv, "--peer", way]
        # Every step of "changing" has a length that no earlier one had.
        offsets = [(i + 1) // 2 * (-1) ** i for i in range(given.steps if way == "changing" else 1)]
        numbers = [given.threads, given.rows, given.steps, *(given.length + 3 * i for i in offsets)]
        kind = "imported" if way == "changing" else way
        return [given.program, given.encoder, kind, *map(str, numbers)]

    runs: dict[str, list[list[float]]] = {way: [] for way in ["imported", *given.ways.split(",")]}
    for _ in range(given.rounds):
        for way, own in runs.items():
            done = subprocess.run(command(way), capture_output=True, text=True, check=True)
            own.append([float(word) for word in done.stdout.split()[-2:]])
    for way, own in runs.items():
        ratios = [a[0] / b[0] for a, b in zip(own, runs["imported"], strict=True)]
        step = statistics.median(run[0] for run in own) * given.rows * given.length
        print(
            f"{way:11} {1000 * step:6.0f} ms, {statistics.median(ratios):.2f} of imported's time "
            f"({min(ratios):.2f} to {max(ratios):.2f}), {max(run[1] for run in own) / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
