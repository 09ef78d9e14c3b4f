"""The errors of table parsing."""

import numpy as np
from numpy.typing import NDArray

from gatewise.exceptions import DataError


class TableError(DataError):
    """A table is malformed or ambiguous.

    Attributes:
        problem: What is wrong, without the file name.
        hint: How to correct it, or an empty string.
        source_name: The name of the file, if known. The message then starts with it.
    """

    def __init__(self, problem: str, hint: str = "", source_name: str = "") -> None:
        super().__init__(problem, hint, source_name)
        self.problem, self.hint, self.source_name = problem, hint, source_name

    @property
    def detail(self) -> str:
        """The message without the file name."""
        return f"{self.problem}; {self.hint}" if self.hint else self.problem

    def __str__(self) -> str:
        return f"{self.source_name}: {self.detail}" if self.source_name else self.detail


class CellError(Exception):
    """A cell cannot be converted. `Table` catches it and raises a `TableError` with the line, column and value.

    Attributes:
        row: The index of the cell in the array that was being converted.
        problem: A clause that follows the cell's value in the message, such as "which is not a number".
        hint: How to correct it, or an empty string.
    """

    def __init__(self, row: int, problem: str, hint: str = "") -> None:
        super().__init__(row, problem, hint)
        self.row, self.problem, self.hint = row, problem, hint


def reject_cells(is_invalid: NDArray[np.bool_], problem: str, hint: str = "") -> None:
    """Raise a `CellError` for the first row at which `is_invalid` is true, if there is one."""
    if is_invalid.any():
        raise CellError(int(is_invalid.argmax()), problem, hint)
