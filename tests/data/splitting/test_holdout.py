import numpy as np
import pytest

from gatewise.data import Dataset, hold_out


def make_samples(y, groups=None, **fields):
    return Dataset(np.zeros((len(y), 10, 1)), np.array(y), None if groups is None else np.array(groups), **fields)


def make_windows(y, recording=None):
    """Windows of 10 steps, one every 2."""
    starts = 2 * np.arange(len(y))
    recording = np.zeros(len(y), dtype=int) if recording is None else recording
    return make_samples(y, recording=recording, span=np.column_stack([starts, starts + 10]))


def collect_steps(data, indices):
    return {(data.recording[index], step) for index in indices for step in range(*data.span[index])}


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_selects_whole_subjects_and_keeps_every_class(seed):
    subject = np.repeat(np.arange(10), 4)
    data = make_samples(subject < 2, subject)
    train, test, sentence = hold_out(data, seed)
    assert not set(subject[train]) & set(subject[test])
    assert (len(train), len(test)) == (32, 8)
    assert set(data.y[train]) == set(data.y[test]) == {False, True}
    assert "2 of 10 subjects" in sentence


def test_hold_out_depends_on_seed():
    data = make_samples(np.arange(40) % 2, np.arange(40) // 2)
    assert hold_out(data, 1).test.tolist() == hold_out(data, 1).test.tolist() != hold_out(data, 2).test.tolist()


def test_hold_out_warns_if_subjects_are_classes():
    assert "known subjects only" in hold_out(make_samples(np.arange(20) % 2, np.arange(20) % 2)).sentence


def test_hold_out_latest_part_has_no_training_step():
    data = make_windows(np.arange(100) // 5 % 2)
    train, test, sentence = hold_out(data)
    assert (train.tolist(), test.tolist()) == (list(range(76)), list(range(80, 100)))
    assert "latest 20% of the recording" in sentence
    assert "4 windows overlapping" in sentence


def test_hold_out_takes_latest_part_of_consecutive_classes():
    data = make_windows(np.arange(150) // 50).take(np.random.default_rng(0).permutation(150))
    train, test, sentence = hold_out(data)
    assert sorted(data.span[test, 0] // 2) == [*range(40, 50), *range(90, 100), *range(140, 150)]
    assert not collect_steps(data, train) & collect_steps(data, test)
    assert "each class" in sentence


def test_hold_out_selects_whole_short_recordings():
    data = make_windows(np.arange(60) // 30, np.arange(60) // 3)
    train, test, sentence = hold_out(data)
    assert not set(data.recording[train]) & set(data.recording[test])
    assert np.bincount(data.y[test]).tolist() == [6, 6]
    assert "recordings" in sentence


def test_hold_out_selects_latest_dated_samples():
    days = np.random.default_rng(0).permutation(20)
    data = make_samples(days / 7, origins={"start": days.astype("M8[D]")})
    assert sorted(days[hold_out(data).test]) == [16, 17, 18, 19]


def test_hold_out_stratifies_and_trains_on_singleton_class():
    data = make_samples([0] * 20 + [1] * 10 + [2])
    train, test, _ = hold_out(data)
    assert (np.bincount(data.y[train]).tolist(), np.bincount(data.y[test]).tolist()) == ([16, 8, 1], [4, 2])


def test_hold_out_rejects_too_few_samples():
    with pytest.raises(ValueError, match=r"too few.*test="):
        hold_out(make_samples([0, 1]))
