"""Depthwise layers, a few channels (lanes) at a time, with a routine that is written out for all the taps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from qgen.ir.plan import Kernel
from qgen.ir.types import Array
from qgen.ops.layers import Convolve
from qgen.targets.offers import Task
from qgen.targets.simd import drivers
from qgen.targets.simd.drivers import Copying, Packed
from qgen.targets.simd.pieces import LARGEST_STEP, Part, is_int8_layer

_MOST_TAPS = 121


class Reach(NamedTuple):
    """One tap's load: move the pointer by `move`, then load at `offset` from it."""

    move: int
    offset: int


@dataclass(frozen=True, eq=False)
class Taps:
    """Where the taps of `pixels` windows lie, in bytes from the first."""

    offsets: tuple[int, ...]
    channels: int
    pixels: int = 1
    stride: int = 0

    def reaches(self, largest_offset: int) -> list[Reach]:
        """For loads that take offsets from 0 to the largest."""
        base, reaches = 0, []
        for offset in self.offsets:
            move = offset - base if offset - base > largest_offset else 0
            base += move
            reaches.append(Reach(move, offset - base))
        return reaches


PartFor: TypeAlias = Callable[[Taps], Part]


def suits_lanes(task: Task[Convolve], lanes: int) -> bool:
    op = task.op
    row_bytes = op.window.columns.size * op.input_channels
    return (
        op.groups == op.input_channels == op.output_channels >= lanes
        and op.window.taps <= _MOST_TAPS
        and 4 * (op.window.rows.extent * row_bytes + op.window.columns.count * op.input_channels) <= LARGEST_STEP
        and is_int8_layer(task)
    )


def lane_groups(channels: int, lanes: int) -> list[Array]:
    """If the channels do not divide evenly, the last group goes back and computes some again."""
    return [np.arange(lanes) + min(first, channels - lanes) for first in range(0, channels, lanes)]


def depthwise_kernels(task: Task[Convolve], packed: Packed, part_for: PartFor, costs: Copying) -> Iterator[Kernel]:
    """One that gathers only windows with padding, and a smaller one that gathers all."""
    window, channels = task.op.window, task.op.input_channels
    rows, columns = window.rows, window.columns
    edge = part_for(Taps(tuple(range(0, window.taps * channels, channels)), channels))
    if run := len(drivers.whole_windows(columns)) * bool(drivers.whole_windows(rows)):
        down, across = np.arange(rows.kernel) * rows.dilation, np.arange(columns.kernel) * columns.dilation
        offsets = tuple((np.add.outer(down * columns.size, across).ravel() * channels).tolist())
        inner = part_for(Taps(offsets, channels, 1 if packed.is_raw else run, columns.stride * channels))
        yield drivers.depthwise(task, packed, inner, edge, costs)
    if window.is_padded:
        yield drivers.depthwise(task, packed, None, edge, costs)
