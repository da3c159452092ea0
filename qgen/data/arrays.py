"""Arrays, in memory or in .npy and .npz files, read one piece at a time."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from qgen.errors import QgenError
from qgen.files import reading

# zipfile raises RuntimeError for encryption and for compression that it lacks.
_DAMAGE = (ValueError, EOFError, SyntaxError, RuntimeError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class LazyArray:
    name: str
    shape: tuple[int, ...]
    # Gives the values in C order, cut into so many equal pieces.
    split: Callable[[int], Iterator[np.ndarray]]

    def load(self) -> np.ndarray:
        (whole,) = self.split(1)
        return whole.reshape(self.shape)


def memory_array(name: str, source: np.ndarray) -> LazyArray:
    try:
        values = np.asarray(source)
    except ValueError as error:
        raise QgenError(f"{name}: not an array of numbers: {error}") from error
    _require_numbers(name, values.dtype)
    return LazyArray(name, values.shape, lambda pieces: _split(values, pieces))


def npy_array(path: Path) -> LazyArray:
    return _stored_array(path, None)


def npz_keys(path: Path) -> list[str]:
    with _decoding(path), zipfile.ZipFile(path) as archive:
        return [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]


def npz_array(path: Path, key: str) -> LazyArray:
    return _stored_array(path, key)


def _stored_array(path: Path, key: str | None) -> LazyArray:
    name = str(path) if key is None else f"{path}[{key!r}]"
    with _open(path, key) as (file, file_bytes):
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        start = file.tell()
    _require_numbers(name, dtype)
    value_bytes = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or start + value_bytes > file_bytes:
        raise QgenError(f"{name}: truncated: it is too short for its shape {list(shape)}; save or copy it again")

    def split(pieces: int) -> Iterator[np.ndarray]:
        with _open(path, key) as (file, _):
            if fortran_order:
                # Each sample is scattered over the whole file.
                yield from _split(np.load(path, mmap_mode="r") if key is None else npy.read_array(file), pieces)
                return
            # Read, not mapped: mapped pages would count toward the process's memory.
            file.seek(start)
            for _ in range(pieces):
                yield np.frombuffer(file.read(value_bytes // pieces), dtype, math.prod(shape) // pieces)

    return LazyArray(name, shape, split)


def _split(values: np.ndarray, pieces: int) -> Iterator[np.ndarray]:
    return map(np.asarray, [values] if pieces == 1 else values)


def _require_numbers(name: str, dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise QgenError(f"{name}: holds Python objects, which qgen does not unpickle; save an array of numbers")
    if not np.can_cast(dtype, np.float64, "same_kind"):
        raise QgenError(f"{name}: holds {dtype} values, not real numbers; convert it with astype('float32')")


@contextlib.contextmanager
def _open(path: Path, key: str | None) -> Iterator[tuple[IO[bytes], int]]:
    """The .npy stream, and its length."""
    with _decoding(path):
        if key is None:
            with path.open("rb") as file:
                yield file, path.stat().st_size
        else:
            with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
                yield member, archive.getinfo(member.name).file_size


@contextlib.contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except _DAMAGE as error:
        writer = "numpy.savez" if path.suffix.lower() == ".npz" else "numpy.save"
        raise QgenError(f"{path}: damaged, or not a {path.suffix} file ({error}); write it with {writer}") from error
