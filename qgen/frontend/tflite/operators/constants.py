"""Operators that are supported only where their result is known at compile time."""

import numpy as np

from qgen.frontend.model import UnsupportedError
from qgen.frontend.tflite.folding import check_made_shape, folded
from qgen.frontend.tflite.node import SourceNode, normal_axis, translates

_CONSTANTS = "on constants"


@translates("SHAPE")
def shape(node: SourceNode) -> None:
    node.fold(np.array(node.shape()))


@translates("RANK")
def rank(node: SourceNode) -> None:
    node.fold(np.array(len(node.shape())))


@translates("ZEROS_LIKE")
def zeros_like(node: SourceNode) -> None:
    check_made_shape(node.shape())
    node.fold(np.zeros(node.shape()))


@translates("FILL", limits=_CONSTANTS)
def fill(node: SourceNode) -> None:
    check_made_shape(node.integers(0))
    node.fold(np.full(node.integers(0), node.scalar(1)))


@translates("RANGE", limits="on constant integers")
def count(node: SourceNode) -> None:
    (start,), (limit,), (stride,) = (node.integers(slot, 1) for slot in range(3))
    if stride == 0:
        raise UnsupportedError("its step is zero")
    check_made_shape((max(-((start - limit) // stride), 0),))
    node.fold(np.arange(start, limit, stride))


@translates("FLOOR_DIV", "FLOOR_MOD", limits=_CONSTANTS)
def floor_division(node: SourceNode) -> None:
    if not folded(node, np.floor_divide if node.operator.kind == "FLOOR_DIV" else np.mod):
        raise UnsupportedError("it is supported only on constants")


@translates("REDUCE_PROD", limits=_CONSTANTS)
def product(node: SourceNode) -> None:
    node.require_float()
    values = node.constant(0)
    axes = tuple({normal_axis(axis, values.ndim) for axis in node.integers(1)})
    with np.errstate(all="ignore"):
        node.fold(values.prod(axis=axes, keepdims=bool(node.option("keep_dims"))))


@translates("CAST", limits=_CONSTANTS)
def cast(node: SourceNode) -> None:
    node.fold(node.constant(0))
