"""The functions and tables of one model, each once however many steps use it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from qgen.emit.c_text import c_type
from qgen.emit.layout import lay_out
from qgen.emit.templates import render
from qgen.ir.plan import Kernel, Routine, Table
from qgen.ir.program import Value
from qgen.ir.types import Array, Format

_UNNAMED = "\0"


@dataclass(frozen=True)
class Operand:
    """An input or the output, as a kernel's template sees it."""

    name: str
    format: Format
    count: int

    @property
    def type(self) -> str:
        return c_type(self.format.dtype)


@dataclass(frozen=True, eq=False)
class TableSymbol:
    symbol: str
    values: Array
    step: int | None
    layout: str

    @property
    def type(self) -> str:
        return c_type(self.values.dtype.name)


class Symbols:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._functions: dict[str, str] = {}  # name by text
        self._uses: Counter[str] = Counter()
        self._tables: dict[tuple[str, bytes], TableSymbol] = {}

    @property
    def functions(self) -> list[str]:
        """Each after those that it calls."""
        return [lay_out(text.replace(_UNNAMED, name), keep_blank_lines=False) for text, name in self._functions.items()]

    @property
    def tables(self) -> list[TableSymbol]:
        return list(self._tables.values())

    def table(self, table: Table, step: int | None) -> str:
        """A table that belongs to no step needs a name of its own."""
        content = (table.values.dtype.name, table.values.tobytes())
        if content not in self._tables:
            symbol = f"{self._prefix}_{table.name}" + ("" if step is None else f"_{step}")
            self._uses[symbol] += 1  # the layers of a fused step have tables of the same names
            symbol += f"_{self._uses[symbol]}" if self._uses[symbol] > 1 else ""
            self._tables[content] = TableSymbol(symbol, table.values, step, f"{table.name}: {table.layout}")
        return self._tables[content].symbol

    def function(self, kernel: Kernel, inputs: list[Value], output: Value) -> str:
        names = ["x"] if len(inputs) == 1 else [f"x{position}" for position in range(len(inputs))]
        sources = [Operand(name, value.format, value.count) for name, value in zip(names, inputs, strict=True)]
        result = Operand("y", output.format, output.count)
        context = {"inputs": sources, "output": result, "rows": kernel.rows}
        signature = render("model/signature.j2", name=_UNNAMED, kernel=kernel, **context).strip()
        return self._routine(kernel.routine, context | {"signature": signature})

    def _routine(self, routine: Routine, context: Mapping[str, object]) -> str:
        calls = {key: self._routine(called, {}) for key, called in routine.calls.items()}
        text = render(f"kernels/{routine.template}", **context, **routine.parameters, name=_UNNAMED, calls=calls)
        if text not in self._functions:
            self._uses[routine.name] += 1
            self._functions[text] = f"{routine.name}_{self._uses[routine.name]}"
        return self._functions[text]
