"""Works back from the readers to the format in which each tensor is best stored."""

import functools
from dataclasses import dataclass, field

from qgen.ir.graph import Arithmetic, Graph
from qgen.ir.types import UNBOUNDED, Format, Interval
from qgen.ops.layout import Reshape, Transpose

# An output is wide enough to hold values well past those that calibration saw. An int16 scale has some room already.
_OUTPUT_HEADROOM = {"int8": 4, "uint8": 4, "int16": 2}


@dataclass
class Demand:
    """What the readers of one tensor ask of it."""

    direct: set[Format] = field(default_factory=set)  # formats at which all of it is read
    partial: set[Format] = field(default_factory=set)  # formats of what a max pool or a slice picks from it
    has_open_reader: bool = False
    output: Interval | None = None  # the range to keep for a model output; unbounded if that is open

    @property
    def formats(self) -> set[Format]:
        """A reader with no scale shares a direct reader's format. It cannot share one that holds only a part."""
        return self.direct or (set() if self.has_open_reader else self.partial)

    @property
    def agreed(self) -> Format | None:
        return next(iter(self.formats)) if len(self.formats) == 1 and self.output is None else None

    @property
    def range(self) -> Interval:
        """What no reader looks beyond."""
        ranges = [wanted.range for wanted in self.formats] + ([self.output] if self.output else [])
        is_open = self.has_open_reader and not self.formats
        return UNBOUNDED if is_open or not ranges else functools.reduce(Interval.union, ranges)

    def add(self, other: "Demand") -> None:
        self.direct |= other.direct
        self.partial |= other.partial
        self.has_open_reader |= other.has_open_reader
        if other.output:
            self.output = other.output.union(self.output or other.output)

    def choose(self, proven: Interval, tight: bool, output_type: str | None) -> Format:
        """The agreed format, or else a wide one. A range is never guessed."""
        if self.agreed:
            return self.agreed
        dtype = "int32" if self.output == UNBOUNDED and not tight else "int16"
        if self.output and output_type in ("int16", "int32"):
            dtype = output_type
        return Format.covering(proven.clamped(self.range), dtype)


def find_demands(graph: Graph, output_type: str | None = None) -> dict[str, Demand]:
    demands = {name: Demand() for name in graph.tensors}
    for name in graph.outputs:
        demands[name].output = UNBOUNDED
    for carry in graph.carries:
        demands[carry.written].has_open_reader = True

    def fix(name: str) -> None:
        """A tensor's own scale overrules its readers."""
        scale = graph.tensors[name].scale
        if scale is None:
            return
        is_output = name in graph.outputs and graph.arithmetic is Arithmetic.OWN
        if is_output and output_type not in ("int8", "uint8"):
            reach = scale.format.range.magnitude * _OUTPUT_HEADROOM.get(scale.format.dtype, 1)
            demands[name].output = Interval(-reach, reach)
        else:
            demands[name] = Demand({scale.format.signed})

    for node in reversed(graph.nodes):
        fix(node.output)
        after = demands[node.output]
        if graph.arithmetic is Arithmetic.ONNX and after.has_open_reader:
            # The model rounds this tensor for some readers only, so the others must not see that rounding.
            after = demands[node.output] = Demand(has_open_reader=True, output=after.output)
        for position, name in enumerate(node.inputs):
            if position in node.reads:
                demands[name].direct.add(node.reads[position].format.signed)
            elif isinstance(node.op, Reshape | Transpose):
                demands[name].add(after)
            elif node.op.keeps_format:
                is_open = after.has_open_reader and not after.formats
                demands[name].add(Demand(set(), after.formats, is_open, after.output))
            else:
                demands[name].has_open_reader = True
    for name in graph.tensors.keys() - graph.producer.keys():
        fix(name)
    return demands


def or_record(graph: Graph, advice: str) -> str:
    """The second way to a missing scale. A model that comes quantized takes no record."""
    return f", or {advice}" if graph.arithmetic is Arithmetic.OWN else ""


def input_format(graph: Graph, demands: dict[str, Demand], name: str) -> Format | None:
    """An input cannot stay wide, as nothing bounds it. It takes the one format that suits all its readers."""
    if not graph.readers[name] and graph.tensors[name].scale is None and name not in graph.outputs:
        return Format("int8")
    if demands[name].agreed:
        return demands[name].agreed
    needs = _needs(graph, demands, name)
    if not needs:
        return None
    ranges, dtypes = zip(*needs, strict=True)
    return Format.covering(functools.reduce(Interval.union, ranges), "int16" if "int16" in dtypes else "int8")


def _needs(graph: Graph, demands: dict[str, Demand], name: str) -> list[tuple[Interval, str]]:
    """The range and the type that each reader asks for. Nothing, if one of them leaves it open."""
    scale = graph.tensors[name].scale
    if scale is not None or demands[name].direct:
        return [(wanted.range, wanted.dtype) for wanted in ([scale.format] if scale else demands[name].direct)]
    needs = []
    for node, _ in graph.readers[name]:
        if not node.op.keeps_format and node.op.input_range(Interval(0, 0)) is None:
            return []
        after = _needs(graph, demands, node.output)
        if not after:
            return []
        needs += [(node.op.input_range(values) or values, dtype) for values, dtype in after]
    return [] if name in graph.outputs else needs
