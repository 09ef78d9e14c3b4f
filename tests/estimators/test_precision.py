"""A small signal on a large level gives the results of the centred signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

import gatewise as gw
from gatewise.data import as_sequences


def make_centred_samples(sample_count, seed):
    random, y = np.random.default_rng(seed), np.arange(sample_count) % 2
    phases = np.arange(40)[:, None] * (0.3 + 0.3 * y[:, None, None]) + random.uniform(0, 7, (sample_count, 1, 2))
    return 1e-6 * np.sin(phases) + random.normal(0, 2e-5, (sample_count, 1, 2)), y


@pytest.mark.parametrize("causal", [False, True])
def test_predict_proba_is_invariant_to_offset(causal, tmp_path):
    (X, y), (X_new, _) = make_centred_samples(24, 0), make_centred_samples(6, 1)
    centred, offset = (
        gw.SequenceClassifier(causal=causal, epochs=5, random_state=0).fit(X + level, y) for level in (0, 48.137)
    )
    offset.save(tmp_path / "model.gw")
    loaded, expected = gw.load(tmp_path / "model.gw"), centred.predict_proba(X_new)
    assert_allclose(loaded.predict_proba(X_new + 48.137), expected, atol=0.01)
    assert_allclose(loaded.predict_proba(list(X_new + 48.137)), expected, atol=0.01)
    assert_allclose(loaded.stream().update(X_new[0] + 48.137), expected[0], atol=0.01)


def test_stream_and_graph_preserve_large_inputs_and_targets(tmp_path):
    X = make_centred_samples(24, 0)[0]
    y = 1.7e9 + 1e5 * X.mean(axis=(1, 2))
    model = gw.SequenceRegressor(causal=True, epochs=30, random_state=0).fit(X + 48.137, y)
    model.save(tmp_path / "model.gw")
    loaded, expected = gw.load(tmp_path / "model.gw"), model.predict(X + 48.137)
    assert np.std(expected - y) < 0.3 * np.std(y)
    assert loaded.stream().update(X[0] + 48.137) == pytest.approx(expected[0], abs=1e-3, rel=0)
    loaded.export_onnx(tmp_path / "model.onnx")
    [values] = InferenceSession(tmp_path / "model.onnx").run(None, {"x": X + 48.137})
    assert_allclose(values, expected, atol=1e-3, rtol=0)


def test_forecast_graph_preserves_large_level(tmp_path):
    series = 1.7e9 + np.random.default_rng(0).normal(size=(120, 1)).cumsum(axis=0)
    model = gw.Forecaster(lookback=8, epochs=1, random_state=0).fit(series)
    model.export_onnx(tmp_path / "model.onnx")
    [values] = InferenceSession(tmp_path / "model.onnx").run(None, {"x": series[None]})
    assert_allclose(values[0], model.predict(), atol=1e-3, rtol=0)


NOISE = np.random.default_rng(0).normal(size=(30, 20, 1))
EXPECTED_DTYPES = {
    "ordinary noise": (NOISE, np.float32),
    "kelvin": (293 + NOISE, np.float32),
    "a constant with rounding noise": (0.3 + 1e-16 * NOISE, np.float32),
    "a slow ramp through zero": (np.linspace(-1, 1, 10**6).reshape(10, -1, 1), np.float32),
    "already float32": ((48 + 1e-5 * NOISE).astype(np.float32), np.float32),
    "latitudes": (48 + 1e-6 * NOISE, np.float64),
    "latitudes with gaps": (np.where(NOISE > 1, np.nan, 48 + 1e-6 * NOISE), np.float64),
    "constant within samples": ((48 + 1e-6 * NOISE[:, :1]).repeat(20, axis=1), np.float64),
    "integer timestamps": (1_700_000_000 + np.arange(600).reshape(30, 20, 1), np.float64),
}


@pytest.mark.parametrize("name", EXPECTED_DTYPES)
def test_as_sequences_keeps_float64_only_if_float32_loses_signal(name):
    X, expected = EXPECTED_DTYPES[name]
    assert as_sequences(X).frames.dtype == expected
