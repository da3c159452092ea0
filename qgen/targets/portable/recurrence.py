"""Recurrent layers. All the gates of a unit are summed together, so each element of h is loaded once for them."""

from collections.abc import Iterator

import numpy as np

from qgen.ir.plan import Kernel, Routine, Table
from qgen.numerics.gates import GATE_BITS, SIGMOID_TABLE, UNIT_BITS
from qgen.ops.recurrence import CELL_BITS, GATE_LIMIT, PEEPHOLE_BITS, Recurrence
from qgen.targets.offers import Task, offers
from qgen.targets.parts import narrowest, sum_type


@offers(Recurrence)
def recurrence(task: Task[Recurrence]) -> Iterator[Kernel]:
    op, sums = task.op, task.op.sums
    vectors = 2 + (op.kind in ("lstm", "gru_reset_first"))
    parameters = {
        "op": op,
        "sum_type": sum_type(int(np.abs(sums.weights.astype(np.int64)).sum(axis=2).max()) << 15),
        "bits": {"gate": GATE_BITS, "unit": UNIT_BITS, "cell": CELL_BITS, "peephole": PEEPHOLE_BITS},
        "limit": GATE_LIMIT,
    }
    tables = [
        Table("weights", np.ascontiguousarray(sums.weights.transpose(1, 2, 0)), "[unit][unit of h][gate]"),
        Table("multipliers", np.ascontiguousarray(sums.multipliers.T), "[unit][gate]"),
        Table("bias", np.ascontiguousarray(narrowest(sums.bias).T), "[unit][gate]"),
        Table("sigmoids", SIGMOID_TABLE, "[argument times 16]: sigmoid times 2^15"),
        *([] if op.peepholes is None else [Table("peepholes", op.peepholes, "[gate][unit]")]),
    ]
    yield Kernel(
        Routine(op.kind, "portable/recurrence.c.j2", parameters, {"sigmoid": Routine("gate", "portable/gate.c.j2")}),
        cycles=op.macs * 4 + op.steps * op.batch * op.units * op.gates * 70,
        code_bytes=300 + 160 * op.gates,
        stack_bytes=256,
        tables=tuple(tables),
        scratch_bytes=2 * op.units * vectors,
        scratch_type="int16",
    )
