"""Renders a Plan as C."""

import re
from dataclasses import dataclass

import numpy as np

from qgen.emit.c_text import literal
from qgen.emit.layout import lay_out
from qgen.emit.support import support_for
from qgen.emit.symbols import Symbols
from qgen.emit.templates import render
from qgen.ir.plan import ARENA_ALIGNMENT, Call, Plan, Table, aligned
from qgen.ir.program import State
from qgen.options import Options
from qgen.version import __version__

_API_CODE_BYTES = 64  # the accessors, and the frame of the run function
_CALL_CODE_BYTES = 28


@dataclass(frozen=True)
class Sources:
    files: dict[str, str]  # text by file name
    functions: list[str]  # the one that each step calls
    table_bytes: int
    code_bytes: int  # estimated


def render_sources(plan: Plan, name: str, model_hash: str, options: Options) -> Sources:
    program, writer = plan.program, _Writer(plan, name)
    steps = [writer.step(call) for call in plan.calls]
    states = [writer.state(number, state) for number, state in enumerate(program.states)]
    routines, tables = writer.symbols.functions, writer.symbols.tables
    types = {"int32", *(v.format.dtype for v in program.values), *(call.kernel.scratch_type for call in plan.calls)}
    context = {
        "name": name,
        "NAME": name.upper(),
        "version": __version__,
        "model_hash": model_hash,
        "options": options,
        "plan": plan,
        "program": program,
        "alignment": ARENA_ALIGNMENT,
        "arena_types": {dtype: np.dtype(dtype).itemsize for dtype in sorted(types)},
        "state_bytes": sum(program.value[state.value].size for state in program.states),
        "pointer": writer.pointer,
        "steps": steps,
        "states": states,
        "routines": routines,
        "tables": tables,
        "uses_string_h": any(re.search(r"\bmem(cpy|move|set)\(", routine) for routine in routines),
    }
    code = lay_out(render("model/model.c.j2", **context))
    support = support_for(code + render("model/internal.h.j2", support=(), **context))
    files = {
        f"{name}.h": lay_out(render("model/header.h.j2", **context)),
        f"{name}.c": code,
        f"{name}_internal.h": lay_out(render("model/internal.h.j2", support=support, **context)),
        f"{name}_weights.c": render("model/weights.c.j2", **context),
    }
    code_bytes = {step.function: call.kernel.code_bytes for step, call in zip(steps, plan.calls, strict=True)}
    return Sources(
        files,
        [step.function for step in steps],
        sum(aligned(table.values.nbytes) for table in tables),
        _API_CODE_BYTES + _CALL_CODE_BYTES * len(steps) + sum(code_bytes.values()),
    )


@dataclass(frozen=True)
class _StepText:
    comments: list[str]
    function: str
    arguments: list[str]


class _Writer:
    def __init__(self, plan: Plan, name: str) -> None:
        self.symbols = Symbols(name)
        self._plan = plan
        self._program = plan.program
        self._notes: dict[str, list[str]] = {}
        for note in plan.program.notes:
            for node in note.nodes if note.topic == "structure" else ():
                self._notes.setdefault(node, []).append(note.text)

    def pointer(self, value: str) -> str:
        return _pointer(self._plan.offsets[value], self._program.value[value].format.dtype)

    def step(self, call: Call) -> _StepText:
        step, kernel = self._program.steps[call.step], call.kernel
        inputs, output = [self._program.value[name] for name in step.inputs], self._program.value[step.output]
        arguments = [
            *(_pointer(offset, value.format.dtype) for offset, value in zip(call.inputs, inputs, strict=True)),
            _pointer(call.output, output.format.dtype),
            *(self.symbols.table(table, call.step) for table in kernel.tables),
            *map(literal, kernel.scalars.values()),
            *([] if call.scratch is None else [_pointer(call.scratch, kernel.scratch_type)]),
            *map(str, (call.rows or (0, kernel.rows.count)) if kernel.rows else ()),
        ]
        comments = [f"{step.op.describe()}; output {output.format}"]
        for origin in step.origins:
            notes = "; ".join(dict.fromkeys(self._notes.get(origin, ())))
            comments.append(f"from '{origin}'" + (f": {notes}" if notes else ""))
        return _StepText(comments, self.symbols.function(kernel, inputs, output), arguments)

    def state(self, number: int, state: State) -> dict[str, object]:
        is_uniform = bool((state.initial == state.initial[0]).all())
        table = Table(f"initial_state_{number}", state.initial, "[element]")
        return {
            "pointer": self.pointer(state.value),
            "count": state.initial.size,
            "fill": state.initial[0],
            "table": None if is_uniform else self.symbols.table(table, None),
        }


def _pointer(offset: int, dtype: str) -> str:
    return f"&arena->{dtype}[{offset // np.dtype(dtype).itemsize}]"
