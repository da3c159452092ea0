"""What a generated folder was made from."""

import hashlib
import os
from pathlib import Path

from qgen.data import Samples
from qgen.emit.manifest import Json
from qgen.frontend import Model
from qgen.frontend.model import sha256


def hash_sources(model: Model, record: str | os.PathLike[str] | None, samples: Samples | None) -> Json:
    (file, digest), *external = model.hashes.items()
    hashes: Json = {"model": {"file": file, "sha256": digest}, "external_data": dict(external)}
    if record is not None:
        hashes["record"] = {"file": Path(record).name, "sha256": sha256(Path(record).read_bytes())}
    if samples is not None:
        values = hashlib.sha256()
        for sample in samples:
            for array in sample:
                values.update(array.astype("<f4").tobytes())
        hashes["calibration"] = {"samples": len(samples), "sha256": values.hexdigest()}
    return hashes


def source_files(model: Model, *others: object) -> list[Path]:
    """A folder of data counts with all that it holds. Data that is no file does not count."""
    files = [model.path.parent / name for name in model.hashes]
    for path in (Path(other) for other in others if isinstance(other, str | os.PathLike)):
        files += [path, *sorted(path.rglob("*"))] if path.is_dir() else [path]
    return files
