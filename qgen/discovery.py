"""Lets a new operator or kernel be one new file, with no list to extend."""

import importlib
import pkgutil


def import_modules(package: str) -> None:
    """Import every module under `package`, in name order, so that each registers what it defines."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
