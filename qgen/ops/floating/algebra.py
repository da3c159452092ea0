"""Adds float32 steps on views. The operators are written in these few."""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from qgen.ir.graph import Site
from qgen.ir.types import UNBOUNDED, Array, Format, Interval
from qgen.ir.view import View, positions
from qgen.ir.window import Sweep, Window
from qgen.numerics.coding import Coding
from qgen.numerics.curve import LARGEST_FLOAT, Curve, fit_curve
from qgen.numerics.minifloat import LARGEST, values_by_code
from qgen.numerics.weights import Weights
from qgen.ops.elementwise import walk_in_storage_order
from qgen.ops.floating.steps import FloatConvolve, FloatPool, FollowCurve, Formula, Term
from qgen.ops.functions import whole_value
from qgen.ops.layout import in_lanes

FLOAT = Format("float32")
Operation: TypeAlias = tuple[str, View | Array | float | None]  # an operator and its operand

_NEUTRAL = {"add": 0.0, "subtract": 0.0, "multiply": 1.0, "divide": 1.0}


def clamping(limits: Interval) -> list[Operation]:
    return [(name, end) for name, end in zip(("maximum", "minimum"), limits, strict=True) if math.isfinite(end)]


def compute(site: Site, first: View, *operations: Operation) -> View:
    """The operations in turn, in one step. Operands broadcast."""
    inputs, tables, terms, shapes = [first], [], [], []
    for operator, operand in operations:
        if operand is None or isinstance(operand, View):
            inputs += [operand] if operand else []
            terms.append(Term(operator))
            continue
        constants = _finite(operand)
        shapes.append(constants.shape)
        if np.ptp(constants.astype(np.float64)):
            tables.append(positions(constants.shape))
            terms.append(Term(operator, constants.ravel()))
        elif constants.flat[0] != _NEUTRAL.get(operator):
            terms.append(Term(operator, constants.ravel()[:1]))
    if terms:
        walk, index = walk_in_storage_order(*(view.index for view in inputs), *tables)
        first = site.emit(Formula(walk, tuple(terms)), inputs, (walk.count,), FLOAT).at(index)
    return first.at(np.broadcast_to(first.index, np.broadcast_shapes(first.shape, *shapes)))


def follow(site: Site, view: View, curve: Curve) -> View:
    source = whole_value(site, view)
    return site.emit(FollowCurve(source.value.count, curve), [source], (source.value.count,), FLOAT).at(source.index)


@functools.cache
def curve_of(function: Callable[[Array], Array], domain: Interval = UNBOUNDED) -> Curve:
    return fit_curve(lambda x: function(x.clip(*domain)))


def reduce(site: Site, view: View, axes: tuple[int, ...], largest: bool = False) -> View:
    """The sum or the largest along `axes`, which stay with one element each."""
    source, lanes = in_lanes(site, view, axes)
    rows = Sweep(lanes.outer * lanes.length, lanes.outer, lanes.length, lanes.length if lanes.outer > 1 else 1)
    result = site.emit(FloatPool(Window(rows), lanes.inner, largest), [source], (lanes.outer * lanes.inner,), FLOAT)
    return result.at(np.expand_dims(lanes.number, axes))


def float_layer(weights: Weights, window: Window, groups: int, limits: Interval) -> FloatConvolve:
    steps = None
    if weights.format == "float32":
        levels, coding = weights.values, Coding("float32")
    elif weights.format in LARGEST and weights.frame is not None:
        levels, steps = weights.recorded_minifloats(), weights.frame_steps
        coding = Coding(weights.format, np.nan_to_num(values_by_code(weights.format), posinf=0, neginf=0))
    else:
        grid = weights.grid()
        levels, steps, coding = weights.levels_on(grid), grid.steps, Coding.of(weights.format, grid)
    clamp = tuple(Term(name, _finite(end).ravel()) for name, end in clamping(limits))
    scales = None if steps is None else _finite(steps)
    return FloatConvolve(window, groups, _finite(levels), coding, scales, _finite(weights.bias), clamp)


def dense(site: Site, vectors: View, weights: Weights, limits: Interval = UNBOUNDED) -> View:
    """Along the last axis."""
    rows = math.prod(vectors.shape[:-1])
    op = float_layer(weights, Window(Sweep(rows, rows)), 1, limits)
    return site.emit(op, [site.contiguous(vectors)], (*vectors.shape[:-1], weights.channels), FLOAT)


def _finite(values: object) -> Array:
    return np.asarray(np.asarray(values, np.float64).clip(-LARGEST_FLOAT, LARGEST_FLOAT), np.float32)
