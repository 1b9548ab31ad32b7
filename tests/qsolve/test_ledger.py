import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qsolve.ledger import BudgetError, HardwareError, JobFailedError, Ledger


class Vendor:
    """Numbers its jobs, charges `price` for each, and raises `error` while one is set."""

    def __init__(self, price=1.0):
        self.price, self.submitted, self.error = price, 0, None

    def submit(self):
        self.submitted += 1
        return {"id": self.submitted}

    def fetch(self, ticket):
        if self.error:
            raise self.error
        return ticket["id"], self.price

    def run(self, ledger, request=b"job", estimate=1.0):
        return ledger.run(request, estimate, self.submit, self.fetch)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.json"


def test_the_job_that_would_exceed_the_budget_is_not_submitted():
    vendor, ledger = Vendor(), Ledger(2.5)
    assert [vendor.run(ledger), vendor.run(ledger)] == [1, 2]
    with pytest.raises(BudgetError, match=r"0\.5 s of the 2\.5 s budget"):
        vendor.run(ledger)
    assert (vendor.submitted, ledger.spent) == (2, 2)


def test_the_charge_replaces_the_estimate():
    ledger = Ledger()
    Vendor(price=0.25).run(ledger, estimate=4)
    assert ledger.spent == 0.25


def test_a_plan_counts_this_runs_jobs_but_not_those_it_will_fetch(journal):
    vendor = Vendor()
    vendor.run(Ledger(3, journal))
    resumed = Ledger(3, journal)
    resumed.require(3, "The run")
    vendor.run(resumed)
    with pytest.raises(BudgetError, match="The rest needs up to 3 s"):
        resumed.require(3, "The rest")


@given(st.lists(st.sampled_from([b"a", b"b", b"c"]), max_size=8), st.integers(0, 8))
def test_a_run_stopped_anywhere_resumes_without_paying_twice(tmp_path_factory, requests, stop):
    journal, vendor = tmp_path_factory.mktemp("run") / "journal.json", Vendor()
    first = Ledger(len(requests), journal)
    for request in requests[:stop]:
        vendor.run(first, request)
    second = Ledger(len(requests), journal)
    assert [vendor.run(second, request) for request in requests] == list(range(1, len(requests) + 1))
    assert second.spent == vendor.submitted == len(requests)


@pytest.mark.parametrize(
    ("error", "job"),
    [(HardwareError("time-out"), 1), (KeyboardInterrupt(), 1), (JobFailedError("failed"), 2)],
)
def test_only_a_job_that_failed_for_good_is_submitted_again(journal, error, job):
    vendor = Vendor()
    vendor.error = error
    with pytest.raises(type(error)):
        vendor.run(Ledger(journal=journal))
    vendor.error = None
    assert vendor.run(Ledger(journal=journal)) == job


def test_a_job_is_journalled_before_its_result_is_awaited(journal):
    def fetch(ticket):
        return json.loads(journal.read_text()), 1.0

    saved = Ledger(journal=journal).run(b"job", 1.0, lambda: {"id": "x"}, fetch)
    assert saved["version"] == 1
    assert saved["jobs"][0]["ticket"] == {"id": "x"}


def test_a_changed_run_still_pays_for_the_old_jobs(journal):
    vendor = Vendor()
    vendor.run(Ledger(1, journal), b"old")
    with pytest.raises(BudgetError):
        vendor.run(Ledger(1, journal), b"new")


def test_an_unwritable_journal_fails_before_anything_is_paid(tmp_path):
    vendor = Vendor()
    with pytest.raises(FileNotFoundError):
        vendor.run(Ledger(journal=tmp_path / "missing" / "journal.json"))
    assert vendor.submitted == 0


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "damaged"), ("[]", "damaged"), ('{"version": 2, "jobs": []}', "Upgrade")]
)
def test_an_unreadable_journal_is_refused_and_kept(journal, text, cause):
    journal.write_text(text)
    with pytest.raises(ValueError, match=cause):
        Ledger(journal=journal)
    assert journal.read_text() == text


@pytest.mark.parametrize("budget", [-1, float("nan")])
def test_a_budget_must_be_a_time(budget):
    with pytest.raises(ValueError, match="budget"):
        Ledger(budget)


def test_a_copy_is_the_same_ledger():
    ledger = Ledger()
    assert copy.deepcopy({"ledger": ledger})["ledger"] is ledger
