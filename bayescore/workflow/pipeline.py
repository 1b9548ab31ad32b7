"""One run: files → features → coresets → solver → report."""

import gc
import sys
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayescore.workflow import folder, maps, report, stored
from bayescore.workflow.boundary import picture
from bayescore.workflow.config import Config
from bayescore.workflow.console import Progress, summary
from bayescore.workflow.metrics import score
from bayescore.workflow.solvers.exact import exact_estimator
from bayescore.workflow.study import Pair, Study
from qsolve.storage import write_archive

if TYPE_CHECKING:
    from bayescore.classifier import CoresetClassifier


def run(config: Config, saved: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Make the run in the folder `path`, and return its metrics. `saved` is config.yaml's content."""
    with ExitStack() as stack:
        return _Run(config, path, stack).make(saved)


class _Run:
    """The stages. What is quick to fail comes first, and torch is imported last.

    BLAS keeps to one thread, so that rounding is the same under any launcher. Other cores get the work that
    releases the GIL, on a background thread, and the pairs of classes, in processes.
    """

    def __init__(self, config: Config, path: Path, stack: ExitStack) -> None:
        self.config, self.path, self.stack, self.progress = config, path, stack, Progress()
        stack.enter_context(self.progress.collecting_warnings())
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.callback(config.solver.close)
        self.study = self._load()
        with self.progress.stage("imports"), _importing():
            self.estimator = self._estimator()
        self.loss = getattr(self.estimator, "loss", "hinge")
        stack.enter_context(threadpool_limits(1, "blas"))  # again, now that SciPy has loaded its own
        self.background = stack.enter_context(ThreadPoolExecutor(2))

    def make(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        config, study, progress = self.config, self.study, self.progress
        tuned = self.background.submit(self._tune)
        all_rows = self.background.submit(self._all_rows, tuned)
        with progress.stage("imports"), _importing():
            from bayescore.workflow import selection
        self.stack.enter_context(selection.workers(config.scheduler))
        svm, tuning = tuned.result()
        classifier = selection.classifier(config, self.estimator.set_params(**svm), len(study.pair_sizes))
        self._fit(classifier)
        fitted = list(classifier.estimators_.values())
        model = stored.StoredModel.of(study.dataset, study.projection, classifier.machine_)
        predicted = self.background.submit(self._classify, model)

        with progress.stage("baselines", "Comparing with an exact solve, a uniform subset and all the data"):
            exact = selection.exact_twin(classifier, exact_estimator(self.loss, svm), study)
            uniform = selection.uniform_twin(classifier, exact.estimator).fit(study.X, study.y)
            pair = _hardest(classifier, study)
            curves = {"classes": pair, "coreset": selection.kl_by_size(classifier, study, pair)}
            curves["uniform"] = selection.kl_by_size(uniform, study, pair)
            baselines = {
                "uniform": np.mean(study.predict(uniform.machine_) == study.truth)
            } | all_rows.result()
            agreement = np.mean(study.predict(exact.machine_) == predicted.result())
        metrics = {
            **score(study.truth, predicted.result(), study.classes),
            **study.describe(),
            "seed": config.seed,
            "svm": svm,
            "tuning": tuning,
            "coreset": _describe(classifier) | {"kl_by_size": curves},
            "solver": {"name": config.solver.name, **config.solver.describe(fitted), "agreement": agreement},
            "baselines": baselines,
            "warnings": progress.warnings,
        }
        with progress.stage("report", "Writing the report"):
            config.solver.export(fitted, self.path)
            decide, coreset = classifier.estimators_[pair].decision_function, classifier.coresets_[pair]
            boundary = picture(study.X, study.y == pair[1], study.rows_of(pair), coreset, decide)
            panels = [(panel, report.draw(panel)) for panel in config.solver.panels(fitted)]
            report.write_report(self.path, metrics, saved, boundary, panels)
        model.save(self.path / stored.FILE)
        folder.write_record(self.path / folder.METRICS, "metrics", metrics | {"seconds": progress.seconds})
        print(summary(metrics, self.path))
        return metrics

    def _load(self) -> Study:
        config = self.config
        with self.progress.stage("data"):
            dataset = config.data.load()
            part = config.split.divide(dataset, config.seed)
        with self.progress.stage("features"):
            rows = dataset.X[part.train]
            projection = config.features.fit(rows)
            study = Study(dataset, part, projection, projection(rows), dataset.y[part.train])
        self.progress.say(
            f"{dataset.name}: {len(study.classes)} classes, {projection.size} features, "
            f"{len(part.train):,} rows to train and {len(part.test):,} to test"
        )
        for note in dataset.notes + part.notes:
            self.progress.say(note)
        return study

    def _estimator(self) -> Any:
        """Return the solver's estimator, untuned, unless it lacks credentials or the budget for this run."""
        from sklearn.exceptions import ConvergenceWarning

        from qsolve.estimator import PairwiseSVC

        config = self.config
        warnings.simplefilter("ignore", ConvergenceWarning)  # the solver's note says so, once
        estimator = config.solver.estimator(asdict(config.svm) | {"C": 1, "gamma": 1}, config.seed, self.path)
        if isinstance(estimator, PairwiseSVC):
            size = config.coreset.size if config.coreset.target_kl is None else 2  # it may stop that early
            estimator.plan([min(size, rows) for rows in self.study.pair_sizes])
        return estimator

    def _tune(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        from joblib import effective_n_jobs

        from bayescore.workflow.tuning import tune

        config, study = self.config, self.study
        with self.progress.stage("tuning"):
            threads = effective_n_jobs(config.n_jobs)
            svm, account = tune(study.X, study.y, asdict(config.svm), self.loss, config.seed, threads)
        if account:
            self.progress.say(f"Cross-validation chose C = {svm['C']:.3g} and gamma = {svm['gamma']:.3g}")
        return svm, account

    def _all_rows(self, tuned: Future[Any]) -> dict[str, Any]:
        svm, _ = tuned.result()
        from bayescore.workflow.baselines import full_data, majority

        with self.progress.stage("full_data"):
            scores = full_data(self.study, svm, self.loss, self.config.baseline_rows, self.config.seed)
        return {"majority": majority(self.study), **scores}

    def _fit(self, classifier: "CoresetClassifier") -> None:
        """Build and save the coresets, so that they outlive a failed solve, and then solve."""
        study, pairs = self.study, len(self.study.pair_sizes)
        what = "a coreset" if pairs == 1 else f"{pairs} coresets"
        with self.progress.stage("coreset", f"Building {what} of up to {classifier.size} points"):
            coresets = classifier.select(study.X, study.y)
        for number, coreset in enumerate(coresets.values()):
            file = self.path / (folder.CORESET if pairs == 1 else f"{folder.CORESETS}/pair{number:03d}.npz")
            file.parent.mkdir(exist_ok=True)
            coreset.save(file)
        with self.progress.stage("solve", f"Solving with solver={self.config.solver.name}"):
            classifier.fit(study.X, study.y, coresets=coresets)

    def _classify(self, model: stored.StoredModel) -> Any:
        """Return the test rows' classes, save them with the split, and map a scene."""
        study = self.study
        with self.progress.stage("predict"):
            predicted = study.predict(model.machine)
            arrays = {"train": study.part.train, "test": study.part.test, "predicted": predicted}
            write_archive(self.path / folder.SPLIT, "bayescore split", folder.VERSION, {}, arrays)
        if study.dataset.scene is not None:
            with self.progress.stage("map"):
                maps.write_maps(model, study.dataset, self.path)
        return predicted


@contextmanager
def _importing() -> Iterator[None]:
    """Keep the garbage collector, now and at exit, from scanning the million objects that imports make."""
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _hardest(classifier: "CoresetClassifier", study: Study) -> Pair:
    """Return the pair of classes whose machine gets most of its own training rows wrong."""
    if len(classifier.coresets_) == 1:
        return next(iter(classifier.coresets_))
    step = -(-len(study.y) // 20_000)
    y, decisions = study.y[::step], classifier.machine_.pair_decisions(study.X[::step])
    pairs = zip(classifier.coresets_, decisions.T > 0, strict=True)
    errors = {(a, b): np.sum(np.where(second, y == a, y == b)) for (a, b), second in pairs}
    return max(errors, key=errors.__getitem__)


def _describe(classifier: "CoresetClassifier") -> dict[str, Any]:
    """Return metrics.json's `coreset`: the largest size, the mean KL, and each pair's own."""
    coresets = classifier.coresets_
    return {
        "size": max(map(len, coresets.values())),
        "rows": len(np.unique(np.concatenate([coreset.indices for coreset in coresets.values()]))),
        "kl": float(np.mean([coreset.kl.value for coreset in coresets.values()])),
        "estimator": "; ".join(sorted({coreset.kl.estimator for coreset in coresets.values()})),
        "pairs": [
            {"classes": pair, "size": len(coreset), "kl": coreset.kl.value, "stderr": coreset.kl.stderr}
            for pair, coreset in coresets.items()
        ],
    }
