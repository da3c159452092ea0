"""The errors that users see. Any other exception is a fault in qgen."""

import difflib
from collections.abc import Iterable, Mapping


class QgenError(Exception):
    """Bad input or usage. The message names the file, the node or line, and the way out."""

    exit_status = 2

    def __init__(self, message: str, report: Mapping[str, object] | None = None) -> None:
        super().__init__(message)
        self.report = report or {}  # what was found out before the error


class CheckFailedError(QgenError):
    """The input was fine, but something that the user asked to hold does not."""

    exit_status = 1


def nearest(name: str, known: Iterable[str]) -> str:
    """A clause that offers the known names most like `name`, or nothing if there are none."""
    matches = difflib.get_close_matches(name, sorted(set(known)), n=3, cutoff=0.0)
    return f" (nearest: {', '.join(map(repr, matches))})" if matches else ""
