"""A stream of bytes as text, whichever encoding it was saved in."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import charset_normalizer

from webui.core.problems import error
from webui.data.limits import MAX_ROW_CHARACTERS

BLOCK_BYTES = 2**20
BYTE_ORDER_MARK = "\ufeff"
_REPLACEMENT = "\ufffd"

# Stands for bytes that are not in the file's encoding. No valid text has it, so only the row that has it is lost.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "tuneproof-mark"  # the `errors` argument with which a decoder writes it
codecs.register_error(MARK_UNDECODABLE, lambda failure: (UNDECODABLE, getattr(failure, "end", 0)))

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UTF16_SAMPLE_BYTES = 4096
_LEGACY_ENCODINGS = ["gb18030", "cp950", "cp932", "cp1251", "cp1252"]
_LONE_BYTE_SHARE = 0.6  # of the bytes beyond ASCII, above which a text is Western European
_BYTES_PER_RARE_CHARACTER = 50  # simplified Chinese may have one character outside GB 2312 in this many bytes


class Text:
    """Pieces of text with \\n for line ends. The encoding is detected at the first byte that is not ASCII."""

    def __init__(self, blocks: Iterable[bytes], file: str, encoding: str | None = None) -> None:
        self.encoding = encoding
        self._blocks = iter(blocks)
        self._file = file
        self._decoder: codecs.IncrementalDecoder | None = None

    def __iter__(self) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for index, block in enumerate(self._blocks):
            is_first = index == 0
            if is_first and not self.encoding:
                self.encoding = _unicode_encoding(block)
            if self.encoding is None and not block.isascii():
                block += next(self._blocks, b"")  # the first such byte may be this block's last
                self.encoding = _guess_encoding(block)
            text = self._decode(block)
            if is_first:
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


def _unicode_encoding(first_block: bytes) -> str | None:
    """Returns the encoding that a byte-order mark names, or UTF-16 if there are NULs between the characters."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if first_block.startswith(mark):
            return encoding
    head = first_block[:_UTF16_SAMPLE_BYTES].rstrip(b"\0")
    if not _are_many(head.count(0), len(head)):
        return None
    nuls_come_second = head[1::2].count(0) > head[::2].count(0)
    return "utf-16-le" if nuls_come_second else "utf-16-be"


def _guess_encoding(raw: bytes) -> str:
    as_utf8 = raw.decode("utf-8", "replace")
    broken = as_utf8.count(_REPLACEMENT) - raw.count(_REPLACEMENT.encode())
    beyond_ascii = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    # UTF-8 with a few broken bytes is still UTF-8: reading it as anything else would garble every other row.
    if 3 * broken <= beyond_ascii:
        return "utf-8"
    sample = [line for line in raw.splitlines() if not line.isascii()]
    if len(raw) >= BLOCK_BYTES and len(sample) > 1:
        sample.pop()  # the block may end inside a character
    return _legacy_encoding(b"\n".join(sample))


def _legacy_encoding(sample: bytes) -> str:
    run_lengths = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    beyond_ascii = sum(run_lengths)
    # Accents stand alone among ASCII letters, while Chinese bytes come in runs.
    if run_lengths.count(1) > _LONE_BYTE_SHARE * beyond_ascii:
        return "cp1252"
    if _is_simplified_chinese(sample, beyond_ascii):
        return "gb18030"
    best = charset_normalizer.from_bytes(sample, cp_isolation=_LEGACY_ENCODINGS).best()
    return best.encoding if best else "utf-8"


def _is_simplified_chinese(sample: bytes, beyond_ascii: int) -> bool:
    """Returns whether nearly all of the sample is in GB 2312, the small set of common simplified characters.

    A statistical detector needs more text than a small file has.
    """
    text = sample.decode("gb18030", "replace")
    if _REPLACEMENT in text[:-1]:
        return False
    outside_gb2312 = text.encode("gb2312", "replace").count(b"?") - text.count("?")
    return outside_gb2312 <= beyond_ascii / _BYTES_PER_RARE_CHARACTER
