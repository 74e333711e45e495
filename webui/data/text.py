"""A stream of bytes as text, whichever encoding it was saved in."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

from webui.core.problems import error
from webui.data.limits import MAX_ROW_CHARACTERS

BLOCK_BYTES = 2**20
BYTE_ORDER_MARK = "\ufeff"
_REPLACEMENT = "\ufffd"

# Stands for bytes that are not in the file's encoding. No valid text has it, so only the row that has it is lost.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "tuneproof-mark"  # the `errors` argument with which a decoder writes it
codecs.register_error(MARK_UNDECODABLE, lambda failure: (UNDECODABLE, getattr(failure, "end", 0)))

_LINE_END_OR_QUOTE = re.compile(rb'[\n"]')
_MAX_DAMAGED_SHARE = 1 / 3  # of the characters beyond ASCII, in a file that still counts as UTF-8


class DecodedText:
    """Pieces of text with \\n for line ends. The encoding is detected at the first byte that is not ASCII."""

    def __init__(self, blocks: Iterable[bytes], file: str, encoding: str | None = None) -> None:
        self.encoding = encoding
        self._blocks = iter(blocks)
        self._file = file
        self._decoder: codecs.IncrementalDecoder | None = None

    def __iter__(self) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for index, block in enumerate(self._blocks):
            if self.encoding is None and not _is_ascii_text(block):
                block += next(self._blocks, b"")  # the first other byte may be this block's last
                self.encoding = _detect_encoding(block, self._file)
            text = self._decode(block)
            if index == 0:
                text = text.lstrip(BYTE_ORDER_MARK)
            yield newlines.decode(text.replace("\0", ""))  # fixed-width exports leave a NUL here and there
        rest = self._decoder.decode(b"", final=True) if self._decoder else ""
        yield newlines.decode(rest, final=True)

    def _decode(self, block: bytes) -> str:
        """Returns the block as text, and refuses a file that turns out to be binary."""
        if self._decoder is None and self.encoding:
            self._decoder = codecs.getincrementaldecoder(self.encoding)(MARK_UNDECODABLE)
        try:
            text = self._decoder.decode(block) if self._decoder else block.decode("ascii")
        except UnicodeError as cause:  # UTF-16 was named, and the file has no byte-order mark
            raise error("unreadable_data.binary", file=self._file) from cause
        text = text.rstrip("\0\x1a")  # padding, and DOS's end-of-file character
        is_all_padding = len(block) >= BLOCK_BYTES and not text
        if _are_many(text.count("\0"), len(text)) or is_all_padding:
            raise error("unreadable_data.binary", file=self._file)
        return text


def lines(pieces: Iterable[str], file: str) -> Iterator[str]:
    """Yields the text line by line, each with its line end."""
    pending = ""
    lines_read = 0
    for piece in pieces:
        *complete, pending = (pending + piece).split("\n")
        # Only the first line can have grown over several pieces.
        first = complete[0] if complete else pending
        if len(first) > MAX_ROW_CHARACTERS:
            raise error("too_large.row", file=file, line=lines_read + 1, limit=MAX_ROW_CHARACTERS)
        lines_read += len(complete)
        for line in complete:
            yield line + "\n"
    yield pending + "\n"


def without_surrogates(text: str) -> str:
    """Returns the text with "?" for each lone surrogate, which UTF-8 can't hold."""
    return text.encode("utf-8", "replace").decode()


def _are_many(nuls: int, length: int) -> bool:
    """Returns whether a text of this length has more NULs than a few strays."""
    return nuls > max(2, length / 100)


def _is_ascii_text(block: bytes) -> bool:
    """UTF-16 may have only ASCII bytes too, but every second one is a NUL."""
    unpadded = block.rstrip(b"\0")
    return unpadded.isascii() and not _are_many(unpadded.count(0), len(unpadded))


def _is_mostly_utf8(block: bytes) -> bool:
    text = block.decode("utf-8", "replace")
    damaged = text.count(_REPLACEMENT) - block.count(_REPLACEMENT.encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return beyond_ascii > 0 and damaged <= _MAX_DAMAGED_SHARE * beyond_ascii


def _detect_encoding(block: bytes, file: str) -> str:
    # chardet rules UTF-8 out for one damaged byte. That would garble every row, where only one need be lost.
    if _is_mostly_utf8(block):
        return "utf-8"
    import chardet  # slow to import

    # Amid much English, chardet would take a few Chinese cells for accented letters. UTF-16 can't be split as bytes.
    evidence = block
    if not _are_many(block.count(0), len(block)) and not block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        evidence = b"\n".join(part for part in _LINE_END_OR_QUOTE.split(block) if not part.isascii())
    detected = chardet.detect(
        evidence, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, compat_names=False
    )
    if detected["encoding"] is None:
        raise error("unreadable_data.binary", file=file)
    return detected["encoding"]
