"""Per-feature input scales. Where a scaling by feature leads the model, the caller's quantization does its work."""

from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Arithmetic, Graph, Node
from qgen.ir.types import UNBOUNDED, Array, Format
from qgen.ir.view import positions
from qgen.ops.elementwise import Affine
from qgen.ops.layout import Reshape, Transpose

# The tables have an entry for each element, so an image or a sequence gets them only where one scale would lose more.
_TOLERATED_SPREAD = 4


@dataclass(frozen=True, eq=False)
class FeatureScaling:
    nodes: tuple[Node, ...]  # reshapes, and then the scaling
    index: Array  # for each element of its output, the input's element
    gain: Array  # by element of the input
    offset: Array

    @property
    def output(self) -> str:
        return self.nodes[-1].output

    def tables(self, scaled: Format) -> tuple[Array, Array]:
        """A port's scales and offsets, with which its codes are those of the scaled features in this format."""
        scales, offsets = scaled.scale / self.gain, (-scaled.zero_point * scaled.scale - self.offset) / self.gain
        return scales.astype(np.float32), offsets.astype(np.float32)


def leading_scaling(graph: Graph, name: str) -> FeatureScaling | None:
    """That of input `name`, unless a scale is given for anything before it."""
    index, nodes = positions(graph.tensors[name].shape), []
    while graph.arithmetic is Arithmetic.OWN and len(graph.readers[name]) == 1:
        node = graph.readers[name][0][0]
        if graph.tensors[name].scale or name in graph.results or node.reads or node.clamp != UNBOUNDED:
            return None
        nodes.append(node)
        if not isinstance(node.op, Reshape | Transpose):
            is_scaling = isinstance(node.op, Affine) and graph.tensors[node.output].shape == index.shape
            return _if_worthwhile(tuple(nodes), index) if is_scaling else None
        index, name = node.op.evaluate(index), node.output
    return None


def _if_worthwhile(nodes: tuple[Node, ...], index: Array) -> FeatureScaling | None:
    affine = nodes[-1].op
    assert isinstance(affine, Affine)
    gain, offset = np.empty((2, index.size))
    gain[index], offset[index] = affine.gain, affine.offset
    sizes = np.abs(gain)
    if not 1e-20 < sizes.min() <= sizes.max() < 1e20 or not (np.ptp(gain) or np.ptp(offset)):
        return None
    is_vector = index.size == max(index.shape)
    is_spread = (
        sizes.max() > _TOLERATED_SPREAD * sizes.min() or np.ptp(offset / gain) * sizes.max() > 4 * _TOLERATED_SPREAD
    )
    return FeatureScaling(nodes, index, gain, offset) if is_vector or is_spread else None
