"""The time of a multi-worker step, from timed sums and from what one worker does alone."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

BUCKET_BYTES = 1 << 19
LEAST_SLICED = 1 << 18
# The backward pass is two thirds of a step, and a gradient is ready half way through on average.
UNDER_BACKWARD = 1 / 3
# The forward pass is the other third, and needs a weight half way through on average.
UNDER_FORWARD = 1 / 6


def sent_share(workers: int) -> float:
    """The bytes that each worker sends for a byte that is summed, if each has one subtree."""
    return 2 * (workers - 1) / workers


@dataclass(frozen=True)
class Step:
    compute: float  # Microseconds.
    parameters: int
    summed_bytes: float
    compression: str

    @property
    def overlaps(self) -> bool:
        return self.compression != "powersgd" and 4 * self.parameters > BUCKET_BYTES

    @property
    def is_sliced(self) -> bool:
        return self.compression == "none" and self.parameters >= LEAST_SLICED

    def rounds(self, workers: int) -> int:
        """How often a worker swaps messages with all the others."""
        buckets = 1 + 4 * self.parameters // BUCKET_BYTES  # At most.
        if self.is_sliced:  # As below, and for the norm. Gradients go one way, weights the other.
            return 4 + 2 * buckets
        per_sum = 1 if workers == 2 else 2
        if self.overlaps:  # They meet for the loss, and before and after the buckets.
            return 3 + per_sum * buckets
        sums = 3 if self.compression == "powersgd" else 1  # Small gradients, and two factors.
        return 1 + sums * (1 + per_sum)


@dataclass(frozen=True)
class CostModel:
    message: float  # Microseconds to swap a small message with one other worker.
    cpu_per_byte: float  # Microseconds to send and to receive one.
    goodput: float  # The share of a link's rate that carries gradients.
    coding: Mapping[str, float]  # Microseconds to pack and unpack a parameter, by compression.

    def microseconds(self, step: Step, workers: int, mbit: int) -> float:
        sent = step.summed_bytes * sent_share(workers)
        coding = step.parameters * self.coding[step.compression]
        messages = step.rounds(workers) * (workers - 1) * self.message
        cpu = sent * self.cpu_per_byte
        wire = 8 * sent / (mbit * self.goodput)
        if step.is_sliced:
            shares = (UNDER_BACKWARD, UNDER_FORWARD)
            waiting = sum(max(wire / 2 - share * step.compute, 0) for share in shares)
        else:
            waiting = wire - (UNDER_BACKWARD * step.compute if step.overlaps else 0)
        return step.compute + coding + messages + max(cpu, waiting)

    def __str__(self) -> str:
        coding = ", ".join(f"{time * 1e3:.1f} ns for {mode}" for mode, time in self.coding.items())
        return (
            f"A message costs {self.message:.0f} us, a MB {self.cpu_per_byte * 1e3:.1f} ms of CPU, "
            f"and links carry {self.goodput:.0%} of their rate.\nA parameter costs {coding}."
        )


def fit(
    sums: Mapping[int, Sequence[Mapping[str, float]]], coding: Mapping[str, float]
) -> CostModel:
    """`sums` has the lines that `exchange` printed for two workers, by the link's Mbit."""

    def slope(mbit: int, key: str) -> float:
        sizes = [line["bytes"] for line in sums[mbit]]
        return statistics.linear_regression(sizes, [line[key] for line in sums[mbit]]).slope

    return CostModel(
        message=statistics.median(lines[0]["us"] for lines in sums.values()),
        cpu_per_byte=slope(max(sums), "cpu_us"),
        goodput=statistics.mean(8 / (mbit * slope(mbit, "us")) for mbit in sums),
        coding=coding,
    )
