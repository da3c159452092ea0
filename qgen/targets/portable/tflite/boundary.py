"""The conversion of a float input."""

from collections.abc import Iterator

from qgen.ir.plan import Kernel, Routine
from qgen.ops.tflite.boundary import QuantizeHalfAway
from qgen.targets.offers import Task, offers
from qgen.targets.parts import matching_rows


@offers(QuantizeHalfAway)
def quantize(task: Task[QuantizeHalfAway]) -> Iterator[Kernel]:
    routine, count = Routine("quantize", "portable/tflite/quantize.c.j2", {"op": task.op}), task.op.count
    yield Kernel(routine, count * 40, code_bytes=160, stack_bytes=112, rows=matching_rows(count, 1, 1, 0))
