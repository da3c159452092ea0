"""Gives layers and activations the formats that the options ask for."""

from dataclasses import replace

from qgen.errors import QgenError
from qgen.ir.graph import Arithmetic, Graph, Node, Scale
from qgen.ir.program import Note
from qgen.ir.types import Format, Interval
from qgen.ops.layers import Layer
from qgen.options import ALL_LAYERS, Options
from qgen.record.keys import BadEntryError, Keys

# An int8 range clips what is rare. 16 bits have room to spare for that.
_INT16_HEADROOM = 2


def with_formats(graph: Graph, options: Options) -> Graph:
    """For a rewritten graph. The scales that calibration adds later are its own to give the right type."""
    if graph.arithmetic is not Arithmetic.OWN:
        if options.weights or options.activations:
            flag = "--weights" if options.weights else "--activations"
            raise QgenError(f"{graph.source} is quantized already and keeps its own types. Leave out {flag}.")
        return graph
    if options.activations == "float32":
        graph = replace(_with_scales(graph, None), in_float=True)
    elif options.activations == "int16":
        graph = _with_scales(graph, "int16")
    return _with_weight_formats(graph, options)


def named_layers(graph: Graph, options: Options) -> dict[str, str]:
    """The format of each layer that `--weights LAYER=FORMAT` names, by node name."""
    keys = Keys(graph)
    formats: dict[str, str] = {}
    for key, name in options.weights.items():
        if key == ALL_LAYERS:
            continue
        try:
            nodes = keys.find(key).nodes
        except BadEntryError as error:
            raise QgenError(f"{graph.source}: --weights {key}={name}: {error}. `qgen compare` lists layers.") from None
        if not nodes or not all(isinstance(node.op, Layer) and node.op.holds(name) for node in nodes):
            raise QgenError(f"{graph.source}: node {key!r} cannot have {name} weights. `qgen compare` lists layers.")
        formats |= {node.name: name for node in nodes}
    return formats


def in_format(node: Node, name: str) -> Node:
    assert isinstance(node.op, Layer)
    return replace(node, op=replace(node.op, weights=node.op.weights.in_format(name)))


def widened(scale: Scale) -> Scale:
    """An int16 scale for the values that an int8 one was made for."""
    if scale.format.dtype != "int8":
        return scale
    reach = scale.format.range.magnitude * (1 if scale.is_limit else _INT16_HEADROOM)
    return replace(scale, format=Format.covering(Interval(-reach, reach), "int16"))


def _with_scales(graph: Graph, dtype: str | None) -> Graph:
    """With each scale widened, or with none."""
    nodes = (replace(node, reads={p: widened(s) for p, s in node.reads.items() if dtype}) for node in graph.nodes)
    tensors = {
        name: replace(tensor, scale=widened(tensor.scale) if tensor.scale and dtype else None)
        for name, tensor in graph.tensors.items()
    }
    return replace(graph, nodes=tuple(nodes), tensors=tensors)


def _with_weight_formats(graph: Graph, options: Options) -> Graph:
    named, for_all = named_layers(graph, options), options.weights.get(ALL_LAYERS, "auto")
    nodes, left_out = [], []
    for node in graph.nodes:
        if isinstance(node.op, Layer):
            weights, name = node.op.weights, named.get(node.name, for_all)
            if name != "auto" and node.op.holds(name):
                node = in_format(node, name)
            elif name != "auto":
                left_out.append(node.name)
            elif graph.in_float and not node.reads and weights.format == "int8" and not weights.source:
                node = in_format(node, "float32")
        nodes.append(node)
    text = f"{len(left_out)} transposed convolutions keep their weights' format, as they cannot have {for_all}"
    notes = [Note(tuple(left_out), text, "summary")] if left_out else []
    return replace(graph, nodes=tuple(nodes), notes=(*graph.notes, *notes))
