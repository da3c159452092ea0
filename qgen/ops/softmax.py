"""Softmax, from small tables of exp and one division a lane."""

import math
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Op, ShapeError, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Format, Interval, Shape
from qgen.ir.view import View
from qgen.numerics.rounding import shift_half_up
from qgen.ops.layout import in_lanes

EXP_BITS = 15  # 1.0 is 2^15, so the product of two entries fits in 32 bits
MAX_LENGTH = 1 << 16  # and so does the sum of a lane


def exp_tables(source: Format) -> Array:
    """[digit, 16]: exp(-d * scale) is the product of one entry for each hexadecimal digit of d."""
    distances = np.arange(16) * 16.0 ** np.arange(2 * source.itemsize)[:, None]
    entries = [[round(math.exp(-distance * source.scale) * 2**EXP_BITS) for distance in row] for row in distances]
    return np.array(entries, np.uint16)


def exp_of_minus(distance: Array, tables: Array) -> Array:
    power: Array = tables[0][distance & 15].astype(np.int64)
    for digit in range(1, len(tables)):
        power = shift_half_up(power * tables[digit][distance >> 4 * digit & 15], EXP_BITS)
    return power


@stored("normalize_exp")
@dataclass(frozen=True, eq=False)
class NormalizeExp(IntegerOp):
    """Along `length` of [outer, length, inner]: e = exp(x - max), then round(e * (numerator // sum) / 2^shift)."""

    outer: int
    length: int
    inner: int
    tables: Array
    numerator: int
    shift: int
    zero_point: int
    high: int

    def run(self, *inputs: Array) -> Array:
        codes = inputs[0].astype(np.int64).reshape(self.outer, self.length, self.inner)
        powers = exp_of_minus(codes.max(axis=1, keepdims=True) - codes, self.tables)
        shares = shift_half_up(powers * (self.numerator // powers.sum(axis=1, keepdims=True)), self.shift)
        return (shares + self.zero_point).clip(max=self.high)

    def describe(self) -> str:
        lanes = self.outer * self.inner
        return f"softmax {lanes}x{self.length}" if lanes > 1 else f"softmax {self.length}"


@dataclass(frozen=True)
class Softmax(Op):
    axes: tuple[int, ...]

    def shape(self, *inputs: Shape) -> Shape:
        if math.prod(inputs[0][axis] for axis in self.axes) > MAX_LENGTH:
            raise ShapeError(f"it normalizes more than {MAX_LENGTH} values together")
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        powers = np.exp(inputs[0] - inputs[0].max(axis=self.axes, keepdims=True))
        return np.asarray(powers / powers.sum(axis=self.axes, keepdims=True))

    def lower(self, site: Site) -> View:
        source, lanes = in_lanes(site, site.input(), self.axes)
        output = site.output_format(Interval(0.0, 1.0), tight=True)
        # The largest numerator that leaves room for the rounding in 32 bits. Past 2^30 steps, all saturates anyway.
        steps = min(1 / output.scale, 2.0**30)
        shift = min(math.floor(math.log2((2**32 - 1) / (steps + 1))), 30)
        op = NormalizeExp(
            lanes.outer,
            lanes.length,
            lanes.inner,
            exp_tables(source.format),
            round(steps * 2**shift),
            shift,
            output.zero_point,
            output.high,
        )
        return site.emit(op, [source], (source.value.count,), output).at(source.index)
