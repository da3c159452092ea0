"""Functions of one input, as tables that are computed in double at compile time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Op, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Format, Interval, Shape
from qgen.ir.view import View
from qgen.numerics.rounding import shift_half_up

_MOST_INTERVALS = 2048
_BYTE_FRACTION_BITS = 7  # an interpolated table of 8-bit codes holds them in 16 bits


def sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-softplus(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64).reshape(x.shape)


def gelu(x: Array) -> Array:
    return np.asarray(x * (1 + erf(np.asarray(x / math.sqrt(2)))) / 2)


def gelu_tanh(x: Array) -> Array:
    return np.asarray(x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


def hard_swish(x: Array) -> Array:
    return np.asarray(x * np.clip(x / 6 + 0.5, 0, 1))


@stored("lookup")
@dataclass(frozen=True, eq=False)
class Lookup(IntegerOp):
    """table[clamp(code, first, last) - first], element by element.

    With a `shift`, the entries are 2^shift codes apart and have `fraction_bits`; between two lies a straight line.
    """

    count: int
    table: Array
    first: int
    last: int
    shift: int = 0
    fraction_bits: int = 0

    def run(self, *inputs: Array) -> Array:
        place = inputs[0].astype(np.int64).clip(self.first, self.last) - self.first
        if not self.shift:
            return np.asarray(self.table[place])
        entry, rest = np.divmod(place, 1 << self.shift)
        left, right = self.table[entry].astype(np.int64), self.table[entry + 1].astype(np.int64)
        return shift_half_up((left << self.shift) + (right - left) * rest, self.shift + self.fraction_bits)

    def describe(self) -> str:
        return f"{'interpolated ' if self.shift else ''}lookup {self.count}"


def fit_lookup(count: int, first: int, exact: Array, output: Format) -> Lookup:
    """The smallest table for a 16-bit input, whose code first + i should give the unrounded code exact[i]."""
    tolerance = 0.25 if output.itemsize == 1 else max(0.25, float(np.ptp(exact)) / 2**16)
    start, end = _without_tails(exact, tolerance / 2)
    kept, codes = exact[start:end], first + np.arange(len(exact))
    ends = first + start, first + end - 1
    if len(kept) <= 256:
        return Lookup(count, np.rint(kept).astype(output.dtype), *ends)

    fraction_bits = _BYTE_FRACTION_BITS if output.itemsize == 1 else 0
    for shift in range(13, 0, -1):
        intervals = (len(kept) - 1 >> shift) + 1
        points = np.minimum(np.arange(intervals + 1) << shift, len(kept) - 1)
        table = np.rint(kept[points] * 2**fraction_bits).astype("int16" if fraction_bits else output.dtype)
        op = Lookup(count, table, *ends, shift, fraction_bits)
        if 2 * intervals > _MOST_INTERVALS or np.abs(op.run(codes) - exact).max() <= 0.5 + 2 * tolerance:
            break
    return op


def _without_tails(values: Array, tolerance: float) -> tuple[int, int]:
    """The slice outside which the values stay within `tolerance` of the nearer end's. It is never empty."""
    start, cut = (max(int(np.argmax(np.abs(side - side[0]) > tolerance)) - 1, 0) for side in (values, values[::-1]))
    return start, max(len(values) - cut, start + 1)


def whole_value(site: Site, view: View) -> View:
    """The view, copied if it is only a part of its value, so that a step may work on all of that."""
    return site.contiguous(view) if view.index.size < view.value.count else view


@dataclass(frozen=True)
class Function(Op):
    """`apply` maps an array of float64, element by element. Where it gives NaN, the table holds zero."""

    takes_clamp = True

    apply: Callable[[Array], Array]

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.apply(inputs[0].astype(np.float64)), np.float64)

    def telling(self, inputs: Interval, clamp: Interval) -> Interval:
        """The part of `inputs` beyond which the result changes by under 2^-11 of its range."""
        places = np.linspace(*inputs, 4097)
        results = self.evaluate(places).clip(*clamp)
        if not np.isfinite(results).all():
            return inputs
        start, end = _without_tails(results, float(np.ptp(results)) / 2**11)
        return Interval(float(places[start]), float(places[end - 1]))

    def lower(self, site: Site) -> View:
        source = whole_value(site, site.input())
        given, count = source.format, source.value.count
        first, last = (given.low, given.high) if given.itemsize == 1 else source.value.limits
        reals = self.evaluate((np.arange(first, last + 1) - given.zero_point) * given.scale)
        low, high = source.value.limits
        reached = reals[low - first : high - first + 1]
        output = site.output_format(Interval.of(0.0, np.where(np.isfinite(reached), reached, 0)), tight=True)
        with np.errstate(over="ignore"):
            steps = np.nan_to_num(reals / output.scale)
        low, high = (end - output.zero_point for end in site.output_limits(output))
        steps = steps.clip(low, high)
        if given.itemsize == 1:
            op = Lookup(count, (np.rint(steps) + output.zero_point).astype(output.dtype), first, last)
        else:
            op = fit_lookup(count, first, steps + output.zero_point, output)
        return site.emit(op, [source], (count,), output, clamped=True).at(source.index)
