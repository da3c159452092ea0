"""Program to Plan: kernel choice, schedule and arena."""

from qgen.ir.plan import Call, Plan
from qgen.ir.program import Program
from qgen.options import Options
from qgen.plan.choose import choose_kernels
from qgen.plan.lifetimes import buffers_of, scratch_name
from qgen.plan.place import place


def make_plan(program: Program, options: Options) -> Plan:
    kernels = choose_kernels(program, options)
    offsets, size = place(buffers_of(program, kernels))
    calls = tuple(
        Call(
            number,
            kernel,
            tuple(offsets[name] for name in step.inputs),
            offsets[step.output],
            offsets.get(scratch_name(number)),
        )
        for number, (step, kernel) in enumerate(zip(program.steps, kernels, strict=True))
    )
    return Plan(program, calls, {value.name: offsets[value.name] for value in program.values}, size)
