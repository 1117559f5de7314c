"""Time contenders side by side, and print them as a table of ratios."""

import gc
import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

RESULTS_VARIABLE = "PATHGUARD_BENCH_RESULTS"  # a file that each table is also added to


def per_call(function: Callable, inputs: Sequence) -> float:
    """Seconds of this thread's CPU time for one call, over one pass through `inputs`."""
    gc.disable()
    try:
        start = time.thread_time()
        for item in inputs:
            function(item)
        return (time.thread_time() - start) / len(inputs)
    finally:
        gc.enable()


def compare(contenders: Mapping[str, Callable[[], float]], *, rounds: int) -> dict[str, float]:
    """The median of the times that each contender returns, after a round of warming up.

    They take turns, so that a change in the machine's load falls on all alike.
    """
    times = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, measure in contenders.items():
            times[name].append(measure())
    return {name: statistics.median(samples[1:]) for name, samples in times.items()}


def print_ratios(columns: Mapping[str, Mapping[str, float]], *, baseline: str) -> None:
    """Print a Markdown table: a row for each contender, with its times and their ratios to `baseline`."""
    if results := os.environ.get(RESULTS_VARIABLE):
        with open(results, "a") as file:
            print(json.dumps(columns), file=file)
    rows = [["", *columns]]
    for name in next(iter(columns.values())):
        cells = (
            f"{duration(times[name])} ({times[name] / times[baseline]:.2f}x)" for times in columns.values()
        )
        rows.append([name, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1e6:.1f} µs"


def machine() -> str:
    """What the figures were measured on."""
    processor = platform.machine()
    try:
        with open("/proc/cpuinfo") as lines:
            names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
            processor = next(names, processor)
    except OSError:
        pass
    system = f"{platform.system()} {platform.release()}"
    return f"{processor}, {os.cpu_count()} cores, {system}, Python {platform.python_version()}"
