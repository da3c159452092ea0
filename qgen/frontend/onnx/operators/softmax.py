"""Softmax and LogSoftmax."""

from qgen.frontend.onnx.node import SourceNode, normal_axis, translates
from qgen.ops.softmax import MAX_LENGTH, LogSoftmax, Softmax


def softmax_axes(node: SourceNode) -> tuple[int, ...]:
    """Before opset 13, `axis` and all the axes after it are normalized together."""
    rank = len(node.shape())
    if node.opset < 13:
        return tuple(range(normal_axis(node.integer("axis", 1), rank), rank))
    return (normal_axis(node.integer("axis", -1), rank),)


@translates("Softmax", "LogSoftmax", limits=f"at most {MAX_LENGTH} values together")
def softmax(node: SourceNode) -> None:
    node.result((Softmax if node.operator == "Softmax" else LogSoftmax)(softmax_axes(node)), node.tensor())
