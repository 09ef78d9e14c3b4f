"""An export takes seconds, so each test checks several properties of one graph."""

import json
import sys
import traceback

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

import gatewise as gw
from gatewise.deployment.onnx_export.verification import verify_graph
from gatewise.exceptions import ExportError, MissingDependencyError
from gatewise.kernels.backends import reference
from gatewise.networks import RecurrentConfig
from gatewise.nn import activations
from tests.support.activations import cubed_sigmoid
from tests.support.fitted_models import (
    CHANNELS,
    FAST_PARAMETERS,
    LABELS,
    get_fitted_model,
    make_inputs,
    make_recordings,
    predict_batch,
)


@pytest.fixture(scope="module")
def classifier_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    get_fitted_model("classifier").export_onnx(path)
    return path


@pytest.mark.parametrize(("sample_count", "step_count"), [(1, 1), (1, 2), (2, 3), (7, 14), (3, 100)])
def test_graph_accepts_any_batch_size_and_length(classifier_file, sample_count, step_count):
    model, X = get_fitted_model("classifier"), make_recordings(sample_count, step_count)
    assert any(name.endswith("beta") and abs(beta - 1) > 0.01 for name, beta in model.module_.named_parameters())
    (probabilities,) = InferenceSession(classifier_file).run(None, {"x": X})
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


def test_file_is_self_contained_without_local_paths(classifier_file):
    graph = onnx.load(classifier_file)
    onnx.checker.check_model(graph, full_check=True)
    assert graph.ir_version <= 9
    assert [(entry.domain, entry.version) for entry in graph.opset_import] == [("", 18)]
    metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert (metadata["classes"], metadata["channels"]) == (sorted(set(LABELS)), list(CHANNELS))
    assert (metadata["window"], metadata["rate"]) == (14, 50)
    assert list(classifier_file.parent.iterdir()) == [classifier_file]
    assert not [text for text in (b".py", b"pkg.torch", sys.prefix.encode()) if text in classifier_file.read_bytes()]


def test_verify_graph_rejects_different_model(classifier_file):
    other = gw.SequenceClassifier(**FAST_PARAMETERS).fit(make_recordings(), LABELS)
    with pytest.raises(ExportError, match="differ from the model's"):
        verify_graph(classifier_file.read_bytes(), other.to_fitted_model())


def test_stateful_graph_accepts_any_chunk_size_and_exports_silently(tmp_path, capfd):
    model, X = get_fitted_model("regressor"), make_recordings(2, 30)
    model.export_onnx(tmp_path / "model.onnx", stateful=True)
    session = InferenceSession(tmp_path / "model.onnx")
    assert capfd.readouterr() == ("", "")
    state = np.zeros((2, session.get_inputs()[1].shape[1]), dtype=np.float32)
    for start, stop in [(0, 1), (1, 2), (2, 9), (9, 30)]:
        values, state = session.run(None, {"x": X[:, start:stop], "state": state})
        assert_allclose(values, model.predict(X[:, :stop]), rtol=1e-5)


@pytest.mark.parametrize("kind", ["forecaster", "image_classifier"])
def test_export_supports_forecaster_and_image_classifier(kind, tmp_path):
    get_fitted_model(kind).export_onnx(tmp_path / "model.onnx")
    (result,) = InferenceSession(tmp_path / "model.onnx").run(None, {"x": make_inputs(kind)})
    assert_allclose(result, predict_batch(get_fitted_model(kind), make_inputs(kind)), rtol=1e-5, atol=1e-5)


def test_export_supports_built_in_and_custom_activations(tmp_path):
    built_in_names = [name for name in activations.activation_names() if name not in activations.get_registered_names()]
    all_built_ins = torch.nn.Sequential(*map(activations.make_activation, reversed(built_in_names)))
    network = RecurrentConfig(hidden_size=4, bidirectional=False)
    arguments = {"gate": lambda x: torch.sigmoid(x) ** 3, "dense_activation": all_built_ins, "network": network}
    model = gw.SequenceClassifier(cell="mopgru", **arguments, **FAST_PARAMETERS).fit(X := make_recordings(), LABELS)
    model.export_onnx(tmp_path / "model.onnx")
    assert_allclose(InferenceSession(tmp_path / "model.onnx").run(None, {"x": X})[0], model.predict_proba(X), atol=1e-5)


def test_export_raises_and_writes_nothing_for_untraceable_activation(tmp_path, capfd):
    model = gw.SequenceClassifier(
        dense_activation=lambda x: x.tanh() if x.sum() > 0 else x.sigmoid(), **FAST_PARAMETERS
    )
    with pytest.raises(ExportError, match="cannot be exported"):
        model.fit(make_recordings(), LABELS).export_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def select_by_sum(x):
    return x.tanh() if x.sum() > 0 else x.sigmoid()


def test_export_error_names_only_unexportable_activation(tmp_path):
    network = RecurrentConfig(hidden_size=4, bidirectional=False)
    model = gw.SequenceClassifier(
        gate=cubed_sigmoid, dense_activation=select_by_sum, network=network, **FAST_PARAMETERS
    )
    with pytest.raises(ExportError, match="because of the activation select_by_sum;"):
        model.fit(make_recordings(), LABELS).export_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("gate", ["sigmoid", cubed_sigmoid])
def test_export_internal_error_keeps_cause_and_names_no_activation(gate, tmp_path, monkeypatch):
    def raise_attribute_error(*_):
        raise AttributeError("module 'torch' has no attribute 'example'")

    network = RecurrentConfig(hidden_size=4, bidirectional=False)
    model = gw.SequenceClassifier(gate=gate, network=network, **FAST_PARAMETERS).fit(make_recordings(), LABELS)
    monkeypatch.setattr(reference, "get_scan", raise_attribute_error)
    with pytest.raises(RuntimeError, match=r"internal error.*AttributeError: module 'torch' has no") as failure:
        model.export_onnx(tmp_path / "model.onnx")
    assert "activation" not in str(failure.value)
    assert traceback.extract_tb(failure.value.__cause__.__traceback__)[-1].name == "raise_attribute_error"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["classifier", "forecaster", "image_classifier"])
def test_stateful_export_requires_causal_model(kind, tmp_path):
    with pytest.raises(ExportError, match="needs a causal model"):
        get_fitted_model(kind).export_onnx(tmp_path / "model.onnx", stateful=True)


def test_export_names_missing_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(MissingDependencyError, match=r"gatewise\[onnx\]"):
        get_fitted_model("classifier").export_onnx(tmp_path / "model.onnx")
