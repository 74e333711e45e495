"""A stream of bytes as text, whichever encoding it was saved in."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import charset_normalizer

from webui.core.problems import error
from webui.data.limits import MAX_ROW_CHARACTERS

BLOCK_BYTES = 2**20
# Stands for bytes that are not in the file's encoding. No valid text has it, so it costs only its own row.
UNDECODABLE = "\udcff"
codecs.register_error("tuneproof-mark", lambda failure: (UNDECODABLE, getattr(failure, "end", 0)))

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Text:
    """Pieces of text with \\n for line ends. The encoding is told at the first byte that is not ASCII."""

    def __init__(self, blocks: Iterable[bytes], file: str, encoding: str | None = None) -> None:
        self._blocks, self._file, self.encoding = iter(blocks), file, encoding

    def __iter__(self) -> Iterator[str]:
        ends, decoder = io.IncrementalNewlineDecoder(None, translate=True), None
        for number, block in enumerate(self._blocks):
            if number == 0:
                self.encoding = self.encoding or _wide_encoding(block)
            if self.encoding is None and not block.isascii():
                following = next(self._blocks, b"")  # the first such byte may be this block's last
                self.encoding = _encoding(block := block + following)
            if decoder is None and self.encoding:
                decoder = codecs.getincrementaldecoder(self.encoding)("tuneproof-mark")
            try:
                text = decoder.decode(block) if decoder else block.decode("ascii")
            except UnicodeError as cause:  # UTF-16 was named, and the file has no mark
                raise error("unreadable_data.binary", file=self._file) from cause
            text = text.rstrip("\0\x1a")
            if text.count("\0") > max(2, len(text) / 100) or (len(block) >= BLOCK_BYTES and not text):
                raise error("unreadable_data.binary", file=self._file)
            # Fixed-width exports leave a NUL here and there.
            yield ends.decode(text.replace("\0", "") if number else text.lstrip("\ufeff").replace("\0", ""))
        yield ends.decode(decoder.decode(b"", final=True) if decoder else "", final=True)


def lines(pieces: Iterable[str], file: str) -> Iterator[str]:
    pending, number = "", 0
    for piece in pieces:
        *whole, pending = (pending + piece).split("\n")
        if len(whole[0] if whole else pending) > MAX_ROW_CHARACTERS:
            raise error("too_large.row", file=file, line=number + 1, limit=MAX_ROW_CHARACTERS)
        number += len(whole)
        for line in whole:
            yield line + "\n"
    yield pending + "\n"


def _wide_encoding(raw: bytes) -> str | None:
    for mark, name in _MARKS:
        if raw.startswith(mark):
            return name
    head = raw[:4096].rstrip(b"\0")
    if head.count(0) > max(2, len(head) / 100):
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return None


def _encoding(raw: bytes) -> str:
    loose = raw.decode("utf-8", "replace")
    # UTF-8 with a few broken bytes is still UTF-8: reading it as anything else would garble every other row.
    broken = loose.count("\ufffd") - raw.count("\ufffd".encode())
    if 3 * broken <= len(loose) - len(loose.encode("ascii", "ignore")):
        return "utf-8"
    found = [line for line in raw.splitlines() if not line.isascii()]
    return _legacy_encoding(b"\n".join(found[:-1] or found if len(raw) >= BLOCK_BYTES else found))


def _legacy_encoding(sample: bytes) -> str:
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    if runs.count(1) > 0.6 * sum(runs):  # accents stand alone among ASCII letters; Chinese bytes come in runs
        return "cp1252"
    # Statistics need more text than a small file has. Simplified Chinese is told by its narrow standard instead.
    simplified = sample.decode("gb18030", "replace")
    if "\ufffd" not in simplified[:-1] and simplified.encode("gb2312", "replace").count(b"?") <= (
        simplified.count("?") + sum(runs) / 50
    ):
        return "gb18030"
    best = charset_normalizer.from_bytes(sample, cp_isolation=["gb18030", "cp950", "cp932", "cp1251", "cp1252"]).best()
    return best.encoding if best else "utf-8"
