"""How each operator lowers in float32. Its inputs come as float32, and so does its output unless it is a label."""

import functools
import math
from dataclasses import replace

import numpy as np

from qgen.ir.graph import Op, ShapeError, Site
from qgen.ir.types import Format, Interval
from qgen.ir.view import View, positions
from qgen.ir.walk import Walk
from qgen.numerics.curve import LARGEST_FLOAT, MOST_PIECES, TooIrregularError, fit_curve
from qgen.ops.assemble import Concat, Constant, Fill, Pad
from qgen.ops.binary import Divide, Extremum, Multiply, PRelu
from qgen.ops.elementwise import Add, Affine
from qgen.ops.floating.algebra import FLOAT, Operation, clamping, compute, curve_of, dense, float_layer, follow, reduce
from qgen.ops.floating.cast import Cast
from qgen.ops.floating.recurrent import unrolled
from qgen.ops.floating.steps import FloatPool, FloatProducts
from qgen.ops.functions import Function
from qgen.ops.labels import ArgMax, FindBest, Relabel
from qgen.ops.layers import Conv, Dense
from qgen.ops.layout import Copy, Rearrange, in_lanes
from qgen.ops.matmul import MatMul
from qgen.ops.normalize import Normalize
from qgen.ops.pools import AveragePool, MaxPool, Mean, ReduceMax
from qgen.ops.recurrent import CellState, Recurrent
from qgen.ops.resize import LinearResize
from qgen.ops.softmax import MAX_LENGTH, LogSoftmax, MaskedSoftmax, Softmax
from qgen.ops.spatial import Sliding
from qgen.ops.transposed import ConvTranspose

_LEAST_EPSILON = 2.0**-126


@functools.singledispatch
def lower_float(op: Op, site: Site) -> View:
    raise ShapeError(f"{type(op).__name__} cannot run in float32")


def _finish(site: Site, first: View, *operations: Operation) -> View:
    return compute(site, first, *operations, *clamping(site.node.clamp))


def _inputs(site: Site) -> list[View]:
    return [site.input(position) for position in range(len(site.node.inputs))]


@lower_float.register
def _as_it_is(op: Rearrange | Relabel | Cast, site: Site) -> View:
    return op.lower(site)


@lower_float.register
def _dense(op: Dense, site: Site) -> View:
    return dense(site, site.input().move_axis(op.axis, -1), op.weights, site.node.clamp).move_axis(-1, op.axis)


@lower_float.register
def _conv(op: Conv, site: Site) -> View:
    step = float_layer(op.weights, op.sliding.window, op.groups, site.node.clamp)
    shape = (step.window.output_pixels, len(step.levels))
    return op.sliding.lower(site, site.input(), lambda image: site.emit(step, [image], shape, FLOAT))


@lower_float.register
def _conv_transpose(op: ConvTranspose, site: Site) -> View:
    plain = op.plain_sliding()
    whole = float_layer(op.weights, plain.window, op.groups, site.node.clamp)
    levels, channel = op.by_phase(whole.levels)
    steps = None if whole.steps is None else whole.steps[channel]
    step = replace(whole, levels=levels, steps=steps, bias=whole.bias[channel])
    shape = (step.window.output_pixels, len(levels))
    phases = plain.lower(site, site.input(), lambda image: site.emit(step, [image], shape, FLOAT))
    return phases.at(op.interleaved(phases.index))


@lower_float.register
def _add(op: Add, site: Site) -> View:
    first, *others = _inputs(site)
    terms = (("add" if sign > 0 else "subtract", view) for sign, view in zip(op.signs[1:], others, strict=True))
    return _finish(site, first, ("multiply", op.signs[0]), *terms)


@lower_float.register
def _affine(op: Affine, site: Site) -> View:
    return _finish(site, site.input(), ("multiply", op.gain), ("add", op.offset))


@lower_float.register
def _binary(op: Multiply | Divide | Extremum, site: Site) -> View:
    operator = "multiply" if isinstance(op, Multiply) else "divide"
    if isinstance(op, Extremum):
        operator = "maximum" if op.largest else "minimum"
    first, *others = _inputs(site)
    return _finish(site, first, *((operator, view) for view in others))


@lower_float.register
def _prelu(op: PRelu, site: Site) -> View:
    return _finish(site, site.input(), ("leak", op.slope))


@lower_float.register
def _function(op: Function, site: Site) -> View:
    try:
        curve = fit_curve(lambda x: op.evaluate(x).clip(*site.node.clamp))
    except TooIrregularError:
        raise ShapeError(
            f"it has no float32 form without libm, as it repeats or jumps too often for {MOST_PIECES} polynomial pieces"
        ) from None
    return follow(site, site.input(), curve)


@lower_float.register
def _constant(op: Constant, site: Site) -> View:
    return site.emit(Fill(FLOAT.quantize(op.values.ravel())), [], op.values.shape, FLOAT)


@lower_float.register
def _concat(op: Concat, site: Site) -> View:
    parts = _inputs(site)
    index = positions(op.shape(*(part.shape for part in parts)))
    places = np.split(index, np.cumsum([part.shape[op.axis] for part in parts[:-1]], dtype=int), op.axis)
    walks = tuple(Walk.through(to, part.index) for to, part in zip(places, parts, strict=True))
    return site.emit(Copy(index.size, walks), parts, index.shape, FLOAT)


@lower_float.register
def _pad(op: Pad, site: Site) -> View:
    source = site.input()
    index = positions(op.shape(source.shape))
    inside = index[tuple(slice(before, before + n) for (before, _), n in zip(op.pads, source.shape, strict=True))]
    fill = np.float32(np.clip(op.value, -LARGEST_FLOAT, LARGEST_FLOAT)).item()
    step = Copy(index.size, (Walk.through(inside, source.index),), fill)  # type: ignore[arg-type]
    return site.emit(step, [source], index.shape, FLOAT)


def _pool(site: Site, sliding: Sliding, largest: bool) -> View:
    source = site.input()
    step = FloatPool(sliding.window, source.shape[sliding.channel_axis], largest)
    shape = (step.window.output_pixels, step.channels)
    return sliding.lower(site, source, lambda image: site.emit(step, [image], shape, FLOAT))


@lower_float.register
def _max_pool(op: MaxPool, site: Site) -> View:
    return _pool(site, op.sliding, largest=True)


@lower_float.register
def _average_pool(op: AveragePool, site: Site) -> View:
    sums, axis = _pool(site, op.sliding, largest=False), op.sliding.channel_axis
    shape = list(sums.shape[1:])
    shape[axis - 1] = 1
    return _finish(site, sums, ("divide", np.outer(*op.divisors()).reshape(shape)))


@lower_float.register
def _reduction(op: Mean | ReduceMax, site: Site) -> View:
    source = site.input()
    result = reduce(site, source, op.axes, largest=isinstance(op, ReduceMax)).reshape(op.shape(source.shape))
    is_mean = isinstance(op, Mean) and not op.is_sum
    return _finish(site, result, ("divide", source.index.size // result.index.size if is_mean else 1))


@lower_float.register
def _argmax(op: ArgMax, site: Site) -> View:
    numbers = compute(site, site.input(), ("maximum", -LARGEST_FLOAT))  # NaN has no place in the order
    source, lanes = in_lanes(site, numbers, op.axes, ordered=True)
    step = FindBest(lanes.outer, lanes.length, lanes.inner, op.largest, op.last)
    found = site.emit(step, [source], (lanes.outer * lanes.inner,), Format("int32"), limits=(0, lanes.length - 1))
    return found.at(lanes.number.reshape(op.shape(source.shape)))


@lower_float.register
def _matmul(op: MatMul, site: Site) -> View:
    a, b = site.contiguous(site.input(0)), site.contiguous(site.input(1).move_axis(-2, -1))
    starts = np.broadcast_arrays(a.index[..., :, None, 0], b.index[..., None, :, 0])
    sums = site.emit(FloatProducts(Walk.through(*starts), a.shape[-1]), [a, b], starts[0].shape, FLOAT)
    return _finish(site, sums, ("multiply", op.gain))


@lower_float.register
def _softmax(op: Softmax, site: Site) -> View:
    scores = site.input()
    if isinstance(op, MaskedSoftmax):
        scores = compute(site, scores, ("minimum", np.where(op.masked, -LARGEST_FLOAT, LARGEST_FLOAT)))
    shifted = compute(site, scores, ("subtract", reduce(site, scores, op.axes, largest=True)))
    powers = follow(site, shifted, curve_of(np.exp, Interval(high=0.0)))
    sums = reduce(site, powers, op.axes)
    if isinstance(op, LogSoftmax):
        return _finish(site, shifted, ("subtract", follow(site, sums, curve_of(np.log, Interval(1, MAX_LENGTH)))))
    return compute(site, powers, ("divide", sums))


@lower_float.register
def _normalize(op: Normalize, site: Site) -> View:
    values = site.input()
    length = math.prod(values.shape[axis] for axis in op.axes)
    if op.centred:
        values = compute(site, values, ("subtract", compute(site, reduce(site, values, op.axes), ("divide", length))))
    squares = reduce(site, compute(site, values, ("multiply", values)), op.axes)
    deviation = compute(site, squares, ("divide", length), ("add", max(op.epsilon, _LEAST_EPSILON)), ("root", None))
    return _finish(site, values, ("divide", deviation), ("multiply", op.gain), ("add", op.offset))


@lower_float.register
def _resize(op: LinearResize, site: Site) -> View:
    values = site.input()
    for axis, blend in zip(op.axes, op.blends, strict=True):
        taps = values.at(np.moveaxis(values.index, axis, -1)[..., blend.taps])
        sums = reduce(site, compute(site, taps, ("multiply", blend.weights)), (len(values.shape),))
        values = sums.reshape(sums.shape[:-1]).move_axis(-1, axis)
    return _finish(site, values)


@lower_float.register
def _recurrent(op: Recurrent, site: Site) -> View:
    return unrolled(op, site, *_inputs(site))


@lower_float.register
def _cell_state(op: CellState, site: Site) -> View:
    source = site.input()
    return source.at(op.evaluate(source.index))
