"""Which rows are held out. It works on a number for each row, so that the rows need not be in memory."""

import hashlib
import json
import random
import unicodedata
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from webui.data.layouts import Conversation

MAX_HELD_OUT_ROWS = 500


def _asked(row: Conversation) -> list[str]:
    return [row.text] if row.text else [each["content"] for each in row.messages if each["role"] == "user"] + row.images


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def question_key(row: Conversation) -> int:
    return _digest(json.dumps(_asked(row)))


def loose_key(row: Conversation) -> int:
    """The same for questions that differ only in letter case, spaces and punctuation."""
    text = unicodedata.normalize("NFKC", "".join(_asked(row))).casefold()
    return _digest("".join(filter(str.isalnum, text)) or text)


def held_out_mask(keys: Sequence[int], fraction: float, seed: int) -> NDArray[np.bool_]:
    """Rows that ask the same stay on one side, or the held-out loss would flatter."""
    values = np.asarray(keys, np.int64)
    firsts, sizes = np.unique(values, return_index=True, return_counts=True)[1:]
    order = array("q", firsts.argsort().astype(np.int64).tobytes())
    random.Random(seed).shuffle(order)
    room, chosen = min(round(fraction * len(keys)), MAX_HELD_OUT_ROWS, len(keys) - 1), []
    for group in order:
        if room <= 0:
            break
        if sizes[group] <= room:
            chosen.append(values[firsts[group]])
            room -= sizes[group]
    return np.isin(values, chosen)
