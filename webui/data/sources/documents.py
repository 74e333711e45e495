"""PDF, Word, Markdown and HTML files as passages of text. MarkItDown, which is optional, converts them."""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from webui.core.problems import ProblemError, error
from webui.data import limits
from webui.data.sources.trees import FileTree, Folder, Zip
from webui.data.text import BLOCK_BYTES, DecodedText, without_surrogates

MAX_DOCUMENT_BYTES = 256 * limits.MEGABYTE
_CONVERTED = (".pdf", ".docx", ".html", ".htm")
_DOCUMENTS = (*_CONVERTED, ".md", ".markdown")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xls", ".gz")
_HIDDEN = re.compile(r"(^|/)(\.|~\$|__MACOSX/)")

# In UTF-8, a Chinese text has about as many bytes as its translation.
_PASSAGE_BYTES = 1200
_MIN_SECTION_BYTES = 200  # a heading above less than this does not begin a passage
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_IMAGE = re.compile(r"!\[[^\]\n]{0,1000}\]\([^)\n]{0,2000}\)")


@dataclass(frozen=True)
class DocumentChunk:
    file: str
    number: int  # within its file, from 1
    text: str


@contextmanager
def _open_tree(data: str) -> Iterator[tuple[FileTree, list[str]]]:
    """Yields the place that holds the files, and their names. It has none if the data is not on this machine."""
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path's version raises on an unknown user)
    try:
        if path.suffix.lower() == ".zip" and path.is_file():
            with zipfile.ZipFile(path) as archive:
                yield _with_names(Zip(archive, path))
        elif path.is_dir():
            yield _with_names(Folder(path))
        else:
            yield Folder(path.parent, path.name), [path.name] if path.is_file() else []
    except zipfile.BadZipFile as cause:
        raise error("unreadable_data.damaged", file=path.name, cause=cause) from cause
    except OSError as cause:
        raise error("unreadable_data.system", file=cause.filename or path, cause=cause.strerror) from cause


def _with_names(tree: FileTree) -> tuple[FileTree, list[str]]:
    return tree, [name for name in tree.names() if not _HIDDEN.search(name) and tree.size(name) is not None]


def _ending_in(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.lower().endswith(suffixes)]


def _documents_among(names: list[str], takes_plain_text: bool) -> list[str]:
    """Plain text is read as rows, unless the user has asked for documents. So is a table with a README beside it."""
    if _ending_in(names, _TABLES):
        return _ending_in(names, _CONVERTED) if takes_plain_text else []
    are_documents = takes_plain_text or _ending_in(names, _DOCUMENTS)
    return _ending_in(names, (*_DOCUMENTS, ".txt")) if are_documents else []


def find(data: str, takes_plain_text: bool = False) -> list[str]:
    """Returns the names of the documents in a file, a folder or a zip. Returns none if it holds rows."""
    with _open_tree(data) as (_, names):
        return _documents_among(names, takes_plain_text)


def need_converting(names: list[str]) -> bool:
    return bool(_ending_in(names, _CONVERTED))


def passages(data: str, encoding: str | None, empty: list[str]) -> Iterator[DocumentChunk]:
    """Yields every passage, and appends the name of each document that has no text to `empty`."""
    with _open_tree(data) as (tree, names):
        for name in _documents_among(names, takes_plain_text=True):
            texts = list(split(_markdown_of(tree, name, encoding)))
            if not texts:
                empty.append(name)
            for number, text in enumerate(texts, 1):
                yield DocumentChunk(name, number, text)


def _markdown_of(tree: FileTree, name: str, encoding: str | None) -> str:
    size = tree.size(name) or 0
    if size > MAX_DOCUMENT_BYTES:
        megabytes = {"size": size // limits.MEGABYTE, "limit": MAX_DOCUMENT_BYTES // limits.MEGABYTE}
        raise error("too_large.data", file=name, **megabytes)
    suffix = PurePosixPath(name).suffix.lower()
    with tree.open(name) as stream:
        if suffix in (".pdf", ".docx"):
            return _converted(stream.read(), suffix, name)
        text = "".join(DecodedText(iter(lambda: stream.read(BLOCK_BYTES), b""), name, encoding))
    return _converted(without_surrogates(text).encode(), suffix, name) if suffix in _CONVERTED else text


def _converted(content: bytes, suffix: str, name: str) -> str:
    """The converter is chosen by name. MarkItDown's own choice may fall on one that uses the network."""
    from markitdown import StreamInfo, converters

    converter = {".pdf": converters.PdfConverter, ".docx": converters.DocxConverter}.get(
        suffix, converters.HtmlConverter
    )
    try:
        if suffix == ".docx":
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_unpacked(name, unpacked, len(content), limits.MAX_WORKBOOK_BYTES)
        return converter().convert(io.BytesIO(content), StreamInfo(extension=suffix, charset="utf-8")).markdown
    except ProblemError:
        raise
    except Exception as cause:  # each of its parsers has exceptions of its own
        raise error("unreadable_data.document", file=name, cause=str(cause)[:200] or type(cause).__name__) from cause


def _size(pieces: Iterable[str]) -> int:
    return sum(len(piece.encode()) for piece in pieces)


def split(markdown: str) -> Iterator[str]:
    """Yields passages of whole paragraphs. A heading begins a new one, and a long paragraph is cut at sentences."""
    text = _IMAGE.sub("", without_surrogates(markdown)).replace("\f", "\n\n")
    passage: list[str] = []
    for paragraph in re.split(r"\n\s*\n", text):
        for piece in _pieces(paragraph.strip()):
            is_full = _size([*passage, piece]) > _PASSAGE_BYTES
            if (is_full or piece.startswith("#")) and _size(passage) >= _MIN_SECTION_BYTES:
                yield "\n\n".join(passage)
                passage = []
            passage.append(piece)
    if any(character.isalnum() for piece in passage for character in piece):
        yield "\n\n".join(passage)


def _pieces(paragraph: str) -> Iterator[str]:
    """Yields the paragraph in pieces that fit a passage, each ending with a sentence or a line where it has one."""
    while paragraph:
        fitting = paragraph[:_PASSAGE_BYTES].encode()[:_PASSAGE_BYTES].decode(errors="ignore")
        ends = [match.end() for match in _SENTENCE_END.finditer(fitting)]
        end = ends[-1] if ends and fitting != paragraph else len(fitting)
        yield paragraph[:end].strip()
        paragraph = paragraph[end:].lstrip()
