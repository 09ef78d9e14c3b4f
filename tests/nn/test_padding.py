"""`lengths` and `mask`: each sequence gives the same results as on its own, for any padding values."""

import pytest
import torch

from tests.support.compare import assert_close, assert_equal, flatten_tensors, run_forward_backward
from tests.support.layers import INPUT_SIZE, make_input, make_layer, make_state

LENGTHS = [4, 7, 0, 1, 7]
PREFIX_MASK = torch.arange(7)[:, None] < torch.tensor(LENGTHS)
GAP_MASK = torch.tensor(
    [[step == "x" for step in row] for row in ("x.xx..x", "..xxx..", ".......", "xxxxxxx", "......x")]
).T
CASES = {"lengths": ({"lengths": LENGTHS}, PREFIX_MASK), "mask": ({"mask": GAP_MASK}, GAP_MASK)}

parametrize_kinds = pytest.mark.parametrize("kind", ["trained", "lstm"])
parametrize_backends = pytest.mark.parametrize("backend", ["fused", "reference"])
parametrize_paddings = pytest.mark.parametrize(("padding", "valid_mask"), CASES.values(), ids=CASES)


def make_case(kind, backend, **options):
    layer = make_layer(kind, backend=backend, num_layers=2, bidirectional=True, **options)
    return layer, make_input(layer, *GAP_MASK.shape), make_state(layer, len(LENGTHS))


def patch_per_sequence(layer, valid_mask):
    """Patch `layer` to run the valid steps of each sequence separately, without padding."""
    forward = layer.forward

    def run_per_sequence(x, hx):
        outputs, finals = x.new_zeros(*valid_mask.shape, 2 * layer.hidden_size), []
        for index, steps in enumerate(valid_mask.T):
            states = [state[:, index] for state in flatten_tensors(hx)]
            if steps.any():
                outputs[steps, index], *states = flatten_tensors(
                    forward(x[steps, index], states[0] if len(states) == 1 else states)
                )
            finals.append(states)
        return outputs, [torch.stack(states, dim=1) for states in zip(*finals, strict=True)]

    layer.forward, layer.backend = run_per_sequence, "reference"
    return layer.double()


@parametrize_kinds
@parametrize_backends
@parametrize_paddings
def test_padded_batch_matches_individual_sequences(kind, backend, padding, valid_mask):
    layer, x, hx = make_case(kind, backend)
    actual = run_forward_backward(layer, x, hx, **padding)
    assert_close(actual, run_forward_backward(patch_per_sequence(layer, valid_mask), x, hx))
    assert not actual["results"][0][~valid_mask].any()
    assert not actual["input.grad"][~valid_mask].any()


@parametrize_kinds
@parametrize_backends
@parametrize_paddings
@pytest.mark.parametrize("fill_value", [torch.nan, torch.inf])
def test_padding_values_do_not_affect_results(kind, backend, padding, valid_mask, fill_value):
    layer, x, hx = make_case(kind, backend)
    assert_equal(
        run_forward_backward(layer, x.masked_fill(~valid_mask[..., None], fill_value), hx, **padding),
        run_forward_backward(layer, x, hx, **padding),
    )


@parametrize_backends
@parametrize_paddings
def test_gradient_at_padded_output_is_ignored(backend, padding, valid_mask):
    layer, x, hx = make_case("trained", backend)

    def with_gradient(fill_value):
        gradient = torch.ones(*valid_mask.shape, 1).masked_fill(~valid_mask[..., None], fill_value)
        return run_forward_backward(layer, x, hx, loss=lambda output, _: (output * gradient).sum(), **padding)

    assert_equal(with_gradient(torch.nan), with_gradient(0))


@parametrize_kinds
@parametrize_backends
@pytest.mark.parametrize(
    "padding", [{"lengths": [0] * 5}, {"mask": torch.zeros_like(GAP_MASK)}], ids=["lengths", "mask"]
)
def test_fully_padded_batch_returns_initial_state(kind, backend, padding):
    layer, x, hx = make_case(kind, backend)
    actual = run_forward_backward(layer, x, hx, loss=lambda *results: sum(map(torch.sum, results)), **padding)
    output, *finals = actual.pop("results")
    assert_equal(finals, flatten_tensors(hx))
    assert not output.any()
    for name, gradient in actual.items():
        assert (gradient == (1 if name.startswith("hx") else 0)).all(), name


@parametrize_backends
@parametrize_paddings
def test_batch_first_applies_to_mask(backend, padding, valid_mask):
    layer, x, hx = make_case("trained", backend)
    output, final = layer(x, hx, **padding)
    layer.batch_first = True
    padding = {"mask": valid_mask.T} if "mask" in padding else padding
    assert_close(layer(x.transpose(0, 1), hx, **padding), (output.transpose(0, 1), final))


@parametrize_backends
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("padding", [{"lengths": 4}, {"lengths": [4]}, {"mask": PREFIX_MASK[:, 0]}], ids=str)
def test_unbatched_input_supports_padding(backend, batch_first, padding):
    layer, x = make_layer(backend=backend, batch_first=batch_first), torch.randn(7, INPUT_SIZE)
    (output, final), expected = layer(x, **padding), layer(x[:4])
    assert_close((output[:4], final), expected)
    assert not output[4:].any()


LENGTH_TYPES = {
    "tuple": tuple(LENGTHS),
    "numpy": torch.tensor(LENGTHS).numpy(),
    "int32": torch.tensor(LENGTHS, dtype=torch.int32),
    "uint8": torch.tensor(LENGTHS, dtype=torch.uint8),
    "strided": torch.tensor([[length, 3] for length in LENGTHS])[:, 0],
}


@pytest.mark.parametrize("lengths", LENGTH_TYPES.values(), ids=LENGTH_TYPES)
def test_lengths_accepts_any_integer_type(lengths):
    layer, x, hx = make_case("lstm", "fused")
    assert_equal(
        run_forward_backward(layer, x, hx, lengths=lengths), run_forward_backward(layer, x, hx, lengths=LENGTHS)
    )


@parametrize_paddings
def test_native_cell_respects_padding_in_float64(padding, valid_mask):
    layer, x, hx = make_case("gru", "auto", dtype=torch.float64)
    assert_close(
        run_forward_backward(layer, x, hx, **padding),
        run_forward_backward(patch_per_sequence(layer, valid_mask), x, hx),
        1e-12,
    )


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_infinite_derivative_at_padded_step_does_not_affect_gradients(backend):
    layer = make_layer("gru", backend=backend, bias=False, bidirectional=True, candidate=lambda x: x.abs().sqrt())
    layer(torch.randn(6, 4, INPUT_SIZE), lengths=[6, 2, 1, 4])[0].sum().backward()
    assert all(weight.grad.isfinite().all() for weight in layer.parameters())
