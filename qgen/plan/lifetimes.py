"""When each buffer is in use."""

from dataclasses import dataclass

from qgen.ir.plan import Kernel, aligned
from qgen.ir.program import Program


@dataclass(frozen=True)
class Buffer:
    name: str
    size: int
    first: int  # the steps during which it is in use
    last: int


def scratch_name(step: int) -> str:
    return f"scratch {step}"


def buffers_of(program: Program, kernels: list[Kernel]) -> list[Buffer]:
    first = {port.value: -1 for port in program.inputs} | {state.value: -1 for state in program.states}
    last = dict(first)
    for number, step in enumerate(program.steps):
        first.setdefault(step.output, number)
        last.update(dict.fromkeys((*step.inputs, step.output), number))
    for name in (*(port.value for port in program.outputs), *(state.value for state in program.states)):
        last[name] = len(program.steps)
    values = [Buffer(value.name, aligned(value.size), first[value.name], last[value.name]) for value in program.values]
    return values + [
        Buffer(scratch_name(number), aligned(kernel.scratch_bytes), number, number)
        for number, kernel in enumerate(kernels)
        if kernel.scratch_bytes
    ]
