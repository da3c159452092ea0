"""Add, scaling and requantization, over any walk."""

from collections.abc import Iterator

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.elementwise import WeightedSum
from qgen.targets.offers import Task, offers
from qgen.targets.parts import narrowest, sum_type, walk_rows, walk_tables


@offers(WeightedSum)
def weighted_sum(task: Task[WeightedSum]) -> Iterator[Kernel]:
    op = task.op
    wide = sum_type(op.bound(list(task.inputs)))
    constants = {"offsets": op.offset} | {f"multipliers{k}": values for k, values in enumerate(op.multipliers)}
    tables = [Table(name, narrowest(values), "[constant]") for name, values in constants.items() if values.size > 1]
    yield Kernel(
        Routine("weighted_sum", "portable/weighted_sum.c.j2", {"op": op, "sum_type": wide}),
        cycles=op.walk.count * (8 + 4 * len(task.inputs)) * (1 if wide == "int32" else 3),
        code_bytes=120,
        stack_bytes=96,
        tables=(*tables, *walk_tables(op.walk, "places")),
        rows=walk_rows(op.walk, task.inputs),
    )
