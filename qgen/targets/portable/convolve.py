"""The convolution that takes any shape and any types, one sum at a time."""

from collections.abc import Iterator

import numpy as np

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.layers import Convolve
from qgen.targets.offers import Task, offers
from qgen.targets.parts import magnitude, narrowest, rescale_arguments, sum_type, window_rows


@offers(Convolve)
def plain(task: Task[Convolve]) -> Iterator[Kernel]:
    op = task.op
    # Skipping the padding needs real zero to add nothing, so the zero point comes back out of the bias.
    input_zero = op.input_zero_point if op.window.is_padded else 0
    bias = op.bias + input_zero * op.weights.sum(axis=(1, 2), dtype=np.int64)
    bound = int(op.sum_bounds(magnitude(task.inputs[0]) + 2 * abs(input_zero)).max())
    tables, scalars = rescale_arguments(op.rescale)
    yield Kernel(
        Routine("convolve", "portable/convolve.c.j2", {"op": op, "sum_type": sum_type(bound)}),
        cycles=op.macs * 8 + task.output.count * (40 + 10 * op.window.taps),
        code_bytes=320,
        stack_bytes=128,
        tables=(
            Table("weights", op.weights, "[output channel][tap][input channel]"),
            Table("bias", narrowest(bias), "[channel]"),
            *tables,
        ),
        scalars=scalars | ({"input_zero": input_zero} if op.window.is_padded else {}),
        rows=window_rows(op.window, op.input_channels, op.output_channels),
    )
