"""Tables 1 and 2: six activations in the paper's convolutional network, with Adam and with SGD."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sklearn.metrics import accuracy_score, log_loss

from gatewise._utils.formatting import format_option
from gatewise.data import Dataset
from gatewise.estimators import ImageClassifier
from gatewise.exceptions import MissingDataError
from gatewise.networks import ImageConfig
from gatewise.papers.context import ProtocolContext
from gatewise.papers.datasets import SOURCES, PaperDataset, load_dataset
from gatewise.papers.experiments import Experiment
from gatewise.papers.fair import run_fair_comparison
from gatewise.papers.nipuna import common
from gatewise.papers.results import PlotSpec, ProtocolResult
from gatewise.papers.trials import TrialRecord, TrialSplit, run_trials
from gatewise.report.curves import plot_learning_curves

ACTIVATIONS = ("relu", "sigmoid", "tanh", "selu", "swish", "nipuna")
METRICS = ("test_accuracy", "train_accuracy", "test_loss", "train_loss")


class PublishedTable(NamedTuple):
    """A table of the paper. `values` has the `METRICS` of each activation, and `claim` is against `baselines`."""

    optimizer: str
    learning_rate: float
    epochs: int
    values: dict[str, tuple[float, float, float, float]]
    claim: str
    baselines: tuple[str, ...]


TABLES = (
    PublishedTable(
        "Adam",
        0.001,
        50,
        {
            "sigmoid": (0.9372, 0.9691, 0.2404, 0.1243),
            "tanh": (0.9250, 0.9790, 0.2930, 0.0809),
            "relu": (0.9366, 0.9839, 0.2684, 0.0859),
            "selu": (0.9247, 0.9612, 0.2590, 0.1321),
            "swish": (0.9311, 0.9850, 0.2960, 0.0739),
            "nipuna": (0.9341, 0.9874, 0.2652, 0.0723),
        },
        "Table 1: NIPUNA is more accurate than Swish",
        ("swish",),
    ),
    PublishedTable(
        "SGD",
        0.01,
        100,
        {
            "sigmoid": (0.9242, 0.9511, 0.3257, 0.1579),
            "tanh": (0.9150, 0.9620, 0.3930, 0.1274),
            "relu": (0.9266, 0.9349, 0.2114, 0.1810),
            "selu": (0.9307, 0.9723, 0.3104, 0.1620),
            "swish": (0.9236, 0.9514, 0.2216, 0.1356),
            "nipuna": (0.9337, 0.9969, 0.3601, 0.0212),
        },
        "Table 2: NIPUNA is the most accurate of the six",
        ACTIVATIONS[:-1],
    ),
)


def measure_accuracy_and_loss(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit `model`, and return its accuracy and cross-entropy on the training and test sets, from one pass over each."""
    record: TrialRecord = {"history": model.fit(data.take(split.train)).history_}
    for name, subset in (("train", data.take(split.train)), ("test", data.take(split.test))):
        probabilities = model.predict_proba(subset)
        record[f"{name}_accuracy"] = float(accuracy_score(subset.y, model.classes_[probabilities.argmax(axis=1)]))
        record[f"{name}_loss"] = float(log_loss(subset.y, probabilities, labels=model.classes_))
    return record


def _create_classifier(context: ProtocolContext, table: PublishedTable) -> ImageClassifier:
    *filters, dense = context.get_widths(32, 64, 128)
    return common.create_plain_classifier(
        ImageConfig(tuple(filters), dense, dropout=0.25, dense_dropout=0.5, dense_batch_norm=True, initialization="he"),
        optimizer=table.optimizer.lower(),
        learning_rate=table.learning_rate,
        epochs=context.apply_limit("epochs", table.epochs),
        batch_size=128,
    )


def _run_published(context: ProtocolContext, dataset: PaperDataset, table: PublishedTable) -> ProtocolResult:
    splits = [TrialSplit(*common.make_official_split(context, dataset))] * context.get_seed_count(3, full_count=1)
    model, arms = _create_classifier(context, table), common.register_arms(ACTIVATIONS, swish=common.TrainableSwish())
    trials = run_trials(context, model, arms, dataset.data, splits, measure_accuracy_and_loss)
    claim = common.evaluate_accuracy_claim(table.claim, trials, table.baselines)
    plot = PlotSpec("Training loss", partial(plot_learning_curves, trials.curves), "The median over the seeds.", 3.4)
    return ProtocolResult(trials.make_rows(*METRICS), [claim], [plot], trials.notes)


def _run_fair(context: ProtocolContext, dataset: PaperDataset, table: PublishedTable) -> ProtocolResult:
    model, arms = _create_classifier(context, table), common.register_arms(ACTIVATIONS, swish=common.TrainableSwish())
    fair = run_fair_comparison(context, model, arms, context.reduce_dataset(dataset.data))
    return fair.to_result([common.evaluate_accuracy_claim(table.claim, fair, table.baselines)])


def _run_all_tables(run_table: Callable[..., ProtocolResult], context: ProtocolContext) -> ProtocolResult:
    """Merge the results of both tables on both data sets, each labelled with its data set and optimizer."""
    datasets, merged = _load_available_datasets(context), ProtocolResult()
    for title, dataset in datasets.items():
        for table in TABLES:
            result, label = run_table(context, dataset, table), f"{title}, {table.optimizer}"
            for row in result.rows:
                published = table.values[row.arm][METRICS.index(row.metric)]
                merged.rows.append(replace(row, arm=f"{row.arm} ({label})", published=published))
            merged.claims.extend(replace(claim, claim=f"{claim.claim} ({label})") for claim in result.claims)
            merged.plots.extend(plot._replace(title=f"{plot.title} ({label})") for plot in result.plots)
            merged.notes.extend(f"{label}: {note}" for note in result.notes)
    merged.rows.sort(key=lambda row: METRICS.index(row.metric))
    if len(datasets) == 1:
        merged.notes.append(f"{format_option('data_path')} contains only {title}, so the other data set was skipped.")
    return merged


def _load_available_datasets(context: ProtocolContext) -> dict[str, PaperDataset]:
    datasets, errors = {}, []
    for name in ("mnist", "fashion_mnist"):
        try:
            datasets[SOURCES[name].title] = load_dataset(name, context.data_path)
        except MissingDataError as error:
            errors.append(error)
    if not datasets:
        raise errors[0]
    return datasets


EXPERIMENT = Experiment(
    "NIPUNA's Tables 1 and 2: six activations in a convolutional network",
    {"published": partial(_run_all_tables, _run_published), "fair": partial(_run_all_tables, _run_fair)},
    quick_limits={"epochs": 3, "samples": 1000, "width": 32, "seeds": 1, "folds": 2},
    assumptions=(
        'The paper says "MNIST", but its 93% is typical of Fashion-MNIST, so its values are shown for both.',
        "It specifies two convolutions of 32 and 64 filters, two dense layers and He-normal weights. The pooling, "
        "dropout of 0.25 and 0.5, 128 dense units with batch normalisation, and standardised pixels are assumed.",
        "So are batches of 128, Adam's rate of 0.001, and SGD's of 0.01 with momentum 0.9. No arm was tuned.",
        "Swish and NIPUNA train one beta per layer, from 1. SELU keeps its usual constants.",
        "Training metrics are those of the fitted network, without dropout.",
        "The fair protocol cross-validates on the pooled training and test images.",
    ),
)
