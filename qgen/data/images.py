"""Samples from image files."""

import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from qgen.data.samples import DataOptions, InputSpec, Sample, Samples
from qgen.errors import QgenError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "PPM")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}

_log = logging.getLogger("qgen")


def image_samples(name: str, paths: Sequence[Path], spec: InputSpec, options: DataOptions) -> Samples:
    _check_normalization(name, spec, options)

    def read() -> Iterator[Sample]:
        for path in paths:
            pixels, channels_first = _read_pixels(path, spec)
            values = _normalize(pixels, options) if options.mean or options.std else pixels
            yield (
                spec.conform(np.ascontiguousarray(values.transpose(2, 0, 1) if channels_first else values), str(path)),
            )

    return Samples(name, len(paths), read)


def _check_normalization(name: str, spec: InputSpec, options: DataOptions) -> None:
    if not all(map(math.isfinite, options.mean + options.std)) or any(std <= 0 for std in options.std):
        raise QgenError("--mean must be finite, and --std finite and positive")
    if options.std and max(options.std) < 1:
        _log.warning("--mean and --std apply to pixels from 0 to 255; multiply torchvision's values by 255")
    elif not options.mean and not options.std and spec.integer_type != "uint8":
        _log.warning("%s: pixels are taken as 0 to 255; if the model expects 0 to 1, give --std 255", name)


def _normalize(pixels: np.ndarray, options: DataOptions) -> np.ndarray:
    channels = pixels.shape[-1]
    for option, values in (("--mean", options.mean), ("--std", options.std)):
        if len(values) not in (0, 1, channels):
            raise QgenError(f"{option} has {len(values)} values; give one, or one a channel (the input has {channels})")
    return np.asarray((pixels - np.array(options.mean or [0.0])) / np.array(options.std or [1.0]))


def _read_pixels(path: Path, spec: InputSpec) -> tuple[np.ndarray, bool]:
    """Pixels as uint8 [height, width, channels], and whether the input wants the channels first."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=_FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
            channels, channels_first = _layout(path, image.height, image.width, spec)
            if image.mode.startswith("I"):
                # Pillow's own conversion clips 16-bit grey instead of scaling it.
                image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
            return np.atleast_3d(np.asarray(image.convert(_MODES[channels]))), channels_first
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise QgenError(f"{path}: cannot read it as an image ({error}); replace or remove it") from error


def _layout(path: Path, height: int, width: int, spec: InputSpec) -> tuple[int, bool]:
    """The input's number of channels, and whether they come first."""
    shape = spec.unbatched_shape
    if shape in ((height, width), (height * width,), (1, height, width), (height, width, 1)):
        return 1, False
    first = shape[1:] == (height, width) and shape[0] in _MODES
    last = shape[:-1] == (height, width) and shape[-1] in _MODES
    if first != last:
        return shape[0 if first else -1], first
    way_out = "its channels could be first or last, so give an .npy file" if first else "resize it as in training"
    raise QgenError(
        f"{path}: is {width} wide and {height} high, and input {spec.name!r} has shape {list(spec.shape)}; {way_out}"
    )
