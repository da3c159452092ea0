"""Gives a scale to every tensor that the record and the model leave open, from sample inputs."""

import math
from collections.abc import Iterator
from dataclasses import replace

from qgen.data import Samples
from qgen.errors import QgenError
from qgen.ir.graph import Graph, Node, Scale
from qgen.ir.types import Array, Format, Interval
from qgen.ops.functions import Function
from qgen.ops.layers import Layer
from qgen.quantize.demand import find_demands, input_format
from qgen.quantize.families import family_roots
from qgen.quantize.features import leading_scaling

_SOURCE = "calibration"


def calibrate_graph(graph: Graph, samples: Samples) -> Graph:
    """Tensors that share their codes, such as those before and after a max pool, get one range for all readers."""
    ranges = measure_ranges(graph, samples)
    roots = family_roots(graph)
    fixed = _without_limits(graph)
    demands = find_demands(fixed)
    scalings = {name: leading_scaling(graph, name) for name in graph.inputs}
    absorbed = {scaling.nodes[-1].name for scaling in scalings.values() if scaling}

    def is_open(node: Node, position: int) -> bool:
        name = node.inputs[position]
        is_given = position in node.reads or any(graph.tensors[t].scale for t in (name, roots[name]))
        is_constant = roots[name] in graph.producer and not graph.producer[roots[name]].inputs
        stays_wide = node.op.reads_wide or is_constant or graph.tensors[name].is_label
        return not (is_given or node.op.keeps_format or stays_wide or node.name in absorbed)

    edges = [
        (node, position) for node in fixed.nodes for position in range(len(node.inputs)) if is_open(node, position)
    ]
    shared: dict[str, Interval] = {}
    for node, position in edges:
        name = node.inputs[position]
        needed = node.op.telling(ranges[name], node.clamp) if isinstance(node.op, Function) else ranges[name]
        shared[roots[name]] = needed.union(shared.get(roots[name], needed))

    reads = {node.name: dict(node.reads) for node in graph.nodes}
    for node, position in edges:
        name, limit = node.inputs[position], reads[node.name].get(position)
        recorded = demands[name].agreed
        if limit is not None:
            reads[node.name][position] = _measured(shared[roots[name]].clamped(limit.format.range), limit.source)
        elif recorded is None:
            reads[node.name][position] = _measured(shared[roots[name]], _SOURCE)
        elif isinstance(node.op, Layer):
            reads[node.name][position] = Scale(recorded, "another reader of its input")

    tensors = dict(graph.tensors)
    for name in graph.outputs:
        if tensors[name].scale is None and not tensors[name].is_label:
            tensors[name] = replace(tensors[name], scale=_measured(ranges[name], _SOURCE))
    graph = replace(graph, nodes=tuple(replace(node, reads=reads[node.name]) for node in graph.nodes), tensors=tensors)
    entries = [scaling.output if scaling else name for name, scaling in scalings.items()]
    return _with_entry_scales(graph, [*entries, *(carry.read for carry in graph.carries)], ranges)


def _with_entry_scales(graph: Graph, entries: list[str], ranges: dict[str, Interval]) -> Graph:
    """An input or a state needs a scale of its own where its readers do not settle one."""
    demands, tensors = find_demands(graph), dict(graph.tensors)
    for name in entries:
        if input_format(graph, demands, name) is None:
            tensors[name] = replace(tensors[name], scale=_measured(ranges[name], _SOURCE))
    return replace(graph, tensors=tensors)


def _traces(graph: Graph, samples: Samples) -> Iterator[tuple[int, dict[str, Array]]]:
    """A model with state sees the samples as one stream, and each of them after a reset too."""
    state: dict[str, Array] = {}
    for number, sample in enumerate(samples):
        if state:
            yield number, graph.trace(sample)
        yield number, graph.trace(sample, state)


def measure_ranges(graph: Graph, samples: Samples) -> dict[str, Interval]:
    ranges: dict[str, Interval] = {}
    for number, trace in _traces(graph, samples):
        for name, values in trace.items():
            seen = Interval.of(values)
            if not math.isfinite(seen.high - seen.low):
                where = f"node {graph.producer[name].name!r}" if name in graph.producer else f"input {name!r}"
                raise QgenError(
                    f"{graph.source}: {where} gives NaN or infinity on sample {number} of {samples.name}. "
                    "Check that the data is scaled as it was in training."
                )
            ranges[name] = seen.union(ranges.get(name, seen))
    for carry in graph.carries:
        ranges[carry.read] = ranges[carry.read].union(ranges[carry.written])
    return ranges


def _measured(values: Interval, source: str) -> Scale:
    return Scale(Format.covering(values, "int8"), source)


def _without_limits(graph: Graph) -> Graph:
    nodes = (replace(node, reads={p: s for p, s in node.reads.items() if not s.is_limit}) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
