"""What every command does with its result, its warnings and its errors."""

import functools
import io
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

from qgen.errors import QgenError
from qgen.progress import SHOW_PROGRESS

Result: TypeAlias = dict[str, Any]
Outcome: TypeAlias = tuple[Result, Callable[[Result], None]]  # and how to show it to a person


def reported(action: Callable[..., Outcome]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
    @functools.wraps(action)
    def run(as_json: bool, **arguments: object) -> None:
        warnings = logging.StreamHandler(sys.stderr)
        warnings.setFormatter(logging.Formatter("warning: %(message)s"))
        logging.getLogger("qgen").addHandler(warnings)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        SHOW_PROGRESS.set(True)
        try:
            result, show = _within_memory(action, arguments)
        except QgenError as error:
            click.echo(f"error: {error}", err=True)
            if as_json:
                click.echo(json.dumps({**error.report, "error": str(error)}, indent=2))
            sys.exit(error.exit_status)
        finally:
            logging.getLogger("qgen").removeHandler(warnings)
        if as_json:
            click.echo(json.dumps(result, indent=2))
        else:
            show(result)

    return run


def _within_memory(action: Callable[..., Outcome], arguments: dict[str, object]) -> Outcome:
    try:
        return action(**arguments)
    except MemoryError:
        files = ", ".join(str(value) for value in arguments.values() if isinstance(value, Path) and value.is_file())
        raise QgenError(f"out of memory on {files or 'this input'}. Use a smaller model, or more memory.") from None
