import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold, TimeSeriesSplit

from gatewise.data import Dataset
from gatewise.data.splitting import make_folds, make_series_folds
from gatewise.data.splitting.overlaps import detect_overlaps

SHUFFLED = KFold(4, shuffle=True, random_state=0)


def make_noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def make_windows(count, recordings=1, labels=lambda n: n // 5 % 3, step=8):
    """Windows of 16 steps, each of which holds its own number, so that a shared step is a shared value."""
    number = np.arange(count * recordings)
    recording, start = number // count, number % count * step
    X = recording[:, None] * 1e4 + start[:, None] + np.arange(16)
    return Dataset(X, labels(number), recording=recording, span=np.column_stack([start, start + 16]))


def assert_disjoint(folds, values):
    for train, test in folds:
        assert len(train)
        assert len(test)
        assert not np.isin(values[test], values[train]).any()


@pytest.mark.parametrize("cv", ["auto", "time", 3, 50, GroupKFold(4), SHUFFLED, StratifiedKFold(3), TimeSeriesSplit(3)])
@pytest.mark.parametrize("interleaved", [False, True])
def test_make_folds_keeps_subjects_disjoint(cv, interleaved):
    groups = np.array([f"s{n}" for n in (np.arange(130) % 13 if interleaved else np.arange(130) // 10)])
    folds = make_folds(Dataset(make_noise(130, 9), np.arange(130) % 2, groups), cv)
    assert_disjoint(folds, groups)
    assert (folds.unit, folds.unit_count) == ("subject", 13)
    if cv == "time":
        assert len(folds) == 5
        assert all(train.max() < test.min() for train, test in folds)


def test_make_folds_rejects_splits_that_divide_subjects():
    data = Dataset(make_noise(40, 9), np.arange(40) % 2, np.arange(40) % 5)
    for cv in (PredefinedSplit(np.arange(40) // 20), [(np.arange(20), np.arange(20, 40))]):
        with pytest.raises(ValueError, match="subject in both"):
            make_folds(data, cv)


@pytest.mark.parametrize("cv", ["auto", "time", 3, SHUFFLED])
@pytest.mark.parametrize("recordings", [1, 2, 8])
@pytest.mark.parametrize("plain", [False, True])
def test_make_folds_keeps_steps_disjoint(cv, recordings, plain):
    data = make_windows(90, recordings)
    assert_disjoint(make_folds(Dataset(data.X, data.y) if plain else data, cv), data.X)


def test_make_folds_expands_over_one_recording_even_if_shuffled():
    data = make_windows(120).take(np.random.default_rng(0).permutation(120))
    for dataset in (data, Dataset(data.X, data.y)):
        folds = make_folds(dataset)
        assert (len(folds), folds.default_seed_count, folds.is_ordered) == (5, 3, True)
        assert all(data.X[train].max() < data.X[test].min() for train, test in folds)
        assert [len(train) for train, _ in folds] == [19, 39, 59, 79, 99]


def test_make_folds_splits_consecutive_classes_in_time():
    for data in (make_windows(180, labels=lambda n: n // 60), make_windows(30, 6, labels=lambda n: n // 30)):
        folds = make_folds(data)
        assert_disjoint(folds, data.X)
        for train, test in folds:
            for label in np.unique(data.y):
                assert train[data.y[train] == label].max() < test[data.y[test] == label].min()


def test_make_folds_holds_out_whole_recordings():
    data = make_windows(30, 12)
    folds = make_folds(data)
    assert (len(folds), folds.default_seed_count, folds.unit) == (10, 2, "recording")
    assert_disjoint(folds, data.recording)


def test_make_folds_tests_after_training_dates():
    dates = np.datetime64("2020-01-01") + np.random.default_rng(0).permutation(60).astype("m8[D]")
    folds = make_folds(Dataset(make_noise(60, 9), make_noise(60), origins={"start": dates}), classify=False)
    assert len(folds) == 5
    assert all(dates[train].max() < dates[test].min() for train, test in folds)


def test_make_folds_tests_each_sample_once_and_trains_on_rare_classes():
    y = np.repeat([0, 1, 2, 3], [60, 37, 2, 1])
    folds = make_folds(Dataset(make_noise(100, 9), y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert all({0, 1, 2} <= set(y[train]) and (y[test] == 0).sum() == 6 for train, test in folds)
    assert "For 1 tested sample, training has no sample of the same class" in folds.description


@pytest.mark.parametrize(("samples", "count"), [(4, 4), (6, 5), (14, 7), (40, 10)])
def test_make_folds_reduces_fold_count_for_small_data(samples, count):
    assert len(make_folds(Dataset(make_noise(samples, 9), np.arange(samples) % 2))) == count


def test_make_folds_depends_on_seed():
    data = Dataset(make_noise(50, 9), make_noise(50, 2))
    first, again, other = ([list(test) for _, test in make_folds(data, classify=False, seed=s)] for s in (0, 0, 1))
    assert first == again != other


def test_make_seeds_is_distinct_and_stable():
    folds = make_series_folds(100)
    assert len(np.unique([folds.make_seeds(3, 0), folds.make_seeds(3, 1)])) == 30
    assert (folds.make_seeds(4)[:, :3] == folds.make_seeds(3)).all()


@pytest.mark.parametrize("kind", ["sequences", "images"])
@pytest.mark.parametrize("groups", [None, np.arange(60) // 6])
def test_make_folds_keeps_duplicates_on_one_side(kind, groups):
    original = np.random.default_rng(0).integers(30, size=60)
    assert_disjoint(make_folds(Dataset(make_noise(30, 6, 6)[original], original % 2, groups, kind=kind)), original)


def test_detect_overlaps_handles_unequal_lengths_missing_values_and_constant_starts():
    signal = make_noise(200, 3).round(1)
    signal[::7, 1], signal[40:46] = np.nan, 0
    spans = [(0, 35), (20, 70), (25, 36), (40, 90), (80, 120), (150, 200)]
    found = detect_overlaps(Dataset([signal[start:stop] for start, stop in spans])).placement
    assert found.span.tolist() == [*map(list, spans[:5]), [0, 50]]
    assert len(set(found.recording[:5])) == 1 != len(set(found.recording))


def test_detect_overlaps_ignores_padding_and_coarse_signals():
    padded = np.pad(make_noise(300, 20, 12), [(0, 0), (10, 10), (0, 0)], constant_values=1)
    for X in (padded, make_noise(300, 60) > 0, make_noise(300, 60).cumsum(axis=1).round()):
        assert len(set(detect_overlaps(Dataset(X)).placement.recording)) == 300


@pytest.mark.parametrize(("cv", "count"), [("auto", 5), (3, 3), (TimeSeriesSplit(4, gap=2), 4)])
def test_make_series_folds_trains_on_past(cv, count):
    folds = make_series_folds(200, cv, min_train=30, min_test=10)
    assert len(folds) == count
    assert folds.splits[-1][1][-1] == 199
    assert all(train[0] == 0 and 29 <= train[-1] < test[0] for train, test in folds)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_series_folds(200, KFold()), "later one"),
        (lambda: make_series_folds(50, min_train=45, min_test=5), "requires 55"),
        (lambda: make_folds(make_windows(20), "group"), "must be"),
        (lambda: make_folds(make_windows(20), 1), "from 2 up"),
        (lambda: make_folds(make_windows(20), [([0, 1], [20])]), "below 20"),
        (lambda: make_folds(make_windows(40, step=1), SHUFFLED), "No fold"),
        (lambda: make_folds(Dataset(make_noise(4, 9), np.arange(4) % 2, np.arange(4) % 2)), "more subjects"),
        (lambda: make_folds(Dataset(make_noise(4, 9), np.arange(4) % 2, np.arange(3))), "each of the 4"),
        (lambda: make_folds(Dataset(make_noise(3, 9), np.arange(3), np.array([1, 2, np.nan]))), r"groups\[2\]"),
    ],
)
def test_fold_functions_reject_invalid_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
