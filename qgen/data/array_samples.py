"""Cuts arrays into samples."""

from collections.abc import Iterator, Sequence

from qgen.data.arrays import LazyArray
from qgen.data.samples import InputSpec, Sample, Samples
from qgen.errors import QgenError, nearest


def array_samples(name: str, arrays: Sequence[LazyArray], inputs: Sequence[InputSpec]) -> Samples:
    counts = [_sample_count(array, spec) for array, spec in zip(arrays, inputs, strict=True)]
    if len(set(counts)) > 1:
        listed = ", ".join(f"{count} for {spec.name!r}" for count, spec in zip(counts, inputs, strict=True))
        raise QgenError(f"{name}: each input needs the same number of samples, but there are {listed}")

    def read() -> Iterator[Sample]:
        for index, pieces in enumerate(zip(*(array.split(counts[0]) for array in arrays), strict=True)):
            where = f"{name}: sample {index}"
            yield tuple(spec.conform(piece, where) for piece, spec in zip(pieces, inputs, strict=True))

    if counts[0] == 0:
        raise QgenError(f"{name}: holds no samples")
    return Samples(name, counts[0], read)


def input_keys(name: str, keys: Sequence[str], inputs: Sequence[InputSpec]) -> list[str]:
    """The key that holds each input."""
    if len(keys) == len(inputs) == 1:
        return list(keys)
    if missing := [f"{spec.name!r}{nearest(spec.name, keys)}" for spec in inputs if spec.name not in keys]:
        raise QgenError(f"{name}: has no array for input {', '.join(missing)}; key each array by its input's name")
    return [spec.name for spec in inputs]


def _sample_count(array: LazyArray, spec: InputSpec) -> int:
    sample_shapes = [spec.shape, spec.unbatched_shape, (spec.size,)]
    if array.shape and (array.shape[1:] in sample_shapes or (len(array.shape) == 1 and spec.size == 1)):
        return array.shape[0]
    if array.shape in sample_shapes:
        return 1
    wanted = ", ".join(["N", *map(str, spec.unbatched_shape)])
    reordered = sorted(array.shape[1:]) in (sorted(spec.shape), sorted(spec.unbatched_shape))
    hint = "; the axes are in another order (NHWC for NCHW?), so transpose the data" if reordered else ""
    raise QgenError(
        f"{array.name}: has shape {list(array.shape)}, but input {spec.name!r} has shape {list(spec.shape)}, "
        f"so N samples have shape [{wanted}]{hint}"
    )
