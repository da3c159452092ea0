"""Writes a model's outputs."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from qgen.errors import QgenError
from qgen.files import write_file


def check_output_path(path: Path, count: int) -> None:
    """Fails, before any long work, if `path` cannot hold `count` outputs."""
    suffix = path.suffix.lower()
    if path.is_dir():
        raise QgenError(f"{path}: is a folder; name an .npy or .npz file")
    if suffix not in (".npy", ".npz"):
        raise QgenError(f"{path}: outputs are written as .npy or .npz; end the name with one of them")
    if suffix == ".npy" and count != 1:
        raise QgenError(f"{path}: .npy holds one output, but the model has {count}; use {path.with_suffix('.npz')}")


def write_outputs(path: Path, outputs: Mapping[str, np.ndarray]) -> None:
    check_output_path(path, len(outputs))
    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(content, next(iter(outputs.values())), allow_pickle=False)
    else:
        # np.savez takes the names as keywords, so it cannot write an output named "file".
        with zipfile.ZipFile(content, "w") as archive:
            for name, values in outputs.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)
    write_file(path, content.getvalue())
