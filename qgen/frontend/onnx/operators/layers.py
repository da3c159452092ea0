"""Conv, Gemm and MatMul."""

import numpy as np

from qgen.frontend.model import UnsupportedError
from qgen.frontend.onnx.node import SourceNode, translates
from qgen.frontend.onnx.sliding import read_sliding, spatial_shape
from qgen.ir.types import Array, shape_text
from qgen.numerics.weights import Weights
from qgen.ops.elementwise import Affine
from qgen.ops.layers import Conv, Dense
from qgen.ops.layout import Reshape, Transpose


@translates("Conv", limits="1-D and 2-D; constant weights")
def conv(node: SourceNode) -> None:
    rank = len(spatial_shape(node))
    values, groups = node.reals(1), node.integer("group", 1)
    if values.ndim != rank + 2 or node.integer_list("kernel_shape", values.shape[2:], rank) != values.shape[2:]:
        raise UnsupportedError(f"weights of {shape_text(values.shape)} do not suit its input and kernel_shape")
    bias = node.reals(2) if node.has(2) else np.zeros(len(values))
    if bias.shape != (len(values),) or groups < 1:
        raise UnsupportedError(f"its bias or its group does not suit {len(values)} output channels")
    sliding, _ = read_sliding(node, values.shape[2:])
    by_tap = values.reshape(*values.shape[:2], -1).transpose(0, 2, 1)
    node.result(Conv(Weights(by_tap, bias), sliding, groups), node.tensor())


@translates("Gemm", limits="A or B is constant, and so is C")
def gemm(node: SourceNode) -> None:
    if len(node.shape(0)) != 2 or len(node.shape(1)) != 2:
        raise UnsupportedError("A and B must be matrices")
    transposed = node.integer("transA", 0), node.integer("transB", 0)
    alpha, beta = node.real("alpha", 1.0), node.real("beta", 1.0)
    side = _constant_side(node)
    source = node.tensor(1 - side)
    source = node.step(Transpose((1, 0)), source) if transposed[1 - side] else source
    matrix = node.reals(side).T if transposed[side] else node.reals(side)
    dense = _dense(matrix, side)

    addend = np.atleast_2d(beta * node.reals(2) if node.has(2) else 0.0)
    channels = dense.weights.channels
    if alpha == 1 and addend.shape in ((1, 1), (1, channels) if side else (channels, 1)):
        node.result(Dense(Weights(dense.weights.values, np.resize(addend, channels)), dense.axis), source)
    else:
        node.step(Affine(np.array(alpha), addend), node.result(dense, source, output=None), output=0)


@translates("MatMul", limits="one side is a constant matrix or vector")
def matmul(node: SourceNode) -> None:
    side = _constant_side(node)
    matrix, source, shape = node.reals(side), node.tensor(1 - side), node.shape(1 - side)
    if matrix.ndim == 0 or any(size != 1 for size in matrix.shape[:-2]):
        raise UnsupportedError(f"its constant of {shape_text(matrix.shape)} is not one matrix")
    dense = _dense(matrix.reshape(matrix.shape[-2:] if matrix.ndim > 1 else (-1, 1) if side else (1, -1)), side)
    dense = Dense(dense.weights) if len(shape) == 1 else dense
    if matrix.ndim == 2:
        node.result(dense, source)
        return
    product = node.result(dense, source, output=None)
    sizes = list(node.scope.shape(product))
    if matrix.ndim == 1:
        del sizes[dense.axis]
    leading = (1,) * (matrix.ndim - max(len(shape), 2))
    node.step(Reshape((*leading, *sizes)), product, output=0)


def _constant_side(node: SourceNode) -> int:
    if not node.is_constant(0) and not node.is_constant(1):
        raise UnsupportedError("both sides are computed; one must be a constant")
    return int(node.is_constant(1))


def _dense(matrix: Array, side: int) -> Dense:
    """x @ matrix if the constant is on side 1, and matrix @ x if on side 0."""
    by_output = matrix.T if side else matrix
    return Dense(Weights(by_output[:, None, :], np.zeros(len(by_output))), -1 if side else -2)
