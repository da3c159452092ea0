"""Gives a scale to every tensor that the record and the model leave open, from sample inputs."""

import math
from dataclasses import replace

from qgen.data import Samples
from qgen.errors import QgenError
from qgen.ir.graph import Graph, Node, Scale
from qgen.ir.types import Format, Interval
from qgen.ops.layers import Layer
from qgen.quantize.demand import find_demands
from qgen.quantize.families import family_roots

_SOURCE = "calibration"


def calibrate_graph(graph: Graph, samples: Samples) -> Graph:
    """Tensors that share their codes, such as those before and after a max pool, get one range for all readers."""
    ranges = measure_ranges(graph, samples)
    roots = family_roots(graph)
    fixed = _without_limits(graph)
    demands = find_demands(fixed)

    def is_open(node: Node, position: int) -> bool:
        name = node.inputs[position]
        is_given = position in node.reads or any(graph.tensors[t].scale for t in (name, roots[name]))
        return not (is_given or node.op.keeps_format or graph.tensors[name].is_label)

    edges = [
        (node, position) for node in fixed.nodes for position in range(len(node.inputs)) if is_open(node, position)
    ]
    shared: dict[str, Interval] = {}
    for node, position in edges:
        name = node.inputs[position]
        shared[roots[name]] = ranges[name].union(shared.get(roots[name], ranges[name]))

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
    return replace(graph, nodes=tuple(replace(node, reads=reads[node.name]) for node in graph.nodes), tensors=tensors)


def measure_ranges(graph: Graph, samples: Samples) -> dict[str, Interval]:
    ranges: dict[str, Interval] = {}
    for number, sample in enumerate(samples):
        for name, values in graph.trace(sample).items():
            seen = Interval.of(values)
            if not math.isfinite(seen.high - seen.low):
                where = f"node {graph.producer[name].name!r}" if name in graph.producer else f"input {name!r}"
                raise QgenError(
                    f"{graph.source}: {where} gives NaN or infinity on sample {number} of {samples.name}. "
                    "Check that the data is scaled as it was in training."
                )
            ranges[name] = seen.union(ranges.get(name, seen))
    return ranges


def _measured(values: Interval, source: str) -> Scale:
    return Scale(Format.covering(values, "int8"), source)


def _without_limits(graph: Graph) -> Graph:
    nodes = (replace(node, reads={p: s for p, s in node.reads.items() if not s.is_limit}) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
