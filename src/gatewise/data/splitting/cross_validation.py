"""The cross-validation folds of a set of samples. `blocks` has a code for each set of samples that stay together."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.splitting.codes import Indices, count_distinct, encode_pairs, find_rarest_class, rank_within
from gatewise.data.splitting.folds import (
    MAX_FOLDS,
    MIN_UNITS,
    TIME_FOLDS,
    Folds,
    Splits,
    collect_splits,
    is_chronological,
    parse_fold_count,
)
from gatewise.data.splitting.overlaps import Overlaps
from gatewise.data.splitting.structure import MIN_WINDOWS_TO_CUT, SampleStructure, infer_sample_structure
from gatewise.exceptions import DataError, ParameterError

# Expanding folds are replaced if more than this fraction of the tested samples have a class that training lacks.
_MAX_UNSEEN_FRACTION = 0.25


class _FoldScheme(NamedTuple):
    splits: Splits
    description: str
    is_ordered: bool
    divides_recordings: bool = False


def make_folds(data: Dataset, cv: Any = "auto", *, classify: bool = True, seed: int = 0) -> Folds:
    """Make folds in which no subject, and no step of a recording, is on both sides.

    Args:
        data: The samples, with their `y`, `groups`, `recording` and `span` where known.
        cv: "auto", "time", a number of folds, a scikit-learn splitter or a list of `(train, test)` indices. A
            splitter that would divide a subject is applied to whole subjects. With "time" and no subjects, each long
            recording is cut in time, so the score is for known recordings.
        classify: Whether `data.y` holds classes and not regression targets.
        seed: Seeds the assignment of subjects, recordings or samples to folds.

    Returns:
        The usable folds, which may be fewer than requested. Ordered folds never test the earliest samples.

    Raises:
        ParameterError: If `cv` is invalid or divides a subject.
        DataError: If no fold has enough samples to train on.

    Examples:
        >>> make_folds(Dataset(np.zeros((60, 5)), np.arange(60) % 2, groups=np.arange(60) // 5)).description
        '10 folds of whole subjects (12 in all).'
    """
    fold_count, is_named = parse_fold_count(cv, MAX_FOLDS), isinstance(cv, str)
    structure = infer_sample_structure(data, classify=classify)
    classes, subjects = structure.classes, structure.subjects
    unit: Literal["subject", "recording", "sample"]
    if subjects is not None and subjects.any():
        unit, blocks = "subject", subjects
    else:
        # Duplicates of a sample form a block too, but are reported as samples.
        unit, blocks = "recording" if structure.has_windows else "sample", structure.recordings
    unit_count = int(blocks.max()) + 1
    auto_fold_count = MAX_FOLDS if unit == "subject" else _choose_fold_count(blocks, classes)

    if fold_count is None:
        scheme = _apply_splitter(cv, data, blocks, classes, unit)
    elif is_named and cv == "time":
        scheme = _split_in_sample_order(structure)
    elif unit != "subject" and structure.requires_time_split:
        scheme = _split_in_time(structure, TIME_FOLDS if is_named else fold_count, seed)
    else:
        fold_count = auto_fold_count if is_named else fold_count
        cut_blocks = blocks if unit == "subject" else _split_single_block_classes(structure, blocks, fold_count)
        description = "of samples drawn at random" if unit == "sample" else f"of whole {unit}s ({unit_count:,} in all)"
        scheme = _FoldScheme(_make_stratified_block_splits(cut_blocks, classes, fold_count, seed), description, False)

    purged = [(_drop_overlapping_samples(structure, train, test), test) for train, test in scheme.splits]
    usable = [pair for pair in purged if all(map(len, pair)) and (not classify or np.ptp(classes[pair[0]]))]
    if not usable:
        hint = f"add more {unit}s" if is_named else f"try {format_option('cv', 'auto')}"
        raise DataError(
            f"No fold of these {format_count(len(data), 'sample')} ({format_count(unit_count, unit)}) is left with "
            f"{'two classes' if classify else 'anything'} to train on, after removing the samples that overlap "
            f"its test set; {hint}"
        )
    description = _describe_folds(structure, scheme, purged, usable)
    default_fold_count = min(TIME_FOLDS if scheme.is_ordered else auto_fold_count, unit_count)
    if subjects is not None:
        unit, unit_count = "subject", int(subjects.max()) + 1
    elif (scheme.is_ordered or scheme.divides_recordings) and unit == "recording":
        unit, unit_count = "sample", len(data)
    return Folds(tuple(usable), description, unit, unit_count, scheme.is_ordered, 0 if is_named else default_fold_count)


def _choose_fold_count(blocks: Indices, classes: Indices) -> int:
    """Return up to 10 folds; fewer, down to 5, if that puts every class in each, as scores such as the AUC need."""
    min_block_count = int(count_distinct(classes, blocks).min())
    fallback = max(MIN_UNITS, (int(blocks.max()) + 1) // 2)
    return min(min_block_count if min_block_count >= MIN_UNITS else fallback, MAX_FOLDS)


def _split_single_block_classes(structure: SampleStructure, blocks: Indices, fold_count: int) -> Indices:
    """Cut a class that has one long block into consecutive blocks, since training would otherwise lack the class."""
    classes = structure.classes
    is_cut = (count_distinct(classes, blocks) == 1) & (count_distinct(classes, structure.starts) >= MIN_WINDOWS_TO_CUT)
    bins = _assign_time_bins(classes, structure.starts, fold_count)
    return encode_pairs(blocks, np.where(is_cut[classes], 1 + encode_pairs(classes, bins), 0))


def _get_timelines(structure: SampleStructure) -> tuple[Indices, Indices, Indices]:
    """Return each sample's timeline, its position on it, and the block that a cut should not divide."""
    single_timeline = np.zeros_like(structure.classes)
    blocks = structure.segments if structure.has_long_recordings else structure.recordings
    if structure.dates is not None:
        return single_timeline, structure.dates, blocks
    if structure.has_long_recordings and not structure.has_several_subjects:
        return structure.recordings, structure.starts, blocks
    return single_timeline, np.arange(len(blocks)), blocks


def _make_expanding_scheme(timelines: Indices, bins: Indices, fold_count: int) -> _FoldScheme:
    """Make fold `k` test on bin `k + 1` and train on all earlier bins."""
    description = "in time, each trained on the past and tested on what follows"
    description += ", within each recording" if timelines.any() else ""
    splits = [(np.flatnonzero(bins < k), np.flatnonzero(bins == k)) for k in range(1, fold_count + 1)]
    return _FoldScheme(splits, description, True)


def _split_in_sample_order(structure: SampleStructure) -> _FoldScheme:
    """Make the folds of ``cv="time"``, which never train on a later sample of the same timeline."""
    if structure.has_detected_overlaps and structure.recordings.any():
        # The values do not order one detected recording against another, so the order of the samples does.
        structure = replace(structure, overlaps=Overlaps(structure.recorded_placement))
    timelines, positions, _ = _get_timelines(structure)
    if structure.subjects is not None and structure.has_several_subjects:
        splits = _make_expanding_block_splits(structure.subjects, positions, TIME_FOLDS)
        return _FoldScheme(splits, "in time, each tested on later, new subjects", True)
    return _make_expanding_scheme(timelines, _assign_time_bins(timelines, positions, TIME_FOLDS + 1), TIME_FOLDS)


def _split_in_time(structure: SampleStructure, fold_count: int, seed: int) -> _FoldScheme:
    """Make expanding folds of whole segments; else unordered folds of them; else cut inside the segments."""
    classes = structure.classes
    timelines, positions, blocks = _get_timelines(structure)
    bins = _assign_time_bins(timelines, positions, fold_count + 1, blocks)
    scheme = _make_expanding_scheme(timelines, bins, fold_count)
    has_long_segments = structure.has_long_recordings and np.median(np.bincount(blocks)[blocks]) > 1
    if _has_few_unseen(scheme.splits, classes) and (len(np.unique(bins)) > fold_count or not has_long_segments):
        return scheme
    if has_long_segments and count_distinct(classes, blocks).max() > 1:
        cut_blocks = _split_single_block_classes(structure, blocks, fold_count)
        description = f"of whole segments with one {'class' if structure.class_names else 'target'}"
        splits = _make_stratified_block_splits(cut_blocks, classes, fold_count, seed)
        return _FoldScheme(splits, f"{description} ({blocks.max() + 1:,} in all)", False, divides_recordings=True)
    if not structure.class_names:
        return _make_expanding_scheme(timelines, _assign_time_bins(timelines, positions, fold_count + 1), fold_count)
    # Activities are usually recorded consecutively, and then the past has only the first of them.
    class_timelines = encode_pairs(timelines, classes)
    has_enough_blocks = count_distinct(class_timelines, blocks).min() > 1
    bins = _assign_time_bins(class_timelines, positions, fold_count + 1, blocks if has_enough_blocks else None)
    scheme = _make_expanding_scheme(np.zeros_like(timelines), bins, fold_count)
    description = f"{scheme.description}, within each class, as the classes come one after another"
    return scheme._replace(description=description)


def _apply_splitter(cv: Any, data: Dataset, blocks: Indices, classes: Indices, unit: str) -> _FoldScheme:
    splits = collect_splits(cv, data.X, data.y, blocks if data.groups is None else data.groups)
    description = f"from {type(cv).__name__}" if hasattr(cv, "split") else "as given"
    if unit == "subject" and any(np.isin(blocks[test], blocks[train]).any() for train, test in splits):
        splits = _apply_splitter_to_subjects(cv, blocks, classes)
        description += ", applied to whole subjects so that none is on both sides"
    return _FoldScheme(splits, description, is_chronological(splits))


def _apply_splitter_to_subjects(cv: Any, subjects: Indices, classes: Indices) -> Splits:
    error = ParameterError(
        "cv puts a subject in both the training and the test set; use a splitter that takes groups, such as "
        "GroupKFold, or omit groups to evaluate on known subjects only"
    )
    if not hasattr(cv, "split"):
        raise error
    codes = np.arange(subjects.max() + 1)
    try:
        splits = collect_splits(cv, codes[:, None], find_rarest_class(subjects, classes), codes)
    except (ParameterError, IndexError) as cause:
        raise error from cause
    if any(np.isin(test, train).any() for train, test in splits):
        raise error
    return [
        (np.flatnonzero(np.isin(subjects, train)), np.flatnonzero(np.isin(subjects, test))) for train, test in splits
    ]


def _drop_overlapping_samples(structure: SampleStructure, train: Indices, test: Indices) -> Indices:
    is_test = np.bincount(test, minlength=len(structure.classes)) > 0
    return train[~structure.overlaps.expand_mask(is_test)[train]]


def _count_unseen(splits: Splits, classes: Indices) -> int:
    """Count the tested samples whose class is absent from the training set of their fold."""
    return sum(int(np.isin(classes[test], classes[train], invert=True).sum()) for train, test in splits)


def _has_few_unseen(splits: Splits, classes: Indices) -> bool:
    return _count_unseen(splits, classes) <= _MAX_UNSEEN_FRACTION * sum(len(test) for _, test in splits)


def _describe_folds(structure: SampleStructure, scheme: _FoldScheme, purged: Splits, usable: Splits) -> str:
    description = f"{format_count(len(usable), 'fold')} {scheme.description}.{structure.describe_detected_overlaps()}"
    if purged_count := sum(len(train) for train, _ in scheme.splits) - sum(len(train) for train, _ in purged):
        description += f" Training excludes the samples that overlap a test sample ({purged_count:,} over all folds)."
    if len(usable) < len(purged):
        description += f" {format_count(len(purged) - len(usable), 'more fold')} had too little to train or test on."
    if unseen_count := _count_unseen(usable, structure.classes):
        description += f" For {format_count(unseen_count, 'tested sample')}, training has no sample of the same class."
    is_from_known_recording = np.zeros(len(structure.classes), bool)
    recording_classes = encode_pairs(structure.recordings, structure.classes)
    for train, test in usable:
        is_from_known_recording[test] |= np.isin(recording_classes[test], recording_classes[train])
    if structure.has_constant_outcomes and (is_from_known_recording & ~structure.is_in_single_recording_class).any():
        description += " Some recordings are on both sides, so the score is for known recordings only."
    return description + structure.describe_single_recording_classes(is_from_known_recording)


def _make_stratified_block_splits(blocks: Indices, classes: Indices, fold_count: int, seed: int) -> Splits:
    """Assign shuffled blocks to folds round-robin, class by class, so that a rare class is spread over the folds."""
    strata = find_rarest_class(blocks, classes)
    order = np.lexsort((np.random.default_rng(seed).permutation(len(strata)), strata))
    folds = np.argsort(order)[blocks] % fold_count
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(min(fold_count, len(strata)))]


def _assign_time_bins(timelines: Indices, positions: Indices, bin_count: int, blocks: Indices | None = None) -> Indices:
    """Divide each timeline into `bin_count` consecutive bins of equal size. A block goes to the bin of its middle."""
    ranks = rank_within(timelines, positions)
    if blocks is not None:
        blocks = encode_pairs(timelines, blocks)
        ranks = (np.bincount(blocks, ranks) / np.bincount(blocks)).astype(np.int64)[blocks]
    return ranks * bin_count // np.bincount(timelines)[timelines]


def _make_expanding_block_splits(blocks: Indices, positions: Indices, fold_count: int) -> Splits:
    """Make each fold test some blocks after a point in time, and train on the other blocks before it."""
    ranks = rank_within(np.zeros_like(blocks), positions)
    block_ranks = np.argsort(np.argsort(np.bincount(blocks, ranks) / np.bincount(blocks), kind="stable"))
    fold_count = min(fold_count, len(block_ranks) - 1)
    bins = (block_ranks * (fold_count + 1) // len(block_ranks))[blocks]
    splits = []
    for k in range(1, fold_count + 1):
        is_past = ranks < np.sum(bins < k)
        splits.append((np.flatnonzero(is_past & (bins != k)), np.flatnonzero(~is_past & (bins == k))))
    return splits
