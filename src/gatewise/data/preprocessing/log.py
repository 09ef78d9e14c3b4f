"""`ReadLog`: the notes and counts that preprocessing accumulates."""

from dataclasses import dataclass
from typing import SupportsInt

from gatewise._utils.formatting import format_count


@dataclass
class ReadLog:
    """What preprocessing has assumed, changed and dropped so far.

    Attributes:
        notes: One sentence for each event.
        dropped_row_count: The number of source rows that are in no sample.
        gap_count: The number of gaps in time.
        is_partly_labelled: Whether rows were dropped because they have no label or target.
    """

    notes: list[str]
    dropped_row_count: int = 0
    gap_count: int = 0
    is_partly_labelled: bool = False

    def record_dropped_rows(self, row_count: SupportsInt, reason: str) -> None:
        """Count and note `row_count` dropped rows. `reason` completes "Dropped 3 rows ..."."""
        if count := int(row_count):
            self.dropped_row_count += count
            self.notes.append(f"Dropped {format_count(count, 'row')} {reason}.")
