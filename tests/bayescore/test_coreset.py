import subprocess
import sys

import numpy as np
import pytest

from bayescore.coreset import KL, Coreset


@pytest.mark.parametrize("name", ["coreset.npz", "no suffix"])
def test_a_saved_coreset_loads_unchanged(tmp_path, name):
    saved = Coreset(
        np.array([2, 5]), np.array([0.1, 7.0]), KL(1e-9, 2e-10, "importance"), [(1, 3.0), (2, 1e-9)]
    )
    saved.save(tmp_path / name)
    loaded = Coreset.load(tmp_path / name)
    assert (loaded.kl, loaded.path, loaded.dense(6).tolist()) == (saved.kl, saved.path, [0, 0, 0.1, 0, 0, 7])


def test_another_file_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", indices=[1])
    with pytest.raises(ValueError, match="not a bayescore coreset file"):
        Coreset.load(tmp_path / "other.npz")


def test_merging_adds_the_weights_of_shared_rows():
    merged = Coreset.merge([Coreset([0, 2], [1, 2]), Coreset([2, 3], [4, 8])])
    assert merged.dense(4).tolist() == [1, 0, 6, 8] and merged.kl.estimator == "unmeasured"


@pytest.mark.parametrize(("indices", "weights"), [([0, 0], [1, 1]), ([0], [0]), ([0, 1], [1]), ([0.5], [1])])
def test_an_invalid_record_is_refused(indices, weights):
    with pytest.raises(ValueError, match="coreset"):
        Coreset(indices, weights)


def test_the_record_needs_no_torch():
    code = "import sys; from bayescore import Coreset; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
