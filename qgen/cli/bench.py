from pathlib import Path
from typing import Any

import click

from qgen.cli.outcome import Outcome, reported
from qgen.cli.shared_options import PATH, build_options


@click.command("bench")
@click.argument("folder", metavar="DIR", type=PATH)
@build_options
@reported
def command(folder: Path, **arguments: Any) -> Outcome:
    """Count instructions, flash, RAM and stack on an emulated core."""
    from qgen.api.generated import load
    from qgen.report.terminal import show_bench

    return load(folder).bench(**arguments), show_bench
