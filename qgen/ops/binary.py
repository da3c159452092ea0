"""Products, quotients and extremes of tensors, and PRelu. All broadcast, and write their outputs in order."""

import functools
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Arithmetic, Op, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Format, Interval, Shape
from qgen.ir.view import View, positions
from qgen.ir.walk import Walk
from qgen.numerics.rescale import Rescale, fit_rescale
from qgen.ops.assemble import in_one_format
from qgen.ops.elementwise import broadcast_shape, walk_in_storage_order

_SLOPE_BITS = 14


@stored("product")
@dataclass(frozen=True, eq=False)
class Product(IntegerOp):
    """rescale((a - its zero point) * (b - its zero point))."""

    walk: Walk
    zero_points: tuple[int, int]
    rescale: Rescale

    def run(self, *inputs: Array) -> Array:
        a, b = centred(inputs, self.walk.indices(), self.zero_points)
        return self.rescale(a * b)

    def describe(self) -> str:
        return f"multiply {self.walk.count}"


@stored("quotient")
@dataclass(frozen=True, eq=False)
class Quotient(IntegerOp):
    """rescale((a - its zero point) * 2^bits / (b - its zero point)), cut toward zero. Zero divides as half a step."""

    walk: Walk
    zero_points: tuple[int, int]
    bits: int
    rescale: Rescale

    def run(self, *inputs: Array) -> Array:
        a, b = centred(inputs, self.walk.indices(), self.zero_points)
        a, b = a << self.bits, np.where(b == 0, 0.5, b)
        return self.rescale(np.trunc(a / b).astype(np.int64))

    def describe(self) -> str:
        return f"divide {self.walk.count}"


@stored("pick")
@dataclass(frozen=True, eq=False)
class Pick(IntegerOp):
    """The largest or the least of the inputs' codes."""

    walk: Walk
    largest: bool

    def run(self, *inputs: Array) -> Array:
        codes = np.array([source[index] for source, index in zip(inputs, self.walk.indices(), strict=True)])
        return np.asarray(codes.max(axis=0) if self.largest else codes.min(axis=0))

    def describe(self) -> str:
        return f"{'maximum' if self.largest else 'minimum'} {self.walk.count}"


@stored("leak")
@dataclass(frozen=True, eq=False)
class Leak(IntegerOp):
    """rescale(v * (slope if v < 0 else unit)) with v = code - zero point. The walk goes over input and slopes."""

    walk: Walk
    zero_point: int
    slopes: Array
    unit: int
    rescale: Rescale

    def run(self, *inputs: Array) -> Array:
        index, slope = self.walk.indices()
        value = inputs[0][index].astype(np.int64) - self.zero_point
        return self.rescale(value * np.where(value < 0, self.slopes[slope], self.unit))

    def describe(self) -> str:
        return f"prelu {self.walk.count}"


def centred(inputs: tuple[Array, ...], indices: Array, zero_points: tuple[int, int]) -> list[Array]:
    return [x[index].astype(np.int64) - zero for x, index, zero in zip(inputs, indices, zero_points, strict=True)]


def reach(view: View) -> int:
    """How far its codes may lie from the zero point."""
    return max(1, *(abs(end - view.format.zero_point) for end in view.value.limits))


def one_rescale(site: Site, proven: Interval, unit: float, bound: int) -> tuple[Rescale, Format]:
    """The output's format, and the way to it from integers of at most `bound` that each stand for `unit`."""
    output = site.output_format(proven)
    factors, bounds = np.array([unit / output.scale]), np.array([bound])
    return fit_rescale(site.arithmetic, factors, bounds, output.zero_point, site.output_limits(output)), output


class Broadcasting(Op):
    def shape(self, *inputs: Shape) -> Shape:
        return broadcast_shape(*inputs)


@dataclass(frozen=True)
class Multiply(Broadcasting):
    takes_clamp = True

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] * inputs[1])

    def lower(self, site: Site) -> View:
        a, b = site.input(0), site.input(1)
        proven = Interval.of(np.outer(a.value.range, b.value.range))
        rescale, output = one_rescale(site, proven, a.format.scale * b.format.scale, reach(a) * reach(b))
        walk, index = walk_in_storage_order(a.index, b.index)
        op = Product(walk, (a.format.zero_point, b.format.zero_point), rescale)
        return site.emit(op, [a, b], (walk.count,), output, clamped=True).at(index)


@dataclass(frozen=True)
class Divide(Broadcasting):
    takes_clamp = True

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] / inputs[1])

    def lower(self, site: Site) -> View:
        a, b = site.input(0), site.input(1)
        low, high = b.value.range
        nearest_zero = max(low, -high, b.format.scale / 2)
        most = a.value.range.magnitude / nearest_zero
        # Two bytes divide in 32 bits, which many cores do in one instruction.
        is_narrow = a.format.itemsize == b.format.itemsize == 1 and site.arithmetic is Arithmetic.OWN
        bits = 21 if is_narrow else 26
        unit = a.format.scale / b.format.scale / 2**bits
        rescale, output = one_rescale(site, Interval(-most, most), unit, reach(a) << bits + 1)
        walk, index = walk_in_storage_order(a.index, b.index)
        op = Quotient(walk, (a.format.zero_point, b.format.zero_point), bits, rescale)
        return site.emit(op, [a, b], (walk.count,), output, clamped=True).at(index)


@dataclass(frozen=True)
class Extremum(Broadcasting):
    """Max or Min of two or more tensors."""

    keeps_format = True

    largest: bool

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(functools.reduce(np.maximum if self.largest else np.minimum, inputs))

    def lower(self, site: Site) -> View:
        parts = in_one_format(site)
        walk, index = walk_in_storage_order(*(part.index for part in parts))
        low, high = map(max if self.largest else min, zip(*(part.value.limits for part in parts), strict=True))
        return site.emit(Pick(walk, self.largest), parts, (walk.count,), parts[0].format, limits=(low, high)).at(index)


@dataclass(frozen=True, eq=False)
class PRelu(Op):
    takes_clamp = True

    slope: Array  # broadcasts against the input

    def shape(self, *inputs: Shape) -> Shape:
        return broadcast_shape(inputs[0], self.slope.shape)

    def evaluate(self, *inputs: Array) -> Array:
        return np.where(inputs[0] < 0, inputs[0] * self.slope, inputs[0])

    def lower(self, site: Site) -> View:
        source = site.input()
        unit = max(int(2**_SLOPE_BITS / max(float(np.abs(self.slope).max()), 1)), 1)
        slopes = np.rint(self.slope * unit).astype(np.int64).ravel()
        low, high = source.value.range
        proven = Interval.of(0.0, max(high, 0), min(low, 0) * self.slope)
        bound = reach(source) * max(unit, int(np.abs(slopes).max()))
        rescale, output = one_rescale(site, proven, source.format.scale / unit, bound)
        walk, index = walk_in_storage_order(source.index, positions(self.slope.shape))
        op = Leak(walk, source.format.zero_point, slopes, unit, rescale)
        return site.emit(op, [source], (walk.count,), output, clamped=True).at(index)
