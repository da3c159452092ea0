"""Elementwise operators of two inputs."""

from qgen.frontend.tflite.node import SourceNode, translates
from qgen.ops.elementwise import Add
from qgen.ops.tflite.add import MicroAdd


@translates("ADD", "SUB")
def add(node: SourceNode) -> None:
    signs = (1, 1 if node.operator.kind == "ADD" else -1)
    op = MicroAdd(signs) if node.is_quantized else Add(signs)
    node.result(op, node.tensor(0), node.tensor(1), clamp=node.activation())
