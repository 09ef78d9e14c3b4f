"""Installed versions. Uses only the standard library, so that a baseline's environment can import it."""

import platform
from importlib.metadata import distributions


def get_versions(*packages: str) -> dict[str, str]:
    """Return the versions of Python and of the installed `packages`."""
    installed = {package.name: package.version for package in distributions()}
    return {"Python": platform.python_version()} | {name: installed[name] for name in packages if name in installed}
