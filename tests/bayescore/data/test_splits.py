import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bayescore.data.dataset import Columns, Dataset
from bayescore.data.sources import BreastCancer, IndianPines
from bayescore.data.splits import Blocks, FirstRows, Mask, PerClass, Stratified, near
from tests.bayescore.data.writers import npy


@pytest.fixture(scope="module")
def pines():
    return IndianPines().load()


def table(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return Dataset(
        "t", y[:, None], y, {label: str(label) for label in range(len(sizes))}, Columns([], [], "")
    )


@given(st.lists(st.integers(2, 60), min_size=2, max_size=6), st.floats(0.01, 0.99), st.integers(0, 99))
def test_stratified_gives_each_class_its_share_on_both_sides(sizes, fraction, seed):
    data = table(sizes)
    part = Stratified(fraction).divide(data, seed)
    assert sorted([*part.train, *part.test]) == list(range(sum(sizes)))
    assert np.abs(np.bincount(data.y[part.train]) - fraction * np.array(sizes)).max() < 1
    assert set(data.y[part.train]) == set(data.y[part.test]) == set(data.y)
    assert np.array_equal(part.train, Stratified(fraction).divide(data, seed).train)


def test_small_classes_give_half_and_a_class_of_one_row_trains():
    data = table([30, 6, 1])
    part = PerClass(10).divide(data, 0)
    assert np.bincount(data.y[part.train]).tolist() == [10, 3, 1]
    assert part.notes == Stratified().divide(data, 0).notes
    assert part.notes == ["Classes that train but have no test rows, and so no score: '2'."]


def test_the_first_rows_are_the_hhl_papers_split():
    data = BreastCancer().load()
    part = FirstRows().divide(data, 0)
    assert part.train.tolist() == list(range(369))
    assert data.y[part.test].mean() == 0.76  # the paper's majority rate


@pytest.mark.parametrize("seed", range(3))
def test_blocks_are_whole_and_buffered_and_every_class_trains(pines, seed):
    part = Blocks(0.3, size=10, buffer=3).divide(pines, seed)
    train, test = pines.pixels[part.train], pines.pixels[part.test]
    assert cdist(train, test, "chebyshev").min() == 4
    assert not set(map(tuple, train // 10)) & set(map(tuple, test // 10))
    assert len(set(pines.y[part.train])) == 16
    assert len(train) / len(pines.y) == pytest.approx(0.3, abs=0.06)
    assert len(train) + len(test) + part.dropped["pixels in the buffer"] == len(pines.y)
    assert part.touching == 0


def test_a_mask_is_read_as_a_mask_and_a_class_that_it_misses_is_reported(pines, tmp_path):
    mask = np.zeros((145, 145), np.uint8)
    mask[:, :72] = 7
    part = Mask(npy(tmp_path / "m.npy", mask)).divide(pines, 0)
    assert np.array_equal(part.train, np.flatnonzero(pines.pixels[:, 1] < 72))
    assert set(pines.y[part.test]) <= set(pines.y[part.train])
    assert "'Alfalfa'" in part.notes[0]
    assert len(part.train) + len(part.test) + part.dropped["rows of those classes"] == len(pines.y)
    distances = cdist(pines.pixels[part.test], pines.pixels[part.train], "chebyshev").min(axis=1)
    assert part.touching == (distances == 1).mean() > 0
    with pytest.raises(ValueError, match="is 145×144 but"):
        Mask(npy(tmp_path / "m.npy", mask[:, 1:])).divide(pines, 0)


@given(st.integers(0, 40), st.integers(0, 99))
def test_near_is_the_chebyshev_distance(reach, seed):
    pixels = np.random.default_rng(seed).integers([8, 50], size=(60, 2))
    expected = cdist(pixels, pixels[:2], "chebyshev").min(axis=1) <= reach
    assert np.array_equal(near(pixels, np.arange(60) < 2, reach), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Stratified(1.0), "between 0 and 1"),
        (lambda: PerClass(0), "split.count must be 1 or more"),
        (lambda: FirstRows(3), "only class '0' for training"),
        (lambda: FirstRows(99), "no rows for testing"),
        (Blocks, "needs a scene"),
    ],
)
def test_an_impossible_split_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make().divide(table([5, 5]), 0)
