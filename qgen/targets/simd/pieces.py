"""What an assembly routine is described by. The macros in templates/kernels/simd/assembly.j2 read these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qgen.ir.plan import Routine
from qgen.ir.types import Array
from qgen.ops.layers import Convolve
from qgen.targets.offers import Task

LARGEST_OFFSET = 4095  # of a load or store of one core register
LARGEST_STEP = (1 << 20) - 1  # that the `advance` macro can add


@dataclass(frozen=True, eq=False)
class Part:
    """A routine that a kernel calls, and what one call costs."""

    routine: Routine
    cycles: int
    code_bytes: int
    pixels: int = 1  # that one call computes


class Unrolling(NamedTuple):
    """`lead` steps written out, then a loop that makes `turns` turns of `turn` steps each."""

    lead: int
    turn: int = 0
    turns: int = 0

    @property
    def written(self) -> int:
        return self.lead + self.turn

    @property
    def looped(self) -> int:
        return self.turn * self.turns

    @classmethod
    def within(cls, steps: int, longest: int, least_lead: int = 0) -> Self:
        """The fewest turns that write out no more than `longest` steps, or else the shortest text."""
        loops = [
            cls(steps - turn * turns, turn, turns)
            for turn in range(1, longest + 1)
            if (turns := (steps - least_lead) // turn) > 1
        ]
        choices = [cls(steps), *loops]
        return min(choices, key=lambda choice: (max(choice.written, longest), choice.turns, choice.written))


def unrollings(steps: int, lengths: tuple[int, ...], least_lead: int = 0) -> Iterator[Unrolling]:
    yield from dict.fromkeys(Unrolling.within(steps, longest, least_lead) for longest in lengths)


@dataclass(frozen=True, eq=False)
class Constants:
    """The numbers of an epilogue, by name. Those that all channels share head the table, and are kept on the stack."""

    shared: Mapping[str, int]
    own: Mapping[str, Array]

    @classmethod
    def split(cls, by_channel: Mapping[str, Array]) -> Self:
        shared = {name: int(values[0]) for name, values in by_channel.items() if (values == values[0]).all()}
        return cls(shared, {name: values for name, values in by_channel.items() if name not in shared})

    def __contains__(self, name: str) -> bool:
        return name in self.shared or name in self.own

    @property
    def header(self) -> Array:
        return as_words(list(self.shared.values()))


def as_words(values: Array | list[int], dtype: str = "int32") -> Array:
    """The words that hold the values, each wrapped to `dtype`, with zeros to fill the last."""
    data = np.asarray(values, np.int64).astype(np.dtype(dtype).newbyteorder("<")).tobytes()
    return np.frombuffer(data + bytes(-len(data) % 4), "<u4").astype(np.uint32)


def padded(values: Array, multiple: int) -> Array:
    """With zeros that bring the last axis to a multiple."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % multiple)])


def is_int8_layer(task: Task[Convolve]) -> bool:
    """Whether bytes are multiplied into sums that fit in 32 bits, for an output of a type that can be stored."""
    return (
        task.inputs[0].format.dtype == task.op.weights.dtype.name == "int8"
        and task.output.format.dtype in ("int8", "int16", "int32")
        and int(np.abs(sum_range(task)).max()) < 1 << 31
    )


def sum_range(task: Task[Convolve]) -> Array:
    """[least or most, channel]: the ends of the finished sums. A partial sum may wrap, which does no harm."""
    op = task.op
    low, high = task.inputs[0].limits
    if op.window.is_padded:
        low, high = min(low, op.input_zero_point), max(high, op.input_zero_point)
    positive, negative = (op.weights.clip(*ends).sum(axis=(1, 2), dtype=np.int64) for ends in ((0, None), (None, 0)))
    return np.array([op.bias + positive * low + negative * high, op.bias + positive * high + negative * low])
