"""Convolutions and fully connected layers."""

import math

from qgen.frontend.model import UnsupportedError
from qgen.frontend.tflite.node import SourceNode, translates
from qgen.frontend.tflite.sliding import read_sliding
from qgen.frontend.tflite.weights import read_weights
from qgen.ir.types import shape_text
from qgen.numerics.weights import Weights
from qgen.ops.layers import Conv, Dense
from qgen.ops.layout import Reshape
from qgen.ops.tflite.layers import MicroConv, MicroDense, Scaling


@translates("CONV_2D", limits="constant weights; groups too")
def conv(node: SourceNode) -> None:
    channels, height, width, depth = node.shape(1, rank=4)
    weights = read_weights(node, 1, 2, lambda stored: stored.reshape(channels, -1, depth))
    _convolution(node, weights, (height, width), max(node.shape(rank=4)[3] // depth, 1))


@translates("DEPTHWISE_CONV_2D", limits="constant weights")
def depthwise_conv(node: SourceNode) -> None:
    leading, height, width, channels = node.shape(1, rank=4)
    if leading != 1:
        raise UnsupportedError(f"weights of {shape_text(node.shape(1))} are not depthwise")
    weights = read_weights(node, 1, 2, lambda stored: stored.reshape(-1, channels).T[:, :, None])
    _convolution(node, weights, (height, width), node.shape(rank=4)[3])


def _convolution(node: SourceNode, weights: Weights, kernel: tuple[int, int], groups: int) -> None:
    op = Conv(weights, read_sliding(node, kernel), groups)
    if node.is_quantized:
        op = MicroConv(weights, op.sliding, groups, scaling=_scaling(node, node.source(1).dtype == "uint8"))
    node.result(op, node.tensor(), clamp=node.activation())


@translates("FULLY_CONNECTED", limits="constant weights in the default order, with one scale or one a channel")
def fully_connected(node: SourceNode) -> None:
    if node.option("weights_format"):
        raise UnsupportedError("its weights are shuffled")
    weights = read_weights(node, 1, 2, lambda stored: stored.reshape(node.shape(1, rank=2)[0], 1, -1))
    source, shape, depth = node.tensor(), node.shape(), node.shape(1)[1]
    if not node.option("keep_num_dims") and shape != (math.prod(shape) // depth, depth):
        source = node.step(Reshape((math.prod(shape) // depth, depth)), source)
    op = Dense(weights)
    if node.is_quantized:
        op = MicroDense(weights, scaling=_scaling(node, node.source(1).scales.size == 1))
    node.result(op, source, clamp=node.activation())


def _scaling(node: SourceNode, in_float32: bool) -> Scaling:
    node.require_types("int8", "int16")
    has_narrow_bias = node.has(2) and node.source(2).dtype == "int32"
    return Scaling(in_float32, wide_sum=node.format().dtype == "int16" and not has_narrow_bias)
