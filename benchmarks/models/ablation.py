"""Score the default classifier on the validation folds, with one part changed at a time.

Results are appended to benchmarks/models/ablation.json. Runs that it already contains are skipped.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

import gatewise as gw
from benchmarks import results
from benchmarks.models import classifiers, datasets
from benchmarks.models.datasets import DataSplit
from benchmarks.results import Row
from benchmarks.tables import Record, format_markdown
from gatewise.data import as_sequences
from gatewise.estimators.defaults import make_default_classifier_config, make_default_recurrent_config
from gatewise.networks import recurrent
from gatewise.networks.missing_values import find_error_codes, find_zero_sentinels
from gatewise.training import run_inference

RESULTS_FILE = Path(__file__).with_name("ablation.json")
DEFAULT, STATELESS, READOUT, ROCKET = "The default", "No recurrence", "The read-out alone", "MiniRocket"
ZEROS = "Zeros taken as readings"
_MAX_SMALL_SAMPLE_COUNT = 1000


class StepwiseDense(nn.Module):
    """Replaces a recurrent layer by a dense layer of the same output size, applied to each step."""

    def __init__(self, input_size: int, hidden_size: int, bidirectional: bool, **options: Any) -> None:
        super().__init__()
        self.layer = nn.Linear(input_size, hidden_size * (1 + bidirectional))

    def forward(self, x: Tensor, state: None, lengths: None) -> tuple[Tensor, None]:
        return self.layer(x).tanh(), None


def _get_sizes(fold: DataSplit) -> tuple[int, int, int]:
    return len(fold.y_train), int(np.median([len(sample) for sample in fold.X_train])), fold.X_train[0].shape[1]


def _has_sentinels(fold: DataSplit) -> bool:
    return any(
        np.isfinite(find(as_sequences(fold.X_train).frames)).any() for find in (find_zero_sentinels, find_error_codes)
    )


def _fit_variant(fold: DataSplit, front: Any = None, layers: Any = None, **arguments: Any) -> Any:
    config = make_default_classifier_config(*_get_sizes(fold))
    assert config.front is not None
    config = replace(config, front=replace(config.front, **front or {}), **layers or {})
    return gw.SequenceClassifier(**{"network": config, "calibrate": False, "random_state": 0} | arguments).fit(
        fold.X_train, fold.y_train
    )


def _score_variant(fold: DataSplit, **changes: Any) -> float:
    return float(_fit_variant(fold, **changes).score(fold.X_test, fold.y_test))


def _score_without_recurrence(fold: DataSplit) -> float:
    with mock.patch.dict(recurrent.LAYER_TYPES, gru=StepwiseDense):
        return _score_variant(fold)


def _score_readout(fold: DataSplit) -> float:
    model = _fit_variant(fold, epochs=1)
    extractor, scaling = model.module_.feature_extractor, model.module_.scaling

    def compute_scores(x: Tensor, lengths: Tensor | None) -> Any:
        return extractor.readout(extractor.preprocess_input(x, lengths, scaling)[..., :-1], lengths)

    class_indices = run_inference(model.module_, as_sequences(fold.X_test), compute_scores).argmax(dim=1)
    return float(np.mean(model.classes_[class_indices.numpy()] == fold.y_test))


def _score_minirocket(fold: DataSplit) -> float:
    python = Path(os.environ.get("ROCKET_PYTHON", ".venv-rocket/bin/python"))
    return float(classifiers.measure_classifier(python, "minirocket", fold, 0, torch.get_num_threads())["accuracy"])


VARIANTS: dict[str, Callable[[DataSplit], float]] = {
    DEFAULT: _score_variant,
    "Another seed": partial(_score_variant, random_state=1),
    STATELESS: _score_without_recurrence,
    READOUT: _score_readout,
    "No read-out": partial(_score_variant, front={"readout_filters": 0}),
    "No front": lambda fold: _score_variant(
        fold, network=make_default_recurrent_config(_get_sizes(fold)[1], causal=False)
    ),
    "No distortion": partial(_score_variant, front={"distortion": 0}),
    "No mixup": partial(_score_variant, front={"mixup": 0}),
    ZEROS: partial(_score_variant, front={"find_dropouts": False}),
    "Mean pooling alone": partial(_score_variant, layers={"pooling": "mean"}),
    "One direction": partial(_score_variant, layers={"bidirectional": False}),
    "Standard activations": partial(_score_variant, activation="standard"),
    ROCKET: _score_minirocket,
}


def load_runs(path: Path = RESULTS_FILE) -> list[Row]:
    return list(results.load_results(path)["runs"]) if path.exists() else []


def render_tables(rows: Sequence[Row]) -> dict[str, str]:
    """Return two Markdown tables: one row per variant that has run on every data set, and one row per data set."""
    scores = {name: {row["set"]: 100 * row["accuracy"] for row in rows if row["variant"] == name} for name in VARIANTS}
    sizes = {row["set"]: row["sizes"] for row in rows if row["variant"] == DEFAULT}
    complete_variants = {
        name: recorded for name, recorded in scores.items() if sizes and recorded.keys() == sizes.keys()
    }
    small_names = [item for item, size in sizes.items() if size[0] <= _MAX_SMALL_SAMPLE_COUNT]
    size_groups = {"Small sets": small_names, "Large sets": [item for item in sizes if item not in small_names]}

    def summarize_variant(name: str, recorded: dict[str, float]) -> Record:
        changes = {item: score - scores[DEFAULT][item] for item, score in recorded.items()}
        worst, best = min(changes, key=changes.__getitem__), max(changes, key=changes.__getitem__)
        means = {title: f"{fmean(recorded[item] for item in part):.1f}%" for title, part in size_groups.items() if part}
        extreme_names = {"Worst change": worst, "Best change": best}
        extremes = {
            title: f"{changes[item]:+.1f} ({item})" if changes[item] else "" for title, item in extreme_names.items()
        }
        return {"Variant": name} | means | extremes

    by_set = [
        {"Set": item, "Samples, steps, channels": ", ".join(map(str, size))}
        | {
            name: f"{complete_variants[name][item]:.1f}%"
            for name in (DEFAULT, STATELESS, READOUT, ROCKET)
            if name in complete_variants
        }
        for item, size in sizes.items()
    ]
    return {
        "ablation": format_markdown([summarize_variant(*item) for item in complete_variants.items()]),
        "validation": format_markdown(by_set),
    }


def main(arguments: list[str] | None = None) -> None:
    from benchmarks.models.validation import generate_folds

    parser = argparse.ArgumentParser(prog="python -m benchmarks.models.ablation", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIRECTORY", help="default: GATEWISE_DATA")
    parser.add_argument("--variant", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--output", type=Path, metavar="FILE", default=RESULTS_FILE)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    rows = load_runs(options.output)
    by_set = {
        name: list(folds)
        for name, folds in groupby(
            generate_folds(datasets.resolve_data_directory(options.data)), lambda fold: fold.name
        )
    }
    for variant in options.variant:
        finished_names = {row["set"] for row in rows if row["variant"] == variant}
        defaults = {row["set"]: row["accuracy"] for row in rows if row["variant"] == DEFAULT}
        for name in [name for name in by_set if name not in finished_names]:
            equals_default = variant == ZEROS and name in defaults and not any(map(_has_sentinels, by_set[name]))
            accuracy = defaults[name] if equals_default else round(fmean(map(VARIANTS[variant], by_set[name])), 4)
            rows.append({"variant": variant, "set": name, "sizes": _get_sizes(by_set[name][0]), "accuracy": accuracy})
            print(variant, name, accuracy, sep=": ", file=sys.stderr)
            results.save_results({"runs": rows}, options.output)
    print(*render_tables(rows).values(), sep="\n\n")


if __name__ == "__main__":
    main()
