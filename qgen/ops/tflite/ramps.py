"""PRELU, and the operators that are one with a single slope: LEAKY_RELU, RELU and requantization."""

from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Site
from qgen.ir.storage import stored
from qgen.ir.types import Array, Format
from qgen.ir.view import View
from qgen.numerics.rounding import multiply_twice_rounded
from qgen.ops.tflite.codes import all_codes, emit_table, given_format
from qgen.ops.tflite.fixed_point import multiplier_for
from qgen.ops.tflite.pairs import Codes, Pair, PairOp, PairStep


@stored("tflite_ramp")
@dataclass(frozen=True, eq=False)
class RescaledRamp(PairStep):
    factors: tuple[tuple[int, int], ...]  # for the first operand where it is not negative, and else for the product

    def combine(self, first: Array, second: Array) -> Array:
        above, below = multiply_twice_rounded(first, *self.factors[0]), first * second
        return np.where(first >= 0, above, multiply_twice_rounded(below, *self.factors[1]))

    def describe(self) -> str:
        return f"ramp {self.operands.walk.count}"


@dataclass(frozen=True, eq=False)
class MicroPRelu(PairOp):
    factors: tuple[float, float]  # as in RescaledRamp

    @classmethod
    def with_slope(cls, slope: float, above: float, below: float) -> "MicroPRelu":
        sign = np.array(-1 if slope < 0 else 1, np.int8)
        return cls(Codes(sign, Format("int8", abs(slope))), (above, abs(below)))

    def meaning(self, first: Array, second: Array) -> Array:
        return np.where(first >= 0, first, first * second)

    def lower(self, site: Site) -> View:
        pair, output = Pair.at(site, self.constant), given_format(site)
        factors = tuple(map(multiplier_for, self.factors))
        op = RescaledRamp(pair.operands, output.zero_point, *site.output_limits(output), factors)
        slopes = op.operands.constant
        if pair.formats[0].itemsize == 1 and slopes is not None and np.ptp(slopes + 0.0) == 0:
            table = emit_table(site, op.on_codes(all_codes(), slopes[:1]), output)
            return table.at(np.broadcast_to(table.index, pair.turns.shape))
        return pair.emit(site, op, output)
