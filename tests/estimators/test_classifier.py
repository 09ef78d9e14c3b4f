import copy
import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gatewise as gw
from gatewise.networks import RecurrentConfig
from gatewise.training import DivergenceError

SMALL_NETWORK = RecurrentConfig(hidden_size=8, dense_size=8)


def make_ramps(sample_count, seed=0, lengths=(12, 12)):
    """Make noisy ramps whose classes differ only in the order of their steps, with a second channel of noise."""
    rng = np.random.default_rng(seed)
    y = np.resize(["rising", "falling"], sample_count)
    X = [rng.normal(0, 0.1, (rng.integers(*lengths, endpoint=True), 2)) for _ in y]
    for sample, label in zip(X, y, strict=True):
        sample[:, 0] += np.linspace(-1, 1, len(sample)) * (1 if label == "rising" else -1)
    return X, y


def make_classifier(**parameters):
    defaults = {"network": SMALL_NETWORK, "epochs": 20, "batch_size": 8, "learning_rate": 0.02, "random_state": 0}
    return gw.SequenceClassifier(**defaults | parameters)


def fit_and_predict(**parameters):
    X, y = make_ramps(12)
    return make_classifier(epochs=2, **parameters).fit(X, y).predict_proba(X)


@pytest.fixture(scope="module")
def model():
    return gw.SequenceClassifier(random_state=0).fit(*make_ramps(40, lengths=(40, 120)))


def test_default_classifier_learns_step_order(model):
    X, y = make_ramps(50, seed=1, lengths=(40, 120))
    assert model.classes_.tolist() == ["falling", "rising"]
    assert_array_equal(model.predict(X), y)
    assert model.score(X, y) == 1
    assert_array_equal(model.predict_proba(X)[:, 1] > 0.5, y == "rising")
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
    assert model.explain_backend(X).startswith("fused")


def test_predict_proba_is_independent_of_batch(model):
    X, _ = make_ramps(21, seed=2, lengths=(1, 150))
    assert_allclose(model.predict_proba(X), [model.predict_proba([sample])[0] for sample in X], atol=1e-5)


def test_module_accepts_raw_values(model):
    X = np.array(make_ramps(4)[0], dtype=np.float32)
    assert_allclose(model.module_(torch.from_numpy(X)).softmax(dim=1).detach(), model.predict_proba(X), atol=1e-6)


def test_predict_imputes_training_mean_without_feature_extractor():
    model, means = make_classifier(epochs=2).fit(*make_ramps(40)), np.concatenate(make_ramps(40)[0]).mean(axis=0)
    X = np.array(make_ramps(6)[0])
    missing = np.random.default_rng(0).random(X.shape) < 0.3
    with_nan, with_means = np.where(missing, np.nan, X), np.where(missing, means, X)
    assert_allclose(model.predict_proba(with_nan), model.predict_proba(with_means), atol=1e-5)


def test_predict_proba_is_normalized_for_huge_values(model):
    unchecked = copy.copy(model).set_params(check_range=False)
    assert_allclose(unchecked.predict_proba(np.array([[[3e38, -3e38]] * 9])).sum(), 1)


def test_pickle_preserves_predictions(model):
    X, _ = make_ramps(4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_predict_rejects_wrong_channel_count(model):
    with pytest.raises(ValueError, match="X has 3 channels, but the model was fitted on 2"):
        model.predict(np.zeros((1, 5, 3)))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "explain_backend"])
def test_methods_raise_before_fit(method):
    with pytest.raises(NotFittedError):
        getattr(gw.SequenceClassifier(), method)(np.zeros((1, 5)))


def test_fit_is_identical_for_arrays_and_lists():
    X, y = make_ramps(12)
    X = np.array(X)[..., :1]
    first, *others = (
        make_classifier(epochs=2).fit(samples, y).predict_proba(samples) for samples in (X, X[..., 0], list(X))
    )
    assert_array_equal(others, [first, first])


def test_fit_is_invariant_to_channel_units():
    X, y = make_ramps(12)
    converted = np.array(X) * [1e4, 1e-3] + [5e4, 0.001]
    assert_allclose(make_classifier(epochs=2).fit(converted, y).predict_proba(converted), fit_and_predict(), atol=1e-4)


def test_fit_handles_gaps_constant_channels_and_uneven_batches():
    X, y = make_ramps(33)
    X = np.concatenate([X, np.full((33, 12, 2), [7, np.nan])], axis=2)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    assert make_classifier().fit(X, y).score(X, y) == 1


def test_fit_handles_single_sample_batches_and_classes():
    X, y = [[0.0], [1.0, 1.0], [-1.0, -1.0, -1.0]], [30, 10, 20]
    assert make_classifier(batch_size=1).fit(X, y).predict(X).tolist() == y


def test_fit_is_reproducible_and_preserves_global_generators():
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()
    first = fit_and_predict(random_state=1)
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    torch.manual_seed(123)
    assert_array_equal(fit_and_predict(random_state=1), first)
    assert not np.array_equal(fit_and_predict(random_state=2), first)


def test_fit_differs_without_seed():
    assert not np.array_equal(fit_and_predict(random_state=None), fit_and_predict(random_state=None))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fit_works_with_gradients_disabled(mode):
    with mode():
        inside = fit_and_predict()
    assert_array_equal(inside, fit_and_predict())


def compute_squared_sigmoid(x):
    return torch.sigmoid(x) ** 2


def compute_squared_tanh(x):
    return torch.tanh(x) * torch.tanh(x).abs()


@pytest.mark.parametrize(
    ("preset", "gate", "dense"),
    [
        ("sst", compute_squared_sigmoid, compute_squared_tanh),
        ("standard", torch.sigmoid, torch.tanh),
        ("sst_gates", compute_squared_sigmoid, torch.tanh),
        ("sst_head", torch.sigmoid, compute_squared_tanh),
        ("shifted", lambda x: torch.sigmoid(x - math.log(3)), torch.tanh),
        ("relu", torch.sigmoid, torch.relu),
    ],
)
def test_preset_equals_explicit_formulas(preset, gate, dense):
    by_formula = fit_and_predict(activation="elu", gate=gate, candidate=torch.tanh, dense_activation=dense)
    assert_allclose(fit_and_predict(activation=preset), by_formula, atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"gate": "sigmoid"},
        {"candidate": "softsign"},
        {"dense_activation": "tanh"},
        {"reset": "after"},
        {"update": "keep"},
        {"batch_size": 3},
        {"learning_rate": 0.001},
        {"weight_decay": 5},
    ],
    ids=str,
)
def test_parameter_changes_predictions(change):
    assert np.abs(fit_and_predict(**change) - fit_and_predict()).max() > 1e-4


def test_fit_trains_copy_of_activation_module():
    nipuna = gw.nn.NIPUNA()
    model = make_classifier(epochs=2, candidate=nipuna, dense_activation=nipuna).fit(*make_ramps(12))
    betas = [value.item() for name, value in model.module_.named_parameters() if name.endswith("beta")]
    assert nipuna.beta.item() == 1
    assert len({1, *betas}) == 3


def test_classifier_works_in_pipeline_and_grid_search():
    pipeline = make_pipeline(FunctionTransformer(lambda X: [-sample for sample in X]), make_classifier())
    search = GridSearchCV(pipeline, {"sequenceclassifier__learning_rate": [0, 0.02]}, cv=2, error_score="raise")
    search.fit(*make_ramps(32, lengths=(8, 14)))
    assert (search.best_params_, search.best_score_) == ({"sequenceclassifier__learning_rate": 0.02}, 1)


def test_fit_raises_and_stays_unfitted_on_divergence():
    model = make_classifier(learning_rate=1e30)
    with pytest.raises(DivergenceError, match="Try a learning_rate below"):
        model.fit(*make_ramps(12))
    with pytest.raises(NotFittedError):
        model.predict(make_ramps(2)[0])


def test_predict_rejects_non_finite_output():
    X, y = make_ramps(12)
    model = make_classifier(epochs=1).fit(X, y)
    model.module_.output[-1].bias.data[0] = torch.nan
    with pytest.raises(ValueError, match="sample 0 is not finite"):
        model.predict(X)


def test_fit_prints_to_stderr_only_if_verbose(capsys):
    fit_and_predict()
    assert capsys.readouterr() == ("", "")
    fit_and_predict(verbose=True)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "2/2" in printed.err


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"activation": "SST"}, "unknown activation 'SST'; expected a preset.*sst_gates.*nipuna"),
        ({"gate": "sst"}, "unknown activation 'sst'"),
        ({"reset": "never"}, "reset must be 'after' or 'before'"),
        ({"network": "huge"}, "network must be 'auto' or"),
        ({"epochs": 0}, "epochs to be at least 1"),
        ({"epochs": "auto", "batch_size": 0}, "batch_size to be at least 1"),
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"weight_decay": math.nan}, "weight_decay must be"),
    ],
)
def test_fit_names_invalid_parameter(parameters, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(**parameters).fit(*make_ramps(4))


def test_fit_rejects_single_class():
    with pytest.raises(ValueError, match="only one class, 'a'"):
        make_classifier().fit(np.zeros((2, 3)), ["a", "a"])


@pytest.mark.parametrize("value", [np.nan, 0.0, 7.1])
def test_fit_rejects_constant_input(value):
    with pytest.raises(ValueError, match="every channel of X is constant or empty"):
        gw.SequenceClassifier(epochs=1).fit(np.full((6, 4, 2), value), np.arange(6) % 2)


@pytest.mark.parametrize("convert", [np.asarray, list])
def test_scaling_ignores_rounding_noise_next_to_float64_channel(convert):
    X, y = np.random.default_rng(0).normal(size=(6, 4, 3)), np.arange(6) % 2
    X[..., 0] = 0.3 + 1e-16 * X[..., 0]  # Constant except for rounding error.
    scaling = gw.SequenceClassifier(epochs=1).fit(convert(X + np.array([0, 0, 1e9])), y).module_.scaling
    assert_allclose(scaling.gain, [0, *1 / X[..., 1:].std(axis=(0, 1))], rtol=1e-5)
