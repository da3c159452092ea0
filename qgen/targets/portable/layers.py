"""All that a core without SIMD can run a layer with."""

from collections.abc import Iterator

import numpy as np

from qgen.ir.plan import Kernel
from qgen.numerics.rounding import INT32_MAX
from qgen.ops.layers import Convolve
from qgen.targets.offers import Task, offers
from qgen.targets.portable.convolve import plain_kernel, subtracted_zero
from qgen.targets.portable.core import PLAIN_C, Core
from qgen.targets.portable.dense import dense_kernels
from qgen.targets.portable.depthwise import depthwise_kernels
from qgen.targets.portable.finish import fit_finish
from qgen.targets.portable.triples import triple_kernels


def layer_kernels(task: Task[Convolve], core: Core) -> Iterator[Kernel]:
    yield plain_kernel(task, core)
    op, output = task.op, task.output.format
    if task.inputs[0].format.dtype != "int8" or op.weights.dtype != np.int8:
        return
    bounds = op.sum_bounds(128)
    if bounds.max() <= INT32_MAX:
        finish = fit_finish(core, op.rescale, op.bias, bounds, output)
        yield from triple_kernels(task, core, finish)
        yield from dense_kernels(task, core, finish)
    zero = subtracted_zero(op)
    if op.groups == op.input_channels and op.sum_bounds(128 + 2 * abs(zero)).max() <= INT32_MAX:
        bias = op.bias + zero * op.weights.sum(axis=(1, 2), dtype=np.int64)
        yield from depthwise_kernels(task, core, fit_finish(core, op.rescale, bias, bounds, output))


@offers(Convolve)
def layers(task: Task[Convolve]) -> Iterator[Kernel]:
    return layer_kernels(task, PLAIN_C)
