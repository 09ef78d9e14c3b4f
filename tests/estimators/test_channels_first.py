"""Arrays with the channels before the time axis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession

import gatewise as gw
from gatewise.data import Dataset

X = np.random.default_rng(0).normal(size=(16, 60, 3)).cumsum(axis=1).astype(np.float32)
Y = np.arange(16) % 2
OPTIONS = {"causal": True, "epochs": 2, "random_state": 0}


@pytest.mark.parametrize("estimator", [gw.SequenceClassifier, gw.SequenceRegressor])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_fit_rejects_swapped_axes(estimator, channel_count):
    with pytest.raises(ValueError, match="channels_first"):
        estimator(**OPTIONS).fit(X[..., :channel_count].mT, Y)


def test_channels_first_false_skips_the_check():
    assert gw.SequenceClassifier(channels_first=False, **OPTIONS).fit(X.mT, Y).n_channels_in_ == 60


def test_channels_first_matches_the_transposed_fit_in_every_interface(tmp_path):
    expected = gw.SequenceClassifier(**OPTIONS).fit(X, Y).predict_proba(X)
    gw.SequenceClassifier(channels_first=True, **OPTIONS).fit(X.mT, Y).save(tmp_path / "model.gw")
    model = gw.load(tmp_path / "model.gw")
    np.savez(tmp_path / "new.npz", X=X.mT)
    for samples in (X.mT, list(X.mT), X, Dataset(X), gw.read(tmp_path / "new.npz", like=model.schema_)):
        assert_array_equal(model.predict_proba(samples), expected)
    assert_allclose(model.stream().update(X[0].T), expected[0], atol=1e-6)
    stream = model.stream()
    assert_allclose([stream.update(frame) for frame in X[0]][-1], expected[0], atol=1e-6)

    model.export_onnx(tmp_path / "model.onnx", stateful=True)
    feed = {"x": X.mT.copy(), "state": np.zeros((16, model.module_.state_size), np.float32)}
    assert_allclose(InferenceSession(tmp_path / "model.onnx").run(None, feed)[0], expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"expected shape \(samples, 3, time\)"):
        model.predict(X.mT[:, :2])


def test_channels_first_raises_for_dataset():
    with pytest.raises(ValueError, match=r"gatewise\.read"):
        gw.SequenceClassifier(channels_first=True, **OPTIONS).fit(Dataset(X, Y))


def test_compare_transposes_once(tmp_path):
    options = {"cv": 2, "n_seeds": 1, "n_jobs": 1, "cache": False}
    expected = gw.compare(gw.SequenceClassifier(**OPTIONS), X, Y, **options)
    np.savez(tmp_path / "train.npz", X=X.mT, y=Y)
    for result in (
        gw.compare(gw.SequenceClassifier(channels_first=True, **OPTIONS), X.mT, Y, **options),
        gw.compare(gw.SequenceClassifier(**OPTIONS), gw.read(tmp_path / "train.npz", channels_first=True), **options),
    ):
        assert_array_equal(result.runs["score"], expected.runs["score"])
