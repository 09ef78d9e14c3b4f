"""Every partition of a call over threads gives correct and reproducible results."""

from contextlib import nullcontext

import pytest
import torch

from tests.support.compare import (
    assert_close,
    assert_equal,
    assert_matches_reference,
    compute_random_loss,
    make_reference_layer,
    run_forward_backward,
    use_thread_count,
)
from tests.support.cpu import disable_openmp, force_partition, requires_openmp, use_vector_target
from tests.support.layers import HIDDEN_SIZE, PADDINGS, make_call, make_layer
from tests.support.processes import call_in_fresh_process

LARGE_HIDDEN_SIZE = 277
# For each axis, a (hidden_size, steps, batch) that the threads can partition along it.
SHAPES = {"batch": (HIDDEN_SIZE, 24, 203), "hidden": (LARGE_HIDDEN_SIZE, 24, 1)}

parametrize_axes = pytest.mark.parametrize("axis", ["batch", pytest.param("hidden", marks=requires_openmp)])


def make_case(axis, kind="trained", padding="none", **options):
    hidden_size, steps, batch = SHAPES[axis]
    layer = make_layer(kind, hidden_size=hidden_size, **options)
    return layer, make_call(layer, steps, batch, padding)


@parametrize_axes
@pytest.mark.parametrize("threads", [2, 3, 5])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_partition_matches_reference_at_any_thread_count(axis, threads, bidirectional):
    layer, call = make_case(axis, bidirectional=bidirectional)
    with force_partition(axis):
        assert_matches_reference(layer, threads=threads, **call)


@pytest.mark.parametrize("axis", SHAPES)
@pytest.mark.parametrize("threads", [1, 2, 3, 5])
def test_cost_model_partition_matches_reference(axis, threads):
    layer, call = make_case(axis, bidirectional=True)
    assert_matches_reference(layer, threads=threads, **call)


@pytest.mark.parametrize("threads", [2, 3, 5])
@pytest.mark.parametrize("padding", PADDINGS[1:])
def test_batch_partition_matches_reference_with_unequal_lengths(threads, padding):
    layer, call = make_case("batch", "lstm", padding, bidirectional=True)
    with force_partition("batch"):
        assert_matches_reference(layer, threads=threads, **call)


@requires_openmp
@pytest.mark.parametrize(
    ("kind", "input_size", "options"),
    [("gru", 1, {"bias": False}), ("lstm", 70, {"recurrent_dropout": 0.3}), ("mop", 530, {"batch_first": True})],
)
def test_hidden_partition_matches_reference_for_every_cell(kind, input_size, options):
    layer = make_layer(kind, input_size, LARGE_HIDDEN_SIZE, bidirectional=True, **options)
    with force_partition("hidden"):
        for padding in PADDINGS:
            for steps, batch in [(1, 2), (60, 3), (4, 70)]:
                assert_matches_reference(layer, **make_call(layer, steps, batch, padding))


@requires_openmp
@pytest.mark.parametrize("target", ["avx2", "neon"])
def test_hidden_partition_matches_reference_at_other_vector_widths(target):
    layer, call = make_case("hidden")
    with use_vector_target(target), force_partition("hidden"):
        assert_matches_reference(layer, threads=3, **call)


@pytest.mark.parametrize("axis", SHAPES)
@pytest.mark.parametrize("threads", [2, 5])
def test_thread_pool_matches_reference_without_openmp(axis, threads):
    layer, call = make_case(axis, bidirectional=True)
    with disable_openmp(), force_partition("batch"):
        assert_matches_reference(layer, threads=threads, **call)


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize(
    ("axis", "runtime"),
    [("batch", nullcontext), ("batch", disable_openmp), pytest.param("hidden", nullcontext, marks=requires_openmp)],
)
def test_partition_is_bitwise_reproducible(axis, threads, runtime):
    layer, call = make_case(axis, bidirectional=True)
    with use_thread_count(threads), runtime(), force_partition(axis):
        first = run_forward_backward(layer, **call)
        for _ in range(5):
            assert_equal(run_forward_backward(layer, **call), first)


@parametrize_axes
def test_backward_allows_different_thread_count_than_forward(axis):
    layer, call = make_case(axis)

    def compute_loss_and_use_one_thread(*results):
        torch.set_num_threads(1)
        return compute_random_loss(*results)

    with use_thread_count(2), force_partition(axis):
        actual = run_forward_backward(layer, loss=compute_loss_and_use_one_thread, **call)
    assert_close(actual, run_forward_backward(make_reference_layer(layer), **call))


def check_every_axis():
    for axis in SHAPES:
        layer, call = make_case(axis)
        with force_partition(axis):
            assert_matches_reference(layer, threads=3, **call)


@requires_openmp
@pytest.mark.parametrize("limit", ["1", "2"])
def test_partition_matches_reference_under_openmp_thread_limit(limit):
    call_in_fresh_process(check_every_axis, OMP_THREAD_LIMIT=limit)
