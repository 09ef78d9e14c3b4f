import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional as F

import gatewise as gw
from gatewise.networks import Activations, ImageConfig, NetworkSpec, build_network


def make_bars(sample_count, seed=0):
    """Make noisy images with one bright row or column."""
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 60, (sample_count, 10, 10), dtype=np.uint8), np.resize(["row", "column"], sample_count)
    for image, label, index in zip(X, y, rng.integers(1, 8, sample_count), strict=True):
        (image if label == "row" else image.T)[index] = 255
    return X, y


@pytest.mark.parametrize("network", ["auto", "dense"])
def test_image_classifier_learns_and_is_independent_of_batch(network):
    model = gw.ImageClassifier(network=network, epochs=10, batch_size=16, random_state=0).fit(*make_bars(96))
    X, y = make_bars(20, seed=1)
    probabilities = model.predict_proba(X)
    assert model.score(X, y) == 1
    assert_allclose([model.predict_proba([image])[0] for image in X], probabilities, atol=1e-5)
    assert_array_equal(model.predict_proba(X[..., None].astype(float)), probabilities)
    assert_allclose(model.module_(torch.tensor(X).float()).softmax(1).detach(), probabilities, atol=1e-6)
    for copy in (pickle.loads(pickle.dumps(model)), gw.ImageClassifier.from_fitted_state(*model.fitted_state())):
        assert_array_equal(copy.predict_proba(X), probabilities)
    with pytest.raises(ValueError, match=r"\(9, 10, 1\), but the model was fitted on \(10, 10, 1\)"):
        model.predict(X[:, :9])


def test_ccnn_matches_published_architecture():
    network = build_network(NetworkSpec(ImageConfig(), (28, 28), 10, Activations(dense="relu"))).eval()
    first, second, hidden, output = (m for m in network.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.Linear))
    assert [tuple(m.weight.shape) for m in (first, second, hidden)] == [(32, 1, 3, 3), (64, 32, 3, 3), (128, 1600)]
    assert second.weight.std().item() == pytest.approx((2 / 288) ** 0.5, rel=0.03)
    x = torch.randn(2, 28, 28)
    maps = F.max_pool2d(second(F.max_pool2d(first(x[:, None]).relu(), 2)).relu(), 2)
    expected = output(hidden(maps.permute(0, 2, 3, 1).flatten(1)).relu() / (1 + 1e-5) ** 0.5)
    torch.testing.assert_close(network(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9, 3), (5, 4, 2)])
def test_fit_handles_tiny_images_with_gaps_and_batch_size_one(shape):
    X = np.random.default_rng(0).normal(size=(3, *shape))
    X[0, 0, 0] = np.nan
    model = gw.ImageClassifier(epochs=1, batch_size=1, random_state=0).fit(X, [0, 1, 2])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_range_scaling_spans_minus_one_to_one():
    model = gw.ImageClassifier(network=ImageConfig((), 4, scaling="range"), epochs=1).fit(*make_bars(8))
    assert_allclose(model.module_.scaling(torch.tensor([[0.0], [255.0]]))[:, 0], [-1, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((2, 64)), "must have shape"),
        ([np.ones((2, 2)), np.ones((3, 3))], "one size"),
        (np.full((2, 3, 3), np.inf), "infinite"),
        (np.ones((2, 3, 3)), "constant or empty"),
        (np.arange(150).reshape(2, 3, 5, 5), "channels first"),
    ],
)
def test_fit_rejects_invalid_images(X, message):
    with pytest.raises(ValueError, match=message):
        gw.ImageClassifier().fit(X, [0, 1])


SCALES = {"bytes": lambda X: X, "unit": lambda X: X / 255, "standard": lambda X: (X - X.mean()) / X.std()}


@pytest.mark.parametrize(
    ("training_scale", "input_scale"),
    [("bytes", "unit"), ("bytes", "standard"), ("unit", "bytes"), ("standard", "bytes")],
)
def test_predict_rejects_different_pixel_scale(training_scale, input_scale):
    X, y = make_bars(8)
    model = gw.ImageClassifier(network=ImageConfig((), 4), epochs=1).fit(SCALES[training_scale](X), y)
    with pytest.raises(ValueError, match="rescale the images to the training range"):
        model.predict(SCALES[input_scale](X))
    with pytest.raises(ValueError, match="rescale the images to the training range"):
        model.fit(SCALES[training_scale](X), y, X_val=SCALES[input_scale](X), y_val=y)


def test_predict_accepts_dark_image():
    X, y = make_bars(8)
    model = gw.ImageClassifier(network=ImageConfig((), 4), epochs=1).fit(X, y)
    for dark in (X[0] * 0, X[0] // 255, (X[0] // 100).astype(float)):
        assert_allclose(model.predict_proba([dark])[0], model.predict_proba([dark, X[1]])[0], atol=1e-5)
