"""Holds the compiled C to the numpy reference, bit for bit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qgen.emit.folder import Folder
from qgen.harness.driver import Build, Sample, run_c
from qgen.harness.run import in_batches, outputs_of, reference_traces, to_codes, to_reals
from qgen.harness.stimuli import code_stimuli, real_stimuli
from qgen.progress import tracked


@dataclass(frozen=True)
class Mismatch:
    where: str
    step: int | None
    origins: tuple[str, ...]
    sample: str
    differing: int  # elements
    index: int  # of the first
    got: float
    expected: float

    def __str__(self) -> str:
        nodes = f" (from {', '.join(map(repr, self.origins))})" if self.origins else ""
        return (
            f"the C differs from the reference, first in {self.where}{nodes}, on {self.sample}: {self.differing} "
            f"values differ, and element {self.index} is {self.got:g} where {self.expected:g} belongs"
        )


@dataclass(frozen=True)
class Verdict:
    made_inputs: int
    mismatch: Mismatch | None
    outputs: list[Sample]  # the C's real outputs on the given samples


def verify_c(folder: Folder, build: Build, samples: Iterable[Sample] = (), stream: bool = False) -> Verdict:
    """Checks the build that ships on every input, every step on the made inputs, and NAME_run_float."""
    program = folder.program
    made, reals = code_stimuli(program), real_stimuli(program)
    outputs: list[Sample] = []
    for batch in in_batches((to_codes(program, sample) for sample in samples), stream):
        labels = [f"sample {len(outputs) + n}" for n in range(len(batch))]
        results, mismatch = _check_outputs(folder, build, batch, labels, stream)
        outputs += [to_reals(program, codes) for codes in results]
        if mismatch:
            return Verdict(0, mismatch, outputs)

    # Later layers can hide a wrong one, so the steps are compared even if the outputs agree.
    labels = [f"made input {n}" for n in range(len(made))]
    mismatch = (
        _first_wrong_step(folder, build, made, labels, stream)
        or _check_outputs(folder, build, made, labels, stream)[1]
        or _check_run_float(folder, build, reals, stream)
    )
    return Verdict(len(made) + len(reals), mismatch, outputs)


def _check_outputs(
    folder: Folder, build: Build, inputs: list[Sample], labels: list[str], stream: bool
) -> tuple[list[Sample], Mismatch | None]:
    program, outputs = folder.program, run_c(folder, build, "raw", inputs, stream)
    traces = reference_traces(program, tracked(inputs, len(inputs), "comparing with the reference"), stream)
    places = [(f"output {port.name!r}", None, ()) for port in program.outputs]
    mismatch = _first_difference(outputs, (outputs_of(program, trace) for trace in traces), labels, places)
    if mismatch:
        failed = labels.index(mismatch.sample)
        again = slice(0 if stream else failed, failed + 1)
        mismatch = _first_wrong_step(folder, build, inputs[again], labels[again], stream) or mismatch
    return outputs, mismatch


def _check_run_float(folder: Folder, build: Build, reals: list[Sample], stream: bool) -> Mismatch | None:
    program = folder.program
    traces = reference_traces(program, (to_codes(program, sample) for sample in reals), stream)
    return _first_difference(
        run_c(folder, build, "real", reals, stream),
        (to_reals(program, outputs_of(program, trace)) for trace in traces),
        [f"made real input {n}" for n in range(len(reals))],
        [(f"output {port.name!r} of {folder.name}_run_float", None, ()) for port in program.outputs],
    )


def _first_wrong_step(
    folder: Folder, build: Build, inputs: list[Sample], labels: list[str], stream: bool
) -> Mismatch | None:
    steps, names = folder.manifest["steps"], folder.step_outputs
    if not steps:
        return None
    expected = (tuple(trace[name] for name in names) for trace in reference_traces(folder.program, inputs, stream))
    places = [(f"step {n}, {step['description']}", n, tuple(step["origins"])) for n, step in enumerate(steps)]
    return _first_difference(run_c(folder, build, "trace", inputs, stream), expected, labels, places)


def _first_difference(
    got: list[Sample],
    expected: Iterable[Sample],
    labels: list[str],
    places: Sequence[tuple[str, int | None, tuple[str, ...]]],
) -> Mismatch | None:
    """In the earliest place that is wrong on any sample."""
    earliest: tuple[int, Mismatch] | None = None
    for label, ours, theirs in zip(labels, got, expected, strict=True):
        for rank in range(earliest[0] if earliest else len(places)):
            wrong = np.flatnonzero((ours[rank] != theirs[rank]) & ~(np.isnan(ours[rank]) & np.isnan(theirs[rank])))
            if wrong.size:
                at = int(wrong[0])
                earliest = (
                    rank,
                    Mismatch(*places[rank], label, wrong.size, at, ours[rank][at].item(), theirs[rank][at].item()),
                )
                break
    return earliest[1] if earliest else None
