from pathlib import Path
from typing import Any

import click

from qgen.cli.outcome import Outcome, reported
from qgen.cli.shared_options import PATH, build_options, data_flags, gather_data_options, stream_option


@click.command("verify")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--data", type=PATH, help="Samples to check, beside random and extreme inputs.")
@click.option("--labels", type=PATH, help="Their classes, to give the accuracy.")
@click.option("--model", type=PATH, help="The source model, to give the error against it.")
@click.option("--on", type=click.Choice(["host", "qemu"]), default="host", show_default=True)
@build_options
@stream_option
@data_flags
@reported
def command(folder: Path, **arguments: Any) -> Outcome:
    """Compile the C and compare it with the numpy reference."""
    from qgen.api.generated import load
    from qgen.report.terminal import show_verification

    return load(folder).verify(**gather_data_options(arguments)), show_verification
