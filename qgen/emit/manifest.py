"""NAME.json: what a folder holds, for people and build systems."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeAlias

from qgen.emit.sources import Sources
from qgen.ir.plan import Call, Plan
from qgen.ir.program import Port
from qgen.options import Options
from qgen.version import __version__

Json: TypeAlias = dict[str, Any]

GENERATOR = "qgen"


def make_manifest(plan: Plan, sources: Sources, name: str, options: Options, hashes: Mapping[str, Any]) -> Json:
    program = plan.program
    return {
        "generator": GENERATOR,
        "version": __version__,
        "name": name,
        "options": asdict(options),
        "sources": hashes,
        "files": [*sources.files, f"{name}.json", f"{name}.qgen"],
        "inputs": [_port(plan, port) for port in program.inputs],
        "outputs": [_port(plan, port) for port in program.outputs],
        "sizes": {
            "layers": len(program.steps),
            "macs": program.macs,
            "arena_bytes": plan.arena_bytes,
            "state_bytes": sum(program.value[state.value].size for state in program.states),
            "weight_bytes": sources.table_bytes,
            "code_bytes_estimate": sources.code_bytes,
            "flash_bytes_estimate": sources.table_bytes + sources.code_bytes,
        },
        "steps": [_step(plan, call, function) for call, function in zip(plan.calls, sources.functions, strict=True)],
        "notes": [asdict(note) for note in program.notes],
    }


def _port(plan: Plan, port: Port) -> Json:
    entry = {"name": port.name, "shape": port.shape, "count": port.count, "is_label": port.is_label}
    entry |= _buffer(plan, port.value)
    if port.scales is not None and port.offsets is not None:
        entry |= {"scale": None, "zero_point": None, "scales": port.scales.tolist(), "offsets": port.offsets.tolist()}
    return entry


def _buffer(plan: Plan, name: str) -> Json:
    value = plan.program.value[name]
    return {
        "type": value.format.dtype,
        "scale": value.format.scale,
        "zero_point": value.format.zero_point,
        "offset": plan.offsets[name],
        "bytes": value.size,
    }


def _step(plan: Plan, call: Call, function: str) -> Json:
    step = plan.program.steps[call.step]
    return {
        "description": step.op.describe(),
        "origins": step.origins,
        "macs": step.op.macs,
        "function": function,
        "kernel": call.kernel.routine.template.removesuffix(".c.j2"),
        "weight_bytes": call.kernel.table_bytes,
        "cycles_estimate": call.kernel.cycles,
        "inputs": [_buffer(plan, name) for name in step.inputs],
        "output": _buffer(plan, step.output),
        "scratch": None if call.scratch is None else {"offset": call.scratch, "bytes": call.kernel.scratch_bytes},
    }
