"""`SchemaTablePlanner`: what ``like=schema`` changes about reading tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from gatewise._utils.formatting import format_name_list
from gatewise.data.inference.constraints import ROLES, resolve_constraints
from gatewise.data.inference.layout import (
    find_dominant_wide_columns,
    has_explicit_steps,
    infer_segmentation,
    infer_wide_columns,
)
from gatewise.data.inference.plan import ColumnRoles, DirectoryFiles, ReadPlan, Segmentation
from gatewise.data.inference.planner import Planner
from gatewise.data.inference.roles import assign_roles, has_column_names
from gatewise.data.inference.schema_planner import SchemaPlanner
from gatewise.data.inference.table_planner import TablePlanner
from gatewise.data.inference.wide_columns import WideColumnMap
from gatewise.data.names import find_name_indices
from gatewise.data.tables import Table


def create_table_planner(planner: Planner) -> TablePlanner:
    """Return a planner for tables that has the options of `planner`, and its schema if it has one."""
    if isinstance(planner, SchemaPlanner):
        return SchemaTablePlanner(planner.options, planner.schema, planner.arguments)
    return TablePlanner(planner.options)


class SchemaTablePlanner(SchemaPlanner, TablePlanner):
    """Reads tables for a fitted model, whose schema determines the channels, the layout and the window."""

    detects_series = False
    drops_second_time = False  # The model may use the column as a channel.

    @override
    def plan_table(self, table: Table, files: DirectoryFiles | None = None) -> ReadPlan:
        plan = replace(super().plan_table(table, files), checks_channels=False, resamples_off_rate_samples=False)
        if plan.layout == "steps" and self.is_inherited("time") and not (plan.roles.time or plan.source_rate):
            self._reject_unknown_rate()
        channels = self.schema.channels
        if has_column_names(table) or len(plan.channel_names) != len(channels):
            return plan
        note = f"The table has no header; assuming the channels are {format_name_list(channels)}, in that order."
        return replace(plan, channel_names=channels, notes=(*plan.notes, note))

    @override
    def detect_path_label_conflict(self, table: Table, files: DirectoryFiles) -> ColumnRoles | None:
        return None  # The stored `label` option records whether a column was used in training.

    @override
    def _assign_roles(self, table: Table, files: DirectoryFiles | None, notes: list[str]) -> ColumnRoles:
        schema = self.schema
        input_sizes = len(schema.channels), len(schema.channels) * (schema.window or 1)
        if not has_column_names(table) and len(table.names) in input_sizes:
            # The table contains only the inputs, so the column positions of the training file do not apply.
            return ColumnRoles(channels=table.names)
        channels = [] if schema.options.layout == "wide" else self._match_channels(table.names)
        inherited = set(filter(self.is_inherited, (*ROLES, "channels", "ignore")))
        constraints = resolve_constraints(table, self.options, files, inherited, channels)
        undetected_roles = ("target", "label") if schema.options.target else ("target",)
        constraints = replace(
            constraints,
            columns=constraints.columns | {role: constraints.columns[role] or () for role in undetected_roles},
            drops_empty_columns=False,
            drops_counters=False,
            detects_run_ids=constraints.detects_run_ids and bool(channels),
            rejects_times_with_units=False,
        )
        return assign_roles(table, constraints, notes)

    @override
    def _infer_wide_columns(
        self, table: Table, roles: ColumnRoles, files: DirectoryFiles | None
    ) -> WideColumnMap | None:
        was_wide, channel_count = self.schema.options.layout == "wide", len(self.schema.channels)
        if not self.is_inherited("layout") or (was_wide and len(roles.channels) == self.schema.window):
            return infer_wide_columns(table, roles, self.options, files)
        column_map = find_dominant_wide_columns(roles)
        if column_map is None or self._match_channels(roles.channels):
            return None
        if was_wide or has_explicit_steps(column_map, roles, self.options) or channel_count == len(column_map.channels):
            return column_map
        if channel_count == len(roles.channels):
            return None
        return infer_wide_columns(table, roles, replace(self.options, layout=None), files)

    @override
    def _infer_segmentation(self, table: Table, roles: ColumnRoles, files: DirectoryFiles | None) -> Segmentation:
        # The layout and the id columns of the training file do not constrain this file.
        options = replace(
            self.options, sequence=None, layout=None if self.is_inherited("layout") else self.options.layout
        )
        segmentation = infer_segmentation(table, roles, options, files)
        if not (self.schema.window or options.window or options.step or options.layout == "continuous"):
            segmentation = segmentation._replace(uses_ids=True)
        window = options.window or (None if options.layout == "long" else self.schema.window)
        unit = "window" if window else segmentation.unit if options.step else "segment"
        return segmentation._replace(unit=unit, window=window)

    def _match_channels(self, names: Sequence[str]) -> list[str]:
        """Return the `names` that match the model's channels, or an empty list unless all channels are present."""
        indices = find_name_indices(names, self.schema.channels) if self.schema.named else []
        return [] if None in indices else [names[index] for index in indices if index is not None]
