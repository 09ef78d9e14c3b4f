"""A recurrent classifier whose steps come from a `FeatureExtractor`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise.data import Sequences
from gatewise.networks.batching import BatchLoader, Examples, Inputs, get_device, iterate_batches
from gatewise.networks.config import FrontConfig
from gatewise.networks.features.augmentation import apply_crosstalk, apply_mixup, apply_time_warp
from gatewise.networks.features.bank import select_threshold_samples
from gatewise.networks.features.extractor import FeatureExtractor
from gatewise.networks.features.indicators import select_indicator_channels
from gatewise.networks.features.readout import ReadoutBatch
from gatewise.networks.recurrent import RecurrentNetwork
from gatewise.networks.spec import NetworkSpec

# The fractions of training samples for which the recurrent layers get only the steps, and only the class scores.
_STEPS_ONLY_FRACTION, _SCORES_ONLY_FRACTION = 0.6, 0.2
# The readout's typical score for the true class of an unseen sample, which is lower than the target of 1.
_TYPICAL_READOUT_SCORE = 0.75


class FeatureRecurrentNetwork(RecurrentNetwork):
    """The network for a `RecurrentConfig` that sets `front`."""

    has_fitted_features = True
    exports_per_sample = True  # The filter responses take thousands of times the memory of their input.

    @classmethod
    def from_examples(
        cls, spec: NetworkSpec, examples: Examples, missing_value: float | None, resolve_inputs: bool
    ) -> Self:
        samples = cast(Sequences, examples.inputs)
        network = cls.from_spec(spec)
        masked_samples = network._fit_scaling(samples, missing_value)
        if resolve_inputs and (channels := select_indicator_channels(network, masked_samples, examples.targets)):
            network = cls.from_spec(replace(spec, indicator_channels=channels))
            network._fit_scaling(samples, missing_value)
        del masked_samples  # It may be a copy of the training set.
        network._fit_feature_extractor(examples)
        return network

    @property
    def front(self) -> FeatureExtractor:
        """The documented name of `feature_extractor`."""
        return self.feature_extractor

    @torch.no_grad()
    def prepare_training_inputs(self, inputs: Inputs) -> Sequences:
        """Apply `FeatureExtractor.preprocess_input` once. Interpolating in every batch would dominate the fit time."""
        assert isinstance(inputs, Sequences)
        loader, channel_count = BatchLoader(inputs, get_device(self)), self.spec.channel_count
        frames = np.empty((len(inputs.frames), channel_count + len(self.spec.indicator_channels) + 1), np.float32)
        for indices in iterate_batches(np.arange(len(inputs)), inputs.lengths):
            batch = self.feature_extractor.preprocess_input(*loader.load_batch(indices), self.scaling).cpu().numpy()
            for start, length, sample in zip(inputs.starts[indices], inputs.lengths[indices], batch, strict=True):
                frames[start : start + length] = sample[:length]
        return Sequences(frames, inputs.lengths)

    def run_training_batch(
        self, x: Tensor, lengths: Tensor | None, targets: Tensor, weights: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Augment the batch and compute its logits. The returned targets are class probabilities.

        The readout nearly interpolates its training set, so the targets replace its scores at no cost. Most samples
        get no scores, or the recurrent layers would learn only to copy them.
        """
        extractor = self.feature_extractor
        config, targets = extractor.config, nn.functional.one_hot(targets, self.spec.output_size).to(x.dtype)
        if config.distortion:
            x = apply_crosstalk(apply_time_warp(x, lengths, config.distortion), config.distortion)
        if config.mixup and lengths is None:
            x, targets, weights = apply_mixup(x, targets, weights, config.mixup)
        steps = extractor.project_segments(x, lengths)
        if extractor.readout is not None:
            uniform = torch.rand(len(x), 1, device=x.device)
            scores = _TYPICAL_READOUT_SCORE * targets * (uniform > _STEPS_ONLY_FRACTION)
            steps = steps * (uniform < 1 - _SCORES_ONLY_FRACTION)[..., None] + extractor.project_scores(scores)
        return self.output(self.dense(self._encode_steps(steps, None))), targets, weights

    def find_missing(self, x: Tensor) -> Tensor:
        return self.feature_extractor.find_missing(x, self.scaling)

    def _build_input_stage(self) -> int:
        spec, config = self.spec, cast(FrontConfig, self.config.front)
        self.feature_extractor = FeatureExtractor(spec.channel_count, spec.output_size, config, spec.indicator_channels)
        self.min_step_count = config.segments
        return config.width

    def _compute_steps(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        extractor = self.feature_extractor
        return extractor(extractor.preprocess_input(x, lengths, self.scaling), lengths), None

    def _fit_sentinels(self, frames: NDArray[Any]) -> NDArray[Any]:
        return self.feature_extractor.fit_sentinels(frames)

    @torch.no_grad()
    def _fit_feature_extractor(self, examples: Examples) -> None:
        """Fit the filters, their scaling and the readout. The input scaling must be fitted."""
        extractor, step_count = self.feature_extractor, self.spec.input_shape[0]
        samples = self.prepare_training_inputs(examples.inputs)
        loader, order = BatchLoader(samples, torch.device("cpu")), torch.randperm(len(samples)).numpy()
        extractor.fit_filters(select_threshold_samples(samples, order, step_count), step_count, self.scaling.gain > 0)
        extractor.length_scaling.fit(np.log(samples.lengths[:, None], dtype=np.float32))
        weights = torch.ones(len(samples)) if examples.weights is None else examples.weights / examples.weights.mean()
        targets = nn.functional.one_hot(examples.targets, self.spec.output_size).float()

        def load_batches(max_sample_count: int | None) -> Iterator[ReadoutBatch]:
            for indices in iterate_batches(order[:max_sample_count], samples.lengths):
                x, lengths = loader.load_batch(indices)
                yield x[..., :-1], lengths, targets[indices], weights[indices].float()

        if extractor.readout is not None:
            extractor.readout.fit(load_batches, len(samples))
