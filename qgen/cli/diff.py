from typing import Any

import click

from qgen.cli.outcome import Outcome, reported
from qgen.cli.shared_options import PATH, data_flags, gather_data_options
from qgen.errors import CheckFailedError


@click.command("diff")
@click.argument("before", metavar="A", type=PATH)
@click.argument("after", metavar="B", type=PATH)
@click.option("--data", type=PATH, help="Samples to compare the outputs on.  [default: random and extreme inputs]")
@click.option("--check", is_flag=True, help="Exit 1 if the interface or the outputs differ.")
@data_flags
@reported
def command(check: bool, **arguments: Any) -> Outcome:
    """Compare two generated folders: sizes, interface and outputs."""
    from qgen.api.diff import diff
    from qgen.report.terminal import show_diff

    report = diff(**gather_data_options(arguments))
    if check and (report["interface"] or not report["same_outputs"]):
        what = ", ".join(report["interface"]) or "their outputs"
        raise CheckFailedError(f"{report['before']} and {report['after']} differ in: {what}.", report)
    return report, show_diff
