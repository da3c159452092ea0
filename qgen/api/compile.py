"""From a model file to a generated folder, or to a record."""

import logging
import os
from pathlib import Path
from typing import Any, TypeAlias

from qgen import compiler
from qgen.api.generated import GeneratedModel
from qgen.api.provenance import hash_sources, source_files
from qgen.data import DataOptions, DataSource, InputSpec, Samples, read_samples
from qgen.emit.c_text import model_name
from qgen.emit.depfile import write_depfile
from qgen.emit.folder import read_folder
from qgen.emit.manifest import Json
from qgen.emit.write import stale_files, write_folder
from qgen.errors import CheckFailedError, QgenError
from qgen.files import write_file
from qgen.frontend import Model, ReadOptions, read_model
from qgen.options import Options
from qgen.plan import make_plan
from qgen.record.awq import with_results
from qgen.record.read import read_record
from qgen.record.write import format_record
from qgen.search.budget import fastest_that_fits
from qgen.search.precision import chooses_formats, with_chosen_formats

PathArgument: TypeAlias = str | os.PathLike[str]

_FEW_SAMPLES = 16


def generate(
    model: PathArgument,
    output: PathArgument,
    *,
    record: PathArgument | None = None,
    calib: DataSource | None = None,
    awq: PathArgument | None = None,
    name: str | None = None,
    data_options: DataOptions | None = None,
    check: bool = False,
    depfile: PathArgument | None = None,
    stamp: PathArgument | None = None,
    also_depends_on: tuple[PathArgument, ...] = (),
    **options: Any,
) -> GeneratedModel:
    """Compile `model` into the folder `output`. The other keywords are the fields of `qgen.options.Options`.

    With `check`, write nothing, and raise `CheckFailedError` if the folder is not what would be written.
    """
    chosen, folder = Options.from_keywords(options), Path(output)
    name = model_name(name, Path(model).stem)
    source = read_source(model, chosen)
    graph = source.graph()
    if awq is not None and record is None:
        raise QgenError("--awq goes with a record. Add --record, or leave out --awq.")
    entries = None if record is None else with_results(read_record(Path(record)), None if awq is None else Path(awq))
    samples = None if calib is None else read_calibration(calib, source, data_options)

    if chooses_formats(chosen):
        program, fit = with_chosen_formats(graph, entries, samples, chosen)
    else:
        program, fit = compiler.to_program(graph, entries, samples, chosen), None
    if fit is None and (chosen.max_ram or chosen.max_flash):
        fit = fastest_that_fits(program, chosen, str(model))
    plan = fit.plan if fit else make_plan(program, chosen)
    files = compiler.to_files(plan, name, chosen, hash_sources(source, entries, samples))

    if not check:
        write_folder(folder, name, files)
        write_depfile(
            depfile, stamp, [folder / file for file in files], source_files(source, entries, calib, *also_depends_on)
        )
    elif stale := stale_files(folder, files):
        raise CheckFailedError(
            f"{folder} is out of date: {', '.join(stale)}. Run `qgen generate` without --check.", {"stale": stale}
        )
    return GeneratedModel(read_folder(folder / f"{name}.qgen"), fit.measured_flash if fit else None)


def calibrate(
    model: PathArgument,
    calib: DataSource,
    output: PathArgument,
    *,
    data_options: DataOptions | None = None,
    **options: Any,
) -> Json:
    """Measure ranges on `calib`, and write the record `output`, with which `generate` needs no data."""
    source = read_source(model, Options.from_keywords(options))
    graph, samples = source.graph(), read_calibration(calib, source, data_options)
    entries = compiler.to_record(graph, samples)
    write_file(Path(output), format_record(entries).encode())
    return {"record": str(output), "entries": len(entries), "samples": len(samples)}


def read_source(model: PathArgument, options: Options) -> Model:
    return read_model(Path(model), ReadOptions.of(options))


def read_calibration(calib: DataSource, model: Model, options: DataOptions | None) -> Samples:
    graph = model.graph()
    samples = read_samples(
        calib, [InputSpec(name, graph.tensors[name].shape) for name in graph.inputs], options or DataOptions()
    )
    first, *constant = next(iter(samples)), *range(len(graph.inputs) if len(samples) > 1 else 0)
    for sample in samples:
        constant = [position for position in constant if (sample[position] == first[position]).all()]
        if not constant:
            break
    warn = logging.getLogger("qgen").warning
    if len(samples) < _FEW_SAMPLES:
        warn(f"{samples.name} has only {len(samples)} samples, so real inputs may be clipped. Give 100 or more.")
    for position in constant:
        warn(f"input {graph.inputs[position]!r} is the same in every sample of {samples.name}. Check that data.")
    return samples
