import pytest

from experiments import coreset_paper


@pytest.mark.parametrize("pair", coreset_paper.PAPER)
def test_the_data_sizes_are_the_papers_and_some_pixels_are_always_held_out(pair):
    assert len(coreset_paper.split(pair, 2, 0, tested=False)[1]) == pair.rows
    _, y, _, truth = coreset_paper.split(pair, 2, 0, tested=True)
    assert min(len(y), len(truth)) / (len(y) + len(truth)) == pytest.approx(0.2, abs=0.002)


def test_a_pair_beats_the_papers_kl_and_keeps_the_accuracy_of_all_the_data(monkeypatch, capsys):
    monkeypatch.setattr(coreset_paper, "PAPER", [coreset_paper.PAPER[3]])
    coreset_paper.main(["--seeds", "1"])
    first, second = (line.split(" | ") for line in capsys.readouterr().out.splitlines() if "{4, 5}" in line)
    assert (first[4], second[2]) == ("0.017", "0.78")
    assert float(first[5]) < 1e-6
    assert float(second[4]) == pytest.approx(float(second[6]), abs=0.01)
