"""Picks a kernel for each step from those that its target offers."""

from typing import NamedTuple

from qgen.ir.plan import Kernel
from qgen.ir.program import Program
from qgen.options import Options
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


def choose_kernels(program: Program, options: Options) -> list[Kernel]:
    prices = _PRICES[options.optimize]

    def cost(kernel: Kernel) -> float:
        flash, ram = kernel.code_bytes + kernel.table_bytes, kernel.scratch_bytes + kernel.stack_bytes
        return kernel.cycles + prices.flash * flash + prices.ram * ram

    kernels = []
    for step in program.steps:
        inputs = tuple(program.value[name] for name in step.inputs)
        task = Task(step.op, inputs, program.value[step.output], options.target, options.optimize)
        kernels.append(min(kernels_for(task), key=cost))
    return kernels
