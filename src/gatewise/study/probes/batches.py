"""Splitting the input of a probe into calls of the model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader

from gatewise._utils.containers import map_leaves
from gatewise.data import Dataset
from gatewise.exceptions import DataError
from gatewise.nn.stack import RecurrentStack

_MAX_BATCH_SAMPLES, _MAX_BATCH_STEPS = 256, 2**14


@dataclass(frozen=True)
class ProbeBatch:
    """The arguments and targets of one call. `sample_indices` is None unless it was split from an array or a list."""

    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    y: Any = None
    sample_indices: Any = None

    def copy_to(self, module: nn.Module, keep_dtype: bool) -> "ProbeBatch":
        """Return a copy that `module` may overwrite, on its device and, unless `keep_dtype`, in its dtype."""
        weight = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))

        def copy_tensor(values: Any) -> Tensor:
            tensor = values.detach().clone() if isinstance(values, Tensor) else torch.from_numpy(values.copy())
            return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() and not keep_dtype else None)

        arguments = tuple(
            argument._replace(data=copy_tensor(argument.data)).to(weight.device)  # type: ignore[arg-type]
            if isinstance(argument, PackedSequence)
            else map_leaves(copy_tensor, (Tensor, np.ndarray), argument)
            for argument in self.arguments
        )
        keywords = map_leaves(copy_tensor, (Tensor, np.ndarray), dict(self.keywords))
        if isinstance(lengths := keywords.get("lengths"), Tensor):
            keywords["lengths"] = lengths.to(getattr(self.keywords["lengths"], "device", "cpu"))
        return ProbeBatch(arguments, keywords, None if self.y is None else copy_tensor(self.y), self.sample_indices)


def iterate_batches(module: nn.Module, X: Any, y: Any, keywords: Mapping[str, Any], pad: bool) -> Iterator[ProbeBatch]:
    """Split an array or a list along its first axis. Any other `X` is already an input of `module`."""
    if isinstance(X, DataLoader):
        for item in X:
            x, *targets = item if type(item) in (list, tuple) else [item]
            yield ProbeBatch((x,), keywords, targets[0] if targets else None)
        return
    if isinstance(X, Dataset):
        X = X.X
    y = y if y is None or isinstance(y, Tensor) else np.asarray(y)
    if y is not None and not isinstance(y, Tensor) and y.dtype.kind not in "biuf":
        raise DataError(f"For a torch module, y must contain class indices or target values; got dtype {y.dtype}")
    # If the module has a time-first layer, the sample axis of X is unknown.
    is_time_first = any(isinstance(m, nn.RNNBase | RecurrentStack) and not m.batch_first for m in module.modules())
    if not isinstance(X, np.ndarray | list) or keywords or (is_time_first and isinstance(X, np.ndarray)):
        yield ProbeBatch(X if type(X) is tuple else (X,), keywords, y)
        return
    if is_time_first:
        raise DataError("A list of samples needs a model with batch_first=True. Pass a tensor instead.")
    if not len(X) or (y is not None and len(y) != len(X)):
        raise DataError(f"X has {len(X):,} samples" + ("" if y is None else f", and y has {len(y):,}"))
    yield from _split_samples(X, y, pad and "lengths" in signature(module.forward).parameters)


def _split_samples(X: Any, y: Any, pad: bool) -> Iterator[ProbeBatch]:
    """Yield batches of bounded size, longest samples first. Without `pad`, a batch has samples of one length."""
    lengths = np.array([len(sample) if np.ndim(sample) else 1 for sample in X])
    remaining = np.argsort(-lengths, kind="stable")
    while len(remaining):
        max_length = lengths[remaining[0]]
        indices = remaining[: np.clip(_MAX_BATCH_STEPS // max_length, 1, _MAX_BATCH_SAMPLES)]
        indices = indices if pad else indices[lengths[indices] == max_length]
        remaining, is_ragged = remaining[len(indices) :], lengths[indices[-1]] < max_length
        samples = [X[i] if isinstance(X[i], Tensor) else torch.tensor(np.array(X[i])) for i in indices]
        x = nn.utils.rnn.pad_sequence(samples, batch_first=True) if is_ragged else torch.stack(samples)
        keywords = {"lengths": torch.from_numpy(lengths[indices])} if is_ragged else {}
        yield ProbeBatch((x,), keywords, None if y is None else y[indices], indices)
