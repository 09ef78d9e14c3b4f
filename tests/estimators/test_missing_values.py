"""The positions of missing values can predict the class. A sample without any value gets the class priors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

import gatewise as gw
from gatewise.networks import RecurrentConfig
from tests.support.cli import run_cli

STEP_COUNT = 96


def make_waves(sample_count, seed):
    random = np.random.default_rng(seed)
    phases = np.arange(STEP_COUNT)[:, None] / 5 + random.uniform(0, 7, (sample_count, 1, 2))
    return (np.sin(phases) + random.normal(0, 0.05, phases.shape) + 3).astype(np.float32)


def make_masked_waves(pattern, marker, seed):
    """Both classes have the same signal and six markers in channel 0. Only the markers' positions differ."""
    X, y, random = make_waves(80, seed), np.arange(80) % 2, np.random.default_rng(seed)
    for sample, label in zip(X, y, strict=True):
        if pattern == "half":
            steps = random.choice(STEP_COUNT // 2, 6, replace=False) + label * STEP_COUNT // 2
        elif pattern == "spacing":
            steps = (random.integers(STEP_COUNT) + np.arange(6) * (3, 11)[label]) % STEP_COUNT
        else:
            steps = random.choice(np.flatnonzero((sample[:, 0] > 3) == label), 6, replace=False)
        sample[steps, 0] = marker
    return X, y


def fit_classifier(X, y, **options):
    return gw.SequenceClassifier(**{"epochs": 30, "calibrate": False, "random_state": 0} | options).fit(X, y)


@pytest.mark.parametrize(
    ("pattern", "marker"), [("half", 0), ("half", 32767), ("half", np.nan), ("spacing", 0), ("phase", 32767)]
)
def test_fit_learns_class_from_missing_positions(pattern, marker):
    model = fit_classifier(*make_masked_waves(pattern, marker, 0))
    assert model.score(*make_masked_waves(pattern, marker, 1)) > 0.97


@pytest.mark.parametrize("estimator", [gw.SequenceClassifier, gw.SequenceRegressor])
def test_fit_masks_error_codes_without_feature_extractor(estimator, tmp_path):
    def make_samples(seed):
        X, y = make_waves(64, seed)[:, :30], np.arange(64) % 2
        X[y == 1] += 1
        return np.where(np.random.default_rng(seed).random(X.shape) < 0.05, np.float32(-9999), X), y

    estimator(causal=True, epochs=30, random_state=0).fit(*make_samples(0)).save(tmp_path / "model.gw")
    model, (X, y) = gw.load(tmp_path / "model.gw"), make_samples(1)
    assert model.score(X, y) > 0.9
    output, _ = model.module_.advance_state(torch.from_numpy(X), torch.zeros(64, model.module_.state_size))
    torch.testing.assert_close(output, model.module_(torch.from_numpy(X)))


def test_fit_learns_error_code_positions_without_feature_extractor():
    model = fit_classifier(*make_masked_waves("half", 32767, 0), network=RecurrentConfig(stride=4), epochs=60)
    assert model.score(*make_masked_waves("half", 32767, 1)) > 0.95


def test_fit_adds_no_indicator_for_random_dropouts():
    X, y = make_waves(80, 0), np.arange(80) % 2
    X[y == 1, :, 1] *= 1.2
    X[np.random.default_rng(0).random(X.shape) < 0.2] = 0
    assert fit_classifier(X, y, epochs=1).module_.spec.indicator_channels == ()


def test_file_and_graph_preserve_indicators_and_priors(tmp_path):
    X, y = make_masked_waves("half", 32767, 0)
    model = fit_classifier(X, y, epochs=3)
    assert model.module_.spec.indicator_channels == (0,)
    model.save(tmp_path / "model.gw")
    gw.load(tmp_path / "model.gw").export_onnx(tmp_path / "model.onnx")
    X[0] = np.nan
    [probabilities] = InferenceSession(tmp_path / "model.onnx").run(None, {"x": X[:5]})
    assert_allclose(probabilities, model.predict_proba(X[:5]), atol=1e-5)
    assert_allclose(probabilities[0], 0.5, atol=1e-6)


@pytest.mark.parametrize("causal", [False, True])
def test_empty_sample_gets_the_class_priors(causal):
    X, y = make_waves(20, 0), np.repeat([0, 1, 2], [10, 6, 4])
    model, empty = fit_classifier(X, y, epochs=2, causal=causal), np.full((STEP_COUNT, 2), np.nan)
    probabilities = model.predict_proba([X[0], empty, empty[:5]])
    assert_allclose(probabilities[1:], [[0.5, 0.3, 0.2]] * 2, atol=1e-6)
    assert_allclose(probabilities[0], model.predict_proba(X[:1])[0], atol=1e-5)
    stream = model.stream()
    assert_allclose(stream.update(empty), [0.5, 0.3, 0.2], atol=1e-6)
    assert stream.label(threshold=0) is None


def test_predict_notes_empty_samples(tmp_path):
    X = make_waves(4, 0)
    fit_classifier(X, [0, 1, 0, 1], epochs=1).save(tmp_path / "model.gw")
    X[2] = X[3, 0] = np.nan
    np.savez(tmp_path / "new.npz", X=X)
    assert "missing in 1 sample," in run_cli("predict", tmp_path / "model.gw", tmp_path / "new.npz").stderr


def test_empty_image_gets_the_class_priors():
    model = gw.ImageClassifier(epochs=1).fit(make_waves(4, 0)[:, :8], [0, 0, 0, 1])
    assert_allclose(model.predict_proba(np.full((1, 8, 2), np.nan)), [[0.75, 0.25]], atol=1e-6)


def test_empty_sample_gets_the_mean_target_until_the_state_has_seen_a_value():
    X, y = make_waves(10, 0), np.arange(10.0)
    model = gw.SequenceRegressor(causal=True, epochs=2, random_state=0).fit(X, y)
    x = X[:1].copy()
    x[:, :10] = x[:, 20:] = np.nan
    assert model.predict(x[:, :10]) == pytest.approx(4.5)
    state, outputs = torch.zeros(1, model.module_.state_size), []
    for chunk in torch.from_numpy(x).tensor_split([10, 20], dim=1):
        output, state = model.module_.advance_state(chunk, state)
        outputs.append(output.item())
    assert outputs == pytest.approx([model.predict(x[:, :end])[0] for end in (10, 20, STEP_COUNT)], abs=1e-4)


def test_empty_training_samples_determine_class_of_empty_sample():
    X, y = make_waves(40, 0), np.arange(40) % 2
    X[y == 1] = np.nan
    assert fit_classifier(X, y, epochs=1).predict_proba(X[1:2])[0, 1] > 0.95
