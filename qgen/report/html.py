"""One self-contained page about a generated folder. It has no script, and Jinja escapes every name."""

from dataclasses import dataclass
from typing import Any

import jinja2

from qgen.harness.fidelity import EXACT_DB
from qgen.ir.types import shape_text
from qgen.report.console import printable
from qgen.resources import resource

_Json = dict[str, Any]


@dataclass(frozen=True)
class _Block:
    """A rectangle of the arena map."""

    kind: str
    label: str
    first: int  # steps
    last: int
    offset: int
    size: int


def render_report(survey: _Json) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource("templates") / "report"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shape=shape_text, text=printable, number="{:,}".format, decibels=_decibels)
    steps = _steps(survey)
    context = survey | {"steps": steps, "blocks": _blocks(survey["manifest"]), "nodes": _nodes(survey["manifest"])}
    return environment.get_template("page.html.j2").render(context)


def _decibels(value: float, unit: str = "") -> str:
    return "exact" if value >= EXACT_DB else f"{value:.1f}{unit}"


def _steps(survey: _Json) -> list[_Json]:
    """Each step with its cost in the best unit at hand, and with its error where that was measured."""
    bench, layers = survey["bench"], (survey["verify"] or {}).get("layers") or []
    errors = {layer["step"]: layer["sqnr_db"] for layer in layers}
    steps = []
    for number, step in enumerate(survey["manifest"]["steps"]):
        counted = bench["steps"][number] if bench else step
        cost = counted["cycles_estimate"] or counted.get("instructions", 0)
        clipped = survey["clipped"] and survey["clipped"][number]
        steps.append(step | {"cost": cost, "clipped": clipped, "sqnr_db": errors.get(number)})
    return steps


def _blocks(manifest: _Json) -> list[_Block]:
    """A buffer lasts from its writer to its last reader, and starts a new rectangle wherever it is moved."""
    steps = manifest["steps"]
    uses: dict[str, list[tuple[int, _Json]]] = {}
    for number, buffers in (
        (0, [port for port in manifest["inputs"] if port["offset"] is not None]),
        *((number, [*step["inputs"], step["output"]]) for number, step in enumerate(steps)),
        (max(len(steps) - 1, 0), manifest["outputs"]),
    ):
        for buffer in buffers:
            uses.setdefault(buffer["value"], []).append((number, buffer))

    labels = {step["output"]["value"]: ("tensor", f"output of step {number}") for number, step in enumerate(steps)}
    labels |= {
        port["value"]: ("port", f"{kind} {port['name']}")
        for kind in ("input", "output")
        for port in manifest[f"{kind}s"]
    }
    blocks = []
    for value, seen in uses.items():
        kind, label = labels.get(value, ("tensor", "state, or a part of another buffer"))
        (first, buffer), last = seen[0], seen[-1][0]
        offset = buffer["offset"]
        for number in range(first + 1, last + 1):
            for move in steps[number]["moves"]:
                if move["source"] <= offset < move["source"] + move["size"]:
                    blocks.append(_Block(kind, label, first, number - 1, offset, buffer["bytes"]))
                    first, offset = number, offset + move["to"] - move["source"]
                    break
        blocks.append(_Block(kind, label, first, last, offset, buffer["bytes"]))
    return blocks + [
        _Block(
            "scratch", f"scratch of step {number}", number, number, step["scratch"]["offset"], step["scratch"]["bytes"]
        )
        for number, step in enumerate(steps)
        if step["scratch"]["bytes"]
    ]


def _nodes(manifest: _Json) -> dict[str, _Json]:
    """For each source node, its steps and what was noted of it."""
    nodes: dict[str, _Json] = {}
    for number, step in enumerate(manifest["steps"]):
        for name in step["origins"]:
            nodes.setdefault(name, {"steps": [], "notes": []})["steps"].append(number)
    for note in manifest["notes"]:
        for name in note["nodes"]:
            nodes.setdefault(name, {"steps": [], "notes": []})["notes"].append(note["text"])
    return nodes
