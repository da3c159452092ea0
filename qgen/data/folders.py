"""Finds the data files in a folder, and the classes that its sub-folders stand for."""

import re
from collections.abc import Collection
from pathlib import Path

from qgen.errors import QgenError
from qgen.files import reading


def data_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of the folder and of its sub-folders, in the order that people count: 2.npy before 10.npy."""
    entries = [path for entry in _visible(folder) for path in (_visible(entry) if entry.is_dir() else [entry])]
    files = [path for path in entries if path.suffix.lower() in suffixes and not path.is_dir()]
    if not files:
        raise QgenError(f"{folder}: neither it nor its direct sub-folders hold data files ({', '.join(suffixes)})")
    return files


def class_folders(folder: Path) -> list[str]:
    """Empty ones count too: they keep the numbers of the later classes in place."""
    return [entry.name for entry in _visible(folder) if entry.is_dir()]


def _visible(folder: Path) -> list[Path]:
    with reading(folder):
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(entries, key=lambda entry: (re.sub(r"\d+", lambda run: run[0].zfill(20), entry.name), entry.name))
