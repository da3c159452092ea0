"""Operators that only move elements. They cost nothing unless a reader needs the elements in another order."""

import math
from dataclasses import dataclass

import numpy as np

from qgen.ir.graph import Op, ShapeError, Site
from qgen.ir.program import IntegerOp
from qgen.ir.storage import stored
from qgen.ir.types import Array, Shape, shape_text
from qgen.ir.view import Lanes, View, positions
from qgen.ir.walk import Walk


class Rearrange(Op):
    """`evaluate` picks elements without looking at them, so it works on an array of positions too."""

    keeps_format = True

    def shape(self, *inputs: Shape) -> Shape:
        return self.evaluate(np.broadcast_to(np.False_, inputs[0])).shape

    def lower(self, site: Site) -> View:
        view = site.input()
        site.note("its reshaping needs no step: that changes only how the readers index the data")
        return view.at(self.evaluate(view.index))


@dataclass(frozen=True)
class Reshape(Rearrange):
    to: Shape

    def shape(self, *inputs: Shape) -> Shape:
        if math.prod(inputs[0]) != math.prod(self.to):
            raise ShapeError(f"cannot reshape {shape_text(inputs[0])} to {shape_text(self.to)}")
        return self.to

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self.to)


@dataclass(frozen=True)
class Transpose(Rearrange):
    order: tuple[int, ...]

    def shape(self, *inputs: Shape) -> Shape:
        if sorted(self.order) != list(range(len(inputs[0]))):
            raise ShapeError(f"{list(self.order)} is no order of the axes of {shape_text(inputs[0])}")
        return super().shape(*inputs)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.order)


@dataclass(frozen=True, eq=False)
class Take(Rearrange):
    """Picks along one axis, which gives way to the axes of `indices`. Neither is negative."""

    axis: int
    indices: Array

    def shape(self, *inputs: Shape) -> Shape:
        source = inputs[0]
        if self.axis >= len(source) or ((self.indices < 0) | (self.indices >= source[self.axis])).any():
            raise ShapeError(f"an index lies outside axis {self.axis} of {shape_text(source)}")
        return (*source[: self.axis], *self.indices.shape, *source[self.axis + 1 :])

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0].take(self.indices, self.axis))


@stored("copy")
@dataclass(frozen=True, eq=False)
class Copy(IntegerOp):
    """Each input is copied along its walk over (output, input). What no walk reaches gets `fill`."""

    count: int
    walks: tuple[Walk, ...]
    fill: int | None = None

    @classmethod
    def of(cls, view: View) -> "Copy":
        return cls(view.index.size, (Walk.through(positions(view.shape), view.index),))

    def run(self, *inputs: Array) -> Array:
        output = np.full(self.count, self.fill or 0, inputs[0].dtype)
        for walk, source in zip(self.walks, inputs, strict=True):
            to, origin = walk.indices()
            output[to] = source[origin]
        return output

    def describe(self) -> str:
        return f"copy {self.count}"


def stack(site: Site, parts: list[View]) -> View:
    """Views of one shape and format as one, along a new first axis."""
    if len(parts) == 1:
        return parts[0].reshape((1, *parts[0].shape))
    shape = (len(parts), *parts[0].shape)
    walks = tuple(Walk.through(to, part.index) for to, part in zip(positions(shape), parts, strict=True))
    return site.emit(Copy(math.prod(shape), walks), parts, shape, parts[0].format)


def in_lanes(site: Site, view: View, axes: tuple[int, ...], ordered: bool = False) -> tuple[View, Lanes]:
    """The view, copied if need be so that its runs along `axes` are lanes of a value."""
    lanes = view.lanes(axes, ordered)
    if lanes is None:
        view = site.contiguous(view.move_last(axes)).move_axis(tuple(range(-len(axes), 0)), axes)
        lanes = view.lanes(axes, ordered)
        assert lanes is not None
    return view, lanes
