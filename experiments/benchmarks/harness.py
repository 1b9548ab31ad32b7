"""What the benchmarks share: a timer, a command runner and the record of one comparison."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    """One feature's time on one input, beside that of a peer or a stated baseline.

    `baseline_seconds` is None where the peer is not installed.
    """

    feature: str
    input: str
    seconds: float
    baseline: str
    baseline_seconds: float | None
    quality: str = ""


def timed(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """Return the median wall-clock seconds of `work`, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def command(program: str, *arguments: str | Path) -> str:
    """Run one of this environment's programs, such as "python" or "bayescore-train", for its output."""
    words = [Path(sys.executable).with_name(program), *arguments]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout
