"""Seeded property tests: the fused kernels match the reference back end, for any batch and layout."""

from itertools import cycle

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gatewise as gw
from tests.support.compare import assert_matches_reference
from tests.support.cpu import VECTOR_TARGETS, use_vector_target
from tests.support.layers import PADDINGS, make_call, make_layer, parametrize_layer_kinds

ACTIVATION_NAMES = gw.nn.activation_names()
# Each name is the gate once and the candidate once.
ACTIVATION_PAIRS = list(
    zip(cycle(["gru", "sst", "lstm", "mop"]), ACTIVATION_NAMES, ACTIVATION_NAMES[4:] + ACTIVATION_NAMES[:4])
)
# (input_size, hidden_size): below, at and just past a vector, a tile and a cache block.
SIZES = [(1, 1), (2, 3), (16, 16), (17, 33), (3, 47), (9, 64), (33, 100), (601, 20), (1662, 49)]


def check_random_calls(kind, *sizes, example_count, max_step_count=12, **options):
    @settings(max_examples=example_count, phases=[Phase.generate])
    @given(
        seed=st.integers(0, 2**16),
        steps=st.integers(1, max_step_count),
        batch=st.integers(1, 19) | st.sampled_from([31, 33, 67]),
        padding=st.sampled_from(PADDINGS),
        has_state=st.booleans(),
        thread_count=st.sampled_from([1, 2]),
        layer_options=st.fixed_dictionaries(dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans())),
    )
    def check_call(seed, steps, batch, padding, has_state, thread_count, layer_options):
        torch.manual_seed(seed)
        layer = make_layer(kind, *sizes, **layer_options, **options)
        call = make_call(layer, steps, batch, padding)
        assert_matches_reference(layer, threads=thread_count, **(call if has_state else call | {"hx": None}))

    check_call()


@parametrize_layer_kinds
def test_fused_layer_matches_reference_for_each_cell(kind):
    check_random_calls(kind, example_count=40, max_step_count=40)


@pytest.mark.parametrize(("kind", "gate", "candidate"), ACTIVATION_PAIRS)
def test_fused_layer_matches_reference_for_each_named_activation(kind, gate, candidate):
    # Unbounded gates make the state grow with every step, so the sequences are short.
    check_random_calls(kind, example_count=8, max_step_count=5, gate=gate, candidate=candidate)


@pytest.mark.parametrize(("kind", "sizes"), list(zip(cycle(["sst", "gru", "lstm"]), SIZES)), ids=str)
def test_fused_layer_matches_reference_at_boundary_sizes(kind, sizes):
    check_random_calls(kind, *sizes, example_count=10)


@pytest.mark.parametrize("target", VECTOR_TARGETS)
@pytest.mark.parametrize(("kind", "sizes"), [("trained", (5, 19)), ("lstm", (35, 53))], ids=str)
def test_fused_layer_matches_reference_at_each_vector_width(target, kind, sizes):
    with use_vector_target(target):
        check_random_calls(kind, *sizes, example_count=10)


@pytest.mark.parametrize("kind", ["sst", "lstm"])
def test_fused_layer_matches_reference_for_each_tile_row_count(kind):
    layer = make_layer(kind)
    for batch in range(1, 18):
        assert_matches_reference(layer, threads=1, **make_call(layer, 3, batch))


@pytest.mark.parametrize(
    ("target", "kind", "sizes"),
    [("avx512", "lstm", (301, 131)), ("avx2", "sst", (70, 277)), ("neon", "gru", (129, 70))],
    ids=str,
)
def test_fused_layer_matches_reference_with_unpacked_weights(target, kind, sizes):
    layer = make_layer(kind, *sizes, bidirectional=True)
    with use_vector_target(target):
        for steps, batch, padding in [(1, 1, "none"), (1, 3, "none"), (2, 1, "none"), (3, 2, "mask"), (9, 1, "none")]:
            assert_matches_reference(layer, **make_call(layer, steps, batch, padding))


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("steps", "batch"), [(300, 1), (140, 5), (9, 261)])
def test_fused_layer_matches_reference_across_chunks_and_blocks(steps, batch, padding):
    layer = make_layer("trained", bidirectional=True)
    assert_matches_reference(layer, **make_call(layer, steps, batch, padding))


@pytest.mark.parametrize("padding", PADDINGS)
def test_fused_stack_matches_reference_with_dropout_and_per_layer_beta(padding):
    layer = make_layer("trained", num_layers=3, dropout=0.3)
    with torch.no_grad():
        for index, activation in enumerate(layer.candidate):
            activation.beta += index
    assert_matches_reference(layer, **make_call(layer, padding=padding))
