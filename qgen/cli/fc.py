import sys
from pathlib import Path

import click

from qgen.cli.outcome import Outcome, Result, reported
from qgen.cli.shared_options import PATH
from qgen.files import open_text


@click.command("fc")
@click.argument("file", type=PATH, required=False)
@click.option("--engine", type=click.Choice(["numpy", "c"]), default="numpy", show_default=True)
@reported
def command(file: Path | None, engine: str) -> Outcome:
    """Show what asymmetric int8 does to one fully connected layer.

    FILE, or else standard input, holds n; the n values of x; m n; and the m rows of W. The output is the m integers
    Wq . xq, and then the mean squared error of the layer times 100000.
    """
    from qgen.api.fc import solve

    if file is None or str(file) == "-":
        text, source = sys.stdin.buffer.read().decode("utf-8-sig", "replace"), "standard input"
    else:
        with open_text(file) as opened:
            text, source = opened.read(), str(file)
    products, error = solve(text, source, engine)
    return {"products": products, "scaled_mse": error}, _show


def _show(result: Result) -> None:
    click.echo(" ".join(map(str, result["products"])))
    click.echo(result["scaled_mse"])
