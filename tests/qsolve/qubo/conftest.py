import pytest

from tests.qsolve.qubo.sapi import serve


@pytest.fixture
def leap(monkeypatch):
    yield from serve(monkeypatch)
