"""Find the engines, objectives or scorers of a package, so that a new one needs no entry in any list."""

import importlib
import pkgutil
from typing import Any


def discover(package_name: str, attribute: str) -> dict[str, Any]:
    """Imports each module of the package, and returns the `attribute` of those that have it.

    The values are keyed by their `name`, and sorted by their `order`.
    """
    package = importlib.import_module(package_name)
    plugins = []
    for module_info in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{package_name}.{module_info.name}")
        if hasattr(module, attribute):
            plugins.append(getattr(module, attribute))
    plugins.sort(key=lambda plugin: plugin.order)
    return {plugin.name: plugin for plugin in plugins}
