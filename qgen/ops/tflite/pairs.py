"""What the elementwise steps of two operands share."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Op, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Format, Shape
from qgen.ir.view import View, positions
from qgen.ir.walk import Walk
from qgen.ops.elementwise import broadcast_shape, walk_in_storage_order


@dataclass(frozen=True, eq=False)
class Codes:
    """A quantized constant."""

    values: Array
    format: Format

    @property
    def reals(self) -> Array:
        return self.format.dequantize(self.values)


@stored("tflite_operands")
@dataclass(frozen=True, eq=False)
class Operands:
    """The output is written in order, and the walk goes over both operands. The second may be a constant."""

    walk: Walk
    zero_points: tuple[int, int]
    constant: Array | None

    @property
    def single(self) -> int | None:
        """The second operand's distance from its zero point, if it is one constant."""
        return None if self.constant is None or self.constant.size > 1 else int(self.constant[0]) - self.zero_points[1]


@dataclass(frozen=True, eq=False)
class PairStep(IntegerOp):
    operands: Operands
    zero_point: int
    low: int
    high: int

    @abstractmethod
    def combine(self, first: Array, second: Array) -> Array:
        """The output's distance from its zero point, from the operands' distances from theirs."""

    def on_codes(self, first: Array, second: Array) -> Array:
        zeros = self.operands.zero_points
        distance = self.combine(first.astype(np.int64) - zeros[0], second.astype(np.int64) - zeros[1])
        return (distance + self.zero_point).clip(self.low, self.high)

    def run(self, *inputs: Array) -> Array:
        first, second = self.operands.walk.indices()
        constant = self.operands.constant
        return self.on_codes(inputs[0][first], (inputs[1] if constant is None else constant)[second])


@dataclass(frozen=True, eq=False)
class Pair:
    """The operands of the node that is being lowered."""

    views: list[View]
    formats: tuple[Format, Format]
    operands: Operands
    turns: Array  # where each element lies in the step's output

    @classmethod
    def at(cls, site: Site, constant: Codes | None) -> "Pair":
        first = site.input(0)
        if constant is None:
            second = site.input(1)
            views, index, format, table = [first, second], second.index, second.format, None
        else:
            views, index, format = [first], positions(constant.values.shape), constant.format
            table = constant.values.ravel()
        walk, turns = walk_in_storage_order(first.index, index)
        operands = Operands(walk, (first.format.zero_point, format.zero_point), table)
        return cls(views, (first.format, format), operands, turns)

    def emit(self, site: Site, op: IntegerOp, output: Format) -> View:
        return site.emit(op, self.views, (self.turns.size,), output, clamped=True).at(self.turns)


@dataclass(frozen=True, eq=False)
class PairOp(Op):
    takes_clamp = True

    constant: Codes | None  # the second operand, unless that is computed

    @abstractmethod
    def meaning(self, first: Array, second: Array) -> Array: ...

    def shape(self, *inputs: Shape) -> Shape:
        return broadcast_shape(inputs[0], self.constant.values.shape if self.constant else inputs[1])

    def evaluate(self, *inputs: Array) -> Array:
        return self.meaning(inputs[0], self.constant.reals if self.constant else inputs[1])
