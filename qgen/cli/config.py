import click

from qgen.cli.outcome import Outcome, reported
from qgen.resources import resource


@click.command("config")
@click.option("--cmake-dir", is_flag=True, required=True, help="Print the folder to give CMake as qgen_DIR.")
@reported
def command(cmake_dir: bool) -> Outcome:
    """Tell a build system where qgen's files are."""
    return {"cmake_dir": (resource("templates") / "cmake").as_posix()}, lambda result: click.echo(result["cmake_dir"])
