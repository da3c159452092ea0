"""Softmax."""

from collections.abc import Iterator

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.softmax import NormalizeExp
from qgen.targets.offers import Task, offers
from qgen.targets.parts import matching_rows


@offers(NormalizeExp)
def softmax(task: Task[NormalizeExp]) -> Iterator[Kernel]:
    op = task.op
    power = Routine("exp_of_minus", "portable/exp_of_minus.c.j2", {"digits": len(op.tables)})
    yield Kernel(
        Routine("softmax", "portable/softmax.c.j2", {"op": op}, {"exp_of_minus": power}),
        cycles=task.output.count * (30 + 16 * len(op.tables)),
        code_bytes=220,
        stack_bytes=80,
        tables=(Table("powers", op.tables, "[hexadecimal digit][its value]: exp(-x) times 2^15"),),
        rows=matching_rows(op.outer, op.length * op.inner, op.length * op.inner),
    )
