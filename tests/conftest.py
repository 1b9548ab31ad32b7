import os

import pytest
from hypothesis import settings

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")  # the tests already run one process a core

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_credentials(tmp_path_factory):
    """Hide every cloud account from the tests and from the commands that they start."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("DWAVE_", "QISKIT_IBM_")):
                patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_CACHE_HOME"):
            patch.setenv(name, str(home))
        (home / "dwave.conf").touch()
        patch.setenv("DWAVE_CONFIG_FILE", str(home / "dwave.conf"))
        yield
