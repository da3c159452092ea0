"""The choices that shape the generated code. Light to import, since `qgen --help` needs them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from qgen.errors import QgenError, nearest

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
PACKAGES = ("arduino", "platformio", "zephyr", "esp-idf")

_CHOICES = {
    "target": tuple(TARGET_FAMILIES),
    "optimize": GOALS,
    "input_type": INPUT_TYPES,
    "output_type": OUTPUT_TYPES,
    "io_layout": IO_LAYOUTS,
    "package": PACKAGES,
}


@dataclass(frozen=True)
class Options:
    """Each field is a keyword of `qgen.generate`, and is kept in NAME.json."""

    target: str = "portable"
    optimize: str = "balanced"
    input_type: str | None = None
    output_type: str | None = None
    input_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    states: Mapping[str, str] = field(default_factory=dict)
    io_layout: str = "source"
    stream_input: bool = False
    keep_dead_channels: bool = False
    max_ram: int | None = None
    max_flash: int | None = None
    package: str | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        """From what a caller may write: None for a default, lists for tuples, and "32k" for a size."""
        known = [option.name for option in fields(cls)]
        for key in keywords.keys() - known:
            raise QgenError(f"there is no option {key!r}{nearest(key, known)}.")
        given = {key: value for key, value in keywords.items() if value is not None}
        for key in given.keys() & _CHOICES:
            check_choice(key, given[key], _CHOICES[key])
        for key in given.keys() & {"max_ram", "max_flash"}:
            given[key] = byte_count(given[key])
        outputs = given.get("outputs", ())
        given["outputs"] = (outputs,) if isinstance(outputs, str) else tuple(outputs)
        given["input_shapes"] = {k: tuple(map(int, v)) for k, v in sorted(given.get("input_shapes", {}).items())}
        given["states"] = dict(sorted(given.get("states", {}).items()))
        return cls(**given)


def byte_count(size: int | str) -> int:
    """A number of bytes, where k is 1,024 of them and M is 1,024 k."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([km])i?)?b?", str(size).lower())
    count = int(float(found[1]) * {None: 1, "k": 1 << 10, "m": 1 << 20}[found[2]]) if found else 0
    if count < 1:
        raise QgenError(f"{size!r} is not a size. Write it like 20000, 32k or 1.5M.")
    return count


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise QgenError(f"{option} is {value!r}. Choose one of: {', '.join(choices)}.")
