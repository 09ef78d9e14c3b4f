"""`SupervisedEstimator`, tested through the sequence estimators."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold

import gatewise as gw
from gatewise.data import Dataset, ReadOptions
from gatewise.estimators.trainer import Trainer
from gatewise.networks import RecurrentConfig
from gatewise.training import DivergenceError

SMALL_NETWORK = RecurrentConfig(hidden_size=8, dense_size=8)
SETTINGS = {"network": SMALL_NETWORK, "epochs": 2, "batch_size": 8, "learning_rate": 0.02, "random_state": 0}


def make_classifier(**parameters):
    return gw.SequenceClassifier(**SETTINGS | parameters)


def make_regressor(**parameters):
    return gw.SequenceRegressor(**SETTINGS | parameters)


def make_noise(sample_count=24, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(sample_count, 6, 2)), np.arange(sample_count) % 2


@pytest.fixture
def recorded_splits(monkeypatch):
    """Record the first value of each training and validation sample, for every fit with a validation set."""
    records, train = [], Trainer.fit_network

    def record_split(self, build, examples, objective, validation=None, **keywords):
        if validation is not None:
            records.append([part.inputs.frames[part.inputs.starts, 0] for part in (examples, validation)])
        return train(self, build, examples, objective, validation, **keywords)

    monkeypatch.setattr(Trainer, "fit_network", record_split)
    return records


def test_regressor_predicts_in_original_units():
    X, _ = make_noise(120)
    y = np.column_stack([1e9 + X[..., 0].mean(axis=1), 1e-4 * X[..., 1].mean(axis=1), np.full(120, 0.1)])
    model = make_regressor(epochs=15).fit(X[:90], y[:90])
    errors = np.sqrt(np.mean((model.predict(X[90:]) - y[90:]) ** 2, axis=0))
    assert (errors[:2] < 0.3 * y.std(axis=0)[:2]).all()
    assert errors[2] == 0
    assert_allclose(model.module_(torch.tensor(X).float()).detach(), model.predict(X), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("shape", [(24,), (24, 1)])
def test_regressor_predictions_have_shape_of_y(shape):
    X, y = make_noise()
    assert make_regressor().fit(X, y.reshape(shape)).predict(X).shape == shape


def test_validation_rmse_is_in_target_units():
    (X, y), (X_val, y_val) = make_noise(), make_noise(seed=1)
    model = make_regressor(early_stopping=False).fit(X, 50 * y, X_val=X_val, y_val=50 * y_val)
    rmse = np.sqrt(np.mean((model.predict(X_val) - 50 * y_val) ** 2))
    assert model.history_[-1]["val_rmse"] == pytest.approx(rmse, rel=1e-5)


def test_early_stopping_restores_best_epoch():
    (X, y), (X_val, y_val) = make_noise(), make_noise(seed=1)
    model = make_classifier(epochs=60, patience=3, label_smoothing=0, calibrate=False).fit(
        X, y, X_val=X_val, y_val=y_val
    )
    best = min(model.history_, key=lambda epoch: epoch["val_loss"])
    assert len(model.history_) == best["epoch"] + 3 < 60
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(best["val_loss"], rel=1e-5)
    assert model.score(X_val, y_val) == best["val_accuracy"]


def test_early_stopping_monitors_accuracy():
    (X, y), (X_val, y_val) = make_noise(), make_noise(seed=1)
    model = make_classifier(epochs=60, patience=8, monitor="accuracy").fit(X, y, X_val=X_val, y_val=y_val)
    best = max(model.history_, key=lambda epoch: epoch["val_accuracy"])
    assert best != min(model.history_, key=lambda epoch: epoch["val_loss"])
    assert len(model.history_) == best["epoch"] + 8 < 60
    assert model.score(X_val, y_val) == best["val_accuracy"]


def test_fit_holds_out_nothing_by_default():
    X, y = make_noise()
    assert make_classifier().fit(X, y, groups=np.arange(24) // 4).history_[0].keys() == {"epoch", "loss"}


def test_search_routes_groups_to_validation_split(recorded_splits):
    X, y = make_noise(40)
    X[:, 0, 0] = groups = np.arange(40) // 4
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            make_classifier(early_stopping=True), {"epochs": [1]}, cv=GroupKFold(2), error_score="raise"
        )
        search.fit(X, y, groups=groups)
    assert len(recorded_splits) == 3
    assert all(len(validation) and set(train).isdisjoint(validation) for train, validation in recorded_splits)


def test_validation_split_of_windows_is_later_and_disjoint(recorded_splits):
    X, y = make_noise(40)
    X[:, 0, 0] = starts = 2 * np.arange(40)
    data = Dataset(X, y, recording=np.zeros(40, int), span=np.column_stack([starts, starts + 6]))
    make_classifier(early_stopping=True).fit(data)
    [(train, validation)] = recorded_splits
    assert train.max() + 6 <= validation.min()


@pytest.mark.parametrize(
    ("parameters", "weights", "expected"),
    [
        ({}, None, 0.25),
        ({"class_weight": "balanced"}, None, 0.5),
        ({"class_weight": {"rare": 9}}, None, 0.75),
        ({}, [9, 1, 1, 1] * 2, 0.75),
    ],
)
def test_weights_set_probability_of_identical_samples(parameters, weights, expected):
    X, y = np.repeat(make_noise(2)[0], 4, axis=0), ["rare", "common", "common", "common"] * 2
    model = make_classifier(epochs=60, label_smoothing=0, weight_decay=0, **parameters).fit(X, y, sample_weight=weights)
    assert_allclose(model.predict_proba(X)[:, 1], expected, atol=0.02)


def test_fit_drops_zero_weight_samples():
    X, y = make_noise()
    X[0] = 1e6
    weighted = make_regressor().fit(X, y, sample_weight=np.arange(24) > 0)
    assert_allclose(weighted.predict(X[1:]), make_regressor().fit(X[1:], y[1:]).predict(X[1:]), atol=1e-6)


def test_activations_use_same_weights_batches_and_dropout_masks():
    def record_random_draws(activation):
        records = []

        def register_hooks(module, epoch):
            if epoch["epoch"] == 1:
                module.scaling.register_forward_pre_hook(lambda _, inputs: records.append(inputs[0]))
                module.dense[-1].register_forward_hook(lambda *call: records.append(call[2] == 0))

        network = RecurrentConfig(8, dense_size=8, dense_dropout=0.5)
        model = make_classifier(activation=activation, network=network, learning_rate=0, calibrate=False)
        model.fit(*make_noise(), callback=register_hooks)
        return records, {name: value for name, value in model.module_.state_dict().items() if "beta" not in name}

    assert len(record_random_draws("sst")[0]) >= 6
    torch.testing.assert_close(record_random_draws("sst"), record_random_draws("nipuna"), rtol=0, atol=0)


def test_callback_receives_each_epoch_and_preserves_seed():
    X, y = make_noise()
    model, epochs = make_classifier(network=RecurrentConfig(8, dense_size=8, dropout=0.5)), []
    model.fit(X, y, callback=lambda module, epoch: (torch.rand(5), epochs.append(epoch)))
    assert epochs == model.history_ == clone(model).fit(X, y).history_


@pytest.mark.parametrize("cell", ["gru", "mopgru", "lstm"])
def test_causal_classifier_learns_with_each_cell(cell):
    X, _ = make_noise(48)
    y = X[:, 3:, 0].sum(axis=1) > 0
    model = make_classifier(cell=cell, causal=True, epochs=20, network=RecurrentConfig(8, pooling="last")).fit(X, y)
    layer = model.module_.recurrent[0]
    assert (type(layer).__name__.lower(), layer.bidirectional) == (cell, False)
    assert isinstance(layer.candidate, torch.nn.ELU if cell == "mopgru" else torch.nn.Tanh)
    assert model.score(X, y) > 0.9


def test_transform_returns_input_of_output_layer():
    X, y = make_noise()
    model = make_regressor().fit(X, y)
    features = torch.from_numpy(model.transform(X))
    assert_allclose(
        model.module_.target_scaling(model.module_.output(features))[:, 0].detach(), model.predict(X), atol=1e-5
    )
    assert model.transform(X, layer="encoder").shape == (24, 16)
    assert model.set_output(transform="pandas").transform(X).columns[-1] == "sequenceregressor7"


def test_predict_matches_channel_names_and_checks_rate():
    X, y = make_noise()
    model = make_classifier().fit(Dataset(X, y, channels=("a", "b"), rate=50))
    expected = model.predict_proba(X)
    assert_array_equal(model.predict_proba(Dataset(X[..., ::-1], channels=("b", "a"))), expected)
    assert_array_equal(model.predict_proba([pd.DataFrame(x[:, ::-1], columns=["b", "a"]) for x in X]), expected)
    assert model.score(Dataset(X, y.astype(str))) == np.mean(model.predict(X) == y)
    with pytest.raises(ValueError, match="20 Hz"):
        model.predict(Dataset(X, rate=20))


def test_fit_accepts_pandas_missing_values_and_categories():
    X, y = make_noise()
    X[3, 2] = np.nan
    table, labels = pd.DataFrame(X[..., 0]).astype("Float64"), pd.Series(y).map({0: "a", 1: "b"}).astype("category")
    model = make_classifier().fit(table, labels)
    assert_array_equal(model.predict_proba(table), make_classifier().fit(X[..., 0], y).predict_proba(X[..., 0]))
    with pytest.raises(ValueError, match="another length as a list"):
        model.predict(X[:, :4, 0])
    assert len(model.predict(list(X[:, :4, 0]))) == 24


def test_predict_applies_training_missing_value():
    X, y = make_noise()
    model = make_classifier().fit(Dataset(X + 3, y, options=ReadOptions(missing_value=0)))
    gaps = X > 1
    assert_array_equal(model.predict_proba(np.where(gaps, 0, X)), model.predict_proba(np.where(gaps, np.nan, X)))


@pytest.mark.parametrize(
    "model", [make_classifier(class_weight={0: 2}, dense_activation=gw.nn.NIPUNA()), make_regressor()]
)
def test_fitted_state_round_trips_through_json(model):
    X, y = make_noise()
    description, tensors = model.fit(X, y).fitted_state()
    rebuilt = type(model).from_fitted_state(json.loads(json.dumps(description)), tensors)
    assert_array_equal(rebuilt.transform(X), model.transform(X))
    assert_array_equal(rebuilt.predict(X), model.predict(X), strict=True)
    assert rebuilt.fitted_state()[0] == description
    assert clone(rebuilt).fit(X, y).history_ == model.history_


def test_fitted_state_rejects_unregistered_activation():
    with pytest.raises(ValueError, match="register_activation"):
        make_classifier(dense_activation=torch.nn.LeakyReLU(0.3)).fit(*make_noise()).fitted_state()


def test_failed_fit_keeps_previous_model():
    X, y = make_noise()
    model = make_regressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate=1e30).fit(X[..., 0], np.c_[y, y])
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"device": "cuda:99"}, {}, "device 'cuda:99' is not available"),
        ({"device": "gpu"}, {}, "device must be a name such as"),
        ({"cell": "rnn"}, {}, "cell must be"),
        ({"optimizer": "lion"}, {}, "optimizer must be"),
        ({"causal": True, "network": RecurrentConfig(stride=2)}, {}, "causal=True needs"),
        ({"class_weight": {"typo": 2}}, {}, "class_weight has classes that are not in y: 'typo'"),
        ({"validation_fraction": 1}, {}, "validation_fraction"),
        ({}, {"sample_weight": -np.ones(24)}, "not negative"),
        ({}, {"groups": [1, 2]}, "groups must have one value for each"),
        ({}, {"y_val": [0]}, "without X_val"),
        ({}, {"X_val": np.ones((1, 6, 2))}, "requires y_val"),
        ({}, {"X_val": np.ones((1, 6, 2)), "y_val": [7]}, "y_val has classes that are not in y: 7"),
    ],
)
def test_fit_names_invalid_argument(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(**parameters).fit(*make_noise(), **arguments)


def test_predict_treats_masked_values_as_missing():
    X, y = make_noise()
    model, masked = make_classifier().fit(X, y), np.ma.masked_greater(X, 1)
    expected = model.predict_proba(np.where(X > 1, np.nan, X))
    assert_array_equal(model.predict_proba(masked), expected)
    assert_array_equal(model.predict_proba(list(masked)), expected)
    assert_allclose(model.stream().update(masked[0]), expected[0], atol=1e-6)


@pytest.mark.parametrize("channels", [1, 2])
def test_predict_rejects_unbatched_sample(channels):
    X, y = make_noise()
    model = make_classifier().fit(X[..., :channels], y)
    with pytest.raises(ValueError, match="pass it in a list"):
        model.predict(X[0, :, :channels])


def test_fit_raises_if_final_loss_far_exceeds_initial_loss():
    with pytest.raises(DivergenceError):
        make_regressor(learning_rate=5, epochs=1).fit(*make_noise())
