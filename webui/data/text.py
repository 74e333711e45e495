"""A file's bytes as text, whichever encoding it was saved in."""

import codecs
import re
from pathlib import Path

import charset_normalizer

from webui.problems import error

MAX_FILE_BYTES = 512 * 2**20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY = {b"PK\x03\x04": "Excel/zip", b"\xd0\xcf\x11\xe0": "Excel", b"PAR1": "Parquet", b"\x1f\x8b": "gzip"}
_SAMPLE_BYTES = 2**20


def read_text(path: Path) -> tuple[str, str]:
    """The text with \\n for line ends, and the name of its encoding."""
    try:
        if not path.is_file():
            raise error("missing_file.data", path=path)
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise error("too_large.data", file=path.name, size=size // 2**20, limit=MAX_FILE_BYTES // 2**20)
        raw = path.read_bytes()
    except OSError as cause:
        raise error("unreadable_data.system", file=path, cause=cause.strerror) from cause
    for magic, kind in _BINARY.items():
        if raw.startswith(magic):
            raise error("unreadable_data.format", file=path.name, format=kind)
    encoding = _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as cause:
        line = raw.count(b"\n", 0, cause.start) + 1
        raise error("unreadable_data.encoding", file=path.name, line=line, encoding=encoding) from cause
    text = text.rstrip("\0\x1a")
    if text.count("\0") > max(2, len(text) / 100):
        raise error("unreadable_data.binary", file=path.name)
    # Fixed-width exports leave a NUL here and there.
    return text.lstrip("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n"), encoding


def _encoding(raw: bytes) -> str:
    for mark, name in _MARKS:
        if raw.startswith(mark):
            return name
    head = raw[:4096].rstrip(b"\0")
    if head.count(0) > max(2, len(head) / 100):
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    loose = raw.decode("utf-8", "replace")
    # UTF-8 with a few broken bytes is still UTF-8: reading it as anything else would garble every other row.
    broken = loose.count("\ufffd") - raw.count("\ufffd".encode())
    if 3 * broken <= len(loose) - len(loose.encode("ascii", "ignore")):
        return "utf-8"
    return _legacy_encoding(b"\n".join(line for line in raw.splitlines() if not line.isascii()))


def _legacy_encoding(lines: bytes) -> str:
    sample = lines if len(lines) <= _SAMPLE_BYTES else lines[:_SAMPLE_BYTES].rpartition(b"\n")[0]
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    if runs.count(1) > 0.6 * sum(runs):  # accents stand alone among ASCII letters; Chinese bytes come in runs
        return "cp1252"
    # Statistics need more text than a small file has. Simplified Chinese is told by its narrow standard instead.
    simplified = sample.decode("gb18030", "replace")
    if "\ufffd" not in simplified and simplified.encode("gb2312", "replace").count(b"?") <= (
        simplified.count("?") + sum(runs) / 50
    ):
        return "gb18030"
    best = charset_normalizer.from_bytes(sample, cp_isolation=["gb18030", "cp950", "cp932", "cp1251", "cp1252"]).best()
    return best.encoding if best else "utf-8"
