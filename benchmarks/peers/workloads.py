"""The training workloads that tensorlite and its peers are timed on, and the timing loop."""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

BATCHES = int(os.environ.get("PEERS_BATCHES", 8))  # distinct random batches, used in rotation
# Adam, with the usual betas and epsilon. At a working rate, noise kills 95% of a wide layer's ReLUs
# within 17 steps, which flatters a kernel that skips zeros. This one keeps the network as it began.
LEARNING_RATE = 1e-6

FRAMES, FEATURES, HIDDEN, LAYERS, CLASSES, LABEL_LENGTH = 100, 40, 256, 2, 29, 20
DROPOUT = 0.1  # resmlp
VISCOSITY = 0.01  # pinn


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str  # as in NAMED; torch_models.py has the models
    batch: int
    widths: tuple[int, ...] = ()


NAMED = {
    "mlp-small": "mlp:32-64-32-1:128",
    "mlp-medium": "mlp:128-1024-512-256-1:256",
    "mlp-wide": "mlp:1024-2048-2048-1024-1:512",
    "gelu-wide": "gelu:1024-2048-2048-1024-1:512",
    "resmlp-small": "resmlp:32-64-2-1:128",  # inputs, width, blocks, outputs
    "resmlp-medium": "resmlp:128-256-4-1:256",
    "pinn": "pinn:2-64-64-64-1:1024",
    "gpt-small": "gpt:65-128-4-4-64:12",  # vocabulary, width, layers, heads, tokens
    "gpt-long": "gpt:1000-256-2-4-1024:2",
    "cnn": "cnn::64",
    "resnet": "resnet:96:8",  # the images' side
    "lstm-ctc": "lstm-ctc::32",
}
INFERRED = {"minilm": "bert:30522-384-6-12-128:16"}  # sizes as for gpt


def parse_workload(name: str) -> Workload:
    """Takes a name from NAMED or INFERRED, or KIND:WIDTHS:BATCH as its values are written."""
    kind, widths, batch = (NAMED | INFERRED).get(name, name).split(":")
    return Workload(name, kind, int(batch), tuple(int(w) for w in widths.split("-") if w))


def parse_arguments(modes: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workload", type=parse_workload, required=True)
    parser.add_argument("--mode", choices=modes, default=modes[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2.0)
    return parser.parse_args()


def median_step_seconds(run_round: Callable[[], int], seconds: float) -> float:
    """run_round() trains on every batch, waits for the device and returns the steps it took."""
    for _ in range(2):
        run_round()
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        steps = run_round()
        samples.append((time.perf_counter() - start) / steps)
    return statistics.median(samples)


def report(peer: str, version: str, args: argparse.Namespace, step_seconds: float) -> None:
    result = {
        "peer": peer,
        "mode": args.mode,
        "version": version,
        "workload": args.workload.name,
        "device": args.device,
        "precision": args.precision,
        "threads": args.threads,
        "us_per_step": round(step_seconds * 1e6, 1),
        "examples_per_s": round(args.workload.batch / step_seconds),
        "peak_memory_mib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
    }
    print(json.dumps(result))
