"""The JSON keys and tensor keys of a network are part of the model format."""

from dataclasses import fields

import pytest
import torch
from torch import nn

from gatewise.exceptions import ModelFileError
from gatewise.networks import (
    FrontConfig,
    ImageConfig,
    LogitCalibration,
    NetworkSpec,
    RecurrentConfig,
    Rescale,
    build_network,
    deserialize_spec,
    load_tensors,
    serialize_spec,
    serialize_tensors,
)

FRONT = FrontConfig(filters=16, readout_filters=16, width=2)
RECURRENT_SPEC = NetworkSpec(RecurrentConfig(2, front=FRONT, bidirectional=False, batch_norm=True), (9, 2), 3)
IMAGE_SPEC = NetworkSpec(ImageConfig((2,), 2), (4, 4), 3)


def get_field_names(instance):
    return {field.name for field in fields(instance)}


@pytest.mark.parametrize("spec", [RECURRENT_SPEC, IMAGE_SPEC], ids=["recurrent", "image"])
def test_serialize_spec_covers_every_field(spec):
    description = serialize_spec(spec)
    assert " ".join(description) == "config shape outputs activations cell reset update input_dtype indicator_channels"
    assert len(description) == len(fields(spec))
    assert description["config"].keys() == get_field_names(spec.config) | {"kind"}
    assert description["activations"].keys() == get_field_names(spec.activations)
    assert deserialize_spec(description) == spec


def test_serialize_spec_covers_every_feature_extractor_field():
    assert serialize_spec(RECURRENT_SPEC)["config"]["front"].keys() == get_field_names(FRONT)


def test_serialize_tensors_uses_version_1_keys():
    network = build_network(RECURRENT_SPEC)
    network.calibration = LogitCalibration(1, torch.zeros(3))
    network.target_scaling, network.empty_scores = Rescale(torch.zeros(3), torch.ones(3)), torch.zeros(3)
    bank = "mixing lags terms dilations weights"
    expected = {
        "": "empty_scores",
        "scaling.": "mean gain",
        "calibration.": "scale bias",
        "units.": "mean scale",
        "front.": "lost mean gain from_scores from_responses.weight from_responses.bias from_values.weight",
        "front.from_length.": "weight",
        "front.length_scaling.": "mean gain",
        "front.bank.": bank,
        "front.readout.": "mean gain weight bias",
        "front.readout.bank.": bank,
        "recurrent.0.": "weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0",
        "between.0.norm.": "weight bias running_mean running_var num_batches_tracked",
        "dense.": "0.weight 0.bias 1.weight 1.bias",
        "output.0.": "weight bias",
    }
    keys = {prefix + name for prefix, names in expected.items() for name in names.split()}
    assert serialize_tensors(network).keys() == keys


def test_load_tensors_inverts_serialize_tensors_with_extra_keys():
    source, extra_keys = nn.ModuleDict({"renamed": build_network(RECURRENT_SPEC)}), {nn.ModuleDict: {"renamed": "old"}}
    tensors = serialize_tensors(source, extra_keys)
    assert all(key.startswith("old.") for key in tensors)
    with torch.device("meta"):
        restored = nn.ModuleDict({"renamed": build_network(RECURRENT_SPEC)})
    load_tensors(restored, tensors, extra_keys)
    torch.testing.assert_close(restored.state_dict(), source.state_dict(), equal_nan=True)


@pytest.mark.parametrize(
    ("key", "tensor", "error", "message"),
    [
        ("extra", torch.zeros(1), KeyError, "unexpected tensor extra"),
        ("scaling.gain", torch.zeros(1).double(), TypeError, "scaling.gain of dtype torch.float32"),
        ("scaling.gain", torch.zeros(2), RuntimeError, "size mismatch"),
    ],
)
def test_load_tensors_rejects_mismatch(key, tensor, error, message):
    network = build_network(IMAGE_SPEC)
    with pytest.raises(error, match=message):
        load_tensors(network, serialize_tensors(network) | {key: tensor})


def test_serialize_tensors_rejects_attribute_without_key():
    network = build_network(IMAGE_SPEC)
    network.extra = nn.Linear(1, 1)
    with pytest.raises(ModelFileError, match=r"no key for extra\.weight"):
        serialize_tensors(network)
