"""A model's identity: a digest of its content. It survives a move or a copy, and a reused name does not share it.

A large file is sampled, so that the page can ask about every model each second. The samples cover the start of every
tensor and the whole length of the file. They tell any two trainings or merges apart, but can miss a few edited bytes.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from webui.core.problems import ProblemError
from webui.models.folder import CARD, MODELFILE
from webui.models.stored.tensors import data_offsets

_WEIGHT_SUFFIXES = (".safetensors", ".gguf", ".onnx", ".data")
_SETTINGS_SUFFIXES = (".json", ".jinja", ".model", ".tiktoken", ".txt", ".py")
_MAX_WHOLE_FILE_BYTES = 32 * 2**20
_EVEN_SAMPLES = 512
_SAMPLE_BYTES = 4096
_DIGEST_CHARACTERS = 32


def weights_identity(model: Path) -> str:
    """Returns the identity of a folder's weights alone, or of a GGUF file."""
    return joined(_file_digest(file) for file in _files(model) if file.suffix.lower() in _WEIGHT_SUFFIXES)


def files_identity(model: Path) -> str:
    """Returns the identity of all that decides how a model answers: its weights, its tokenizer and its settings."""
    return joined(f"{file.name} {_file_digest(file)}" for file in _files(model))


def files_stamp(model: Path) -> str:
    """Unlike an identity, a stamp changes with any write to those files, however small, and with a copy of them."""
    stamps = []
    for file in _files(model):
        with suppress(OSError):  # whatever loads the model reports that
            status = file.stat()
            stamps.append(f"{file} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    return joined(stamps)


def joined(identities: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(identities).encode(errors="replace")).hexdigest()[:_DIGEST_CHARACTERS]


def _files(model: Path) -> list[Path]:
    if model.is_file():
        return [model]
    files = []
    for file in sorted(model.glob("[!.]*")):
        is_read_by_engines = file.suffix.lower() in _WEIGHT_SUFFIXES + _SETTINGS_SUFFIXES or file.name == MODELFILE
        if is_read_by_engines and file.name != CARD:
            files.append(file)
    return files


def _file_digest(file: Path) -> str:
    try:
        status = file.stat()
        return _read_digest(file, status.st_size, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:  # whatever loads the model reports that
        return "unreadable"


@lru_cache(maxsize=16_384)
def _read_digest(file: Path, size: int, _version: tuple[int, ...]) -> str:
    """The version is only part of the cache's key, so that a file that was written to is read again."""
    with file.open("rb") as opened:
        if size <= _MAX_WHOLE_FILE_BYTES:
            return hashlib.file_digest(opened, "sha256").hexdigest()
        digest = hashlib.sha256(str(size).encode())
        for offset in _sample_offsets(file, size):
            digest.update(os.pread(opened.fileno(), _SAMPLE_BYTES, offset))
    return digest.hexdigest()


def _sample_offsets(file: Path, size: int) -> list[int]:
    offsets = {*range(0, size, size // _EVEN_SAMPLES), size - _SAMPLE_BYTES}
    if file.suffix == ".safetensors":
        with suppress(ProblemError):
            offsets.update(data_offsets(file).values())
    return sorted(offsets)
