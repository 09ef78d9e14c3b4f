"""Predicted probabilities match the accuracy on new data."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gatewise as gw
from gatewise.data import Dataset
from gatewise.estimators.calibration import HeldOutLogits, fit_calibration, make_calibration_splits
from gatewise.networks import ImageConfig, RecurrentConfig

MODELS = {
    "default": lambda **options: gw.SequenceClassifier(epochs=40, random_state=0, **options),
    "causal": lambda **options: gw.SequenceClassifier(causal=True, epochs=40, random_state=0, **options),
    "image": lambda **options: gw.ImageClassifier(
        network=ImageConfig((), 64, dropout=0, dense_dropout=0), epochs=60, random_state=0, **options
    ),
}


def make_noise(sample_count, seed):
    return np.random.default_rng(seed).normal(size=(sample_count, 12, 6)).astype(np.float32)


def compute_confidence(model, X):
    return model.predict_proba(X).max(axis=1).mean()


@pytest.mark.parametrize("name", MODELS)
def test_calibration_gives_low_confidence_for_random_labels(name):
    X, y, X_new = make_noise(96, 0), np.arange(96) % 2, make_noise(300, 1)
    calibrated, raw = MODELS[name]().fit(X, y), MODELS[name](calibrate=False).fit(X, y)
    assert compute_confidence(raw, X_new) > 0.65
    assert compute_confidence(calibrated, X_new) < 0.6
    assert_array_equal(calibrated.predict(X_new), raw.predict(X_new))


def test_calibration_gives_high_confidence_for_separable_classes():
    y = np.arange(300) % 6
    X = make_noise(300, 0) + 3 * np.eye(6, dtype=np.float32)[y][:, None]
    model = MODELS["default"]().fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.98
    assert compute_confidence(model, X[60:]) > 0.95


def test_calibration_gives_low_confidence_for_subject_specific_labels():
    def make_subjects(seed):
        return make_noise(160, seed) + 2 * np.random.default_rng(seed + 9).normal(size=(40, 1, 6)).repeat(4, axis=0)

    groups = np.arange(160) // 4
    model = gw.SequenceClassifier(epochs=20, random_state=0).fit(make_subjects(0), groups % 2, groups=groups)
    assert compute_confidence(model, make_subjects(1)) < 0.65


def test_calibration_uses_validation_set_without_further_fits(monkeypatch):
    monkeypatch.setattr("gatewise.estimators.calibration.make_calibration_splits", None)
    y = np.arange(200) % 2
    model = MODELS["causal"](early_stopping=False)
    model.fit(make_noise(96, 0), y[:96], X_val=make_noise(200, 2), y_val=y)
    assert compute_confidence(model, make_noise(300, 1)) < 0.6


@pytest.mark.parametrize("true_scale", [0.3, 1.0, 2.5])
def test_fit_calibration_recovers_the_true_scale(true_scale):
    logits = 2 * torch.randn(20_000, 4)
    classes = torch.multinomial((true_scale * logits).softmax(dim=1), 1)[:, 0]
    calibration = fit_calibration([HeldOutLogits(logits, classes, None)], torch.full((4,), 0.25).log())
    assert float(calibration.scale) == pytest.approx(true_scale, rel=0.05)
    assert not calibration.bias.any()


def test_fit_calibration_returns_priors_for_uninformative_logits():
    priors = torch.tensor([0.7, 0.2, 0.1])
    held_out = HeldOutLogits(torch.randn(2000, 3), torch.multinomial(priors, 2000, replacement=True), None)
    probabilities = fit_calibration([held_out], priors.log())(torch.randn(50, 3)).softmax(dim=1)
    assert_allclose(probabilities, priors.expand(50, 3), atol=0.06)


def test_calibration_splits_keep_groups_and_overlapping_windows_apart():
    signal = np.random.default_rng(0).normal(size=2000)
    starts = np.random.default_rng(1).permutation(np.arange(0, 1950, 10))
    windows = Dataset(np.stack([signal[start : start + 50] for start in starts]), starts // 200 % 2)
    splits = make_calibration_splits(windows, 2, seed=0)
    assert splits
    assert all(abs(starts[train, None] - starts[test]).min() >= 50 for train, test in splits)

    grouped = Dataset(make_noise(60, 0), np.arange(60) % 2, np.arange(60) // 6)
    splits = make_calibration_splits(grouped, 2, seed=0)
    assert len(splits) == 2
    assert not any(set(grouped.groups[train]) & set(grouped.groups[test]) for train, test in splits)


def test_calibration_applies_to_file_stream_and_stateful_inference(tmp_path):
    X = make_noise(40, 0)
    network = RecurrentConfig(8, dense_size=8, pooling="last")
    model = gw.SequenceClassifier(network=network, causal=True, epochs=10, learning_rate=0.03, random_state=0)
    model.fit(X, np.arange(40) % 2).save(tmp_path / "model.gw")
    assert abs(float(model.module_.calibration.scale) - 1) > 0.2
    loaded, expected = gw.load(tmp_path / "model.gw"), model.predict_proba(X)
    assert_array_equal(loaded.predict_proba(X), expected)
    assert_allclose(loaded.stream().update(X[0]), expected[0], atol=1e-6)
    logits, _ = loaded.module_.advance_state(torch.from_numpy(X), torch.zeros(40, loaded.module_.state_size))
    assert_allclose(logits.softmax(dim=1).detach(), expected, atol=1e-6)
