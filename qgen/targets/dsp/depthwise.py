"""Depthwise layers of any window: four channels at a time, and two taps to an SMLAD."""

from collections.abc import Iterator

import numpy as np

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.layers import Convolve
from qgen.targets.dsp.epilogue import Epilogue, fit_epilogue, raw_sums
from qgen.targets.offers import Task, offers
from qgen.targets.simd.drivers import Copying, Packed
from qgen.targets.simd.pieces import LARGEST_OFFSET, Part, as_words
from qgen.targets.simd.taps import Taps, depthwise_kernels, lane_groups, suits_lanes

COPYING = Copying(patch=30, run=6, byte=0.8)
LANES = 4


@offers(Convolve)
def four_channels(task: Task[Convolve]) -> Iterator[Kernel]:
    if not suits_lanes(task, LANES):
        return
    epilogue = fit_epilogue(task) or raw_sums()
    constants = epilogue.constants

    def part_for(taps: Taps) -> Part:
        pairs, odd = divmod(len(taps.offsets), 2)
        group = 19 * pairs + 11 * odd + LANES * (1 + len(constants.own) + epilogue.cycles) + len(constants.shared) + 8
        cycles = 36 + taps.pixels * (10 + -(-taps.channels // LANES) * group)
        parameters = {"taps": taps, "reaches": taps.reaches(LARGEST_OFFSET), "epilogue": epilogue}
        return Part(Routine("multiply_taps", "dsp/taps.c.j2", parameters), cycles, 50 + int(3.4 * group), taps.pixels)

    yield from depthwise_kernels(task, Packed(_pack(task.op, epilogue), epilogue.is_raw), part_for, COPYING)


def _pack(op: Convolve, epilogue: Epilogue) -> Table:
    words = [epilogue.constants.header]
    paired = op.window.taps // 2 * 2
    for channels in lane_groups(op.output_channels, LANES):
        weights = op.weights[channels, :, 0]
        pairs = weights[:, :paired].reshape(2, 2, -1, 2).transpose(2, 0, 3, 1)  # [pair][half of the lanes][tap][lane]
        words += [as_words(op.bias[channels]), as_words(pairs.ravel(), "int8"), as_words(weights[:, paired:], "int8")]
        words.append(as_words(epilogue.own_words(channels)))
    layout = "shared constants, then for every 4 channels: biases, weights by pairs of taps, constants"
    return Table("table", np.concatenate(words), layout)
