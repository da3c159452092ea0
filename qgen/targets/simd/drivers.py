"""The kernels' outer loops. They find each output pixel's inputs, and leave the arithmetic to a family's routines."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qgen.ir.plan import Kernel, Routine, Table, aligned
from qgen.ir.window import Sweep, Window
from qgen.ops.layers import Convolve
from qgen.targets.offers import Task
from qgen.targets.parts import rescale_arguments, window_rows
from qgen.targets.simd.pieces import Part

_STACK_BYTES = 256
_RESCALE_IN_C_CYCLES = 60


@dataclass(frozen=True, eq=False)
class Packed:
    """The one table that a layer's routines read."""

    table: Table
    is_raw: bool  # the routines store 32-bit sums, and the kernel rescales those in C


@dataclass(frozen=True)
class Copying:
    """What it costs a family to gather a patch."""

    patch: float
    run: float
    byte: float


@dataclass(frozen=True)
class Scratch:
    """Where the patches of a tile lie, in bytes. Scratch of `size` is passed to the tile's routine if it `is_used`."""

    size: int
    first_patch: int
    pitch: int
    is_used: bool = False


def reads_in_place(op: Convolve) -> bool:
    """Whether the input is already the patches, one after another."""
    return op.window.is_pointwise and op.groups == 1


def pixels_of_a_call(task: Task[Convolve]) -> int:
    """Layers that are fused to save RAM run a row at a time."""
    return task.op.window.columns.count if task.goal == "ram" else task.op.window.output_pixels


def gather(window: Window, pixel_bytes: int, tap_bytes: int, costs: Copying) -> Part:
    """Copies `tap_bytes` of each pixel under the window."""
    joins_taps = tap_bytes == pixel_bytes and (window.columns.dilation == 1 or window.columns.kernel == 1)
    runs = window.rows.kernel if joins_taps else window.taps
    parameters = {"window": window, "pixel_bytes": pixel_bytes, "tap_bytes": tap_bytes, "joins_taps": joins_taps}
    cycles = costs.patch + costs.run * runs + costs.byte * window.taps * tap_bytes
    at_edges = 1 - len(whole_windows(window.rows)) * len(whole_windows(window.columns)) / window.output_pixels
    routine = Routine("gather", "simd/gather.c.j2", parameters)
    return Part(routine, int(cycles * (1 + at_edges)), 300 if window.is_padded else 100)


def whole_windows(sweep: Sweep) -> range:
    """The outputs whose windows have no padding."""
    outputs = np.flatnonzero(sweep.inside().all(axis=1))
    return range(outputs[0], outputs[-1] + 1) if len(outputs) else range(0)


def convolution(
    task: Task[Convolve], packed: Packed, tile: Part, single: Part, patches: Part | None, scratch: Scratch
) -> Kernel:
    """`tile` takes several patches at once, and `single` those left over. `patches` gathers them, if need be."""
    op = task.op
    parts = {"tile": tile} | ({"gather": patches} if patches else {})
    if op.window.columns.count % tile.pixels:
        parts["single"] = single
    tiles, rest = divmod(pixels_of_a_call(task), tile.pixels)
    calls = op.groups * op.window.output_pixels // pixels_of_a_call(task)
    cycles = calls * (tiles * (tile.cycles + 10) + rest * (single.cycles + 10))
    cycles += op.groups * op.window.output_pixels * patches.cycles if patches else 0
    parameters = {"pixels": tile.pixels, "scratch": scratch, "group_words": packed.table.values.size // op.groups}
    # A tile that reads the input itself may span rows.
    in_flight = tile.pixels if "single" in parts and not patches and not scratch.is_used else 1
    sums = tile.pixels * op.output_channels
    return _kernel(task, packed, "convolve", parts, parameters, cycles, scratch.size, sums, in_flight)


def depthwise(task: Task[Convolve], packed: Packed, inner: Part | None, edge: Part, costs: Copying) -> Kernel:
    """`inner` reads a run of whole windows from the input. `edge` reads one window that was gathered."""
    op = task.op
    rows, columns = (whole_windows(sweep) if inner else range(0) for sweep in (op.window.rows, op.window.columns))
    gathered = op.window.output_pixels - len(rows) * len(columns)
    patches = gather(op.window, op.input_channels, op.input_channels, costs)
    parts = ({"inner": inner} if inner else {}) | ({"gather": patches, "edge": edge} if gathered else {})
    cycles = gathered * (patches.cycles + edge.cycles + 15)
    cycles += len(rows) * len(columns) // inner.pixels * (inner.cycles + 15) if inner else 0
    parameters = {"inner_rows": rows, "inner_columns": columns, "pixels": inner.pixels if inner else 1}
    scratch_bytes = aligned(op.window.taps * op.input_channels) if gathered else 0
    return _kernel(task, packed, "depthwise", parts, parameters, cycles, scratch_bytes, op.output_channels, 1)


def _kernel(
    task: Task[Convolve],
    packed: Packed,
    name: str,
    parts: Mapping[str, Part],
    parameters: Mapping[str, object],
    cycles: int,
    scratch_bytes: int,
    sums: int,
    in_flight: int,
) -> Kernel:
    """Raw sums lie after the rest of the scratch."""
    op = task.op
    tables, scalars = rescale_arguments(op.rescale) if packed.is_raw else ([], {})
    parameters = {**parameters, "op": op, "sums": f"scratch + {scratch_bytes // 4}" if packed.is_raw else None}
    return Kernel(
        Routine(name, f"simd/{name}.c.j2", parameters, {key: part.routine for key, part in parts.items()}),
        cycles=cycles + packed.is_raw * task.output.count * _RESCALE_IN_C_CYCLES,
        code_bytes=40 * len(parts) + sum(part.code_bytes for part in parts.values()) + 200 * packed.is_raw,
        stack_bytes=_STACK_BYTES,
        tables=(packed.table, *tables),
        scalars=scalars | ({"input_zero": op.input_zero_point} if op.window.is_padded else {}),
        scratch_bytes=scratch_bytes + 4 * sums * packed.is_raw,
        rows=window_rows(op.window, op.input_channels, op.output_channels, in_flight),
    )
