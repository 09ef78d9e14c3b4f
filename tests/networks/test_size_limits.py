"""Sizes in a model file that no tensor shape confirms must not cause unbounded allocation."""

import pytest
import torch

from gatewise.data import as_sequences
from gatewise.networks import FrontConfig, NetworkSpec, RecurrentConfig, build_network, deserialize_spec, serialize_spec
from gatewise.training import run_inference


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config": {"kind": "recurrent", "max_pool": 10**8}}, "max_pool"),
        ({"shape": [10**10, 3]}, "at most"),
        ({"indicator_channels": [3]}, "indicator_channels"),
        ({"input_dtype": "complex128"}, "input_dtype"),
    ],
)
def test_deserialize_spec_rejects_out_of_range_sizes(change, cause):
    with pytest.raises(ValueError, match=cause):
        deserialize_spec(serialize_spec(NetworkSpec(RecurrentConfig(), (10, 3), 2)) | change)


def test_max_pool_longer_than_sample_takes_maximum():
    network, x = build_network(NetworkSpec(RecurrentConfig(4, max_pool=4096), (10, 3), 2)), torch.randn(2, 10, 3)
    torch.testing.assert_close(network.encode_input(x), network.recurrent[0](x)[0].amax(dim=1))


def test_run_inference_reduces_batch_size_for_many_segments():
    front = FrontConfig(segments=4096, points=1, filters=16, width=2, readout_filters=0)
    network, batch_sizes = build_network(NetworkSpec(RecurrentConfig(2, front=front), (5, 1), 2)), []
    network.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    run_inference(network, as_sequences(torch.randn(12, 20, 1).numpy()))
    assert batch_sizes == [4, 4, 4]
