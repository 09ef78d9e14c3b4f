"""The on-disk cache of job results: one JSON file, ``{"fit": value, "checksum": hex}``, for each key."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from gatewise._utils.files import StrPath, write_atomically
from gatewise._utils.formatting import format_option
from gatewise.exceptions import GatewiseWarning

_ENVIRONMENT_VARIABLE = "GATEWISE_CACHE"


class ResultCache:
    """A store of JSON objects by key. A key of None is never stored.

    Args:
        location: A directory, False to disable the cache, or True for the default. The default is the value of
            ``GATEWISE_CACHE`` (a directory or ``off``), or else the platform's user cache directory.
    """

    def __init__(self, location: bool | StrPath | None) -> None:
        if location is True:
            location = os.environ.get(_ENVIRONMENT_VARIABLE) or user_cache_path("gatewise", appauthor=False)
        self.directory = Path(location).expanduser() / "fits" if location and location != "off" else None

    def load_entry(self, key: str | None) -> dict[str, Any] | None:
        """Return the value stored under `key`, or None if the entry is missing or corrupt."""
        if self.directory is None or key is None:
            return None
        try:
            entry = json.loads((self.directory / f"{key}.json").read_bytes())
            return dict(entry["fit"]) if entry["checksum"] == _compute_checksum(key, entry["fit"]) else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def store_entry(self, key: str | None, value: dict[str, Any]) -> None:
        """Write `value` atomically. Concurrent writers of one key write the same value, so no lock is needed."""
        if self.directory is None or key is None:
            return
        entry = {"fit": value, "checksum": _compute_checksum(key, value)}
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path := self.directory / f"{key}.json", json.dumps(entry).encode())
            path.chmod(0o600)
        except OSError as error:  # An unwritable cache must not abort the run.
            warnings.warn(
                f"Cannot write to the cache {self.directory} ({error.strerror}), so this run cannot be resumed. "
                f"Set {format_option('cache')} or {_ENVIRONMENT_VARIABLE} to another directory.",
                GatewiseWarning,
                stacklevel=2,
            )
            self.directory = None


def _compute_checksum(key: str, value: object) -> str:
    return hashlib.sha256(json.dumps([key, value]).encode()).hexdigest()
