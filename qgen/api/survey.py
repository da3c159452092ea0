"""Gathers all that the HTML report shows."""

import logging
import os

from qgen.api.generated import GeneratedModel
from qgen.data import DataOptions, DataSource
from qgen.emit.manifest import Json
from qgen.errors import QgenError
from qgen.harness.clipping import clipped_shares
from qgen.harness.tools import MissingToolError


def survey(
    generated: GeneratedModel,
    data: DataSource | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    data_options: DataOptions | None = None,
) -> Json:
    """Without the cross compiler and QEMU, cycles and flash are the compiler's estimates."""
    found: Json = {"manifest": generated.manifest, "verify": None, "bench": None, "clipped": None}
    if data is None and (model is not None or labels is not None):
        raise QgenError("--model and --labels need samples to compare on. Give them with --data.")
    if data is not None:
        found["verify"] = generated.verify(
            data, labels=labels, model=model, layers=model is not None, data_options=data_options
        )
        found["clipped"] = clipped_shares(generated.folder, generated.read(data, data_options))
    try:
        found["bench"] = generated.bench()
    except MissingToolError as missing:
        logging.getLogger("qgen").warning(f"the report has estimates in place of counts: {missing}")
    return found
