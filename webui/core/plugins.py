"""Find the engines, objectives or scorers of a package, so that a new one needs no entry in any list."""

import importlib
import pkgutil
from typing import Any


def defined(package_name: str, attribute: str) -> list[Any]:
    """Imports each module of the package, and returns the `attribute` of those that have it."""
    package = importlib.import_module(package_name)
    names = [f"{package_name}.{module.name}" for module in pkgutil.iter_modules(package.__path__)]
    modules = map(importlib.import_module, names)
    return [getattr(module, attribute) for module in modules if hasattr(module, attribute)]


def discover(package_name: str, attribute: str) -> dict[str, Any]:
    """Returns the same, keyed by their `name` and sorted by their `order`."""
    plugins = sorted(defined(package_name, attribute), key=lambda plugin: plugin.order)
    return {plugin.name: plugin for plugin in plugins}
