"""The choices that shape the generated code. Light to import, since `qgen --help` needs them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qgen.errors import QgenError

# Each target with its kernel families, best first. A family is a folder in qgen/targets.
TARGET_FAMILIES = {
    "portable": ("portable",),
    "cortex-m0": ("thumb1", "portable"),
    "cortex-m0plus": ("thumb1", "portable"),
    "cortex-m3": ("thumb2", "portable"),
    "cortex-m4": ("dsp", "portable"),
    "cortex-m7": ("dsp", "portable"),
    "cortex-m33": ("dsp", "portable"),
    "cortex-m55": ("helium", "dsp", "portable"),
    "cortex-m85": ("helium", "dsp", "portable"),
    "rv32imc": ("portable",),
}
GOALS = ("balanced", "speed", "size", "ram")
IO_LAYOUTS = ("source", "nhwc")
INPUT_TYPES = ("int8", "uint8", "int16", "float32")
OUTPUT_TYPES = ("int8", "uint8", "int16", "int32", "float32")


@dataclass(frozen=True)
class Options:
    target: str = "portable"
    optimize: str = "balanced"
    input_type: str | None = None
    output_type: str | None = None
    input_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    states: Mapping[str, str] = field(default_factory=dict)
    io_layout: str = "source"

    def __post_init__(self) -> None:
        check_choice("target", self.target, tuple(TARGET_FAMILIES))
        check_choice("optimize", self.optimize, GOALS)
        check_choice("io_layout", self.io_layout, IO_LAYOUTS)
        check_choice("input_type", self.input_type or INPUT_TYPES[0], INPUT_TYPES)
        check_choice("output_type", self.output_type or OUTPUT_TYPES[0], OUTPUT_TYPES)


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise QgenError(f"{option} is {value!r}. Choose one of: {', '.join(choices)}.")
