"""A stage before its buffers have their places."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from qgen.ir.plan import Action, Call, Feed, Kernel, Move, Stage, aligned, stage_cycles
from qgen.ir.program import Program
from qgen.plan.overlap import least_lead


@dataclass(frozen=True, eq=False)
class Draft:
    """An offset in an action counts from the value that it points into, if that is an input or the output of the
    stage, and else from the stage's work area."""

    kernels: Mapping[int, Kernel]  # by step, in order
    actions: tuple[Action, ...]
    inputs: tuple[str, ...]
    output: str
    work_bytes: int
    leads: Mapping[str, int]  # for each input that the output may overlap: how far before it the output must begin

    @classmethod
    def of_step(cls, program: Program, number: int, kernel: Kernel) -> "Draft":
        step, leads = program.steps[number], {}
        for name in step.inputs:
            uses = [position for position, other in enumerate(step.inputs) if other == name]
            needs = [least_lead(kernel.rows, use, program.value[name], program.value[step.output]) for use in uses]
            if None not in needs:
                leads[name] = max(need or 0 for need in needs)
        call = Call(number, kernel, (0,) * len(step.inputs), 0, 0 if kernel.scratch_bytes else None)
        inputs = tuple(dict.fromkeys(step.inputs))
        return cls({number: kernel}, (call,), inputs, step.output, aligned(kernel.scratch_bytes), leads)

    @property
    def cycles(self) -> int:
        return stage_cycles(self.kernels, self.actions)

    def placed(self, program: Program, offsets: Mapping[str, int], work: int) -> Stage:
        """`offsets` has the inputs and the output."""

        def settled(action: Action) -> Action:
            if isinstance(action, Move):
                return Move(work + action.to, work + action.source, action.size)
            if isinstance(action, Feed):
                return Feed(work + action.to)
            step = program.steps[action.step]
            return replace(
                action,
                inputs=tuple(offsets.get(name, work) + at for name, at in zip(step.inputs, action.inputs, strict=True)),
                output=offsets.get(step.output, work) + action.output,
                scratch=None if action.scratch is None else work + action.scratch,
            )

        actions, inputs = tuple(map(settled, self.actions)), {name: offsets[name] for name in self.inputs}
        return Stage(tuple(self.kernels), actions, inputs, offsets[self.output], (work, self.work_bytes))
