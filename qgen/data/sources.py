"""Chooses the reader for a source of samples."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from qgen.data.array_samples import array_samples, input_keys
from qgen.data.arrays import memory_array, npy_array, npz_array, npz_keys
from qgen.data.classes import class_indices
from qgen.data.folders import class_folders, data_files
from qgen.data.images import IMAGE_SUFFIXES, image_samples
from qgen.data.samples import DataOptions, DataSource, InputSpec, Samples
from qgen.data.table_samples import table_samples
from qgen.errors import QgenError
from qgen.files import reading

_TABLE_SUFFIXES = (".csv", ".tsv")
_SUFFIXES = (".npy", ".npz", *_TABLE_SUFFIXES, *IMAGE_SUFFIXES)
_IN_MEMORY = "the data"
_NO_OPTIONS = DataOptions()

_log = logging.getLogger("qgen")


def read_samples(source: DataSource, inputs: Sequence[InputSpec], options: DataOptions = _NO_OPTIONS) -> Samples:
    """Checks the shapes now. A NaN, an infinity or a bad image is an error when iteration reaches it."""
    if isinstance(source, str | os.PathLike):
        return _path_samples(Path(source), inputs, options)
    _refuse_unused(_IN_MEMORY, options)
    if isinstance(source, Mapping):
        keys = input_keys(_IN_MEMORY, list(source), inputs)
        return array_samples(_IN_MEMORY, [memory_array(f"{_IN_MEMORY}[{key!r}]", source[key]) for key in keys], inputs)
    return array_samples(_IN_MEMORY, [memory_array(_IN_MEMORY, source)], [_only_input(_IN_MEMORY, inputs)])


def _path_samples(path: Path, inputs: Sequence[InputSpec], options: DataOptions) -> Samples:
    name = str(path)
    with reading(path):
        path.stat()
    files = data_files(path, _SUFFIXES) if path.is_dir() else [path]
    if images := [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]:
        _refuse_unused(name, options, images=True)
        _check_files_beside_images(path, sorted(set(files) - set(images)))
        samples = image_samples(name, images, _only_input(name, inputs), options)
        return _with_folder_labels(samples, path, images, [1] * len(images))

    parts, label_texts = zip(*(_file_samples(file, inputs, options) for file in files), strict=True)
    samples = Samples(name, sum(map(len, parts)), lambda: itertools.chain.from_iterable(parts))
    if options.label_column is None:
        return _with_folder_labels(samples, path, files, [len(part) for part in parts])
    texts = list(itertools.chain.from_iterable(label_texts))
    indices = class_indices(name, texts)
    return dataclasses.replace(samples, labels=np.array([indices[text] for text in texts], np.int64))


def _file_samples(path: Path, inputs: Sequence[InputSpec], options: DataOptions) -> tuple[Samples, list[str]]:
    name, suffix = str(path), path.suffix.lower()
    if suffix in (*_TABLE_SUFFIXES, ".txt"):
        _refuse_unused(name, options, table=True)
        return table_samples(path, _only_input(name, inputs), options.label_column)
    _refuse_unused(name, options)
    if suffix == ".npy":
        return array_samples(name, [npy_array(path)], [_only_input(name, inputs)]), []
    if suffix == ".npz":
        arrays = [npz_array(path, key) for key in input_keys(name, npz_keys(path), inputs)]
        return array_samples(name, arrays, inputs), []
    raise QgenError(f"{path}: not a kind of data that qgen reads; give {', '.join(_SUFFIXES)} or a folder of them")


def _check_files_beside_images(folder: Path, others: Sequence[Path]) -> None:
    for file in others:
        if file.suffix.lower() not in _TABLE_SUFFIXES:
            raise QgenError(f"{folder}: holds both images and {file.name}; name one file, or a folder of one kind")
    if others:
        _log.warning("%s: reading the images, and not %s", folder, others[0].name)


def _with_folder_labels(samples: Samples, path: Path, files: Sequence[Path], counts: Sequence[int]) -> Samples:
    if not path.is_dir() or any(file.parent == path for file in files):
        return samples
    indices = class_indices(samples.name, class_folders(path))
    labels = np.repeat(np.array([indices[file.parent.name] for file in files], np.int64), counts)
    return dataclasses.replace(samples, labels=labels)


def _only_input(name: str, inputs: Sequence[InputSpec]) -> InputSpec:
    if len(inputs) != 1:
        names = ", ".join(repr(spec.name) for spec in inputs)
        raise QgenError(f"{name}: can feed one input, but the model has {len(inputs)}; give an .npz keyed by {names}")
    return inputs[0]


def _refuse_unused(name: str, options: DataOptions, *, table: bool = False, images: bool = False) -> None:
    if options.label_column is not None and not table:
        raise QgenError(f"{name}: --label-column applies only to CSV data; leave it out, and give --labels")
    if (options.mean or options.std) and not images:
        raise QgenError(f"{name}: --mean and --std apply only to image files; other data is used as it is")
