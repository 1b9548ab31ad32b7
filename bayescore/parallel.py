"""Independent jobs through joblib, and so on processes or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import joblib

Result = TypeVar("Result")


def spread(
    function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(*each)` for each tuple of `arguments`, in order, making only a few tuples at a time.

    The arguments are bound into the job. Given apart, joblib would scatter them to one Dask worker,
    whose death would lose them; as part of the job, the scheduler sends them again.
    """
    calls = (joblib.delayed(partial(function, *each))() for each in arguments)
    return joblib.Parallel(n_jobs, return_as="generator", batch_size=1)(calls)
