"""Operators that only move elements."""

import math

from qgen.frontend.tflite.node import SourceNode, translates
from qgen.ops.layout import Reshape


@translates("RESHAPE", limits="constant shape")
def reshape(node: SourceNode) -> None:
    wanted = list(node.integers(1) if node.has(1) else node.option("new_shape", None) or node.target().shape)
    if wanted.count(-1) == 1 and 0 not in wanted:
        wanted[wanted.index(-1)] = math.prod(node.shape()) // -math.prod(wanted)
    node.result(Reshape(tuple(wanted)), node.same_codes())
