"""Gives each buffer its offset in the arena."""

from qgen.plan.lifetimes import Buffer


def place(buffers: list[Buffer]) -> tuple[dict[str, int], int]:
    """The offsets and the arena's size. Largest first, each goes to the lowest place that is free all its life."""
    offsets: dict[str, int] = {}
    in_use: dict[int, list[Buffer]] = {}
    for buffer in sorted(buffers, key=lambda buffer: (-buffer.size, buffer.first)):
        life = range(buffer.first, buffer.last + 1)
        offset = 0
        for start, size in sorted({(offsets[o.name], o.size) for step in life for o in in_use.get(step, ())}):
            if start < offset + buffer.size:
                offset = max(offset, start + size)
        offsets[buffer.name] = offset
        for step in life:
            in_use.setdefault(step, []).append(buffer)
    return offsets, max(offsets[buffer.name] + buffer.size for buffer in buffers)
