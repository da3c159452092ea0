"""Resizing by interpolation. A nearest-neighbour resize is a `Take` for each axis."""

import math
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Op, ShapeError, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Interval, Shape, shape_text
from qgen.ir.view import View
from qgen.numerics.rescale import Rescale
from qgen.ops.binary import one_rescale, reach


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """Along one axis of `size` inputs, output i is the sum of weights[i, k] * input[taps[i, k]]."""

    size: int
    taps: Array
    weights: Array

    @classmethod
    def linear(cls, size: int, places: Array) -> "Blend":
        """Each output lies at a place between two inputs. Past either end, it is the input at that end."""
        left = np.floor(places)
        taps = np.stack([left, left + 1], axis=1).clip(0, size - 1).astype(np.int64)
        return cls(size, taps, np.stack([1 - (places - left), places - left], axis=1))

    @property
    def gain(self) -> float:
        return float(np.abs(self.weights).sum(axis=1).max())

    def apply(self, values: Array, axis: int) -> Array:
        sums: Array = (np.moveaxis(values, axis, -1)[..., self.taps] * self.weights).sum(axis=-1)
        return np.moveaxis(sums, -1, axis)

    def in_integers(self, one: int) -> "Blend":
        """Rounding the running totals keeps each output's weights adding up to one."""
        totals = np.rint(np.cumsum(self.weights, axis=1) * one).astype(np.int64)
        return Blend(self.size, self.taps, np.diff(totals, axis=1, prepend=0))


@stored("interpolate")
@dataclass(frozen=True, eq=False)
class Interpolate(IntegerOp):
    """rescale(the blends of code - zero point), on [outer, an axis for each blend, inner]."""

    outer: int
    blends: tuple[Blend, ...]
    inner: int
    zero_point: int
    rescale: Rescale

    def run(self, *inputs: Array) -> Array:
        sums = inputs[0].astype(np.int64).reshape(self.outer, *(b.size for b in self.blends), -1) - self.zero_point
        for axis, blend in enumerate(self.blends, 1):
            sums = blend.apply(sums, axis)
        return self.rescale(sums.ravel())

    def describe(self) -> str:
        before, after = zip(*((blend.size, len(blend.taps)) for blend in self.blends), strict=True)
        return f"resize {shape_text((*before, self.inner))} -> {shape_text((*after, self.inner))}"


@dataclass(frozen=True, eq=False)
class LinearResize(Op):
    """Blends along one or two axes, which are sorted and not negative."""

    takes_clamp = True

    axes: tuple[int, ...]
    blends: tuple[Blend, ...]

    def shape(self, *inputs: Shape) -> Shape:
        shape = list(inputs[0])
        for axis, blend in zip(self.axes, self.blends, strict=True):
            if axis >= len(shape) or shape[axis] != blend.size:
                raise ShapeError(f"it cannot resize axis {axis} of {shape_text(inputs[0])}")
            shape[axis] = len(blend.taps)
        return tuple(shape)

    def evaluate(self, *inputs: Array) -> Array:
        values = inputs[0]
        for axis, blend in zip(self.axes, self.blends, strict=True):
            values = blend.apply(values, axis)
        return values

    def lower(self, site: Site) -> View:
        lead = min(self.axes[0], 1)  # the batch stays in front, and the channels go last
        places = tuple(range(lead, lead + len(self.axes)))
        source = site.contiguous(site.input().move_axis(self.axes, places))
        one = 1 << (10 if source.format.itemsize == 1 else 14)  # so that bytes need only 32 bits
        blends = tuple(blend.in_integers(one) for blend in self.blends)
        bound = reach(source) * round(math.prod(blend.gain for blend in blends))
        most = source.value.range.magnitude * math.prod(blend.gain for blend in self.blends)
        rescale, output = one_rescale(site, Interval(-most, most), source.format.scale / one ** len(blends), bound)
        outer, inner = source.shape[:lead], source.shape[places[-1] + 1 :]
        op = Interpolate(math.prod(outer), blends, math.prod(inner), source.format.zero_point, rescale)
        shape = (*outer, *(len(blend.taps) for blend in blends), *inner)
        return site.emit(op, [source], shape, output, clamped=True).move_axis(places, self.axes)
