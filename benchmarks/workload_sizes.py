"""The arithmetic in a workload's products, and workloads of random shapes."""

import math
import random
import sys
from collections.abc import Sequence
from itertools import cycle, islice, pairwise
from pathlib import Path

PEERS = Path(__file__).resolve().parent / "peers"
sys.path.append(str(PEERS))

import workloads as w  # noqa: E402

TRAINED, INFERRED = list(w.NAMED), list(w.INFERRED)
RANDOM_KINDS = ("mlp", "gelu", "resmlp", "pinn", "gpt", "resnet")
MOST_RANDOM_FLOPS = 5e9  # about 100 ms on one core


def kind_of(workload: str) -> str:
    return w.parse_workload(workload).kind


def resnet_products(side: int) -> list[int]:
    def halved(size: int) -> int:
        return (size + 1) // 2

    products = [halved(side) ** 2 * 49 * 3 * 64]
    side = halved(halved(side))
    for inputs, outputs in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)):
        shortcut = 0
        if outputs > inputs:
            side, shortcut = halved(side), inputs
        products.append(side**2 * outputs * (9 * inputs + 9 * outputs + shortcut))
    return [*products, 512 * 10]


def forward_products(load: w.Workload) -> list[int]:
    """The multiply-adds for one row. The first entry is for the product that reads the data."""
    if load.kind == "resmlp":
        inputs, width, blocks, outputs = load.widths
        return [inputs * width, blocks * 4 * width**2, width * outputs]
    if load.kind in ("gpt", "bert"):
        vocabulary, width, layers, _, tokens = load.widths
        pairs = tokens * (tokens + 1) // 2 if load.kind == "gpt" else tokens**2
        head = tokens * width * vocabulary if load.kind == "gpt" else 0
        return [0, layers * (12 * tokens * width**2 + 2 * pairs * width), head]
    if load.kind == "cnn":
        return [28**2 * 9 * 32, 14**2 * 9 * 32 * 64, 64 * 7**2 * 128, 128 * 10]
    if load.kind == "resnet":
        return resnet_products(load.widths[0])
    if load.kind == "lstm-ctc":
        gates = 4 * w.HIDDEN
        frame = [gates * w.FEATURES, gates * w.HIDDEN * (2 * w.LAYERS - 1), w.HIDDEN * w.CLASSES]
        return [w.FRAMES * count for count in frame]
    return [a * b for a, b in pairwise(load.widths)]


def step_flops(workload: str, trains: bool = True) -> int:
    """The operations in a step's dense products, without masked scores or any recomputation."""
    load = w.parse_workload(workload)
    first, *others = forward_products(load)
    if not trains:
        count = first + sum(others)
    elif load.kind == "pinn":
        # The loss passes a hidden layer four times, and each pass has two gradients. At the two
        # ends some operands are constants, and u_xx does not pass the last layer.
        count = 10 * first + 12 * sum(others[:-1]) + 5 * others[-1]
    else:
        count = 2 * first + 3 * sum(others)  # The data needs no gradient.
    return 2 * load.batch * count


def random_workloads(count: int, seed: int, kinds: Sequence[str] = RANDOM_KINDS) -> list[str]:
    """The kinds take turns. Sizes are log-uniform, so half of them are odd."""
    generator = random.Random(seed)

    def size(low: int, high: int) -> int:
        return round(math.exp(generator.uniform(math.log(low), math.log(high))))

    def widths_and_batch(kind: str) -> tuple[list[int], int]:
        depth = generator.randint(1, 4)
        if kind == "resmlp":
            return [size(4, 512), size(16, 512), depth, size(1, 100)], size(8, 1024)
        if kind == "pinn":
            return [2, *(size(16, 256) for _ in range(depth + 1)), 1], size(64, 4096)
        if kind == "gpt":
            heads = size(1, 8)
            return [size(30, 4000), heads * size(8, 64), depth, heads, size(16, 512)], size(1, 32)
        if kind == "resnet":
            return [size(32, 112)], size(2, 16)
        return [size(4, 1024), *(size(16, 1536) for _ in range(depth)), size(1, 100)], size(8, 1024)

    def draw(kind: str) -> str:
        while True:
            widths, batch = widths_and_batch(kind)
            workload = f"{kind}:{'-'.join(map(str, widths))}:{batch}"
            if step_flops(workload) <= MOST_RANDOM_FLOPS:
                return workload

    return [draw(kind) for kind in islice(cycle(kinds), count)]
