"""Plain text as passages: what stands between blank lines."""

from collections.abc import Iterable, Iterator
from itertools import chain

from webui.data.records import Record

_LONG_PASSAGE = 20_000  # characters. A file without blank lines is broken at the next line end.


def read(lines: Iterable[str]) -> Iterator[Record]:
    passage: list[str] = []
    length = 0
    for number, line in enumerate(chain(lines, [""]), 1):  # the blank line ends the last passage
        is_blank = not line.strip()
        if passage and (is_blank or length > _LONG_PASSAGE):
            first_line = number - len(passage)
            yield Record(first_line, {"text": "".join(passage).rstrip("\n")})
            passage = []
            length = 0
        if not is_blank:
            passage.append(line)
            length += len(line)
