"""Pools and means."""

from qgen.frontend.onnx.node import SourceNode, normal_axes, translates
from qgen.frontend.onnx.sliding import read_sliding, spatial_shape
from qgen.ops.pools import AveragePool, MaxPool, Mean
from qgen.ops.spatial import Sliding


def _pool_sliding(node: SourceNode) -> tuple[Sliding, tuple[int, ...]]:
    kernel = node.integer_list("kernel_shape", length=len(spatial_shape(node)))
    return read_sliding(node, kernel, bool(node.integer("ceil_mode", 0)))


@translates("MaxPool", limits="1-D and 2-D; no Indices output")
def max_pool(node: SourceNode) -> None:
    node.ignore("storage_order")  # it orders only the Indices output
    node.result(MaxPool(_pool_sliding(node)[0]), node.tensor())


@translates("AveragePool", limits="1-D and 2-D")
def average_pool(node: SourceNode) -> None:
    sliding, padding_after = _pool_sliding(node)
    node.result(AveragePool(sliding, padding_after if node.integer("count_include_pad", 0) else None), node.tensor())


@translates("GlobalAveragePool")
def global_average_pool(node: SourceNode) -> None:
    node.result(Mean(tuple(range(2, len(node.shape()))), keep_axes=True), node.tensor())


def reduced_axes(node: SourceNode) -> tuple[tuple[int, ...], bool]:
    """The axes of a Reduce operator, and whether it keeps them."""
    rank = len(node.shape())
    all_by_default = not node.integer("noop_with_empty_axes", 0)
    axes = normal_axes(node.axes_argument() or range(rank * all_by_default), rank)
    return tuple(sorted(axes)), bool(node.integer("keepdims", 1))


@translates("ReduceMean", "ReduceSum", limits="constant axes")
def reduce_mean(node: SourceNode) -> None:
    node.result(Mean(*reduced_axes(node), is_sum=node.proto.op_type == "ReduceSum"), node.tensor())
