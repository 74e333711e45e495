"""The tokens of a training's rows, kept for the next training on the same rows with the same tokenizer and template."""

import hashlib
import os
import shutil
import struct
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import IO

from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import ChatFormat, Example

MIN_BYTES = 10**6  # of rows. Fewer are tokenized in under a second.
_FILES_KEPT = 4
_MIN_FREE_TIMES_ROWS = 20  # the disk must have so many times the rows' size free. The tokens take about twice it.
_HEADER = struct.Struct("<II")  # a record's size in bytes, and a CRC-32 that begins with its row's number

GetExamples = Callable[[], list[Example]]  # returns a row's examples, or raises BadRow
Pending = Iterator[tuple[Conversation, GetExamples]]


def cache_file(folder: Path, row_files: list[Path], chat: ChatFormat, settings: str) -> Path | None:
    """Returns the file for these rows' tokens, named for all that they depend on. None means that none is kept."""
    row_bytes = sum(file.stat().st_size for file in row_files)
    if row_bytes < MIN_BYTES or chat.is_dated or chat.backend is None:
        return None
    tokenizer = chat.tokenizer
    facts = [settings, tokenizer.chat_template, tokenizer.special_tokens_map, chat.stop_ids, chat.end_of_turn]
    facts += [chat.backend.to_str(), chat.backend.encode_special_tokens, *map(version, ("transformers", "tokenizers"))]
    digest = hashlib.sha256(repr(facts).encode())
    own_code = sorted([*Path(__file__).parent.glob("*.py"), *Path(__file__).parents[1].glob("*.py")])
    for path in (*row_files, *own_code):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    cached = folder / f"{digest.hexdigest()}.tokens"
    has_room = shutil.disk_usage(folder.parent).free >= _MIN_FREE_TIMES_ROWS * row_bytes
    return cached if has_room or cached.exists() else None


def read(file: IO[bytes], rows: Iterable[Conversation], tokenize: Callable[[Conversation], list[Example]]) -> Pending:
    """Yields each row with its examples. A row that was not kept, or comes after any damage, is tokenized again."""
    os.utime(file.fileno())  # as the files that were used longest ago are deleted
    records = _records(file)
    for row in rows:
        record = next(records, b"")
        yield row, partial(_unpacked, record) if record else partial(tokenize, row)


def keeping(path: Path, pending: Pending) -> Pending:
    """Passes the rows on, and writes their examples. The file appears only once it is complete."""
    path.parent.mkdir(exist_ok=True)
    # A draft that a stopped job leaves behind has the same suffix, and so is deleted in its turn.
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=path.suffix, delete=False) as draft:
        for number, (row, get_examples) in enumerate(pending, 1):
            record = b""
            with suppress(BadRow):
                record = _packed(get_examples())
            draft.write(_HEADER.pack(len(record), zlib.crc32(record, number)) + record)
            yield row, get_examples
    with suppress(FileNotFoundError):  # another training may be deleting them too
        Path(draft.name).replace(path)
        for old in sorted(path.parent.glob("*.tokens"), key=os.path.getmtime)[:-_FILES_KEPT]:
            old.unlink()


def _records(file: IO[bytes]) -> Iterator[bytes]:
    for number in count(1):
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            return
        size, checksum = _HEADER.unpack(header)
        record = file.read(size)
        if zlib.crc32(record, number) != checksum:
            return
        yield record


def _packed(examples: list[Example]) -> bytes:
    """Returns nothing for examples that have more than tokens. Those are rare."""
    if any(example.image_prompt or example.omissions for example in examples):
        return b""
    numbers = array("i")
    for example in examples:
        numbers.fromlist([len(example.ids), example.is_bad, *example.ids, *example.labels])
    return numbers.tobytes()


def _unpacked(record: bytes) -> list[Example]:
    numbers = array("i", record).tolist()
    examples = []
    start = 0
    while start < len(numbers):
        length, is_bad = numbers[start : start + 2]
        labels_start = start + 2 + length
        ids = numbers[start + 2 : labels_start]
        start = labels_start + length
        examples.append(Example(ids, numbers[labels_start:start], is_bad=bool(is_bad)))
    return examples
