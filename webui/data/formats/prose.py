"""Plain text as passages: what stands between blank lines."""

from collections.abc import Iterable, Iterator
from itertools import chain

from webui.data.records import Record

_LONG_PASSAGE = 20_000  # characters. A file without blank lines is broken at the next line end.


def read(lines: Iterable[str]) -> Iterator[Record]:
    passage: list[str] = []
    length = 0
    for number, line in enumerate(chain(lines, [""]), 1):
        if passage and (not line.strip() or length > _LONG_PASSAGE):
            yield Record(number - len(passage), {"text": "".join(passage).rstrip("\n")})
            passage, length = [], 0
        if line.strip():
            passage.append(line)
            length += len(line)
