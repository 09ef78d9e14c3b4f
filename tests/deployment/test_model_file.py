import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gatewise as gw
from gatewise.deployment.model_file import FORMAT_VERSION, read_header_and_tensors
from gatewise.exceptions import ModelFileError
from gatewise.nn import activations
from tests.deployment.fixtures.generate import FULL_CASES, register_fixture_activation
from tests.support.fitted_models import (
    CHANNELS,
    FAST_PARAMETERS,
    KINDS,
    LABELS,
    get_fitted_model,
    make_inputs,
    make_recordings,
    predict_batch,
    update_header,
)

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    get_fitted_model("classifier").save(tmp_path / "model.gw")
    return tmp_path / "model.gw"


@pytest.mark.parametrize("kind", KINDS)
def test_load_reproduces_saved_model(kind, tmp_path):
    model = get_fitted_model(kind)
    model.save(tmp_path / "first.gw")
    generator_state = torch.get_rng_state()
    loaded = gw.load(tmp_path / "first.gw")
    assert torch.equal(torch.get_rng_state(), generator_state)
    assert type(loaded) is type(model)
    assert (loaded.get_params(), loaded.schema_, loaded.history_) == (model.get_params(), model.schema_, model.history_)
    loaded.save(tmp_path / "second.gw")
    assert (tmp_path / "second.gw").read_bytes() == (tmp_path / "first.gw").read_bytes()
    (tmp_path / "first.gw").write_bytes(b"")
    assert_array_equal(predict_batch(loaded, make_inputs(kind)), predict_batch(model, make_inputs(kind)))


@pytest.fixture
def _register_fixture_activation(monkeypatch):
    monkeypatch.setattr(activations, "_factories", dict(activations._factories))
    register_fixture_activation()


@pytest.mark.usefixtures("_register_fixture_activation")
@pytest.mark.parametrize("name", [*KINDS, *FULL_CASES])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_load_reproduces_predictions_of_every_format_version(version, name):
    directory = FIXTURE_DIRECTORY / f"version_{version}"
    with np.load(directory / f"{name}.npz") as case:
        assert_allclose(
            predict_batch(gw.load(directory / f"{name}.gw"), case["X"]), case["expected"], rtol=1e-5, atol=1e-5
        )


@pytest.mark.usefixtures("_register_fixture_activation")
@pytest.mark.parametrize("name", FULL_CASES)
def test_save_preserves_description_and_tensors_of_fixture(name, tmp_path):
    source = FIXTURE_DIRECTORY / f"version_{FORMAT_VERSION}" / f"{name}.gw"
    gw.load(source).save(tmp_path / "model.gw")
    (header, tensors), (expected, expected_tensors) = map(read_header_and_tensors, (tmp_path / "model.gw", source))
    assert header.keys() == expected.keys()
    assert (header["estimator"], header["model"]) == (expected["estimator"], expected["model"])
    # The signatures are recomputed on this machine, so only their keys must match.
    assert header.get("activation_signatures", {}).keys() == expected.get("activation_signatures", {}).keys()
    torch.testing.assert_close(tensors, expected_tensors, rtol=0, atol=0, equal_nan=True)


def test_save_stores_subclass_as_its_base_estimator(path):
    class CustomClassifier(gw.SequenceClassifier):
        pass

    CustomClassifier.from_fitted_state(*get_fitted_model("classifier").fitted_state()).save(path)
    assert type(gw.load(path)) is gw.SequenceClassifier


def test_load_preserves_schema_and_refits_identically(path):
    loaded, X = gw.load(path), make_recordings()
    assert (loaded.schema_.channels, loaded.schema_.rate) == (CHANNELS, 50)
    for model in (clone(loaded), loaded):
        assert_array_equal(model.fit(X, LABELS).predict_proba(X), get_fitted_model("classifier").predict_proba(X))


@pytest.mark.parametrize(
    "classes",
    [np.array(["1", "2"]), np.array(["a", "b"], object), np.uint8([1, 200]), [True, False], [1.0, 2.0], [0, 2**60 + 1]],
    ids=repr,
)
def test_load_preserves_class_dtype(classes, path):
    weights = dict.fromkeys(np.asarray(classes), 2.0)
    model = gw.SequenceClassifier(class_weight=weights, **FAST_PARAMETERS).fit(make_recordings(), np.tile(classes, 6))
    model.save(path)
    loaded = gw.load(path)
    assert_array_equal(loaded.classes_, model.classes_, strict=True)
    assert loaded.class_weight == weights


def test_save_and_load_require_registered_activation(tmp_path, monkeypatch):
    def compute_cubed_sigmoid(x):
        return torch.sigmoid(x) ** 3

    X, path = make_recordings(), tmp_path / "model.gw"
    model = gw.SequenceClassifier(gate=compute_cubed_sigmoid, **FAST_PARAMETERS).fit(X, LABELS)
    with pytest.raises(ModelFileError, match="register_activation"):
        model.save(path)
    assert not list(tmp_path.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(activations, "_factories", dict(activations._factories))
        gw.register_activation("cubed", compute_cubed_sigmoid)
        model.save(path)
        assert_array_equal(gw.load(path).predict_proba(X), model.predict_proba(X))
    with pytest.raises(ModelFileError, match=r"(?s)cubed.*register_activation"):
        gw.load(path)


def test_save_keeps_existing_file_if_model_would_not_load(path):
    model, before = gw.load(path), path.read_bytes()
    model.module_.double()
    with pytest.raises(ModelFileError, match="not saved"):
        model.save(path)
    assert path.read_bytes() == before


def test_save_raises_before_fit(tmp_path):
    with pytest.raises(NotFittedError):
        gw.SequenceClassifier().save(tmp_path / "model.gw")


def test_load_rejects_truncated_or_altered_file(path):
    original = path.read_bytes()
    for offset in [*range(0, len(original), 53), len(original) - 1]:
        altered = bytearray(original)
        altered[offset] ^= 4
        for content in (original[:offset], altered):
            path.write_bytes(content)
            with pytest.raises(
                ModelFileError, match=r"model\.gw (is damaged|is not a gatewise model|comes from a newer)"
            ):
                gw.load(path)
    path.write_bytes(original[:-1])
    with pytest.raises(ModelFileError, match="truncated"):
        gw.load(path)


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n", pickle.dumps({"a": 1}), safetensors.torch.save({"a": torch.ones(2)}), b"\xff" * 64],
    ids=["csv", "pickle", "safetensors", "huge_header"],
)
def test_load_rejects_other_file_formats(content, path):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="not a gatewise model file"):
        gw.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "newer gatewise.*Upgrade"),
        ({"format_version": "1"}, "no format version"),
        ({"estimator": "collections.Counter"}, "does not know"),
        ({"estimator": "Forecaster"}, r"model\.gw"),
        ({"estimator": []}, "does not know"),
        ({"model": []}, r"model\.gw"),
    ],
)
def test_load_rejects_invalid_header(change, cause, path):
    update_header(path, lambda header: header.update(change))
    with pytest.raises(ModelFileError, match=cause):
        gw.load(path)


@pytest.mark.parametrize("name", ["hidden_size", "num_layers", "dense_size", "stride"])
@pytest.mark.parametrize("size", [7, 10**9, 10**30])
def test_load_rejects_false_sizes_before_allocating(name, size, path):
    update_header(path, lambda header: header["model"]["network"]["config"].update({name: size}))
    with pytest.raises(ModelFileError, match=r"model\.gw"):
        gw.load(path)


def test_save_accepts_built_in_activation_functions(tmp_path):
    functions = {"gate": gw.functional.squared_sigmoid, "candidate": torch.tanh, "dense_activation": torch.relu}
    model = gw.SequenceClassifier(**functions, **FAST_PARAMETERS).fit(X := make_recordings(), LABELS)
    model.save(tmp_path / "model.gw")
    np.testing.assert_allclose(gw.load(tmp_path / "model.gw").predict_proba(X), model.predict_proba(X), atol=1e-6)
