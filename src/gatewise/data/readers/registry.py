"""The registry of file formats."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gatewise._utils.discovery import import_submodules
from gatewise._utils.formatting import format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.exceptions import ParameterError

type ReadFunction = Callable[[Path, Planner], Dataset]


class FormatReader(NamedTuple):
    """A registered reader. See `register_reader` for the fields."""

    function: ReadFunction
    suffixes: tuple[str, ...]
    predicate: Callable[[Path], bool] | None
    has_fixed_axes: bool

    def __call__(self, path: Path, planner: Planner) -> Dataset:
        if self.has_fixed_axes:
            reject_channels_first(planner)
        return self.function(path, planner)

    def matches_path(self, path: Path) -> bool:
        """Return whether this reader handles `path`."""
        has_suffix = path.name.lower().endswith(self.suffixes) and not path.is_dir()
        return has_suffix or (self.predicate is not None and self.predicate(path))


_readers: list[FormatReader] = []


def register_reader(
    *suffixes: str, predicate: Callable[[Path], bool] | None = None, has_fixed_axes: bool = True
) -> Callable[[ReadFunction], ReadFunction]:
    """Register the decorated function as the reader of a file format.

    The function takes the path and a `Planner`, whose `options` are the read options. It returns a `Dataset` of the
    samples as stored, and raises `DataError` for invalid content. `read` adds the path to the error message, and
    applies channel selection, missing values, resampling, windowing and the model's schema to the result.

    A format that stores rows and columns uses `gatewise.data.tables.registry.register_table_format` instead. Its parser
    returns a table, and `read`, `read_series` and directories then infer its column roles and layout as for CSV.

    Args:
        *suffixes: The lowercase file name suffixes of the format, such as ".npz".
        predicate: Selects further files or directories, which a suffix cannot identify.
        has_fixed_axes: Whether the format fixes the axis order, so that `channels_first=True` is an error.

    Returns:
        The decorator.
    """

    def register_function(function: ReadFunction) -> ReadFunction:
        _readers.append(FormatReader(function, suffixes, predicate, has_fixed_axes))
        return function

    return register_function


def find_reader(path: Path) -> FormatReader | None:
    """Return the reader of `path`, or None if it is a table or a directory of samples."""
    import_submodules("gatewise.data.readers.formats")
    return next((reader for reader in _readers if reader.matches_path(path)), None)


def reject_channels_first(planner: Planner) -> None:
    """Raise `ParameterError` if `channels_first` is set, for a source that fixes its axis order."""
    if planner.options.channels_first:
        raise ParameterError(
            f"{format_option('channels_first')} applies to arrays only; this format has a fixed axis order"
        )
