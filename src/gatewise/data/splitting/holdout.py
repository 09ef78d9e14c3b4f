"""Holding out one test set that shares no subject, and no step of a recording, with the training set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.splitting.codes import (
    Indices,
    Mask,
    encode_pairs,
    find_distinct_pairs,
    find_rarest_class,
    rank_within,
)
from gatewise.data.splitting.structure import SampleStructure, infer_sample_structure
from gatewise.exceptions import DataError, ParameterError

_MAX_DRAWS = 50
# Whole segments may exceed the requested fraction of a class or recording, up to this one.
_MAX_SEGMENT_FRACTION = 0.6
# A cut in time is balanced if each class's test fraction is within this relative error of the requested one.
_MAX_CLASS_IMBALANCE = 0.75


class Split(NamedTuple):
    """The result of `hold_out`.

    Attributes:
        train: The indices of the training samples.
        test: The indices of the test samples.
        sentence: A description of how they were chosen.
    """

    train: Indices
    test: Indices
    sentence: str


class _HoldOutCandidate(NamedTuple):
    is_test: Mask
    description: str


def hold_out(data: Dataset, seed: int | None = 0, share: float = 0.2, *, classify: bool | None = None) -> Split:
    """Hold out whole subjects; else whole recordings; else the latest part; else a random part of each class.

    Every class stays in the training set, and no step of a recording is in both sets. Duplicates and overlapping
    windows are detected from their values. Windows that are disjoint, or were each filtered or given their own noise,
    cannot be linked that way, and need `groups`. To score on known subjects, omit `groups`.

    Args:
        data: The samples, with their `y`, `groups`, `recording` and `span` where known.
        seed: Seeds the choice of subjects, recordings or samples.
        share: The fraction to hold out. Whole subjects and recordings can only approximate it.
        classify: Whether `data.y` holds classes and not regression targets. By default `data.task` decides.

    Returns:
        The training indices, the test indices and a description. A sample that overlaps the test set is in neither.

    Raises:
        ParameterError: If `share` is not in (0, 1).
        DataError: If no sample can be held out.

    Examples:
        >>> hold_out(Dataset(np.zeros((20, 5)), np.arange(20) % 2, groups=np.arange(20) // 4)).sentence
        'Held out 1 of 5 subjects (2): 4 of 20 samples.'
    """
    if not 0 < share < 1:
        raise ParameterError(f"share must be between 0 and 1, got {share}")
    structure = infer_sample_structure(data, classify=data.task == "classification" if classify is None else classify)
    for candidate in _generate_candidates(data, structure, share, np.random.default_rng(seed)):
        is_train, is_test = _make_disjoint_masks(structure, candidate.is_test)
        if is_test.any():
            sentence = _describe_split(structure, candidate.description, is_train, is_test)
            return Split(np.flatnonzero(is_train), np.flatnonzero(is_test), sentence)
    reason = "overlap too much" if structure.has_windows or structure.has_detected_overlaps else "are too few"
    raise DataError(
        f"{format_count(len(data), 'sample')} {reason} to hold any out; provide a test set with {format_option('test')}"
    )


def _generate_candidates(
    data: Dataset, structure: SampleStructure, fraction: float, generator: np.random.Generator
) -> Iterator[_HoldOutCandidate]:
    """Yield test sets in order of preference."""
    if structure.has_several_subjects:
        names, subjects = np.unique(np.ravel(np.asarray(data.groups)), return_inverse=True)
        selected = _draw_blocks(subjects, structure.classes, fraction, generator)
        description = f"{len(selected):,} of {len(names):,} subjects ({format_name_list(names[selected])})"
        candidate = _HoldOutCandidate(np.isin(subjects, selected), description)
        # Where the subjects' windows overlap one another, purging would leave little to train on.
        if 2 * np.sum(~structure.overlaps.expand_mask(candidate.is_test)) >= np.sum(~candidate.is_test):
            yield candidate
    if structure.requires_time_split:
        yield from _select_in_time(structure, fraction)
        yield _select_recordings(structure, fraction, generator)
    else:
        yield _select_recordings(structure, fraction, generator)
        yield from _select_in_time(structure, fraction)


def _make_disjoint_masks(structure: SampleStructure, is_test: Mask) -> tuple[Mask, Mask]:
    """Return the training and test masks. A class that would have no training sample is not tested."""
    classes, expand_mask = structure.classes, structure.overlaps.expand_mask
    is_train = ~expand_mask(is_test)
    if (is_untrained := (np.bincount(classes, is_train) == 0)[classes]).any():
        is_test = is_test & ~expand_mask(is_untrained)
        is_train = ~expand_mask(is_test)
    return is_train, is_test


def _draw_blocks(blocks: Indices, classes: Indices, fraction: float, generator: np.random.Generator) -> Indices:
    """Draw `fraction` of the blocks, leaving every class in another. Of several draws, take the most classes."""
    block_count = int(blocks.max()) + 1
    pair_blocks, pair_classes = find_distinct_pairs(blocks, classes)
    block_classes = np.split(pair_classes, np.searchsorted(pair_blocks, np.arange(1, block_count)))
    total_counts = np.bincount(pair_classes)
    best_class_count, best_blocks = -1, []
    for _ in range(_MAX_DRAWS + 1):
        remaining_counts, selected = total_counts.copy(), []
        for block in generator.permutation(block_count):
            if (remaining_counts[block_classes[block]] > 1).all():
                remaining_counts[block_classes[block]] -= 1
                selected.append(block)
            if len(selected) >= max(round(fraction * block_count), 1):
                break
        if (class_count := int((remaining_counts < total_counts).sum())) > best_class_count:
            best_class_count, best_blocks = class_count, selected
        if best_class_count == (total_counts > 1).sum():
            break
    return np.sort(np.array(best_blocks, np.int64))


def _select_recordings(
    structure: SampleStructure, fraction: float, generator: np.random.Generator
) -> _HoldOutCandidate:
    recordings, classes = structure.recordings, structure.classes
    sizes = np.bincount(recordings)
    if structure.has_constant_outcomes or not classes.any():
        strata = find_rarest_class(recordings, classes)
        # A recording that is most of its class sorts first, and so stays in the training set.
        is_dominant = sizes > _MAX_SEGMENT_FRACTION * np.bincount(strata, sizes)[strata]
        is_selected = _select_last(strata, np.where(is_dominant, -1, generator.permutation(len(sizes))), fraction)
    else:
        is_selected = np.isin(np.arange(len(sizes)), _draw_blocks(recordings, classes, fraction, generator))
    is_test = is_selected[recordings]
    if not structure.has_windows:
        population = "each class's samples" if classes.any() else "the samples"
        return _HoldOutCandidate(is_test, f"a random {fraction:.0%} of {population}")
    description = f"{is_selected.sum():,} of {len(sizes):,} recordings, each whole"
    is_cut = structure.is_in_single_recording_class & structure.is_in_long_recording
    is_cut &= _select_latest_segments(classes, structure.segments, structure.starts, fraction)
    if is_cut.any():
        description += f", and the latest part of {structure.format_classes(is_cut)}"
    return _HoldOutCandidate(is_test | is_cut if is_test.any() else is_test, description)


def _select_in_time(structure: SampleStructure, fraction: float) -> Iterator[_HoldOutCandidate]:
    classes = structure.classes
    if structure.dates is not None and not structure.has_long_recordings:
        timelines, segments, positions = np.zeros_like(classes), structure.recordings, structure.dates
        population = "the samples"
    elif structure.has_windows:
        timelines, segments = structure.recordings, structure.segments
        positions = timelines * (structure.starts.max() + 1) + structure.starts
        population = "each recording" if timelines.any() else "the recording"
    else:
        return
    is_test = _select_latest_segments(timelines, segments, positions, fraction)
    # Activities are usually recorded consecutively, and then the end of a recording has only the last of them.
    class_fractions = np.bincount(classes, is_test) / np.bincount(classes)
    is_balanced = np.all(np.abs(class_fractions - fraction) < _MAX_CLASS_IMBALANCE * fraction)
    if classes.any() and not (is_balanced and np.bincount(classes, ~structure.overlaps.expand_mask(is_test)).all()):
        is_test = _select_latest_segments(classes, segments, positions, fraction)
        population = f"each class in {population.replace('each recording', 'the recordings')}"
    yield _HoldOutCandidate(is_test, f"the latest {is_test.mean():.0%} of {population}")


def _select_latest_segments(strata: Indices, segments: Indices, positions: Indices, fraction: float) -> Mask:
    """Select the last whole segments of each stratum, as close to `fraction` of its samples as possible.

    A stratum that has one segment, or whose last segment is too large, is cut inside that segment.
    """
    segments = encode_pairs(strata, segments)
    segment_starts = np.full(segments.max() + 1, positions.max())
    np.minimum.at(segment_starts, segments, positions)
    sizes = np.bincount(strata)[strata]
    # For each sample, the size of the test set if it began with that sample's segment.
    suffix_sizes = sizes - rank_within(strata, segment_starts[segments])
    is_allowed = (suffix_sizes < sizes) & (suffix_sizes <= max(_MAX_SEGMENT_FRACTION, (1 + fraction) / 2) * sizes)
    errors = np.where(is_allowed, np.abs(suffix_sizes - fraction * sizes), np.inf)
    order = np.lexsort((errors, strata))
    best = order[np.diff(strata[order], prepend=-1) > 0][strata]
    return np.where(is_allowed[best], suffix_sizes <= suffix_sizes[best], _select_last(strata, positions, fraction))


def _select_last(strata: Indices, positions: Indices, fraction: float) -> Mask:
    """Select the last `fraction` of each stratum: at least one of two or more items, and never all."""
    sizes = np.bincount(strata)
    test_sizes = np.minimum(np.maximum(np.round(fraction * sizes), 1), sizes - 1)
    return np.asarray(rank_within(strata, positions) >= (sizes - test_sizes)[strata])


def _describe_split(structure: SampleStructure, description: str, is_train: Mask, is_test: Mask) -> str:
    sentence = f"Held out {description}: {is_test.sum():,} of {len(is_test):,} samples."
    sentence += structure.describe_detected_overlaps()
    if purged_count := int(np.sum(~is_train & ~is_test)):
        sentence += f" Neither set has the {format_count(purged_count, 'window')} overlapping them."
    subjects, classes = structure.subjects, structure.classes
    if subjects is not None and subjects.any() and np.isin(subjects[is_test], subjects[is_train]).any():
        sentence += (
            " No subject can be held out without losing a class or most training samples,"
            " so the score is for known subjects only."
        )
    if (is_untested := (np.bincount(classes, is_test) == 0)[classes]).any():
        sentence += f" The test set has no sample of {structure.format_classes(is_untested)}."
    return sentence + structure.describe_single_recording_classes(is_test)
