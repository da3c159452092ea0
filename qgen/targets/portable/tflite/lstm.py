"""The LSTM's recurrence, and the int16 sigmoid and tanh that share its table."""

from collections.abc import Iterator

from qgen.ir.plan import Kernel, Routine, Table
from qgen.ops.tflite.lstm import GATES, Recurrence
from qgen.ops.tflite.sigmoid import KNOTS, Sigmoid16
from qgen.targets.offers import Task, offers
from qgen.targets.parts import matching_rows, narrowest, sum_type

_KNOTS = Table("knots", KNOTS, "[i]: sigmoid(i / 24) times 2^16")


@offers(Sigmoid16)
def sigmoid(task: Task[Sigmoid16]) -> Iterator[Kernel]:
    op = task.op
    routine = Routine("tanh16" if op.is_tanh else "sigmoid16", "portable/tflite/sigmoid.c.j2", {"op": op})
    yield Kernel(routine, op.count * 30, 120, 80, (_KNOTS,), rows=matching_rows(op.count, 1, 1, 0))


@offers(Recurrence)
def recurrence(task: Task[Recurrence]) -> Iterator[Kernel]:
    op, tables, bound = task.op, [_KNOTS], 0
    if op.recurrent:
        by_unit = op.recurrent.weights.reshape(len(GATES), op.units, op.units).transpose(1, 2, 0)
        tables.append(Table("weights", by_unit.copy(), "[unit][hidden unit][gate]"))
        tables += [Table("bias", narrowest(op.recurrent.bias), "[gate][unit]")] * bool(op.recurrent.bias.any())
        bound = int(op.recurrent.sum_bounds(1 << 15).max())
    yield Kernel(
        Routine("lstm", "portable/tflite/recurrence.c.j2", {"op": op, "gates": GATES, "sum_type": sum_type(bound)}),
        cycles=op.macs * 4 + op.batch * op.steps * op.units * 300,
        code_bytes=1100,
        stack_bytes=256,
        tables=tuple(tables),
    )
