"""With labels unrelated to the signal, a model that memorises must score chance under every default split."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gatewise.data import Dataset, hold_out, read
from gatewise.data.splitting import make_folds
from gatewise.data.splitting.overlaps import detect_overlaps

WINDOW = 32


def generate_splits(data, seed=0, *, classify=True):
    yield hold_out(data, seed, classify=classify)[:2]
    yield from make_folds(data, seed=seed, classify=classify)


def make_windows(generator, recording_count, window_count, step, segment_length):
    """Return shuffled windows, their labels, the ids of their steps, and their segments, which each have an offset."""
    recording, index = np.divmod(np.arange(recording_count * window_count), window_count)
    recording_length = window_count * step + WINDOW
    step_ids = (recording * recording_length + index * step)[:, None] + np.arange(WINDOW)
    segments = np.arange(len(index)) // segment_length
    signal = generator.normal(size=(recording_count * recording_length, 2))
    offsets = np.zeros_like(signal)
    offsets[step_ids] = 20 * generator.normal(size=(segments.max() + 1, 1, 2))[segments]
    labels = generator.permutation(np.arange(segments.max() + 1) % 2)[segments]
    order = generator.permutation(len(index))
    return (signal + offsets)[step_ids][order], labels[order], step_ids[order], segments[order]


def assert_disjoint(data, *ids, classify=True):
    for train, test in generate_splits(data, classify=classify):
        assert min(len(train), len(test)) > 0
        for values in ids:
            assert not np.isin(values[test], values[train]).any()


def count_nearest_neighbor_hits(data, train, test):
    means = np.nanmean(data.X, axis=1)
    nearest = np.square(means[test, None] - means[train]).sum(axis=2).argmin(axis=1)
    return np.sum(data.y[train][nearest] == data.y[test])


SHAPES = {
    "one recording": (1, 400, 16, 20),
    "one recording, few segments": (1, 240, 16, 40),
    "high overlap": (1, 1200, 1, 100),
    "a label a window": (1, 200, 16, 1),
    "a label a recording": (12, 20, 16, 20),
    "two recordings a class": (4, 40, 16, 40),
    "three recordings in segments": (3, 120, 16, 30),
    "many recordings in segments": (8, 40, 16, 20),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_splits_have_disjoint_steps_and_segments(shape):
    X, y, step_ids, segments = make_windows(np.random.default_rng(0), *shape)
    assert_disjoint(Dataset(X, y), step_ids, segments)


@pytest.mark.parametrize("name", ["one recording", "a label a recording", "many recordings in segments"])
def test_nearest_neighbor_scores_chance(name):
    accuracies, random_split_accuracies = [], []
    for seed in range(12):
        data = Dataset(*make_windows(np.random.default_rng(seed), *SHAPES[name])[:2])
        train, test, _ = hold_out(data, seed)
        accuracies.append(count_nearest_neighbor_hits(data, train, test) / len(test))
        random_split_accuracies.append(count_nearest_neighbor_hits(data, np.arange(50, len(data)), np.arange(50)) / 50)
    assert np.mean(accuracies) < 0.65
    assert np.mean(random_split_accuracies) > 0.9


def standardize_windows(X, axis):
    return (X - X.mean(axis, keepdims=True)) / X.std(axis, keepdims=True)


TRANSFORMS = {
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: (X * 100).astype(np.int16),
    "missing in the signal": lambda X: np.where(X * 1000 % 1 < 0.2, np.nan, X),
    "missing in each window": lambda X: np.where(np.random.default_rng(1).random(X.shape) < 0.03, np.nan, X),
    "an empty channel": lambda X: X * [1, np.nan],
    "tiny variation": lambda X: 48 + 1e-7 * X,
    "centred": lambda X: X - X.mean(axis=1, keepdims=True),
    "standardised by channel": lambda X: standardize_windows(X, 1).astype(np.float32),
    "standardised as a whole": lambda X: standardize_windows(X, (1, 2)),
    "min-max scaled": lambda X: (X - X.min(axis=1, keepdims=True)) / np.ptp(X, axis=1, keepdims=True),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_detect_overlaps_recovers_recordings_of_transformed_windows(transform):
    X, _, step_ids, recordings = make_windows(np.random.default_rng(0), 6, 20, 8, 20)
    placement = detect_overlaps(Dataset(transform(X))).placement
    assert len(set(zip(placement.recording, recordings, strict=True))) == len(set(placement.recording)) == 6
    assert (placement.span[:, 0] == step_ids[:, 0] % (20 * 8 + WINDOW)).all()


def test_detect_overlaps_links_binary_windows():
    signal = np.random.default_rng(0).random(20_000) < 0.5
    starts = np.arange(0, 19_000, 64)
    placement = detect_overlaps(Dataset(signal[starts[:, None] + np.arange(160)])).placement
    assert not placement.recording.any()
    assert (placement.span[:, 0] == starts).all()


def test_detect_overlaps_ignores_independent_samples_of_one_shape():
    generator = np.random.default_rng(0)
    scaled = np.linspace(1, 2, 100)[:, None] * np.sin(np.arange(64) * np.pi / 8)
    impulses = standardize_windows(1.0 * (np.arange(128) >= np.arange(10, 110)[:, None]), 1)
    for X in (scaled, impulses, standardize_windows(generator.normal(size=(100, 64)).cumsum(axis=1), 1)):
        assert detect_overlaps(Dataset(X)).placement.recording.max() == 99


@pytest.mark.parametrize("name", ["one recording", "a label a recording"])
def test_splits_of_rewindowed_data_have_disjoint_steps(tmp_path, name):
    X, y, step_ids, segments = make_windows(np.random.default_rng(0), *SHAPES[name])
    np.savez(tmp_path / "windows.npz", X=X, y=y)
    data = read(tmp_path / "windows.npz", window=12, step=5)
    parents = data.origins["sample"]
    assert_disjoint(data, step_ids[parents, :12] + data.origins["first_step"][:, None], segments[parents])


@pytest.mark.parametrize("window", [None, 8])
@pytest.mark.parametrize("has_groups", [False, True])
def test_duplicates_stay_on_one_side(tmp_path, window, has_groups):
    generator = np.random.default_rng(0)
    originals = generator.permutation(np.arange(150) % 50)
    groups = {"groups": np.arange(150) // 10} if has_groups else {}
    np.savez(tmp_path / "copies.npz", X=generator.normal(size=(50, 24, 2))[originals], y=originals % 2, **groups)
    data = read(tmp_path / "copies.npz", window=window)
    for train, test in generate_splits(data):
        ids = originals[data.origins["sample"]] * 24 + data.origins.get("first_step", 0)
        assert not np.isin(ids[test], ids[train]).any()
        assert not has_groups or not np.isin(data.groups[test], data.groups[train]).any()


def test_hold_out_cuts_in_time_where_groups_interleave_overlapping_windows():
    X, y, step_ids, _ = make_windows(np.random.default_rng(0), 1, 600, 2, 30)
    train, test, sentence = hold_out(Dataset(X, y, np.arange(600) % 5))
    assert len(train) > 400
    assert not np.isin(step_ids[test], step_ids[train]).any()
    assert "known subjects only" in sentence


def test_repetition_within_one_recording_stays_on_one_side(tmp_path):
    signal = np.random.default_rng(0).normal(size=(1010, 1))
    np.savez(tmp_path / "twice.npz", X=np.concatenate([signal, signal[:300]])[None])
    data = read(tmp_path / "twice.npz", window=20)
    train, test, _ = hold_out(data)
    assert not np.isin(data.X[test], data.X[train]).any()


def test_idle_windows_of_different_subjects_are_not_duplicates():
    X, y = np.random.default_rng(0).normal(size=(100, 16, 3)), np.arange(100) % 2
    X[y == 0] = 0
    train, test, _ = hold_out(Dataset(X, y, np.arange(100) // 10))
    assert (np.bincount(y[train]).tolist(), np.bincount(y[test]).tolist()) == ([40, 40], [10, 10])


def read_trials(directory, y, **options):
    generator = np.random.default_rng(0)
    np.savez(directory / "trials.npz", X=generator.normal(size=(len(y), 400, 1)), y=y)
    return read(directory / "trials.npz", window=20, step=10, **options)


@pytest.mark.parametrize("trial_count", [4, 6, 30])
@pytest.mark.parametrize("classify", [True, False])
def test_trials_with_one_outcome_are_held_out_whole(tmp_path, trial_count, classify):
    data = read_trials(tmp_path, np.arange(trial_count) % 2 if classify else np.arange(trial_count) + 0.5)
    assert_disjoint(data, data.recording, classify=classify)
    assert "one recording only" not in hold_out(data).sentence + make_folds(data, classify=classify).description


def test_hold_out_takes_whole_numbers_as_targets_on_request(tmp_path):
    data = read_trials(tmp_path, np.arange(4))
    assert len(set(data.recording[hold_out(data).test])) == 4
    assert len(set(data.recording[hold_out(data, classify=False).test])) == 1


def test_only_a_class_with_one_recording_is_cut_and_it_is_named(tmp_path):
    data = read_trials(tmp_path, np.array(["sit", "walk"] * 4 + ["fall"]))
    for train, test in generate_splits(data):
        assert set(data.y[train]) == {"sit", "walk", "fall"}
        assert set(data.recording[train]) & set(data.recording[test]) == {8}
    for sentence in (hold_out(data).sentence, make_folds(data).description):
        assert "The class 'fall' has one recording only" in sentence
        assert "does not show how a new recording would score" in sentence


def test_sentence_states_that_every_class_has_one_recording(tmp_path):
    data = read_trials(tmp_path, np.array(["sit", "walk"]))
    assert "Every class has one recording only" in hold_out(data).sentence
    assert "Every class has one recording only" in make_folds(data).description


def test_time_folds_state_that_they_divide_trials(tmp_path):
    assert "known recordings only" in make_folds(read_trials(tmp_path, np.arange(8) % 2), "time").description


def test_dominant_recording_stays_in_training():
    recording = np.repeat(np.arange(4), [200, 20, 200, 20])
    span = 10 * np.arange(440)[:, None] + [0, 10]
    data = Dataset(np.zeros((440, 10)), recording // 2, recording=recording, span=span)
    assert all(set(recording[hold_out(data, seed).test]) == {1, 3} for seed in range(5))


def test_splitting_imports_neither_pandas_nor_torch():
    code = (
        "import sys, numpy as np; from gatewise.data import Dataset, splitting;"
        "splitting.make_folds(Dataset(np.random.rand(20, 9), np.arange(20) % 2));"
        "assert not {'pandas', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif("GATEWISE_DATA" not in os.environ, reason="needs GATEWISE_DATA")
def test_uci_har_without_groups_has_disjoint_half_windows():
    data = replace(read(Path(os.environ["GATEWISE_DATA"], "uci_har/train.npz")), groups=None)
    halves = np.array([[hash(half.tobytes()) for half in np.split(window, 2)] for window in data.X])
    assert len(np.unique(halves)) < 0.6 * halves.size
    assert_disjoint(data, halves)
