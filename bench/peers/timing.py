"""The peers' ways of timing, which are those of bench/timing.lua."""

import math
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

Call = Callable[[], Any]


def timed(call: Call) -> tuple[float, Any]:
    """The seconds of one call, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def seconds(call: Call, repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def warm(call: Call) -> float:
    """The median of nine rounds of about 80 ms."""
    repeats = max(1, round(0.08 / seconds(call, 3)))
    return statistics.median(seconds(call, repeats) for _ in range(9))


def typical(call: Call) -> float:
    """The median of the calls of one second, and of at least three."""
    times: list[float] = []
    end = time.perf_counter() + 1
    while len(times) < 3 or time.perf_counter() < end:
        times.append(seconds(call))
    return statistics.median_low(times)


def settle(call: Call) -> None:
    """Calls until two calls in a row touch no new page, but at most 20 times or for a second."""
    counts: list[int] = []
    end = time.perf_counter() + 1
    while len(counts) <= 20 and time.perf_counter() < end:
        counts.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
        if len(counts) > 2 and counts[-1] == counts[-3]:
            return
        call()


def best(call: Call, budget: float) -> float:
    """The best of five rounds that share the budget, or of two if one call overruns it."""
    once = seconds(call)
    if once < budget / 10:
        once = seconds(call, min(1000, math.ceil(budget / 10 / once)))
    repeats = max(1, int(budget / 5 / once))
    return min(once, *(seconds(call, repeats) for _ in range(5 if once < budget else 1)))
