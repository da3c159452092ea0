"""Depthwise convolution: one channel's weights slide along a row, and each input is loaded once for the row."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ir.window import Sweep
from qgen.ops.layers import Convolve
from qgen.targets.offers import Task
from qgen.targets.parts import window_rows
from qgen.targets.portable.convolve import subtracted_zero
from qgen.targets.portable.core import Core
from qgen.targets.portable.finish import Finish
from qgen.targets.portable.sizes import Sizes

_MOST_PRODUCTS = 1000  # in the text of one layer
_MOST_OPEN_SUMS = 8


@dataclass(frozen=True)
class Turn:
    """The work for one output. Sum 0 is its own, and sum k that of the k-th output after it."""

    # For each new input column: its distance from output * stride, and each (sum, tap) that it goes into.
    columns: tuple[tuple[int, tuple[tuple[int, int], ...]], ...]
    later: int  # how many later sums are open
    repeats: int = 1

    @property
    def products(self) -> int:
        return sum(len(uses) for _, uses in self.columns)


def _slide(sweep: Sweep) -> tuple[Turn, list[Turn]]:
    """What is read before the first output's turn, and the turns. The padding is simply left out."""
    later = min((sweep.extent - 1) // sweep.stride, sweep.count - 1)
    shared = max(sweep.extent - sweep.stride, 0)  # columns that a window has in common with the one before

    def turn(output: int, positions: range) -> Turn:
        on_input = [p for p in positions if 0 <= sweep.start(output) + p < sweep.size]
        open_sums = later if len(on_input) == len(positions) else min(later, sweep.count - 1 - output)
        columns = []
        for position in on_input:
            taps = (divmod(position - k * sweep.stride, sweep.dilation) for k in range(open_sums + 1))
            if uses := tuple((k, tap) for k, (tap, between) in enumerate(taps) if tap >= 0 and not between):
                columns.append((position - sweep.pad, uses))
        return Turn(tuple(columns), open_sums)

    turns = itertools.groupby(turn(output, range(shared, sweep.extent)) for output in range(sweep.count))
    return turn(0, range(shared)), [Turn(same.columns, same.later, len(list(run))) for same, run in turns]


def depthwise_kernels(task: Task[Convolve], core: Core, finish: Finish) -> Iterator[Kernel]:
    """`finish` has the bias for inputs less `subtracted_zero`."""
    op, rows, columns = task.op, task.op.window.rows, task.op.window.columns
    if not (rows.inside().any(axis=1).all() and columns.inside().any()):
        return
    opening, turns = _slide(columns)
    row_taps = rows.inside().sum(axis=1)
    heights = sorted(set(row_taps.tolist()), reverse=True)
    products = sum(heights) * sum(turn.products for turn in (opening, *turns))
    if products > _MOST_PRODUCTS or opening.later >= _MOST_OPEN_SUMS:
        return

    taps = sorted({tap for turn in (opening, *turns) for _, uses in turn.columns for _, tap in uses})
    row_context = {"op": op, "finish": finish, "opening": opening, "turns": turns, "taps": taps}
    registers = rows.kernel * len(taps) + opening.later + 1 + len(finish.constants) + 5
    at_run_time = task.goal == "size"
    sizes = Sizes({"width": columns.size, "columns": columns.count, "inputs": op.input_channels}, at_run_time)
    height = Sizes({"height": rows.size} if rows.overhang else {}, at_run_time)
    context = row_context | {"n": sizes.terms | height.terms, "sizes": list(sizes.scalars)}
    context |= {"zero": subtracted_zero(op)}
    calls = {str(h): Routine("slide", "portable/slide.c.j2", context | {"height": h}) for h in heights}

    spills = core.spills(registers + 4 * at_run_time)
    each_row_tap = len(taps) * core.load + sum(
        turn.repeats * (len(turn.columns) * (core.load + 1) + turn.products * core.multiply_add)
        for turn in (opening, *turns)
    )
    each_row = 8 + (len(finish.columns) + spills) * core.load
    each_row += columns.count * (finish.cycles + 3 + core.branch + spills * core.load)
    yield Kernel(
        Routine("depthwise", "portable/depthwise.c.j2", context, calls),
        cycles=round(op.output_channels * (row_taps.sum() * each_row_tap + rows.count * each_row) + 70 * rows.count),
        code_bytes=100 + 9 * products + len(heights) * (100 + len(turns) * finish.code_bytes),
        stack_bytes=192 + 8 * registers,
        tables=(Table("weights", op.weights, "[channel][tap]"), finish.table),
        scalars=sizes.scalars | height.scalars | finish.scalars,
        rows=window_rows(op.window, op.input_channels, op.output_channels),
    )
