"""`TablePlanner`: infers how to read the tables of training data."""

from dataclasses import replace
from typing import ClassVar

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.inference.constraints import resolve_constraints
from gatewise.data.inference.layout import infer_segmentation, infer_wide_columns, is_single_series
from gatewise.data.inference.plan import ColumnRoles, DirectoryFiles, ReadPlan, Segmentation
from gatewise.data.inference.planner import Planner, plan_whole_samples
from gatewise.data.inference.roles import assign_roles
from gatewise.data.inference.time_column import find_time_columns, is_epoch_column
from gatewise.data.inference.wide_columns import WideColumnMap, find_wide_columns
from gatewise.data.names import select_names
from gatewise.data.tables import Table
from gatewise.exceptions import DataError, ParameterError


class TablePlanner(Planner):
    """Adds the decisions about tables to `Planner`. `create_table_planner` creates it.

    Attributes:
        detects_series: Whether `plan_table` can select the layout "series".
        drops_second_time: Whether `plan_series` excludes a further column of Unix times from the channels.
    """

    detects_series: ClassVar[bool] = True
    drops_second_time: ClassVar[bool] = True

    def plan_table(self, table: Table, files: DirectoryFiles | None = None) -> ReadPlan:
        """Infer how to read tables as samples.

        Args:
            table: The only table, or the first table of a directory. Other tables are matched to it by column name.
            files: The files of the directory, if any.

        Returns:
            A plan with the layout "wide", "steps" or "series".
        """
        options, notes = self.options, list[str]()
        if options.channels_first:
            raise ParameterError(
                f"{format_option('channels_first')} applies to arrays only; for a table, see {format_option('layout')}"
            )
        roles = self._assign_roles(table, files, notes)
        column_map = self._infer_wide_columns(table, roles, files)
        if self.detects_series and not (column_map or files) and is_single_series(table, roles, options):
            return self.plan_series(table)
        if not roles.channels:
            raise DataError(f"no numeric column remains as a channel among {format_name_list(table.names)}")
        if files:
            roles = replace(roles, unassigned=())  # Other files need not have these columns.
        plan = ReadPlan("steps", roles.update_options(options), roles, roles.channels, files=files, notes=tuple(notes))
        if column_map:
            return _plan_wide_table(plan, column_map)
        # A rate in the file's preamble overrides the option, but is not stored for other files.
        source_rate = table.rate or options.source_rate
        return replace(plan, segmentation=self._infer_segmentation(table, roles, files), source_rate=source_rate)

    def plan_series(self, table: Table) -> ReadPlan:
        """Return a plan with the layout "series", whose channels are the numeric columns of `table`."""
        options = self.options
        targets = [table.resolve_column(name, format_option("target")) for name in options.target or ()]
        time = tuple(
            table.resolve_column(name, format_option("time")) for name in options.time or () if name.lower() != "none"
        )
        if not options.time:
            time = find_time_columns(table, [name for name in table.names if name not in targets], is_series=True)
        notes, names = list(table.notes), [name for name in table.names if name not in time]
        selected = select_names(names, options.channels, "channels") if options.channels else names
        ignored = select_names(names, options.ignore or (), "ignore", must_match=False)
        channels = []
        for name in dict.fromkeys([*(name for name in selected if name not in ignored), *targets]):
            is_required = name in targets or options.channels
            if self.drops_second_time and not is_required and time and is_epoch_column(table, name):
                notes.append(f"Dropped {name}, a second time column. Use {format_option('channels')} to keep it.")
            elif is_required or table.infer_kind(name) == "number":
                channels.append(name)
        unassigned = tuple(name for name in names if table.infer_kind(name) == "text")
        roles = ColumnRoles(target=tuple(targets), time=time, channels=tuple(channels), unassigned=unassigned)
        return ReadPlan("series", options, roles, roles.channels, notes=tuple(notes))

    def detect_path_label_conflict(self, table: Table, files: DirectoryFiles) -> ColumnRoles | None:
        """Return the roles of `table` if it has a label column that can override the labels of `files`."""
        roles = self._assign_roles(table, DirectoryFiles(files.names), [])
        return roles if roles.label else None

    def _assign_roles(self, table: Table, files: DirectoryFiles | None, notes: list[str]) -> ColumnRoles:
        return assign_roles(table, resolve_constraints(table, self.options, files), notes)

    def _infer_wide_columns(
        self, table: Table, roles: ColumnRoles, files: DirectoryFiles | None
    ) -> WideColumnMap | None:
        return infer_wide_columns(table, roles, self.options, files)

    def _infer_segmentation(self, table: Table, roles: ColumnRoles, files: DirectoryFiles | None) -> Segmentation:
        return infer_segmentation(table, roles, self.options, files)


def _plan_wide_table(plan: ReadPlan, column_map: WideColumnMap) -> ReadPlan:
    columns, options, notes = column_map.columns, replace(plan.options, layout="wide"), list(plan.notes)
    if find_wide_columns(plan.roles.channels) != column_map:
        # Only their order makes these columns steps, so a model must store it.
        options = replace(options, channels=plan.roles.channels)
    if dropped := sorted(set(plan.roles.channels) - set(columns)):
        notes.append(f"Dropped {format_name_list(dropped)}: not among the numbered steps.")
    steps = next(iter(column_map.channels.values()))
    notes.append(f"Read each row as a sample of {format_count(len(steps), 'step')}, {steps[0]} to {steps[-1]}.")
    roles = replace(plan.roles, channels=tuple(columns))
    names = tuple(column_map.channels)
    return plan_whole_samples(ReadPlan("wide", options, roles, names, files=plan.files, notes=tuple(notes)))
