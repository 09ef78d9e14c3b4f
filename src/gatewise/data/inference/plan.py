"""`ReadPlan`: the decisions that `gatewise.data.inference` makes and `gatewise.data.preprocessing` executes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from gatewise.data.options import ReadOptions


@dataclass(frozen=True)
class ColumnRoles:
    """The column names of a table, by role.

    Attributes:
        label: The class column, if any.
        target: The regression targets.
        group: The subject column, if any.
        time: The columns that together give the time of a row.
        sequence: The id columns that identify a sample or a recording within its group.
        channels: The input columns.
        unassigned: The text and id columns that have no role and are not in `ReadOptions.ignore`.
    """

    label: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    sequence: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    unassigned: tuple[str, ...] = ()

    def update_options(self, options: ReadOptions) -> ReadOptions:
        """Return `options` with the resolved column names, for a model to store."""
        names = {"label": ",".join(self.label), "group": ",".join(self.group)}
        columns = names | {"time": self.time, "sequence": self.sequence}
        options = options.updated({role: value for role, value in columns.items() if value})
        return replace(options, target=self.target or None)


class DirectoryFiles(NamedTuple):
    """The tables of a directory.

    Attributes:
        names: The path of each table, relative to the directory.
        labels: The class of each table, if the paths contain classes.
        groups: The subject of each table, if the paths contain subjects.
    """

    names: Sequence[str]
    labels: Sequence[str] | None = None
    groups: Sequence[str] | None = None


class Segmentation(NamedTuple):
    """How rows are divided into samples. A segment is a run of rows with one subject, one label and no gap.

    Attributes:
        unit: What a sample is unless the ids identify samples. None means that only the ids can define samples.
        window: The window length for `unit="window"`. None selects it from the segment lengths.
        uses_ids: Whether each combination of file, group and sequence ids is one sample, provided it has one label.
        max_conflict_fraction: Ids with several labels are an error if they are at most this fraction of all ids.
            Above it, the ids identify continuous recordings and `unit` applies.
    """

    unit: Literal["segment", "window"] | None = "segment"
    window: int | None = None
    uses_ids: bool = False
    max_conflict_fraction: float = 0.0


@dataclass(frozen=True)
class ReadPlan:
    """How to turn tables or arrays into samples.

    Attributes:
        layout: "arrays" for samples that a reader has already assembled, "wide" for one sample per table row,
            "steps" for one time step per table row, or "series" for a single series to forecast.
        options: The options to apply, which the result stores.
        roles: The source columns, by role. For "wide", `roles.channels` is in step-major order.
        channel_names: The channel names of the result.
        segmentation: How rows are divided into samples.
        source_rate: The stated sampling rate in Hz, used if the data has no times.
        files: The files, if the source is a directory of tables.
        checks_channels: Whether to note channels that resemble counters or ids.
        resamples_off_rate_samples: Whether to resample id-defined samples whose rate differs from the dominant rate.
        notes: The assumptions that were made.
    """

    layout: Literal["arrays", "wide", "steps", "series"]
    options: ReadOptions
    roles: ColumnRoles
    channel_names: tuple[str, ...] = ()
    segmentation: Segmentation = field(default_factory=Segmentation)
    source_rate: float | None = None
    files: DirectoryFiles | None = None
    checks_channels: bool = True
    resamples_off_rate_samples: bool = True
    notes: tuple[str, ...] = ()
