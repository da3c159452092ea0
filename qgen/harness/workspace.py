"""The temporary folder in which one program is built and run."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qgen.resources import resource

HARNESS_C = resource("runtime_c") / "harness"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    sources: tuple[Path, ...]  # the glue first
    include_flags: tuple[str, ...]

    @property
    def program(self) -> Path:
        return self.folder / "program"

    def output(self) -> bytes:
        return (self.folder / "output.bin").read_bytes()


@contextlib.contextmanager
def workspace(sources: Sequence[Path], include_dirs: Sequence[Path], glue: str, data: bytes) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="qgen-") as name:
        folder = Path(name).absolute()
        # Under another name, since a model may be named `harness` too.
        (folder / "qgen_harness.h").write_bytes((HARNESS_C / "harness.h").read_bytes())
        (folder / "glue.c").write_text(f'#include "qgen_harness.h"\n#line 1\n{glue}\n', encoding="utf-8")
        (folder / "input.bin").write_bytes(data)
        yield Workspace(
            folder,
            (folder / "glue.c", *(source.absolute() for source in sources)),
            tuple(f"-I{directory.absolute()}" for directory in (*include_dirs, HARNESS_C)),
        )
