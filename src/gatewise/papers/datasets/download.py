"""Downloading a data set into the cache directory."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pooch
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import Progress

from gatewise._utils.files import write_atomically
from gatewise.data.readers.formats.idx import is_idx_file
from gatewise.exceptions import DataError, MissingDataError
from gatewise.papers.datasets.archives import list_member_sizes, suppress_pooch_log, translate_archive_errors
from gatewise.papers.datasets.sources import SOURCES

DIRECTORY_VARIABLE = "GATEWISE_DOWNLOADS"
"""The environment variable that overrides the cache directory."""
MIRROR_VARIABLE = "GATEWISE_MIRROR"
"""The environment variable with a URL that serves ``<data set>/<file>``, and replaces each `base_url`."""


def download_dataset(name: str) -> Path:
    """Return the cached file or directory of the data set `name`, after downloading any missing or damaged file."""
    source = SOURCES[name]
    cache_directory = os.environ.get(DIRECTORY_VARIABLE) or user_cache_path("gatewise", appauthor=False) / "data"
    directory = Path(cache_directory).expanduser() / name
    if name == "gold":
        return _download_gold_prices(directory / "GC=F.csv")
    if source.base_url is None:
        raise MissingDataError(f"{source.title} of the paper are not public; {source.format_hint()}")
    base_url = f"{mirror.rstrip('/')}/{name}" if (mirror := os.environ.get(MIRROR_VARIABLE)) else source.base_url
    for file_name, checksum in source.checksums.items():
        url = f"{base_url}/{file_name}"
        cached_name = file_name.removesuffix(".gz") if is_idx_file(file_name) else file_name
        try:
            with suppress_pooch_log():
                pooch.retrieve(url, checksum, cached_name, directory, downloader=_download_and_validate)
        except (OSError, ValueError) as error:  # Pooch raises ValueError for a checksum mismatch.
            raise DataError(
                f"cannot download {source.title} from {url} ({error}); try again, or {source.format_hint()}"
            ) from error
    return directory


def _download_and_validate(url: str, output_path: str, _: object) -> None:
    """Write the file whose checksum pooch verifies before it moves the file into the cache."""
    if is_idx_file(url):
        with TemporaryDirectory() as directory:
            _download_file(url, compressed_path := f"{directory}/download.gz")
            with translate_archive_errors():
                pooch.Decompress(name=output_path)(compressed_path, "download", None)
        return
    _download_file(url, output_path)
    # An archive has no checksum, so an error page or a truncated file would otherwise stay in the cache.
    with translate_archive_errors():
        if not list_member_sizes(Path(output_path), is_zip=url.endswith(".zip")):
            raise DataError("the archive is empty")


def _download_file(url: str, output_path: str) -> None:
    with Progress(console=Console(stderr=True, markup=False), redirect_stdout=False) as progress:
        task = progress.add_task(f"Downloading {url.rpartition('/')[2]}", total=None)
        bar: SimpleNamespace = SimpleNamespace(  # Pooch expects the interface of tqdm.
            update=lambda byte_count: progress.update(task, advance=byte_count, total=bar.total or None),
            reset=lambda: progress.update(task, completed=0),
            close=lambda: None,
        )
        pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16)(url, output_path, None)


def _download_gold_prices(path: Path) -> Path:
    if path.exists():
        return path
    hint = SOURCES["gold"].format_hint()
    try:
        import yfinance
    except ImportError as error:
        raise MissingDataError(f"{hint}, or download it with yfinance: pip install 'gatewise[yfinance]'") from error
    Console(stderr=True, highlight=False).print("Downloading GC=F from Yahoo Finance.")
    try:
        prices = yfinance.Ticker("GC=F").history(start="2000-01-01", end="2024-01-01", auto_adjust=False, actions=False)
    except Exception as error:  # The errors of yfinance and of its HTTP library have no other common base class.
        raise DataError(f"yfinance cannot download GC=F ({error}); try again, or {hint}") from error
    if prices.empty:
        raise DataError(f"yfinance returned no prices for GC=F; try again, or {hint}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, prices.to_csv(date_format="%Y-%m-%d").encode())
    return path
