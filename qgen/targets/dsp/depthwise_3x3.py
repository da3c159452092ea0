"""Depthwise 3x3, one channel at a time: its weights stay in registers, and each input column is loaded once."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.layers import Convolve
from qgen.targets.dsp.epilogue import Epilogue, fit_epilogue
from qgen.targets.offers import Task, offers
from qgen.targets.parts import window_rows
from qgen.targets.simd.pieces import LARGEST_OFFSET, as_words, is_int8_layer, unrollings

_UNROLLED_OUTPUTS = (1, 2, 4, 8, 12)
_MOST_SCALE_BITS = 8  # that a weight has room for in a halfword


@offers(Convolve)
def sliding(task: Task[Convolve]) -> Iterator[Kernel]:
    op = task.op
    rows, columns, channels = op.window.rows, op.window.columns, op.input_channels
    if not (
        op.groups == channels == op.output_channels
        and (rows.kernel, columns.kernel, columns.dilation) == (3, 3, 1)
        and columns.stride + columns.pad <= 3
        and rows.inside().any(axis=1).all()
        and is_int8_layer(task)
    ):
        return
    epilogue = fit_epilogue(task)
    if not epilogue or epilogue.pre_shift > _MOST_SCALE_BITS:
        return
    table = _pack(op, epilogue)
    epilogue = replace(epilogue, pre_shift=0)
    # Each run of output rows with the same padding has a routine.
    runs = [(inside, len(list(run))) for inside, run in itertools.groupby(map(tuple, rows.inside().tolist()))]
    bands = list(zip((inside for inside, _ in runs), itertools.accumulate(count for _, count in runs), strict=True))
    # The outputs that need no padding on the right, and that another follows.
    steady = min(int((columns.taps()[:, 2] < columns.size).sum()), columns.count - 1)
    pitch = rows.dilation * columns.size * channels
    output = 8 + 4 * columns.stride + epilogue.cycles + 2 * ("negative_step" in epilogue.constants)

    for unrolling in unrollings(steady, _UNROLLED_OUTPUTS):
        written = columns.count - unrolling.looped + unrolling.turn
        last_load = 2 * pitch + (written * columns.stride + 3) * channels
        if max(last_load, written * channels * epilogue.format.itemsize) > LARGEST_OFFSET:
            continue
        parameters = {"columns": columns, "channels": channels, "pitch": pitch, "epilogue": epilogue}
        parameters |= {"unrolling": unrolling, "is_padded": op.window.is_padded}
        calls = {
            f"band{number}": Routine("slide", "dsp/slide.c.j2", parameters | {"inside": inside})
            for number, (inside, _) in enumerate(bands)
        }
        yield Kernel(
            Routine("depthwise_3x3", "dsp/depthwise_3x3.c.j2", {"op": op, "bands": bands}, calls),
            cycles=rows.count * (50 + channels * (30 + columns.count * output + 8 * unrolling.turns)),
            code_bytes=60 + len(bands) * int(130 + 3.6 * written * output),
            stack_bytes=192,
            tables=(table,),
            scalars={"input_zero": op.input_zero_point} if op.window.is_padded else {},
            rows=window_rows(op.window, channels, channels),
        )


def _pack(op: Convolve, epilogue: Epilogue) -> Table:
    """The weights carry the pre-shift."""
    constants = {name: np.full(op.output_channels, value) for name, value in epilogue.constants.shared.items()}
    constants |= epilogue.constants.own
    weights = op.weights[:, :, 0].astype(np.int64) << epilogue.pre_shift
    halves = np.column_stack([weights[:, [0, 3, 1, 4, 2, 5, 6, 7]], constants.get("shift", 0 * op.bias), weights[:, 8]])
    numbers = [constants["multiplier"], constants["addend"], op.bias << epilogue.pre_shift]
    numbers += [constants["negative_step"]] if "negative_step" in constants else []
    parts = (as_words(halves, "int16"), as_words(np.column_stack(numbers)))
    words = np.column_stack([part.reshape(op.output_channels, -1) for part in parts]).ravel()
    return Table("table", words, "for each channel: halfwords of weights and the shift, multiplier, addend, bias")
