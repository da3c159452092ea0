"""Tells Make and Ninja what the generated files depend on."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from qgen.files import write_file

_PathArgument = str | os.PathLike[str] | None


def write_depfile(
    depfile: _PathArgument, stamp: _PathArgument, outputs: Sequence[Path], sources: Sequence[Path]
) -> None:
    """Unchanged outputs keep their dates, so Make needs a `stamp`, written on every run, to see that it is done."""
    if depfile is not None:
        targets = " ".join(map(_escaped, outputs if stamp is None else [Path(stamp)]))
        lines = [f"{targets}:", *(f"  {_escaped(source)}" for source in sources)]
        # The empty rules keep a build going after a source is renamed.
        rules = "".join(f"{_escaped(source)}:\n" for source in sources)
        write_file(Path(depfile), os.fsencode(" \\\n".join(lines) + "\n" + rules))
    if stamp is not None:
        write_file(Path(stamp), b"")


def _escaped(path: Path) -> str:
    return re.sub(r"([ #])", r"\\\1", path.as_posix()).replace("$", "$$")
