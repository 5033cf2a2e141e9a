"""Computes and prints the figures."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psutil


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[math.ceil(share * len(samples)) - 1]


def spread(seconds: Sequence[float]) -> str:
    return (
        f"{statistics.median(seconds) * 1000:,.0f} ms (p95 {percentile(seconds, 0.95) * 1000:,.0f}, n={len(seconds)})"
    )


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    return f"{statistics.median(numerators) / statistics.median(denominators):.2f}x"


def megabytes(pid: int) -> float:
    """Returns the process's resident memory."""
    return psutil.Process(pid).memory_info().rss / 1e6


@contextmanager
def noting_steal(part: str) -> Iterator[None]:
    """A virtual machine that waits for its host's processors slows every figure."""
    before = psutil.cpu_times()
    yield
    after = psutil.cpu_times()
    stolen = getattr(after, "steal", 0) - getattr(before, "steal", 0)
    used = after.user + after.system - before.user - before.system
    row(f"Steal time during `{part}`", f"{stolen / (stolen + used):.0%} of the processor time wanted")


def row(what: str, ours: str, baseline: str = "", comparison: str = "") -> None:
    print(f"| {what} | {ours} | {baseline} | {comparison} |", flush=True)
