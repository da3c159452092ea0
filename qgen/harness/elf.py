"""Reads sizes and symbols from a linked program: 32-bit little-endian ELF."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_SYMBOL_TABLE, _NO_BITS = 2, 8
_WRITABLE, _ALLOCATED = 1, 2


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


@dataclass(frozen=True)
class Image:
    flash_bytes: int  # code, constants and the initial values of variables
    static_ram_bytes: int
    symbols: dict[str, int]


def read_image(program: Path) -> Image:
    contents = program.read_bytes()
    table_offset, entry_size, count = struct.unpack_from("<32xI10xHH", contents)
    sections = [_Section(*struct.unpack_from("<7I", contents, table_offset + i * entry_size)) for i in range(count)]
    in_memory = [section for section in sections if section.flags & _ALLOCATED]
    table = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    names_offset = sections[table.link].offset
    entries = struct.iter_unpack("<II8x", contents[table.offset : table.offset + table.size])
    return Image(
        flash_bytes=sum(section.size for section in in_memory if section.kind != _NO_BITS),
        static_ram_bytes=sum(section.size for section in in_memory if section.flags & _WRITABLE),
        symbols={_string_at(contents, names_offset + name): address for name, address in entries},
    )


def _string_at(contents: bytes, offset: int) -> str:
    return contents[offset : contents.index(0, offset)].decode(errors="replace")
