"""The registry of table formats."""

from collections.abc import Callable
from pathlib import Path

from gatewise._utils.discovery import import_submodules
from gatewise.data.table_options import TableOptions
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.raw_table import RawTable

type TableParser = Callable[[Path, TableOptions], RawTable]

_FORMATS_PACKAGE = "gatewise.data.tables.formats"
_MAX_SIGNATURE_BYTES = 64
_parsers_by_suffix: dict[str, TableParser] = {}
_parsers_by_signature: dict[bytes, TableParser] = {}


def register_table_format(*suffixes: str, signatures: tuple[bytes, ...] = ()) -> Callable[[TableParser], TableParser]:
    """Register the decorated function as the parser of a table format.

    The function takes the path and the `TableOptions`. It returns a `RawTable`, usually from `RawTable.from_arrow`,
    and raises `TableError` for invalid content. Column roles, windowing and directories of such files then work as
    for CSV.

    Args:
        *suffixes: The lowercase file name suffixes of the format, such as ".feather".
        signatures: The first bytes that identify the format. They take precedence over the suffix of any format.

    Returns:
        The decorator.
    """

    def register_parser(parser: TableParser) -> TableParser:
        _parsers_by_suffix.update(dict.fromkeys(suffixes, parser))
        _parsers_by_signature.update(dict.fromkeys(signatures, parser))
        return parser

    return register_parser


def get_table_suffixes() -> frozenset[str]:
    """Return the suffixes of all table formats."""
    import_submodules(_FORMATS_PACKAGE)
    return frozenset(_parsers_by_suffix)


def find_parser(path: Path) -> TableParser:
    """Return the parser for the first bytes of `path`, or else for its suffix, or else for delimited text."""
    import_submodules(_FORMATS_PACKAGE)
    try:
        with path.open("rb") as file:
            head = file.read(_MAX_SIGNATURE_BYTES)
    except OSError as error:
        raise TableError(f"the file cannot be read: {error.strerror}") from None
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    default = _parsers_by_suffix.get(suffix, _parsers_by_suffix[".csv"])
    return next((parser for signature, parser in _parsers_by_signature.items() if head.startswith(signature)), default)
