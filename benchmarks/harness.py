"""Times one job beside its peers, and checks that all give the same answer."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import psutil


@dataclass(frozen=True)
class Job:
    """Each callable returns the numbers to compare."""

    name: str
    ours: Callable
    peers: Mapping[str, Callable]
    # The ratio to reach: the fastest peer's time over ours.
    target: float | None = None
    # None where the peer is only a yardstick, and computes something else.
    tolerance: float | None = 1e-9
    # For a call too short to wait for, in place of a ratio: how many seconds it may be slower.
    slack: float | None = None


def peak_megabytes(function):
    """The function's result, and how far the process grew while it ran."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function()
    finally:
        done.set()
        watcher.join()
    return result, (max(sizes) - sizes[0]) / 1e6


def measure(function):
    """The answer, the best time, and the peak memory. Quick calls get more tries."""
    start = time.perf_counter()
    answer, peak = peak_megabytes(function)
    times = [time.perf_counter() - start]
    while (len(times) < 4 and min(times) < 3) or (
        sum(times[1:]) < 0.5 and len(times) < 200 and min(times) < 3
    ):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return np.asarray(answer, float).ravel(), min(times), peak


HEADER = (
    "| Job | Ours, ms | Fastest peer, ms | Ratio | Target | Peak MB, ours / peer |\n"
    "|---|--:|---|--:|---|--:|"
)


# Several jobs may share a peer.
_measured_once = lru_cache(maxsize=8)(measure)


def row(job):
    answer, seconds, peak = measure(job.ours)
    peers = {name: _measured_once(function) for name, function in job.peers.items()}
    for name, (theirs, _, _) in peers.items():
        message = f"{job.name}: {name} disagrees"
        if job.tolerance is not None:
            np.testing.assert_allclose(
                answer, theirs, job.tolerance, job.tolerance, err_msg=message
            )
    name, (_, their_seconds, their_peak) = min(peers.items(), key=lambda item: item[1][1])
    ratio = their_seconds / seconds
    verdict = ""
    if job.target is not None:
        verdict = f"{job.target:g}x {_outcome(ratio >= job.target)}"
    if job.slack is not None:
        verdict = f"within {job.slack * 1000:g} ms {_outcome(seconds - their_seconds <= job.slack)}"
    cells = [job.name, _ms(seconds), f"{name} {_ms(their_seconds)}", f"{ratio:.1f}x", verdict]
    return f"| {' | '.join(cells)} | {peak:.0f} / {their_peak:.0f} |"


def _outcome(is_met):
    return "met" if is_met else "**missed**"


def _ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f}"
