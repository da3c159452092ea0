"""From a model file to a generated folder, or to a record."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from qgen import compiler
from qgen.api.generated import GeneratedModel, load
from qgen.data import DataOptions, DataSource, InputSpec, Samples, read_samples
from qgen.emit.c_text import model_name
from qgen.emit.manifest import Json
from qgen.emit.write import write_folder
from qgen.files import write_file
from qgen.frontend import Model, ReadOptions, read_model
from qgen.frontend.model import sha256
from qgen.ir.graph import Graph
from qgen.options import IO_LAYOUTS, Options, check_choice
from qgen.record.read import read_record
from qgen.record.write import format_record

PathArgument: TypeAlias = str | os.PathLike[str]


def generate(
    model: PathArgument,
    output: PathArgument,
    *,
    record: PathArgument | None = None,
    calib: DataSource | None = None,
    name: str | None = None,
    target: str = "portable",
    optimize: str = "balanced",
    input_type: str | None = None,
    output_type: str | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] = (),
    states: Mapping[str, str] | None = None,
    io_layout: str = "source",
    data_options: DataOptions | None = None,
) -> GeneratedModel:
    """Compile `model` into the folder `output`."""
    reading = _read_options(input_shapes, outputs, states, io_layout)
    options = Options(
        target, optimize, input_type, output_type, reading.input_shapes, reading.outputs, reading.states, io_layout
    )
    name = model_name(name, Path(model).stem)
    source = read_model(Path(model), reading)
    graph = source.graph()
    entries = None if record is None else read_record(Path(record))
    samples = None if calib is None else _read_calibration(calib, graph, data_options)

    program = compiler.to_program(graph, entries, samples, options)
    write_folder(Path(output), name, compiler.to_files(program, name, options, _hashes(source, record, samples)))
    return load(Path(output) / f"{name}.qgen")


def calibrate(
    model: PathArgument,
    calib: DataSource,
    output: PathArgument,
    *,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] = (),
    states: Mapping[str, str] | None = None,
    io_layout: str = "source",
    data_options: DataOptions | None = None,
) -> Json:
    """Measure ranges on `calib`, and write the record `output`, with which `generate` needs no data."""
    graph = read_model(Path(model), _read_options(input_shapes, outputs, states, io_layout)).graph()
    samples = _read_calibration(calib, graph, data_options)
    entries = compiler.to_record(graph, samples)
    write_file(Path(output), format_record(entries).encode())
    return {"record": str(output), "entries": len(entries), "samples": len(samples)}


def _read_options(
    input_shapes: Mapping[str, Sequence[int]] | None,
    outputs: Sequence[str],
    states: Mapping[str, str] | None,
    io_layout: str,
) -> ReadOptions:
    check_choice("io_layout", io_layout, IO_LAYOUTS)
    shapes = {name: tuple(map(int, shape)) for name, shape in sorted((input_shapes or {}).items())}
    return ReadOptions(
        shapes,
        (outputs,) if isinstance(outputs, str) else tuple(outputs),
        dict(sorted((states or {}).items())),
        io_layout,
    )


def _read_calibration(calib: DataSource, graph: Graph, options: DataOptions | None) -> Samples:
    specs = [InputSpec(name, graph.tensors[name].shape) for name in graph.inputs]
    return read_samples(calib, specs, options or DataOptions())


def _hashes(model: Model, record: PathArgument | None, samples: Samples | None) -> Json:
    (file, digest), *external = model.hashes.items()
    hashes: Json = {"model": {"file": file, "sha256": digest}, "external_data": dict(external)}
    if record is not None:
        hashes["record"] = {"file": Path(record).name, "sha256": sha256(Path(record).read_bytes())}
    if samples is not None:
        values = hashlib.sha256()
        for sample in samples:
            for array in sample:
                values.update(array.astype("<f4").tobytes())
        hashes["calibration"] = {"samples": len(samples), "sha256": values.hexdigest()}
    return hashes
