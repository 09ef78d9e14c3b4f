"""The GPU benchmark's selection of baselines, which needs no GPU."""

from unittest import mock

import pytest

from benchmarks import gpu


@pytest.mark.parametrize(("backend", "is_timed"), [("cpu", False), ("gpu", True)])
def test_measure_layers_includes_jax_only_with_gpu_backend(backend, is_timed):
    baseline = mock.Mock(**{"jax.default_backend.return_value": backend})
    with (
        mock.patch.multiple(gpu, find_spec=lambda _: True, import_module=lambda _: baseline),
        mock.patch.object(gpu.layers, "measure_section", return_value=[]) as measure_section,
    ):
        list(gpu._measure_layers())
    assert any("jax" in call.args[3] for call in measure_section.call_args_list) == is_timed
