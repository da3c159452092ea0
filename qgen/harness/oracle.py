"""Runs the source model with an outside runtime, so that the error against it does not rest on qgen's own code."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from qgen.emit.folder import Folder
from qgen.errors import QgenError
from qgen.frontend.model import read_model_bytes, sha256
from qgen.frontend.onnx.load import parse
from qgen.harness.driver import Sample


def check_is_source(folder: Folder, model: Path) -> None:
    sources = folder.manifest["sources"]
    external = {model.parent / location: digest for location, digest in sources["external_data"].items()}
    for file, digest in {model: sources["model"]["sha256"], **external}.items():
        if sha256(read_model_bytes(file)) != digest:
            raise QgenError(
                f"{file} is not what {folder.path} was generated from: its hash is not the one in {folder.name}.json. "
                "Give that model, or run `qgen generate` again."
            )


def source_outputs(folder: Folder, model: Path, samples: Iterable[Sample]) -> Iterator[Sample]:
    """Real outputs from ONNX Runtime."""
    import onnx
    import onnxruntime

    program = folder.program
    proto, _ = parse(model, read_model_bytes(model))
    names = [port.name for port in program.outputs]
    declared = {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names if name not in declared)
    types = {info.name: info.type.tensor_type.elem_type for info in proto.graph.input}

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    # Without this, its integer kernels saturate on x86 processors that lack VNNI.
    settings.add_session_config_entry("session.x64quantprecision", "1")
    try:
        session = onnxruntime.InferenceSession(proto.SerializeToString(), settings, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base
        raise QgenError(f"ONNX Runtime cannot load {model}: {error}\nLeave out --model to check the C alone.") from None
    for sample in samples:
        feed = {}
        for port, values in zip(program.inputs, sample, strict=True):
            real = values if values.dtype.kind == "f" else port.dequantize(values)
            feed[port.name] = real.astype(onnx.helper.tensor_dtype_to_np_dtype(types[port.name]))
        try:
            results = session.run(names, feed)
        except Exception as error:
            raise QgenError(
                f"ONNX Runtime cannot run {model}: {error}\nLeave out --model to check the C alone."
            ) from None
        yield tuple(np.asarray(result, np.float32).ravel() for result in results)
