"""Which rows are held out. It works on a hash of each row's question, so that the rows need not be in memory."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from webui.core.workspace import read_json, write_json
from webui.data.conversation import Conversation

SPLIT_FILE = "split.json"
MAX_HELD_OUT_ROWS = 500
MIN_TELLING_ROWS = 30  # a score on fewer held-out rows says little


def _question_parts(row: Conversation) -> list[str]:
    """A job names each image by its content, in a folder of its own."""
    if row.text:
        return [row.text]
    questions = [message["content"] for message in row.messages if message["role"] == "user"]
    return questions + [Path(image).name for image in row.images]


def _hash64(text: str) -> int:
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def question_key(row: Conversation) -> int:
    """Returns a hash that is the same for rows that ask exactly the same."""
    return _hash64(json.dumps(_question_parts(row)))


def loose_key(row: Conversation) -> int:
    """Returns a hash that is the same for questions that differ only in letter case, spaces and punctuation."""
    text = unicodedata.normalize("NFKC", "".join(_question_parts(row))).casefold()
    letters_and_digits = "".join(filter(str.isalnum, text))
    return _hash64(letters_and_digits or text)


def held_out_mask(keys: Sequence[int], fraction: float, seed: int) -> NDArray[np.bool_]:
    """Returns whether each row is held out. That depends on its key alone, so it stays when other rows come or go.

    Each key draws a lot from 0 to 1, and is held out if that is below the fraction. There are two exceptions, both
    towards training: the highest lots where too many rows would be held out, and a key that very many rows have.
    If no lot of a small file is low enough, the lowest is held out until one is.
    """
    row_keys = np.asarray(keys, np.int64)
    distinct, sizes = np.unique(row_keys, return_counts=True)
    lots = _lots(distinct, seed)
    is_small = sizes <= max(1, fraction * len(keys))
    is_drawn = (lots < fraction) & is_small
    if not is_drawn.any() and is_small.any() and round(fraction * len(keys)):
        is_drawn = lots == lots[is_small].min()
    lowest_first = lots[is_drawn].argsort()
    fits = sizes[is_drawn][lowest_first].cumsum() <= min(MAX_HELD_OUT_ROWS, len(keys) - 1)
    return np.isin(row_keys, distinct[is_drawn][lowest_first][fits])


def _lots(keys: NDArray[np.int64], seed: int) -> NDArray[np.float64]:
    """The keys are hashes already. Multiplying by an odd number gives each seed lots of its own."""
    multiplier = np.uint64(_hash64(f"held out {seed}") % 2**64 | 1)
    return keys.view(np.uint64) * multiplier / 2**64


def lasting_mask(keys: Sequence[int], fraction: float, seed: int, file: Path) -> NDArray[np.bool_]:
    """Returns `held_out_mask`, and keeps it in the file, so that a job holds out the same rows whenever it resumes."""
    held_out = read_json(file).get("held_out")
    if held_out is None:
        held_out = list(compress(keys, held_out_mask(keys, fraction, seed)))
        keep_split(held_out, file)
    return np.isin(keys, np.array(held_out, np.int64))


def keep_split(held_out_keys: Iterable[int], file: Path) -> None:
    write_json(file, {"held_out": sorted(set(held_out_keys))})
