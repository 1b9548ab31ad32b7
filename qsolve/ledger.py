"""The budget and journal of paid jobs, for any vendor."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from qsolve.storage import PathLike, atomic

VERSION = 1
Result = TypeVar("Result")


class HardwareError(RuntimeError):
    """A vendor's service did not give a result. The message says what to do."""


class BudgetError(HardwareError):
    """The work would cost more than the budget allows."""


class JobFailedError(HardwareError):
    """A job ended for good with no result, so a resumed run must submit it anew."""


@dataclass
class Entry:
    """One submission: what it asked for, how to fetch it again, and what it costs."""

    key: str
    ticket: dict[str, Any]
    seconds: float
    failed: bool = False


class Ledger:
    """Holds paid jobs to a budget, and journals them so that a repeated run fetches instead of paying.

    A ledger copies as itself, so all clones of an estimator draw on one budget.

    Args:
        budget: Seconds of device time for all jobs, those already in the journal included.
        journal: A JSON file. With None, nothing outlives the process.
    """

    def __init__(self, budget: float = 10.0, journal: PathLike | None = None) -> None:
        if not budget >= 0:
            raise ValueError(f"The budget must be zero or more seconds, not {budget!r}.")
        self.budget = budget
        self.journal = None if journal is None else Path(journal)
        self.entries = _read(self.journal) if self.journal and self.journal.exists() else []
        self._asked: Counter[str] = Counter()
        self._used = 0.0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def spent(self) -> float:
        """Seconds charged so far, with the estimate standing in for a job that has not reported."""
        return sum(entry.seconds for entry in self.entries)

    def require(self, seconds: float, work: str) -> None:
        """Refuse `work` that is estimated at `seconds`, of which the journal may hold a paid part."""
        self._afford(seconds, self._used, work)

    def run(
        self,
        request: bytes,
        estimate: float,
        submit: Callable[[], dict[str, Any]],
        fetch: Callable[[dict[str, Any]], tuple[Result, float]],
    ) -> Result:
        """Return a job's result, submitting it unless the journal already holds it.

        Args:
            request: Bytes that identify the job. The nth equal request is the journal's nth such job.
            estimate: Its expected cost in seconds.
            submit: Sends the job, and returns a JSON ticket (no secrets) as soon as it has an id.
            fetch: Waits for a ticket's result, and returns it with the seconds charged.
        """
        digest = hashlib.sha256(request).hexdigest()
        key = f"{digest}/{self._asked[digest]}"
        entry = next((entry for entry in self.entries if entry.key == key and not entry.failed), None)
        if entry is None:
            self._afford(estimate, self.spent, "The next job")
            self._write()  # a journal that cannot be written must fail before the job is paid for
            entry = Entry(key, submit(), estimate)
            self.entries.append(entry)
            self._write()
        try:
            result, entry.seconds = fetch(entry.ticket)
        except JobFailedError:
            entry.failed = True
            raise
        finally:
            self._write()
        self._asked[digest] += 1
        self._used += entry.seconds
        return result

    def _afford(self, seconds: float, spent: float, work: str) -> None:
        if spent + seconds > self.budget:
            raise BudgetError(
                f"{work} needs up to {seconds:.3g} s of device time, but {max(self.budget - spent, 0):.3g} s "
                f"of the {self.budget:g} s budget is left. Raise the budget, or ask for less work."
            )

    def _write(self) -> None:
        if self.journal is not None:
            jobs = [vars(entry) for entry in self.entries]
            with atomic(self.journal) as partial:
                partial.write_text(json.dumps({"format": "journal", "version": VERSION, "jobs": jobs}))


def _read(path: Path) -> list[Entry]:
    try:
        journal = json.loads(path.read_text())
        if journal["version"] <= VERSION:
            return [Entry(**job) for job in journal["jobs"]]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a journal of paid jobs, or it is damaged.") from error
    raise ValueError(f"{path} has format version {journal['version']}. Upgrade bayescore to resume it.")
