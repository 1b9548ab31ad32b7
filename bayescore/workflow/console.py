"""What a run prints: its progress, on standard error, and its summary."""

import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bayescore.workflow import folder
from bayescore.workflow.pages import figure, share


class Progress:
    """Announces a run's stages and times them. Stages may overlap, so their seconds can exceed the total."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._stages: dict[str, float] = {}
        self.warnings: list[str] = []

    @property
    def seconds(self) -> dict[str, float]:
        """Each stage's wall-clock time, and the total so far."""
        stages = self._stages | {"total": time.perf_counter() - self._start}
        return {name: round(value, 3) for name, value in stages.items()}

    def say(self, text: str) -> None:
        """Print a line with the time since the start."""
        sys.stderr.write(f"[{time.perf_counter() - self._start:5.1f} s] {text}\n")

    @contextmanager
    def collecting_warnings(self) -> Iterator[None]:
        """Show each of the block's warnings as one line, and keep it for the report."""

        def show(message: Warning | str, *place: Any, **where: Any) -> None:
            if str(message) not in self.warnings:
                self.warnings.append(str(message))
                self.say(f"warning: {message}")

        with warnings.catch_warnings():
            warnings.showwarning = show
            yield

    @contextmanager
    def stage(self, name: str, text: str = "") -> Iterator[None]:
        """Add the block's time to the stage `name`."""
        if text:
            self.say(text)
        start = time.perf_counter()
        yield
        self._stages[name] = self._stages.get(name, 0.0) + time.perf_counter() - start


def baselines(metrics: Mapping[str, Any]) -> list[tuple[str, float]]:
    """Return the run's accuracy, third, among those of its baselines, each under an honest name."""
    scores = metrics["baselines"]
    everything = f"all {metrics['n_train']:,} training rows"
    if scores["full_data_rows"] < metrics["n_train"]:
        everything = f"a sample of {scores['full_data_rows']:,} training rows"
    if scores["full_data_test_rows"] < metrics["n_test"]:
        everything += f", on {scores['full_data_test_rows']:,} test rows"
    return [
        ("majority class", scores["majority"]),
        ("uniform subset", scores["uniform"]),
        (f"coreset, solver {metrics['solver']['name']}", metrics["accuracy"]),
        (everything, scores["full_data"]),
    ]


def summary(metrics: Mapping[str, Any], path: Path) -> str:
    """Return the few lines that end a run."""
    coreset, solver = metrics["coreset"], metrics["solver"]
    others = baselines(metrics)
    del others[2]
    pairs = len(coreset["pairs"])
    points = (
        f"up to {coreset['size']} points in each of {pairs} pairs, mean"
        if pairs > 1
        else f"{coreset['size']} points,"
    )
    lines = {
        "accuracy": f"{share(metrics['accuracy'])} on {metrics['n_test']:,} test rows "
        f"(balanced {share(metrics['balanced_accuracy'])}, kappa {share(metrics['kappa'])})",
        "baselines": "; ".join(f"{name} {share(value)}" for name, value in others),
        "coreset": f"{points} KL {figure(coreset['kl'])}",
        "solver": f"{solver['name']}{', SIMULATED' if solver['simulated'] else ''}: {solver['note']}",
        "agreement": f"{share(solver['agreement'])} with an exact solve of the same coreset",
        "report": str(path / folder.REPORT),
    }
    return "\n".join(f"{name:<10} {text}" for name, text in lines.items())
