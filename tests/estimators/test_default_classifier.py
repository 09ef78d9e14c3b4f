"""`SequenceClassifier` with its default network, which has a feature extractor."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

import gatewise as gw
from gatewise.networks import FrontConfig, RecurrentConfig

STEP_COUNT = 60


def make_waves(sample_count, seed=0):
    """Make noisy sine waves of three frequencies, with random phases and two channel scales."""
    random, y = np.random.default_rng(seed), np.arange(sample_count) % 3
    angles = (0.15 + 0.1 * y)[:, None, None] * np.arange(STEP_COUNT)[:, None] + random.uniform(
        0, 7, (sample_count, 1, 2)
    )
    return ((np.sin(angles) + random.normal(0, 0.1, angles.shape)) * [1, 20] + [3, -100]).astype(np.float32), y


def insert_zeros(X):
    return np.where(np.random.default_rng(len(X)).random(X.shape) < 0.2, 0, X)


def fit_classifier(X, y, **arguments):
    return gw.SequenceClassifier(**{"epochs": 40, "calibrate": False, "random_state": 0} | arguments).fit(X, y)


@pytest.fixture(scope="module")
def model():
    X, y = make_waves(30)
    return fit_classifier(insert_zeros(X), y)


def test_predict_interpolates_scattered_zeros_like_nan(model):
    X, y = make_waves(90, seed=1)
    assert model.score(insert_zeros(X), y) > 0.95
    assert_allclose(
        model.predict_proba(insert_zeros(X)), model.predict_proba(np.where(insert_zeros(X) == 0, np.nan, X))
    )


def test_predict_interpolates_gaps_after_fit_on_complete_data():
    model, line = fit_classifier(*make_waves(30), epochs=5), np.linspace([2, -120], [4, -80], STEP_COUNT)
    gapped = line.copy()
    gapped[10:25, 0] = gapped[40, 1] = np.nan
    assert_allclose(model.predict_proba([gapped]), model.predict_proba([line]), atol=1e-4)


def test_fit_learns_class_from_missing_channel():
    def make_samples(seed):
        X, y = make_waves(120, seed)[0], np.arange(120) % 2
        X[y == 1, :, 1] = np.nan
        X[y == 0, :, 1] = -100 + np.random.default_rng(seed).normal(0, 1, (60, 1))
        return X, y

    assert fit_classifier(*make_samples(0)).score(*make_samples(1)) > 0.9


def test_fit_learns_class_from_length():
    def make_samples(seed):
        random, y = np.random.default_rng(seed), np.arange(64) % 2
        return [random.normal(size=random.integers(200, 230) + 50 * label) for label in y], y

    assert fit_classifier(*make_samples(0)).score(*make_samples(1)) > 0.9


@pytest.mark.parametrize("code", [0, -9999])
def test_fit_learns_class_from_sentinel_values(code):
    def make_samples(seed):
        (X, _), y = make_waves(100, seed), np.arange(100) % 2
        X[np.flatnonzero(y)[:, None], np.random.default_rng(seed).integers(STEP_COUNT, size=(50, 2)), 0] = code
        return X, y

    assert fit_classifier(*make_samples(0), epochs=15).score(*make_samples(1)) > 0.95


@pytest.mark.parametrize("code", [-9999, 999.9, 32767])
def test_fit_treats_error_code_as_missing(code):
    X, y = make_waves(30)
    is_missing = np.random.default_rng(0).random(X.shape) < [0.05, 0]
    coded, marked = np.where(is_missing, code, X), np.where(is_missing, np.nan, X)
    assert_allclose(
        fit_classifier(coded, y, epochs=2).predict_proba(coded),
        fit_classifier(marked, y, epochs=2).predict_proba(marked),
    )


def test_fit_is_robust_to_single_outlier():
    X, y = make_waves(30)
    X[0, 5] = 1e6
    assert fit_classifier(X, y).score(*make_waves(90, seed=1)) > 0.95


@pytest.mark.parametrize("parameter", ["gate", "dense_activation"])
def test_prediction_depends_on_gate_and_dense_activation(parameter):
    probabilities = fit_classifier(*make_waves(30), epochs=2, **{parameter: lambda x: 0 * x}).predict_proba(
        make_waves(9, seed=1)[0]
    )
    assert np.ptp(probabilities, axis=0).max() < 1e-6


def test_fit_learns_event_order_at_any_position():
    def make_samples(count, seed):
        random, y = np.random.default_rng(seed), np.arange(count) % 2
        X = random.normal(0, 0.1, (count, STEP_COUNT, 2))
        for sample, label in zip(X, y, strict=True):
            first, second = np.sort(random.choice(STEP_COUNT // 6, 2, replace=False)) * 6
            sample[first : first + 3, label] += 1
            sample[second : second + 3, 1 - label] += 1
        return X, y

    assert fit_classifier(*make_samples(64, 0), epochs=80).score(*make_samples(200, 1)) > 0.95


def test_prediction_is_independent_of_padding_and_batch(model):
    X, lengths = insert_zeros(make_waves(5, seed=2)[0]), [STEP_COUNT, 1, 2, 17, 41]
    samples = [sample[:length] for sample, length in zip(X, lengths, strict=True)]
    unbatched = np.concatenate([model.predict_proba([sample]) for sample in samples])
    assert_allclose(model.predict_proba(samples), unbatched, atol=1e-5)
    for padding in (np.nan, 0, 1e30):
        padded = torch.tensor(np.where((np.arange(STEP_COUNT) < np.c_[lengths])[..., None], X, np.float32(padding)))
        assert_allclose(model.module_(padded, torch.tensor(lengths)).softmax(dim=1).detach(), unbatched, atol=1e-5)


def test_file_graph_and_stream_match_predict_proba(model, tmp_path):
    model.save(tmp_path / "model.gw")
    loaded = gw.load(tmp_path / "model.gw")
    loaded.export_onnx(tmp_path / "model.onnx")
    session, X = InferenceSession(tmp_path / "model.onnx"), insert_zeros(make_waves(7, seed=3)[0])
    for part in (X, X[:1, :1], X[:2, :5], np.tile(X, (1, 9, 1))):
        assert_allclose(session.run(None, {"x": part})[0], model.predict_proba(part), atol=1e-5)
    assert_allclose(loaded.stream().update(X[:2].reshape(-1, 2)), model.predict_proba(X[1:2])[0], atol=1e-6)


def test_module_propagates_gradient_to_input(model):
    x = torch.tensor(make_waves(2)[0], requires_grad=True)
    logits = model.module_(x)
    assert_allclose(logits.softmax(dim=1).detach(), model.predict_proba(x.detach().numpy()), atol=1e-5)
    assert 0 < torch.autograd.grad(logits[0, 0], x)[0].abs().sum() < np.inf


def test_fit_downweights_low_weight_samples():
    (X, y), test_set = make_waves(30), make_waves(90, seed=1)
    model = gw.SequenceClassifier(epochs=15, random_state=0)
    model.fit(np.tile(X, (3, 1, 1)), np.r_[y, (y + 1) % 3, (y + 1) % 3], sample_weight=np.repeat([1, 0.01, 0.01], 30))
    assert model.score(*test_set) > 0.95


def test_balanced_class_weight_equalizes_recall():
    y = (np.arange(2200) % 10 == 0).astype(int)
    X = np.random.default_rng(0).normal(size=(2200, 32, 2)) + 0.2 * y[:, None, None]
    is_correct = fit_classifier(X[:200], y[:200], epochs=15, class_weight="balanced").predict(X[200:]) == y[200:]
    assert min(is_correct[y[200:] == label].mean() for label in (0, 1)) > 0.6


def test_readout_fits_more_samples_than_features():
    network = RecurrentConfig(8, front=FrontConfig(filters=16, readout_filters=64, readout_stride=4))
    (X, y), extractor = (
        make_waves(90, seed=1),
        (model := fit_classifier(*make_waves(2500), network=network, epochs=1)).module_.feature_extractor,
    )
    scores = extractor.readout(model.module_.scaling(torch.tensor(X)), None)
    assert_allclose(scores, np.eye(3)[y], atol=0.4)


def test_feature_extractor_requires_non_causal_classifier():
    network = RecurrentConfig(front=FrontConfig())
    with pytest.raises(ValueError, match="only SequenceClassifier"):
        gw.SequenceRegressor(network=network).fit(*make_waves(6))
    with pytest.raises(ValueError, match="front=None, stride=1"):
        fit_classifier(*make_waves(6), network=network, causal=True)
