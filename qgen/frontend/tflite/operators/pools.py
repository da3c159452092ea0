"""Pools and reductions."""

from qgen.frontend.model import UnsupportedError
from qgen.frontend.tflite.node import SourceNode, translates
from qgen.frontend.tflite.sliding import read_sliding
from qgen.ops.pools import AveragePool
from qgen.ops.tflite.pools import MicroAveragePool


@translates("AVERAGE_POOL_2D")
def average_pool(node: SourceNode) -> None:
    sliding = read_sliding(node, (node.option("filter_h"), node.option("filter_w")))
    # Past this, no 31-bit multiplier divides every sum exactly.
    if node.is_quantized and sliding.window.taps * -node.format().low > 1 << 28:
        raise UnsupportedError(f"a window of {sliding.window.taps} {node.format().dtype} values is too large")
    op = MicroAveragePool(sliding) if node.is_quantized else AveragePool(sliding)
    node.result(op, node.same_codes(), clamp=node.activation())
