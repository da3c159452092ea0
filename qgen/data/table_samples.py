"""Samples from a CSV file: one a row."""

from collections.abc import Iterator
from pathlib import Path

from qgen.data.samples import InputSpec, Sample, Samples
from qgen.data.table import Table
from qgen.errors import QgenError


def table_samples(path: Path, spec: InputSpec, label_column: str | None) -> tuple[Samples, list[str]]:
    """The samples, and the text of their labels if there is a column of them."""
    table = Table(path, label_column)
    count = 0
    labels = []
    for row in table:
        if len(row.values) != spec.size:
            one_more = len(row.values) == spec.size + 1 and label_column is None
            raise QgenError(
                f"{path}: line {row.line}: has {len(row.values)} values, but input {spec.name!r} of shape "
                f"{list(spec.shape)} takes {spec.size}; "
                + ("if one column is the label, give --label-column" if one_more else "give one sample a row")
            )
        count += 1
        if label_column is not None:
            if not row.label:
                raise QgenError(f"{path}: line {row.line}: the label is empty; fill it in, or remove the row")
            labels.append(row.label)

    def read() -> Iterator[Sample]:
        for index, row in enumerate(table):
            yield (spec.conform(row.values, f"{path}: line {row.line}: sample {index}"),)

    return Samples(str(path), count, read), labels
