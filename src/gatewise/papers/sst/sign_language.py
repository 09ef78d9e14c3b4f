"""Section 5.1: classifying thirteen signs from MediaPipe keypoints, with MOPGRU and with plain GRUs."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from gatewise.data import Dataset
from gatewise.data.splitting import Folds
from gatewise.estimators import SequenceClassifier
from gatewise.exceptions import DataError
from gatewise.papers.context import ProtocolContext
from gatewise.papers.experiments import Experiment
from gatewise.papers.fair import run_fair_comparison
from gatewise.papers.results import MetricRow, PlotSpec, ProtocolResult
from gatewise.papers.sst import common
from gatewise.papers.trials import TrialRecord, TrialResults, TrialSplit, make_metric_row, measure_accuracy, run_trials
from gatewise.report.embeddings import plot_pca, plot_tsne

PUBLISHED = {"mopgru": 0.95, "mopgru_sst": 1.0}
_PLOTTED_SIGNS = ("friend", "phonecall", "location")
_LAYER_TITLES = {"encoder": "recurrent", "dense": "dense"}


def create_classifier(context: ProtocolContext, output_activation: str | None = None) -> SequenceClassifier:
    """Return the unfitted model, with `output_activation` applied to the logits."""
    network = common.make_stack_config(
        context.get_widths(128, 64, 32),
        dense_size=context.get_widths(64, 32),
        dropout=(0.2, 0.3, 0),
        dense_batch_norm=(True, False),
        output_activation=output_activation,
    )
    epochs = context.apply_limit("epochs", 100)
    return SequenceClassifier(network=network, epochs=epochs, learning_rate=1e-3, **common.KERAS_CLASSIFIER_PARAMETERS)


def make_mopgru_arms(arms: dict[str, Any]) -> dict[str, Any]:
    """Return `arms` with the cell of Subramanian et al. 2022."""
    return {f"mopgru_{name}".removesuffix("_standard"): arm | {"cell": "mopgru"} for name, arm in arms.items()}


def measure_embeddings(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit `model`, and return its accuracies and the recurrent and dense outputs for every clip."""
    return measure_accuracy(model, data, split) | {
        layer: model.transform(data, layer=layer).astype(float).round(5).tolist() for layer in _LAYER_TITLES
    }


def run_published(context: ProtocolContext) -> ProtocolResult:
    """Test on a random 5% of the clips."""
    full_data, model = context.load_dataset("sign_language").data, create_classifier(context)
    data = context.reduce_dataset(full_data)
    splits, arms = common.make_random_splits(context, data, 0.05), make_mopgru_arms(common.MAIN_ARMS) | common.MAIN_ARMS
    trials = run_trials(context, model, arms, data, splits, measure_embeddings)
    note = (
        f"A random split with {len(splits[0].test)} test clips for each run. It leaks, since the clips of a sign are "
        "near duplicates: first_frame is a nearest-neighbour classifier on a clip's first frame alone."
    )
    return ProtocolResult(
        [
            *trials.make_rows("test_accuracy", published={"test_accuracy": PUBLISHED}),
            _score_first_frame(data, splits),
            *trials.make_rows("train_accuracy"),
        ],
        [common.evaluate_published_gain(trials, PUBLISHED)],
        [*_make_pca_plots(full_data), *_make_tsne_plots(trials, data), common.make_loss_plot(trials)],
        [note, *trials.notes],
    )


def run_fair(context: ProtocolContext) -> ProtocolResult:
    """Test on five folds of consecutive clip numbers."""
    data, model = _load_clips(context), create_classifier(context)
    arms = make_mopgru_arms(common.MAIN_ARMS | common.ABLATION_ARMS) | common.MAIN_ARMS | common.DIAGRAM_ARMS
    fair = run_fair_comparison(context, model, arms, data, make_clip_folds(data, context.apply_limit("folds", 5)))
    claims = common.evaluate_fair_claims(fair, PUBLISHED, prefix="mopgru_")
    return fair.to_result(claims, _score_first_frame(data, fair.folds.splits))


def run_late_clips(context: ProtocolContext) -> ProtocolResult:
    """Test on the last 30% of the clip numbers."""
    data, model = _load_clips(context), create_classifier(context)
    numbers = _get_clip_numbers(data)
    first_test_number = numbers[int(0.7 * len(numbers))]
    is_test = data.groups >= first_test_number
    splits = [TrialSplit(np.flatnonzero(~is_test), np.flatnonzero(is_test))] * common.get_repeat_count(context)
    trials = run_trials(context, model, make_mopgru_arms(common.MAIN_ARMS), data, splits)
    note = f"Tested on the clips numbered {first_test_number} to {numbers[-1]} of each sign."
    rows = [*trials.make_rows("test_accuracy"), _score_first_frame(data, splits[:1])]
    return ProtocolResult(rows, [common.evaluate_published_gain(trials, PUBLISHED)], notes=[note, *trials.notes])


def run_softsign(context: ProtocolContext) -> ProtocolResult:
    """Repeat the published protocol with softsign on the logits."""
    data, model = _load_clips(context), create_classifier(context, output_activation="softsign")
    splits = common.make_random_splits(context, data, 0.05)
    trials = run_trials(context, model, make_mopgru_arms(common.MAIN_ARMS), data, splits, measure_embeddings)
    note = "As published, but with softsign on the logits, which bounds them between -1 and 1."
    return ProtocolResult(trials.make_rows("test_accuracy", "train_accuracy"), notes=[note, *trials.notes])


def make_clip_folds(data: Dataset, fold_count: int) -> Folds:
    """Return folds of consecutive clip numbers. Random folds would put near duplicates of a test clip in training."""
    numbers = _get_clip_numbers(data)
    blocks = np.array_split(numbers, min(fold_count, len(numbers)))
    test_masks = [np.isin(np.asarray(data.groups), block) for block in blocks]
    splits = tuple((np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in test_masks)
    return Folds(splits, f"{len(splits)} folds of consecutive clip numbers.", "subject", len(numbers))


def _load_clips(context: ProtocolContext) -> Dataset:
    return context.reduce_dataset(context.load_dataset("sign_language").data)


def _get_clip_numbers(data: Dataset) -> Any:
    if data.groups is None or len(numbers := np.unique(data.groups)) < 2:
        raise DataError("a split without leakage needs each clip's number, as the array 'groups' of an .npz file")
    return numbers


def _score_first_frame(data: Dataset, splits: Any) -> MetricRow:
    X, y = np.nan_to_num(np.array([clip[0] for clip in data.X], np.float32)), np.asarray(data.y)
    scores = [KNeighborsClassifier(1).fit(X[train], y[train]).score(X[test], y[test]) for train, test, *_ in splits]
    return make_metric_row("first_frame", "test_accuracy", scores)


def _make_pca_plots(data: Dataset) -> list[PlotSpec]:
    """Return Figure 1."""
    y = np.asarray(data.y)
    signs = [sign for sign in _PLOTTED_SIGNS if sign in y] or np.unique(y)[:3].tolist()
    frames = {sign: np.nan_to_num(data.take(y == sign).sequences.frames) for sign in signs}
    return [PlotSpec(f"PCA of {sign}", partial(plot_pca, frames[sign], None), "One point per frame.") for sign in signs]


def _make_tsne_plots(trials: TrialResults, data: Dataset) -> list[PlotSpec]:
    """Return Figures 4 and 5."""
    caption = "One point per clip."
    return [
        PlotSpec(f"t-SNE of {arm}'s {title} layer", partial(plot_tsne, np.array(record[layer]), data.y), caption, 3.8)
        for layer, title in _LAYER_TITLES.items()
        for arm in PUBLISHED
        if (record := trials.records[arm][0])
    ]


EXPERIMENT = Experiment(
    "Sign language (SST paper, section 5.1)",
    {"published": run_published, "fair": run_fair, "late-clips": run_late_clips, "softsign": run_softsign},
    {"epochs": 5, "width": 24, "length": 10, "seeds": 1, "folds": 3},
    (
        "MOPGRU-SST has SS for both gates and ST in the hidden dense layers, where the baseline has tanh.",
        "Adam's learning rate is Keras's default, 0.001. The arms standard and sst are the plain GRUs.",
        "The logits have no softsign, except in the protocol of that name. The author's one-layer MOPGRU has it, but "
        "the author's stack of three, which is the network here, does not.",
        *common.ASSUMPTIONS,
    ),
)
