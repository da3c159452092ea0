import click

from qgen.cli.outcome import Outcome, Result, reported


@click.command("operators")
@reported
def command() -> Outcome:
    """List the supported operators and their limits, as Markdown."""
    from qgen.frontend import operator_limits

    return operator_limits(), _show


def _show(result: Result) -> None:
    click.echo("# Operators\n\n`qgen operators` prints this page from the code.")
    for key, title in (("onnx", "ONNX"), ("tflite", "TFLite")):
        click.echo(f"\n## {title}\n\n| Operator | Limits |\n| --- | --- |")
        for operator, limits in result[key].items():
            click.echo(f"| {operator} | {limits} |")
