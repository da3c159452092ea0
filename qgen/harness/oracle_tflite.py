"""Runs a .tflite model with TFLite Micro."""

import importlib.util
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from qgen.emit.folder import Folder
from qgen.errors import QgenError
from qgen.frontend.model import ReadOptions, read_model_bytes
from qgen.frontend.tflite.load import SourceTensor
from qgen.frontend.tflite.translate import Translation
from qgen.harness.driver import Sample
from qgen.ir.program import Port
from qgen.ir.types import Array
from qgen.ops.tflite.codes import quantize_half_away

_WAY_OUT = "Leave out --model to check the C alone."


def micro_outputs(folder: Folder, model: Path, samples: Iterable[Sample], stream: bool = False) -> Iterator[Sample]:
    """Real outputs. The model is cut at the folder's outputs and given the shapes that qgen inferred."""
    if importlib.util.find_spec("tflite_micro") is None:
        raise QgenError(
            f"comparing with {model} needs TFLite Micro. Install it with `pip install tflite-micro`. {_WAY_OUT}"
        )
    ports, content = folder.program.inputs, read_model_bytes(model)
    names = tuple(port.name for port in folder.program.outputs)
    translation = Translation(model, content, ReadOptions({port.name: port.shape for port in ports}, names))
    scope, tensors = translation.scope, translation.scope.graph.tensors
    inputs = [translation.naming.inputs[port.name] for port in ports]
    outputs = list(dict.fromkeys(translation.outputs.values()))
    shapes = {index: scope.shape(name) for index, name in enumerate(scope.names) if scope.is_computed(index)}
    shapes |= {index: port.shape for index, port in zip(inputs, ports, strict=True)}
    needed = set(translation.operators)
    operators = [number for number, operator in enumerate(scope.graph.operators) if operator in needed]
    feeds = [
        [_as_stored(values, port, tensors[index]) for values, port, index in zip(sample, ports, inputs, strict=True)]
        for sample in samples
    ]
    for results in _in_worker(model, (content, operators, shapes, inputs, outputs, feeds, stream)):
        by_tensor = dict(zip(outputs, results, strict=True))
        yield tuple(_as_real(by_tensor[index], tensors[index]) for index in translation.outputs.values())


def _as_stored(values: Array, port: Port, tensor: SourceTensor) -> Array:
    format, values = tensor.format(), values.reshape(port.shape)
    if format == port.format:
        return port.quantize(values) if values.dtype.kind == "f" else values
    real = values.astype(np.float32) if values.dtype.kind == "f" else port.dequantize(values)
    return real if format is None else quantize_half_away(real, format)


def _as_real(values: Array, tensor: SourceTensor) -> Array:
    format = tensor.format() if tensor.is_quantized else None
    return (format.dequantize(values) if format else values.astype(np.float32)).ravel()


def _in_worker(model: Path, arguments: tuple[object, ...]) -> list[list[Array]]:
    with tempfile.TemporaryDirectory(prefix="qgen-") as work:
        file = Path(work, "job.pickle")
        file.write_bytes(pickle.dumps(arguments))
        command = [sys.executable, "-P", str(Path(__file__).with_name("micro_worker.py")), str(file)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            said = done.stderr.partition("Traceback")[0].strip() or "".join(done.stderr.splitlines()[-1:])
            raise QgenError(f"TFLite Micro cannot run {model}: {said or 'it aborts'}\n{_WAY_OUT}")
        results: list[list[Array]] = pickle.loads(file.read_bytes())
        return results
