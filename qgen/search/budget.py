"""Finds the fastest plan that fits in the given RAM and flash."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from qgen.emit.folder import Folder
from qgen.emit.manifest import Json, make_manifest
from qgen.emit.sources import render_sources
from qgen.errors import CheckFailedError
from qgen.harness.driver import Build, measure_c
from qgen.harness.stimuli import code_stimuli
from qgen.harness.tools import MissingToolError
from qgen.ir.plan import Plan
from qgen.ir.program import Program
from qgen.options import GOALS, Options
from qgen.plan import make_plan

_LAYERS_NAMED = 3


@dataclass(frozen=True)
class Fit:
    plan: Plan
    manifest: Json
    measured_flash: int | None  # if a cross compiler built it

    @property
    def ram(self) -> int:
        return self.plan.arena_bytes + self.plan.stack_bytes

    @property
    def flash(self) -> int:
        return self.measured_flash or int(self.manifest["sizes"]["flash_bytes_estimate"])


def fastest_that_fits(program: Program, options: Options, source: str) -> Fit:
    """RAM is the arena and the bound on the stack. If nothing fits, the error says what is possible."""
    max_ram, max_flash = options.max_ram, options.max_flash
    plans = sorted((_plan_within(program, replace(options, optimize=goal)) for goal in GOALS), key=lambda p: p.cycles)
    within_ram = [plan for plan in plans if max_ram is None or plan.arena_bytes + plan.stack_bytes <= max_ram]
    if not within_ram:
        least = sized(min(plans, key=lambda plan: plan.arena_bytes + plan.stack_bytes), options, measure=False)
        raise CheckFailedError(
            f"{source} does not fit in {max_ram:,} bytes of RAM. The least possible is {least.ram:,}, of which "
            f"{least.plan.stack_bytes:,} are stack. These steps need the most:{_largest(least, 'live_bytes')}\n"
            "Raise --max-ram, feed the input by rows with --stream-input, or shrink those layers.",
            {"least_ram_bytes": least.ram},
        )
    too_large = []
    for plan in within_ram:
        fit = sized(plan, options, measure=max_flash is not None)
        if max_flash is None or fit.flash <= max_flash:
            return fit
        too_large.append(fit)
    least = min(too_large, key=lambda fit: fit.flash)
    raise CheckFailedError(
        f"{source} does not fit in {max_flash:,} bytes of flash. The least possible is {least.flash:,} "
        f"({'measured' if least.measured_flash else 'with the code estimated'}). "
        f"These steps have the most constants:{_largest(least, 'weight_bytes')}\n"
        "Raise --max-flash, or shrink those layers.",
        {"least_flash_bytes": least.flash},
    )


def _plan_within(program: Program, options: Options) -> Plan:
    plan = make_plan(program, options)
    for _ in range(2):  # fusing takes a little more stack, which leaves less for the arena
        if options.max_ram is not None and plan.arena_bytes + plan.stack_bytes > options.max_ram:
            plan = make_plan(program, options, arena_budget=max(options.max_ram - plan.stack_bytes, 1))
    return plan


def sized(plan: Plan, options: Options, measure: bool) -> Fit:
    sources = render_sources(plan, "model", "", options)
    manifest = make_manifest(plan, sources, "model", options, {})
    if not measure or options.target == "portable":
        return Fit(plan, manifest, None)
    with tempfile.TemporaryDirectory() as path:
        for file, text in sources.files.items():
            Path(path, file).write_text(text)
        folder = Folder(Path(path), "model", manifest, plan.program)
        try:
            measured = measure_c(folder, Build(options.target), "raw", code_stimuli(plan.program)[0])
        except MissingToolError:
            return Fit(plan, manifest, None)
    return Fit(plan, manifest, measured.flash_bytes)


def _largest(fit: Fit, figure: str) -> str:
    steps = sorted(fit.manifest["steps"], key=lambda step: -step[figure])[:_LAYERS_NAMED]
    return "".join(
        f"\n  {step[figure]:,} bytes: {step['description']} (from {', '.join(map(repr, step['origins'][:4]))})"
        for step in steps
    )
