"""The dependencies among samples, which decide how both a hold-out set and folds are made."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_name_list
from gatewise.data.dataset import Dataset
from gatewise.data.splitting.codes import Indices, Mask, count_distinct, encode_column, encode_values
from gatewise.data.splitting.folds import MIN_UNITS
from gatewise.data.splitting.overlaps import Overlaps, Placement, detect_overlaps

MIN_WINDOWS_TO_CUT = 10
"""A recording with fewer distinct windows would lose most of them to the overlap at a cut."""


@dataclass(frozen=True, eq=False)
class SampleStructure:
    """Codes from 0 for what each sample belongs to. Every array has shape `(samples,)`."""

    classes: Indices
    """All 0 without classes."""
    class_names: list[Any]
    """The label of each class code. Empty without classes."""
    outcomes: Indices
    """The class, or a code for each distinct target. Without `y`, each sample has its own."""
    subjects: Indices | None
    dates: Indices | None
    """The start of each sample as an integer, if most samples have a distinct date."""
    overlaps: Overlaps
    recorded_placement: Placement
    """`Dataset.recording` and `Dataset.span`, before the values merge any recordings."""

    @property
    def has_detected_overlaps(self) -> bool:
        """Whether the values link samples that `Dataset.recording` does not."""
        return bool(self.recordings.max() < self.recorded_placement.recording.max())

    @property
    def recordings(self) -> Indices:
        return self.overlaps.placement.recording

    @property
    def starts(self) -> Indices:
        """The first step of each sample in its recording."""
        return self.overlaps.placement.span[:, 0]

    @property
    def has_several_subjects(self) -> bool:
        return self.subjects is not None and bool(self.subjects.any())

    @cached_property
    def has_windows(self) -> bool:
        """Whether a recording has several distinct samples. Duplicates of one sample do not count."""
        return bool(count_distinct(self.recordings, self.starts).max() > 1)

    @cached_property
    def is_in_long_recording(self) -> Mask:
        return count_distinct(self.recordings, self.starts)[self.recordings] >= MIN_WINDOWS_TO_CUT

    @property
    def has_long_recordings(self) -> bool:
        return bool(self.is_in_long_recording.mean() >= 0.5)

    @cached_property
    def has_constant_outcomes(self) -> bool:
        """Whether most samples are in recordings that have one class or one target value."""
        return bool(np.mean(count_distinct(self.recordings, self.outcomes)[self.recordings] == 1) >= 0.5)

    @cached_property
    def is_in_single_recording_class(self) -> Mask:
        return count_distinct(self.classes, self.recordings)[self.classes] == 1

    @cached_property
    def segments(self) -> Indices:
        """Maximal sequences of consecutive windows with one outcome, numbered by recording and then by time.

        A sensor's offset or drift identifies a segment, so a cut inside one rewards memorising it.
        """
        # Windows that were cut from overlapping windows sort by their parent, so that two parents do not interleave.
        parents, parent_spans = self.recorded_placement
        order = np.lexsort((self.starts, parents, self.starts - parent_spans[:, 0], self.recordings))
        is_boundary = (np.diff(self.recordings[order]) != 0) | (np.diff(self.outcomes[order]) != 0)
        segments = np.empty_like(order)
        segments[order] = np.cumsum(np.append(0, is_boundary))
        return segments

    @property
    def requires_time_split(self) -> bool:
        """Whether, subjects aside, the samples are split in time instead of by whole recordings."""
        if not self.has_long_recordings:
            return self.dates is not None
        if self.is_in_single_recording_class.all():
            return True
        sizes = np.bincount(self.recordings)
        return not (self.has_constant_outcomes or (len(sizes) >= MIN_UNITS and 2 * sizes.max() <= sizes.sum()))

    def format_classes(self, is_selected: Mask) -> str:
        """List the classes of the selected samples, for a message."""
        return format_name_list(sorted(repr(self.class_names[code]) for code in np.unique(self.classes[is_selected])))

    def describe_detected_overlaps(self) -> str:
        """Return a sentence, with a leading space, if the values link samples. Otherwise return an empty string."""
        sentence = " The values show that some samples overlap or repeat, and none of those is on both sides."
        return sentence if self.has_detected_overlaps else ""

    def describe_single_recording_classes(self, is_tested: Mask) -> str:
        """Return a sentence, with a leading space, on the classes that are trained and tested on one recording."""
        is_affected = is_tested & self.is_in_single_recording_class
        if not (self.class_names and self.has_windows and is_affected.any()):
            return ""
        if self.is_in_single_recording_class.all():
            subject, score = "Every class has", "the score"
        elif len(np.unique(self.classes[is_affected])) == 1:
            subject, score = f"The class {self.format_classes(is_affected)} has", "its score"
        else:
            subject, score = f"The classes {self.format_classes(is_affected)} each have", "their score"
        return (
            f" {subject} one recording only, so {score} shows how well other parts of that recording are classified."
            " It does not show how a new recording would score, since a sensor's offset or drift could produce it."
        )


def infer_sample_structure(data: Dataset, *, classify: bool) -> SampleStructure:
    """Encode the classes, subjects, dates and overlaps of `data`. With `classify`, `data.y` holds classes."""
    classes, class_names = np.zeros(len(data), np.int64), []
    if classify:
        outcomes = classes = encode_column(data.y, "y", len(data))
        class_names = np.ravel(np.asarray(data.y))[np.unique(classes, return_index=True)[1]].tolist()
    elif data.y is None:
        outcomes = np.arange(len(data))
    else:
        targets = np.reshape(data.y, (len(data), -1))
        outcomes = np.unique(np.column_stack([*map(encode_values, targets.T)]), axis=0, return_inverse=True)[1]
    subjects = None if data.groups is None else encode_column(data.groups, "groups", len(data))
    overlaps, recorded_placement = detect_overlaps(data), Placement(encode_values(data.recording), data.span)
    return SampleStructure(classes, class_names, outcomes, subjects, _get_dates(data), overlaps, recorded_placement)


def _get_dates(data: Dataset) -> Indices | None:
    starts: NDArray[Any] = data.origins.get("start", np.empty(0))
    # As an integer, NaT precedes every date.
    return starts.astype(np.int64) if starts.dtype.kind == "M" and len(np.unique(starts)) > len(data) / 2 else None
