"""Convolutions and dense layers as products of patches and weights, four inputs (a quad) to a step.

Folded weights need one unpacking instruction a quad, where plain ones need two: docs/kernels-simd.md derives them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ir.types import Array
from qgen.ops.layers import Convolve
from qgen.targets.dsp.depthwise import COPYING, LANES
from qgen.targets.dsp.epilogue import Epilogue, fit_epilogue, raw_sums
from qgen.targets.offers import Task, offers
from qgen.targets.simd import drivers
from qgen.targets.simd.drivers import Packed, Scratch
from qgen.targets.simd.pieces import (
    LARGEST_OFFSET,
    LARGEST_STEP,
    Part,
    Unrolling,
    as_words,
    is_int8_layer,
    padded,
    sum_range,
    unrollings,
)
from qgen.targets.simd.taps import suits_lanes

_FOLDED_BITS = 8
_TILES = ((3, 2), (2, 3), (1, 4))  # pixels by channels: each takes all 14 registers
_UNROLLED_QUADS = (1, 2, 4, 8, 16, 32)
_CALL_CYCLES = 36


@dataclass(frozen=True, eq=False)
class _Layer:
    """What the templates know of the layer. It is one group of a grouped convolution."""

    depth: int
    channels: int
    pitch: int  # of the output's pixels
    is_folded: bool
    epilogue: Epilogue

    @property
    def quads(self) -> int:
        return -(-self.depth // 4)


@offers(Convolve)
def patch_products(task: Task[Convolve]) -> Iterator[Kernel]:
    op = task.op
    if suits_lanes(task, LANES) or not is_int8_layer(task) or max(op.depth, op.output_channels) * 16 > LARGEST_STEP:
        return
    layer = _fit_layer(task)
    # The last quad of a pixel must not reach past the input.
    is_in_place = drivers.reads_in_place(op) and op.depth % 4 == 0
    patches = None if is_in_place else drivers.gather(op.window, op.input_channels, op.weights.shape[2], COPYING)
    size = 4 * layer.quads

    for pixels, width in _TILES:
        if pixels > 1 and (op.groups > 1 or pixels > op.window.output_pixels):
            continue
        packed = Packed(_pack(op, layer, width), layer.epilogue.is_raw)
        if pixels == 1:
            for unrolling in unrollings(layer.quads, _UNROLLED_QUADS):
                single = _single(layer, width, unrolling)
                yield drivers.convolution(task, packed, single, single, patches, Scratch(size * bool(patches), 0, size))
            continue
        # A patch is gathered into the upper half of the room where it is then widened.
        scratch = Scratch(pixels * 2 * size, size, 2 * size, is_used=True)
        single = _single(layer, width, Unrolling.within(layer.quads, 4))
        for unrolling in unrollings(layer.quads, _UNROLLED_QUADS, least_lead=1):
            last_load = (pixels - 1) * scratch.pitch + 8 * max(unrolling.written, 4)
            last_store = ((pixels - 1) * layer.pitch + width) * layer.epilogue.format.itemsize
            if max(last_load, last_store) <= LARGEST_OFFSET:
                tile = _tile(layer, pixels, width, unrolling, size if is_in_place else scratch.pitch)
                yield drivers.convolution(task, packed, tile, single, patches, scratch)


def _fit_layer(task: Task[Convolve]) -> _Layer:
    op = task.op
    can_fold = _folded(_flat_weights(op)).max() < 1 << 15 and np.abs(sum_range(task)).max() < 1 << (31 - _FOLDED_BITS)
    epilogue = fit_epilogue(task, _FOLDED_BITS) if can_fold else None
    if not epilogue and (epilogue := fit_epilogue(task)):
        can_fold = False
    epilogue = epilogue or raw_sums(_FOLDED_BITS if can_fold else 0)
    return _Layer(op.depth, op.output_channels // op.groups, op.output_channels, bool(can_fold), epilogue)


def _flat_weights(op: Convolve) -> Array:
    return padded(op.weights.reshape(op.output_channels, -1).astype(np.int64), 4)


def _folded(weights: Array) -> Array:
    return weights[:, 1::2] - 256 * weights[:, 0::2]


def _pack(op: Convolve, layer: _Layer, width: int) -> Table:
    weights, starts = _flat_weights(op), op.bias
    if layer.is_folded:
        starts = 256 * (starts + 127 * weights[:, 0::2].sum(axis=1)) - 255 * weights[:, 1::2].sum(axis=1)
    quads = as_words(_folded(weights), "int16") if layer.is_folded else as_words(weights, "int8")
    quads = quads.reshape(op.output_channels, -1)
    words = []
    for group in range(0, op.output_channels, layer.channels):
        words.append(layer.epilogue.constants.header)
        for first in range(group, group + layer.channels, width):
            some = slice(first, min(first + width, group + layer.channels))
            words += [as_words(starts[some]), quads[some].T.ravel(), as_words(layer.epilogue.own_words(some))]
    layout = f"shared constants, then for every {width} channels: starts, weights as [quad][channel], constants"
    return Table("table", np.concatenate(words), layout)


def _tile(layer: _Layer, pixels: int, width: int, unrolling: Unrolling, input_pitch: int) -> Part:
    def step(channels: int) -> int:
        return 2 * pixels * (channels + 1) + channels * (2 if layer.is_folded else 3)

    widening = Unrolling.within(layer.quads, 4 if layer.quads <= 4 else 3)
    parameters = {"pixels": pixels, "widening": widening, "input_pitch": input_pitch}
    cycles, code_bytes = _costs(layer, pixels, width, unrolling, [step(n) + 2 for n in range(width + 1)])
    cycles += layer.quads * 5 * pixels + 7 * widening.turns
    code_bytes += widening.written * 16 * pixels
    return Part(_routine("tile", layer, width, unrolling, parameters), cycles, code_bytes, pixels)


def _single(layer: _Layer, width: int, unrolling: Unrolling) -> Part:
    steps = [4 + channels * (4 if layer.is_folded else 5) for channels in range(width + 1)]
    return Part(_routine("single", layer, width, unrolling, {"pixels": 1}), *_costs(layer, 1, width, unrolling, steps))


def _routine(kind: str, layer: _Layer, width: int, unrolling: Unrolling, more: dict[str, object]) -> Routine:
    parameters = {"layer": layer, "width": width, "unrolling": unrolling, **more}
    return Routine(f"multiply_{kind}", f"dsp/{kind}.c.j2", parameters)


def _costs(layer: _Layer, pixels: int, width: int, unrolling: Unrolling, steps: list[int]) -> tuple[int, int]:
    """Cycles and code bytes. `steps` has the cycles of a step, by the number of channels in it."""
    constants = layer.epilogue.constants
    cycles, code_bytes = _CALL_CYCLES + 2 * len(constants.shared), 36
    for channels, count in ((width, layer.channels // width), (layer.channels % width, 1)):
        if channels and count:
            ending = channels * (1 + len(constants.own) + pixels * layer.epilogue.cycles) + len(constants.shared) + 8
            cycles += count * (layer.quads * steps[channels] + 8 * unrolling.turns + ending)
            code_bytes += int(3.3 * unrolling.written * steps[channels] + 3.6 * ending)
    return cycles, code_bytes
