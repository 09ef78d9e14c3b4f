"""Discovery of the modules that register themselves when they are imported."""

import importlib
import pkgutil
from functools import cache


@cache
def import_submodules(package_name: str) -> None:
    """Import each module of the package `package_name`. The package is listed only on the first call."""
    for module in pkgutil.iter_modules(importlib.import_module(package_name).__path__, f"{package_name}."):
        importlib.import_module(module.name)
