"""Builds a model with some tensors and weights in other formats, and measures it on the calibration data."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from qgen.compiler import finish
from qgen.harness.fidelity import decibels
from qgen.ir.graph import Graph, Op
from qgen.ir.program import Program
from qgen.ir.types import Array
from qgen.options import Options
from qgen.quantize.formats import in_format, with_wide_tensors
from qgen.quantize.observe import Evidence, held_out, split
from qgen.quantize.refine import refine_each_alone
from qgen.quantize.sensitivity import Sensitivity
from qgen.quantize.simulate import sample_count, tensors_of
from qgen.quantize.tune import FEWEST_SAMPLES, calibrated, equalized, may_change_weights, refined


@dataclass(frozen=True)
class Choice:
    wide_tensors: frozenset[str] = frozenset()
    weights: Mapping[str, str] = field(default_factory=dict)  # a format by node name


@dataclass(frozen=True)
class Trial:
    choice: Choice
    program: Program
    sqnr: float  # of the worst output, in dB
    sure_sqnr: float  # with one standard error more of noise, since other samples would give another figure


def with_weights(graph: Graph, formats: Mapping[str, str]) -> Graph:
    return replace(graph, nodes=tuple(in_format(n, formats[n.name]) if n.name in formats else n for n in graph.nodes))


def _chosen(graph: Graph, choice: Choice) -> Graph:
    return with_wide_tensors(with_weights(graph, choice.weights), choice.wide_tensors)


class Trials:
    """`source` is the float model. `graph` is that with its record, after the rewrites."""

    def __init__(self, source: Graph, graph: Graph, evidence: Evidence, options: Options) -> None:
        graph, self._evidence = equalized(graph, evidence, options)
        self._open, self.graph, self.options = graph, calibrated(graph, self._evidence, options), options
        self._source, self._fits_weights = source, may_change_weights(graph, evidence, options)

    @functools.cached_property
    def sensitivity(self) -> Sensitivity:
        """With the twin's ranges, so that what new samples would clip counts too."""
        kept = self._evidence.kept
        return Sensitivity(self._twin[0] if sample_count(kept) >= FEWEST_SAMPLES else self.graph, kept)

    def weight_noises(self, formats: Mapping[str, str]) -> dict[str, float]:
        """What each of these layers adds with its weights in that format, and fitted to the data."""
        graph = with_weights(self.graph, formats)
        layers: Mapping[str, Op] = {node.name: node.op for node in graph.nodes if node.name in formats}
        if self._fits_weights:
            layers = refine_each_alone(graph, split(self._evidence.kept)[0], formats)
        return self.sensitivity.of_layers(layers)

    def program(self, choice: Choice) -> Program:
        return finish(refined(_chosen(self.graph, choice), self._evidence, self.options), self.options)

    def run(self, choice: Choice) -> Trial:
        """A model looks too good on the samples that it was fitted to. So a twin is fitted without some, and tried on
        those. The worse figure counts."""
        program, count = self.program(choice), sample_count(self._evidence.kept)
        figures = self._sqnrs(program, np.arange(count))
        if count >= FEWEST_SAMPLES:
            graph, fit = self._twin
            twin = finish(refined(_chosen(graph, choice), fit, self.options), self.options)
            figures += self._sqnrs(twin, np.flatnonzero(held_out(count)))
        return Trial(choice, program, *map(min, zip(*figures, strict=True)))

    @functools.cached_property
    def _twin(self) -> tuple[Graph, Evidence]:
        fit = Evidence.of(self._open, split(self._evidence.kept)[0])
        return calibrated(self._open, fit, self.options), fit

    @functools.cached_property
    def _expected(self) -> dict[str, Array]:
        source = self._source
        return {name: values for name, values in tensors_of(source, self._evidence.kept) if name in source.outputs}

    def _sqnrs(self, program: Program, samples: Array) -> list[tuple[float, float]]:
        """For each output of real values: its SQNR, and that with a standard error more of noise."""
        kept, ports = self._evidence.kept, [port for port in program.outputs if not port.is_label]
        states = {carry.read: state.value for carry, state in zip(self.graph.carries, program.states, strict=True)}
        noises = np.zeros((len(ports), len(samples)))
        for turn, sample in enumerate(samples):
            state = {
                value: program.value[value].format.quantize(kept[n][sample]).ravel() for n, value in states.items()
            }
            codes = program.trace(tuple(port.quantize(kept[port.name][sample]) for port in program.inputs), state)
            for number, port in enumerate(ports):
                error = port.dequantize(codes[port.value]) - self._expected[port.name][sample].ravel()
                noises[number, turn] = np.square(error, dtype=np.float64).sum()
        figures = []
        for port, noise in zip(ports, noises, strict=True):
            signal = np.square(self._expected[port.name], dtype=np.float64).sum() / sample_count(kept)
            doubt = noise.std() / math.sqrt(len(noise))
            figures.append((decibels(signal, noise.mean()), decibels(signal, noise.mean() + doubt)))
        return figures
