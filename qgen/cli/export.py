from pathlib import Path

import click

from qgen.cli.outcome import Outcome, Result, reported
from qgen.cli.shared_options import PATH


@click.command("export")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="The ONNX file to write.")
@reported
def command(folder: Path, output: Path) -> Outcome:
    """Write the integer model as QDQ ONNX."""
    from qgen.api.generated import load

    return load(folder).export(output), _show


def _show(result: Result) -> None:
    click.echo(f"{result['model']}: {result['layers']} layers as QDQ ONNX, in {result['bytes']:,} bytes")
