"""The record entries that say all the scales of a calibrated graph."""

from collections.abc import Iterator
from dataclasses import replace

from qgen.ir.graph import Graph, Scale
from qgen.ops.layers import Layer
from qgen.record.entry import Entry
from qgen.record.keys import Keys


def entries_for(calibrated: Graph, faithful: Graph) -> Iterator[Entry]:
    """A rewritten node keeps the name and inputs of the first node that it stands for, so its key binds there."""
    for node in calibrated.nodes:
        for position, scale in sorted(node.reads.items()):
            if isinstance(node.op, Layer):
                yield replace(_entry(node.name, scale), scale_w=tuple(node.op.weights.grid().steps.tolist()))
            else:
                yield _tensor_entry(f"{node.name}:{node.slot(position)}", scale)
    keys = Keys(faithful)
    for name, tensor in calibrated.tensors.items():
        is_the_models_own = name in faithful.tensors and faithful.tensors[name].scale
        if tensor.scale is not None and not is_the_models_own:
            yield _tensor_entry(keys.of_tensor(name), tensor.scale)


def _tensor_entry(key: str, scale: Scale) -> Entry:
    return replace(_entry(key, scale), is_tensor=True)


def _entry(key: str, scale: Scale) -> Entry:
    given = scale.format
    return Entry(key, scale_d=given.scale, offset_d=given.zero_point, act_type=given.dtype.upper())
