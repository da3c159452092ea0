"""Picks a kernel for each step from those that its target offers."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from qgen.ir.plan import Kernel, Routine
from qgen.ir.program import IntegerOp, Program, Step
from qgen.targets.offers import Task, kernels_for


class _Prices(NamedTuple):
    """How many cycles a byte has to save."""

    flash: float
    ram: float


_PRICES = {
    "speed": _Prices(flash=0.5, ram=0.5),
    "balanced": _Prices(flash=20, ram=10),
    "size": _Prices(flash=1000, ram=10),
    "ram": _Prices(flash=20, ram=200),
}


def task_for(program: Program, step: Step, target: str, goal: str) -> Task[Any]:
    return Task(step.op, tuple(program.value[name] for name in step.inputs), program.value[step.output], target, goal)


def choose_kernels(program: Program, target: str, goal: str) -> list[Kernel]:
    prices = _PRICES[goal]
    offers = [kernels_for(task_for(program, step, target, goal)) for step in program.steps]
    code = {kernel: _code_identity(kernel.routine) for kernels in offers for kernel in kernels}
    sharers = Counter(identity for kernels in offers for identity in {code[kernel] for kernel in kernels})

    def cost(kernel: Kernel) -> float:
        flash = kernel.code_bytes / sharers[code[kernel]] + kernel.table_bytes
        return kernel.cycles + prices.flash * flash + prices.ram * (kernel.scratch_bytes + kernel.stack_bytes)

    return [min(kernels, key=cost) for kernels in offers]


def _code_identity(routine: Routine) -> Hashable:
    """Routines that agree in this are likely to render to the same text, and so to be in flash once."""
    parameters = (
        value.describe() if isinstance(value, IntegerOp) else repr(value) for value in routine.parameters.values()
    )
    return routine.template, *parameters, *map(_code_identity, routine.calls.values())
