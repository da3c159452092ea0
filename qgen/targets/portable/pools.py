"""Pools of any shape and type."""

from collections.abc import Iterator

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.pools import PoolMax, PoolSum
from qgen.targets.offers import Task, offers
from qgen.targets.parts import magnitude, narrowest, rescale_arguments, sum_type, window_rows


@offers(PoolMax)
def pool_max(task: Task[PoolMax]) -> Iterator[Kernel]:
    op = task.op
    yield Kernel(
        Routine("max_pool", "portable/pool_max.c.j2", {"op": op}),
        cycles=task.output.count * (10 + 9 * op.window.taps),
        code_bytes=160,
        stack_bytes=80,
        rows=window_rows(op.window, op.channels, op.channels),
    )


@offers(PoolSum)
def pool_sum(task: Task[PoolSum]) -> Iterator[Kernel]:
    op = task.op
    tables, scalars = rescale_arguments(op.rescale)
    entries = {"row": op.row_entries, "column": op.column_entries}
    varying = [axis for axis in entries if tables and entries[axis].any()]
    tables += [Table(f"{axis}_entries", narrowest(entries[axis]), f"[{axis}]") for axis in varying]
    bound = op.window.taps * (magnitude(task.inputs[0]) + abs(op.input_zero_point))
    yield Kernel(
        Routine("average_pool", "portable/pool_sum.c.j2", {"op": op, "sum_type": sum_type(bound), "varying": varying}),
        cycles=task.output.count * (50 + 7 * op.window.taps),
        code_bytes=240,
        stack_bytes=112,
        tables=tuple(tables),
        scalars=scalars,
        rows=window_rows(op.window, op.channels, op.channels),
    )
