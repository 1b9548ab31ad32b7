"""The part of a run that needs torch: coresets, as its options describe them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import isclass, signature
from typing import Any

import joblib

from bayescore.classifier import CoresetClassifier
from bayescore.models.kernel import KernelModel
from bayescore.workflow import plugins
from bayescore.workflow.config import Config, PluginOptions


def classifier(config: Config, estimator: Any, pairs: int) -> CoresetClassifier:
    """Return the unfitted classifier, with the user's own model, posterior and method if there are any."""
    return CoresetClassifier(
        estimator,
        size=config.coreset.size,
        model=_plugin("model", config.model),
        method=plugins.load(config.coreset.method, "method"),
        posterior=_plugin("posterior", config.posterior) or "laplace",
        target_kl=config.coreset.target_kl,
        shards=config.coreset.shards,
        path=pairs == 1,
        verbose=pairs > 1 and sys.stderr.isatty(),
        n_jobs=config.n_jobs,
        device=config.device,
        random_state=config.seed,
    )


@contextmanager
def workers(scheduler: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask cluster at `scheduler`, or else to processes on this machine."""
    if scheduler is None:
        with joblib.parallel_config("loky"):  # inside a launcher's worker, joblib would choose threads
            yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("scheduler= needs Dask. Install bayescore with its extra, [dask].") from error
    with Client(scheduler, timeout=10), joblib.parallel_config("dask"):
        yield


def _plugin(group: str, choice: PluginOptions) -> Any:
    """Return what a group names, with its options: an instance of a class, or a function with them bound."""
    found = None if choice.source is None else plugins.load(choice.source, group)
    complete = not isclass(found) or issubclass(found, KernelModel)  # the classifier builds a kernel model
    if complete and not choice.options:
        return found
    try:
        signature(found).bind_partial(**choice.options)
        return partial(found, **choice.options) if complete else found(**choice.options)
    except TypeError as error:
        raise ValueError(f"{group}.options {choice.options} do not suit {choice.source}: {error}.") from error
