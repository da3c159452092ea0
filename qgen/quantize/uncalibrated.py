"""What takes calibration's place when there is no data."""

from dataclasses import replace

from qgen.errors import QgenError, nearest
from qgen.ir.graph import Graph, Node, Scale
from qgen.ir.types import Format
from qgen.ops.layers import Layer
from qgen.quantize.demand import or_record
from qgen.quantize.families import family_roots
from qgen.record.entry import Record


def complete_without_data(graph: Graph, record: Record | None) -> Graph:
    """Refuse layers that have no scale, and turn each range that is only a limit into a step."""
    roots = family_roots(graph)
    bare = [
        node
        for node in graph.nodes
        if isinstance(node.op, Layer) and 0 not in node.reads and graph.tensors[roots[node.inputs[0]]].scale is None
    ]
    if bare:
        if record is None:
            raise QgenError(
                f"{graph.source} has float layers, such as {bare[0].name!r}, which need scales. "
                f"Give sample inputs with --calib{or_record(graph, 'a record with --record')}."
            )
        keys = [entry.key for entry in record.entries]
        lines = "".join(f"\n  {node.name!r}{nearest((*node.aliases, node.name)[0], keys)}" for node in bare)
        raise QgenError(
            f"{record.path} has no entry for these layers of {graph.source}:{lines}\n"
            "Add the entries, or give sample inputs with --calib."
        )

    def narrowed(node: Node, position: int, scale: Scale) -> Scale:
        """After a ReLU, the negative half of the range would be wasted."""
        producer = graph.producer.get(roots[node.inputs[position]])
        if not scale.is_limit or producer is None:
            return scale
        return Scale(Format.covering(scale.format.range.clamped(producer.clamp), scale.format.dtype), scale.source)

    nodes = (replace(node, reads={p: narrowed(node, p, s) for p, s in node.reads.items()}) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
