from typing import Any

import click

from qgen.cli.outcome import Outcome, reported
from qgen.cli.shared_options import PATH, data_options, model_options
from qgen.options import GOALS, INPUT_TYPES, OUTPUT_TYPES, TARGET_FAMILIES


@click.command("generate")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder to write.")
@click.option("--record", type=PATH, help="A record.txt with the scales.")
@click.option("--calib", type=PATH, help="Sample inputs, for the scales that no record gives.")
@click.option("--name", help="The prefix of files and C names.  [default: the model file's stem]")
@click.option("--target", type=click.Choice(list(TARGET_FAMILIES)), default="portable", show_default=True)
@click.option("--optimize", type=click.Choice(GOALS), default="balanced", show_default=True)
@click.option("--input-type", type=click.Choice(INPUT_TYPES), help="The type of the inputs' elements.")
@click.option("--output-type", type=click.Choice(OUTPUT_TYPES), help="The type of the outputs' elements.")
@model_options
@data_options
@reported
def command(**arguments: Any) -> Outcome:
    """Compile MODEL to C."""
    from qgen.api.compile import generate
    from qgen.report.terminal import show_summary

    return generate(**arguments).manifest, show_summary
