"""Where each field of a protobuf text stands. Protobuf's parser gives no lines, and skips unknown fields unseen."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      \#.* | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'?
    | (?P<name>\b[A-Za-z_]\w*+) (?=(?:\s|\#.*+)*+[:{<])
    | (?P<open>[{<])
    | (?P<close>[}>])
    """,
    re.VERBOSE,
)


class Mark(NamedTuple):
    """A field's name, or the brace that opens a block, under the names of the blocks around it."""

    path: tuple[str, ...]
    line: int
    opens_block: bool


def outline(text: str) -> Iterator[Mark]:
    blocks: tuple[str, ...] = ()
    name, line, position = "", 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position = token.start()
        if token.lastgroup == "name":
            name = token["name"]
            yield Mark((*blocks, name), line, opens_block=False)
        elif token.lastgroup == "open":
            blocks = (*blocks, name)
            yield Mark(blocks, line, opens_block=True)
        elif token.lastgroup == "close" and blocks:
            # The name carries over to the next block of a list: `record: [{...}, {...}]`.
            blocks, name = blocks[:-1], blocks[-1]
