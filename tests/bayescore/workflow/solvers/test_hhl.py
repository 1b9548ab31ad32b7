import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit import qasm3

from bayescore.workflow.solvers.hhl import HHL, IBM
from qsolve.ledger import HardwareError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(solver, folder, rows=3):
    X, y = np.random.default_rng(0).random((rows, 2)), np.arange(rows) % 2
    return [solver.estimator({"C": 1.0, "kernel": "rbf", "gamma": 1.0}, 0, folder).fit(X, y)]


@pytest.mark.parametrize(
    ("solver", "backend", "words"),
    [
        (HHL("hhl"), "aer", "shot noise only"),
        (HHL("hhl", shots=None), "aer_exact_state", "exact state"),
        (
            HHL("hhl", "fake_fez", max_rounds=1),
            "fake_fez",
            "kinder than hardware. The solve did not converge",
        ),
        (IBM("ibm", "fake_manila", "paper", shots=256, max_rounds=1), "fake_manila", "kinder than hardware"),
    ],
)
def test_a_simulation_says_that_it_is_one(solver, backend, words, tmp_path):
    entries = json.loads(json.dumps(solver.describe(fitted(solver, tmp_path))))
    assert (entries["backend"], entries["simulated"]) == (backend, True)
    assert words in entries["note"]
    assert (tmp_path / "journal.json").exists() == (solver.name == "ibm")


def test_the_drawn_and_the_exported_circuit_are_the_one_that_ran(tmp_path):
    solver = HHL("hhl", export_qasm=True)
    estimators = fitted(solver, tmp_path)
    result = estimators[0].records_[0]
    solver.export(estimators, tmp_path)
    exported = qasm3.loads((tmp_path / "circuits/pair000.qasm").read_text())
    assert exported.count_ops() == result.compiled.count_ops()
    diagram, residuals = Figure().subplots(2)
    for panel, axes in zip(solver.panels(estimators), (diagram, residuals), strict=True):
        panel.draw(axes)
    assert {"system (2)", "flag (1)", "Ry(C/λ)"} <= {text.get_text() for text in diagram.texts}
    assert len(residuals.lines[0].get_ydata()) == result.rounds + 1


def test_only_solver_ibm_reaches_for_hardware(tmp_path):
    with pytest.raises(ValueError, match="use solver=ibm"):
        fitted(HHL("hhl", "ibm_fez"), tmp_path)
    with pytest.raises(HardwareError, match="No IBM Quantum account"):
        fitted(IBM("ibm", None), tmp_path)
