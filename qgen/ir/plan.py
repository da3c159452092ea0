"""Plan: which kernel runs on which rows, and where each buffer lies. It knows nothing of model files or records."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qgen.ir.program import Program
from qgen.ir.types import Array
from qgen.ir.window import Sweep

ARENA_ALIGNMENT = 4


@dataclass(frozen=True, eq=False)
class Routine:
    """A static C function. Routines that render to the same text appear once.

    The template sees `parameters`, its own `name`, and in `calls` the C name of each routine that it calls.
    """

    name: str
    template: str  # under templates/kernels
    parameters: Mapping[str, object] = field(default_factory=dict)
    calls: Mapping[str, "Routine"] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Table:
    """Constants in flash, word-aligned. The array's type is the C type."""

    name: str
    values: Array
    layout: str  # for the reader of the weights file


@dataclass(frozen=True)
class RowReads:
    """Which rows of one input each output row reads."""

    sweep: Sweep
    elements: int  # in one row of the input


@dataclass(frozen=True)
class Rows:
    """A kernel's promise that it can compute any range of its output rows, and in what order it works.

    Its routine takes `first` and `last`, and computes rows first to last - 1. The output pointer is at row `first`.
    Each input pointer is at row max(0, sweep.start(first)), and only the rows that the range needs are read.

    It works from top to bottom: once it has written anything of row y + in_flight, it reads nothing more for row y.
    With an `in_flight` of 0, all that a row needs is read before any of it is written.
    """

    count: int
    elements: int  # in one row of the output
    reads: tuple[RowReads | None, ...]  # by input; None where any row may read any of it
    in_flight: int = 1


@dataclass(frozen=True, eq=False)
class Kernel:
    """One way to run one step.

    The routine's template also sees `signature`, which declares, in this order: the inputs (`x`, or `x0`, `x1`, ...),
    the output `y`, each table and scalar by its name, `scratch` if it has any, and `first` and `last` if it has `rows`.
    Scratch is word-aligned and holds nothing between calls. So is every buffer, but a row is aligned only as far as
    its size allows.
    """

    routine: Routine
    cycles: int  # estimated
    code_bytes: int  # estimated, of the routine and those it calls
    stack_bytes: int  # a bound
    tables: tuple[Table, ...] = ()
    scalars: Mapping[str, int] = field(default_factory=dict)  # int32_t; what layers that share code may differ in
    scratch_bytes: int = 0
    scratch_type: str = "int32"
    rows: Rows | None = None

    @property
    def table_bytes(self) -> int:
        return sum(aligned(table.values.nbytes) for table in self.tables)


@dataclass(frozen=True, eq=False)
class Call:
    """One step or some rows of it, with the arena offset of each pointer in bytes."""

    step: int
    kernel: Kernel
    inputs: tuple[int, ...]
    output: int
    scratch: int | None
    rows: tuple[int, int] | None = None  # first and last, if not all


@dataclass(frozen=True, eq=False)
class Plan:
    program: Program
    calls: tuple[Call, ...]
    offsets: Mapping[str, int]  # by value, in bytes
    arena_bytes: int


def aligned(size: int) -> int:
    return -(-size // ARENA_ALIGNMENT) * ARENA_ALIGNMENT
