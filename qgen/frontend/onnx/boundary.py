"""An ONNX model's inputs and outputs."""

from pathlib import Path

import onnx

from qgen.errors import QgenError, nearest
from qgen.frontend.builder import check_activation_shape
from qgen.frontend.model import ReadOptions, UnsupportedError
from qgen.ir.types import Shape, shape_text

FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
_INTEGER_TYPES: dict[int, str] = {
    onnx.TensorProto.INT8: "int8",
    onnx.TensorProto.UINT8: "uint8",
    onnx.TensorProto.INT16: "int16",
}


def integer_types(graph: onnx.GraphProto) -> dict[str, str]:
    """The type of each input that takes codes."""
    types = {info.name: info.type.tensor_type.elem_type for info in graph.input}
    return {name: _INTEGER_TYPES[kind] for name, kind in types.items() if kind in _INTEGER_TYPES}


def output_names(path: Path, graph: onnx.GraphProto, options: ReadOptions) -> tuple[str, ...]:
    computed = {name for node in graph.node for name in node.output if name}
    for name in options.outputs:
        if name not in computed:
            raise QgenError(f"{path}: --outputs names no computed tensor {name!r}{nearest(name, computed)}.")
    declared = [output.name for output in graph.output]
    return tuple(dict.fromkeys((*options.outputs, *options.states.values()) if options.outputs else declared))


def input_shapes(path: Path, graph: onnx.GraphProto, used: set[str], options: ReadOptions) -> dict[str, Shape]:
    """Old exporters list weights as inputs too, and a cut graph may need only some of the real ones."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {info.name: info for info in graph.input if info.name not in weights}
    for name in options.input_shapes:
        if name not in inputs:
            raise QgenError(f"{path}: --input-shape names no input {name!r}{nearest(name, inputs)}.")
    shapes = {}
    for name, info in inputs.items():
        if name in used or not options.outputs:
            try:
                shapes[name] = _static_shape(info, options.input_shapes.get(name))
                check_activation_shape(shapes[name])
            except UnsupportedError as error:
                raise QgenError(f"{path}: input {name!r}: {error}.") from None
    if not shapes:
        raise QgenError(f"{path} has no input, so there is nothing to compute. Check the export.")
    return shapes


def _static_shape(info: onnx.ValueInfoProto, pinned: Shape | None) -> Shape:
    tensor = info.type.tensor_type
    if tensor.elem_type not in (*FLOAT_TYPES, *_INTEGER_TYPES):
        raise UnsupportedError("it is not a tensor of floats, int8, uint8 or int16. Export the model with float inputs")
    sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
    declared = "x".join(str(size or dim.dim_param or "?") for size, dim in zip(sizes, tensor.shape.dim, strict=True))
    if pinned is not None:
        fits = len(pinned) == len(sizes) and all(size in (None, own) for size, own in zip(sizes, pinned, strict=True))
        if tensor.HasField("shape") and not fits:
            raise UnsupportedError(f"--input-shape gives {shape_text(pinned)}, but the model declares {declared}")
        return pinned
    if not tensor.HasField("shape") or None in sizes[1:]:
        example = "x".join(str(size or ("N" if axis else 1)) for axis, size in enumerate(sizes)) or "1xN"
        raise UnsupportedError(
            f"its shape ({declared or 'not given'}) is dynamic beyond the batch axis. "
            f"Pin it with --input-shape {info.name}={example}"
        )
    return tuple(size or 1 for size in sizes)
