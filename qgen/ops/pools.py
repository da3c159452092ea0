"""Max pooling, average pooling and means."""

import math
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Arithmetic, Op, ShapeError, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Format, Interval, Shape
from qgen.ir.view import View
from qgen.ir.window import SINGLE, Sweep, Window
from qgen.numerics.rescale import Rescale, fit_rescale
from qgen.ops.layout import in_lanes
from qgen.ops.spatial import Sliding


@stored("pool_max")
@dataclass(frozen=True, eq=False)
class PoolMax(IntegerOp):
    """The largest code in each window. Padding is left out."""

    window: Window
    channels: int

    def run(self, *inputs: Array) -> Array:
        largest: Array = self.window.patches(inputs[0], np.iinfo(inputs[0].dtype).min).max(axis=1)
        return largest

    def describe(self) -> str:
        return f"max pool {self.window.describe(self.channels, self.channels)}"


@stored("pool_sum")
@dataclass(frozen=True, eq=False)
class PoolSum(IntegerOp):
    """rescale(sum of code - zero point over each window). Padding is left out.

    The divisor is part of the multiplier. Pixel (y, x) uses entry row_entries[y] + column_entries[x] of `rescale`.
    """

    window: Window
    channels: int
    input_zero_point: int
    rescale: Rescale
    row_entries: Array
    column_entries: Array

    def run(self, *inputs: Array) -> Array:
        sums = self.window.patches(inputs[0].astype(np.int64) - self.input_zero_point, 0).sum(axis=1)
        return self.rescale(sums, np.add.outer(self.row_entries, self.column_entries).reshape(-1, 1))

    def describe(self) -> str:
        return f"average pool {self.window.describe(self.channels, self.channels)}"


def _check_no_empty_window(sliding: Sliding) -> None:
    if not all(sweep.inside().any(axis=1).all() for sweep in sliding.sweeps):
        raise ShapeError("a window lies wholly in the padding")


@dataclass(frozen=True)
class MaxPool(Op):
    keeps_format = True

    sliding: Sliding

    def shape(self, *inputs: Shape) -> Shape:
        shape = self.sliding.shape(inputs[0])
        _check_no_empty_window(self.sliding)
        return shape

    def evaluate(self, *inputs: Array) -> Array:
        return self.sliding.evaluate(inputs[0], lambda image: self.sliding.window.patches(image, -np.inf).max(axis=1))

    def lower(self, site: Site) -> View:
        source = site.input()
        op = PoolMax(self.sliding.window, source.shape[self.sliding.channel_axis])
        shape = (op.window.output_pixels, op.channels)
        return self.sliding.lower(
            site, source, lambda image: site.emit(op, [image], shape, source.format, limits=source.value.limits)
        )


@dataclass(frozen=True)
class AveragePool(Op):
    takes_clamp = True

    sliding: Sliding
    # For each axis, the padding after the input, if padding counts toward the divisor. What overhangs it never does.
    counted_padding: tuple[int, ...] | None = None

    def shape(self, *inputs: Shape) -> Shape:
        shape = self.sliding.shape(inputs[0])
        if self.counted_padding is None:
            _check_no_empty_window(self.sliding)
        return shape

    def divisors(self) -> tuple[Array, Array]:
        """By output row and by output column; a pixel's divisor is their product."""
        sweeps = self.sliding.sweeps
        if self.counted_padding is None:
            counted = [sweep.inside() for sweep in sweeps]
        else:
            counted = [s.taps() < s.size + after for s, after in zip(sweeps, self.counted_padding, strict=True)]
        rows, columns = (*counted, SINGLE.inside())[:2]
        return rows.sum(axis=1), columns.sum(axis=1)

    def evaluate(self, *inputs: Array) -> Array:
        window, divisors = self.sliding.window, np.outer(*self.divisors()).reshape(-1, 1)
        return self.sliding.evaluate(inputs[0], lambda image: window.patches(image, 0).sum(axis=1) / divisors)

    def lower(self, site: Site) -> View:
        source = site.input()
        channels = source.shape[self.sliding.channel_axis]
        op, output = pool_sum(site, source, self.sliding.window, channels, *self.divisors())
        shape = (op.window.output_pixels, channels)
        return self.sliding.lower(site, source, lambda image: site.emit(op, [image], shape, output, clamped=True))


@dataclass(frozen=True)
class Reduction(Op):
    """Reduces `axes`, which are sorted and not negative."""

    axes: tuple[int, ...]
    keep_axes: bool

    def shape(self, *inputs: Shape) -> Shape:
        sizes = enumerate(inputs[0])
        return tuple(
            1 if axis in self.axes else size for axis, size in sizes if self.keep_axes or axis not in self.axes
        )

    def as_pool(self, site: Site) -> tuple[View, Window, int, Array]:
        """The input, the window and channels of a pool that reduces it, and where each result lies in the output."""
        source, lanes = in_lanes(site, site.input(), self.axes)
        rows = Sweep(lanes.outer * lanes.length, lanes.outer, lanes.length, lanes.length if lanes.outer > 1 else 1)
        return source, Window(rows), lanes.inner, lanes.number.reshape(self.shape(source.shape))


@dataclass(frozen=True)
class Mean(Reduction):
    takes_clamp = True

    is_sum: bool = False

    def evaluate(self, *inputs: Array) -> Array:
        reduce = np.sum if self.is_sum else np.mean
        return np.asarray(reduce(inputs[0], axis=self.axes, keepdims=self.keep_axes, dtype=np.float64))

    def lower(self, site: Site) -> View:
        source, window, channels, index = self.as_pool(site)
        divisor = 1 if self.is_sum else math.prod(source.shape[axis] for axis in self.axes)
        op, output = pool_sum(site, source, window, channels, np.full(window.rows.count, divisor), np.ones(1, int))
        return site.emit(op, [source], (window.output_pixels, channels), output, clamped=True).at(index)


@dataclass(frozen=True)
class ReduceMax(Reduction):
    keeps_format = True

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0].max(axis=self.axes, keepdims=self.keep_axes))

    def lower(self, site: Site) -> View:
        source, window, channels, index = self.as_pool(site)
        shape = (window.output_pixels, channels)
        return site.emit(PoolMax(window, channels), [source], shape, source.format, limits=source.value.limits).at(
            index
        )


def pool_sum(
    site: Site, source: View, window: Window, channels: int, row_divisors: Array, column_divisors: Array
) -> tuple[PoolSum, Format]:
    rows, row_entries = np.unique(row_divisors, return_inverse=True)
    columns, column_entries = np.unique(column_divisors, return_inverse=True)
    divisors = np.outer(rows, columns).ravel()

    gain = window.taps / divisors.max()  # 1 for a mean
    reach = source.value.range
    output = site.output_format(Interval.of(0.0, reach.low * gain, reach.high * gain))
    bounds = np.full(len(divisors), window.taps * math.ceil(reach.magnitude / source.format.scale + 1))
    factors = source.format.scale / output.scale / divisors
    # Means of few values tie often, and ONNX's ties to even keep them unbiased.
    rescale = fit_rescale(Arithmetic.ONNX, factors, bounds, output.zero_point, site.output_limits(output))
    op = PoolSum(window, channels, source.format.zero_point, rescale, row_entries * len(columns), column_entries)
    return op, output
