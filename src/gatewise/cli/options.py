"""Arguments and options that several commands have."""

import itertools
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer


def _expand_user(path: Path | None) -> Path | None:
    # A shell does not expand the ~ in --output=~/file, and `check_output` needs the real paths.
    return path and Path(os.path.expanduser(path))


def make_option(metavar: str, help: str) -> Any:
    """Return an option that takes a value, and whose flag is derived from the parameter's name."""
    return typer.Option(metavar=metavar, help=help)


def make_count_option(help: str, minimum: int = 1) -> Any:
    """Return an option that takes an integer of at least `minimum`."""
    return typer.Option(min=minimum, metavar="N", help=help)


def make_path_option(*flags: str, metavar: str = "FILE", help: str) -> Any:
    """Return an option that takes a path, in which ~ is expanded."""
    return typer.Option(*flags, metavar=metavar, help=help, callback=_expand_user)


def choose_report_path(stem: str) -> Path:
    """Return an unused report path in the working directory, or in a temporary directory if that is read-only."""
    directory = Path() if os.access(os.curdir, os.W_OK) else Path(tempfile.mkdtemp())
    paths = (directory / f"gatewise-{stem}{f'-{number}' * (number > 1)}.html" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


_DATA_HELP = "Table (CSV, Excel, Parquet), .npz, .ts or IDX file, or directory of samples."
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA_HELP, callback=_expand_user)]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="Model file (.gw).", callback=_expand_user)]

_ACTIVATION_HELP = "Activation: sst, standard, sst_gates, sst_head, shifted, or a function name."
ActivationOption = Annotated[str | None, make_option("NAME", f"{_ACTIVATION_HELP} Default: sst, or nipuna for images.")]
CellOption = Annotated[str | None, make_option("NAME", "Recurrent cell: gru (default), mopgru or lstm.")]
NetworkOption = Annotated[str | None, make_option("NAME", "Network architecture: auto (default) or plain.")]
EpochsOption = Annotated[int | None, make_count_option("Training epochs. Default: derived from the data size.")]
DeviceOption = Annotated[str, make_option("NAME", "Training device, such as cpu or cuda.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Random seed.")]
UnusedSeedOption = Annotated[int, make_option("N", "Ignored: this command is deterministic.")]
JobsOption = Annotated[int | None, make_count_option("Number of parallel fits. Default: one per CPU core.")]
CacheOption = Annotated[Path | None, make_path_option(metavar="DIRECTORY", help="Cache directory for finished fits.")]
NoCacheOption = Annotated[bool, typer.Option("--no-cache", help="Do not read or write cached fits.")]
RangeCheckOption = Annotated[
    bool | None,
    typer.Option("--range-check/--no-range-check", help="Reject input far outside the training range. Default: on."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
