"""End-to-end fits with ``device="cuda"``."""

import numpy as np
import pytest

import gatewise as gw
from tests.support.gpu import requires_gpu

pytestmark = requires_gpu
pytest.importorskip("sklearn")


def test_classifier_fit_is_accurate_reproducible_and_loadable_on_cpu(tmp_path):
    from gatewise.data import load_japanese_vowels

    train, test = load_japanese_vowels("train"), load_japanese_vowels("test")
    first, second = (gw.SequenceClassifier(epochs=30, device="cuda", random_state=0).fit(train) for _ in range(2))
    assert first.score(test) > 0.93
    first.save(tmp_path / "model.gw")
    np.testing.assert_array_equal(gw.load(tmp_path / "model.gw").predict_proba(test), second.predict_proba(test))


def test_regressor_fit_matches_cpu():
    X = np.random.default_rng(0).normal(size=(64, 20, 3))
    models = (gw.SequenceRegressor(epochs=3, device=device, random_state=0) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(*(model.fit(X, X[:, :, 0].mean(1)).predict(X) for model in models), atol=1e-3)


def test_image_classifier_fit_is_accurate():
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=200)
    X = generator.normal(size=(200, 12, 12)) + y[:, None, None]
    model = gw.ImageClassifier("nipuna", epochs=10, device="cuda", random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.9


def test_forecaster_predicts_sine_wave():
    wave = np.sin(np.arange(404) / 3) + np.random.default_rng(0).normal(0, 0.02, 404)
    forecast = gw.Forecaster(horizon=4, device="cuda", random_state=0).fit(wave[:400]).predict()
    np.testing.assert_allclose(forecast[:, 0], wave[400:], atol=0.2)
