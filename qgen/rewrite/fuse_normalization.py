"""Finds LayerNorm and RMSNorm where they are spelled out.

Exporters write the square and the root in many ways. Each is one function by now, and is known by its values.
"""

import math

import numpy as np

from qgen.ir.graph import Node
from qgen.ir.types import UNBOUNDED, Array
from qgen.ops.binary import Divide, Multiply
from qgen.ops.elementwise import Add
from qgen.ops.functions import Function
from qgen.ops.layout import Reshape
from qgen.ops.normalize import MAX_LENGTH, Normalize
from qgen.ops.pools import Mean
from qgen.rewrite.driver import Pass
from qgen.rewrite.editor import Editor, Rewrite
from qgen.rewrite.fuse_functions import FUSE_FUNCTIONS
from qgen.rewrite.group import fuse

_PROBES = np.geomspace(1e-12, 1e12, 97)


def _fuse(editor: Editor, node: Node) -> Rewrite | None:
    if not isinstance(node.op, Multiply | Divide):
        return None
    orders = [node.inputs, node.inputs[::-1]] if isinstance(node.op, Multiply) else [node.inputs]
    return next(filter(None, (_match(editor, node, *order) for order in orders)), None)


def _match(editor: Editor, node: Node, values: str, spread: str) -> Rewrite | None:
    root = editor.producer.get(spread)
    if root is None or not isinstance(root.op, Function) or not (found := _mean_behind(editor, root.inputs[0])):
        return None
    mean, averaging = found
    square = editor.producer.get(averaging[-1].inputs[0])
    if square is None or not isinstance(square.op, Function) or editor.shape(values) != editor.shape(node.output):
        return None
    source, centring = _uncentred(editor, values, mean.axes)
    if square.inputs[0] != values:
        other, more = _uncentred(editor, square.inputs[0], mean.axes)
        if other != source or not (centring and more):
            return None
        centring += more

    length = math.prod(editor.shape(source)[axis] for axis in mean.axes)
    signed = np.concatenate([_PROBES, -_PROBES])
    if length > MAX_LENGTH or not np.allclose(_values(square, signed), signed**2, 1e-9, 0):
        return None
    # The factor is gain / sqrt(v + epsilon) just if its inverse square is a straight line in v.
    with np.errstate(all="ignore"):
        factors = _values(root, np.append(0, _PROBES) * (length if mean.is_sum else 1))
        factors = 1 / factors if isinstance(node.op, Divide) else factors
        line = factors**-2.0
        slope = (line[-1] - line[0]) / _PROBES[-1]
    if not (0 < slope < math.inf and (factors > 0).all() and np.allclose(line[1:], line[0] + slope * _PROBES, 1e-6, 0)):
        return None
    op = Normalize(mean.axes, float(line[0] / slope), bool(centring), np.array(slope**-0.5))
    group = [node, root, *averaging, square, *centring]
    return fuse(editor, group, source, op, f"part of one {'LayerNorm' if centring else 'RMSNorm'}")


def _values(node: Node, arguments: Array) -> Array:
    return np.asarray(np.clip(node.op.evaluate(arguments), *node.clamp))


def _mean_behind(editor: Editor, tensor: str) -> tuple[Mean, list[Node]] | None:
    """The mean that gives this tensor with its reduced axes kept, and the nodes back to it."""
    nodes, shape = [], editor.shape(tensor)
    while (node := editor.producer.get(tensor)) and isinstance(node.op, Reshape):
        nodes.append(node)
        tensor = node.inputs[0]
    if node is None or not isinstance(node.op, Mean) or node.clamp != UNBOUNDED:
        return None
    return (node.op, [*nodes, node]) if Mean(node.op.axes, True).shape(editor.shape(node.inputs[0])) == shape else None


def _uncentred(editor: Editor, tensor: str, axes: tuple[int, ...]) -> tuple[str, list[Node]]:
    """x and the nodes between, if the tensor is x less its mean. Otherwise the tensor itself."""
    node = editor.producer.get(tensor)
    if node and node.op == Add((1, -1)) and node.clamp == UNBOUNDED and (found := _mean_behind(editor, node.inputs[1])):
        mean, averaging = found
        if mean.axes == axes and not mean.is_sum and averaging[-1].inputs[0] == node.inputs[0]:
            return node.inputs[0], [node, *averaging]
    return tensor, []


FUSE_NORMALIZATION = Pass(
    "fuse_normalization", _fuse, ensures="no normalization is spelled out", requires=(FUSE_FUNCTIONS,)
)
