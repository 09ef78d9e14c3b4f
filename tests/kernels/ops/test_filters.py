"""The CPU kernel and the reference implementation of the filter bank."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from gatewise.kernels.ops import filters
from gatewise.kernels.ops.filters import FilterTables, cpu, reference
from tests.support.cpu import VECTOR_TARGETS


def make_case(batch_size, step_count, group_count=3, max_offset=6, is_ragged=False):
    torch.manual_seed(step_count)
    lags, dilations = (
        torch.randint(-max_offset, max_offset, (group_count, 4)),
        torch.randint(1, max_offset, (group_count,)),
    )
    tables = FilterTables(lags, torch.randn(group_count, 4) / 2, dilations, torch.randn(group_count, 10, 16) / 3)
    signals, lengths = (
        torch.randn(batch_size, group_count, step_count),
        torch.randint(1, step_count + 1, (batch_size,)) if is_ragged else None,
    )
    for signal, length in zip(signals, lengths if is_ragged else (), strict=False):
        signal[:, length:] = signal[:, length - 1, None]
    return signals, lengths, tables


def compute_expected(signal, tables, segment_count):
    length, rows = signal.shape[1], []
    for row, lags, lag_weights, dilation, weights in zip(
        signal.double().numpy(), *(t.numpy() for t in tables), strict=True
    ):
        prefiltered = sum(
            lag_weight * row.take(np.arange(length) + lag, mode="clip")
            for lag, lag_weight in zip(lags, lag_weights, strict=True)
        )
        for *taps, bias in weights.T:
            dilated_taps = np.kron(taps, np.eye(1, dilation)[0])[: 8 * dilation + 1]
            rows.append(np.correlate(np.pad(prefiltered, 4 * dilation), dilated_taps) + bias)
    responses = torch.tensor(np.array(rows))
    fractions, rectified_means = (
        torch.nn.functional.adaptive_avg_pool1d(responses.clamp(0, maximum), segment_count) for maximum in (1, math.inf)
    )
    return torch.stack([fractions.T, (rectified_means.T + 0.01).sqrt()], dim=1).float(), responses.amax(dim=1).float()


@pytest.mark.parametrize("backend", [cpu, reference])
@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize(("step_count", "segment_count"), [(1, 3), (2, 16), (17, 3), (48, 16), (101, 7)])
def test_summarize_responses_matches_definition(backend, is_ragged, step_count, segment_count):
    signals, lengths, tables = make_case(3, step_count, is_ragged=is_ragged)
    actual = backend.summarize_responses(signals, lengths, tables, segment_count)
    for index, signal in enumerate(signals):
        expected = compute_expected(signal[:, : lengths[index] if is_ragged else step_count], tables, segment_count)
        assert_close((actual.means[index], actual.peaks[index]), expected, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("target", VECTOR_TARGETS)
def test_cpu_kernel_matches_reference_on_threads_at_every_vector_width(target):
    arguments = (*make_case(7, 333, group_count=32, max_offset=60, is_ragged=True), 5)
    with (
        mock.patch.object(cpu, "get_host_target", return_value=VECTOR_TARGETS[target]),
        mock.patch.object(torch, "get_num_threads", return_value=3),
    ):
        assert_close(
            cpu.summarize_responses(*arguments), reference.summarize_responses(*arguments), atol=2e-5, rtol=1e-5
        )


def test_cpu_kernel_clamps_lags_and_dilations_to_sample_length():
    arguments = (*make_case(2, 9, group_count=16, max_offset=2**40), 3)
    assert_close(cpu.summarize_responses(*arguments), reference.summarize_responses(*arguments), atol=2e-5, rtol=1e-5)


def test_summarize_responses_accepts_empty_batch():
    assert filters.summarize_responses(*make_case(0, 9), 3).means.shape == (0, 3, 2, 48)


def test_summarize_responses_is_differentiable():
    signals, _, tables = make_case(1, 7, group_count=2)
    tables = FilterTables(*(table.double() if table.is_floating_point() else table for table in tables))
    assert torch.autograd.gradcheck(
        lambda x: filters.summarize_responses(x, None, tables, 2), signals.double().requires_grad_()
    )
    assert filters.summarize_responses(
        signals.requires_grad_(), None, make_case(1, 7, group_count=2)[2], 2
    ).means.requires_grad
