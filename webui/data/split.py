"""Which rows are held out. It works on a hash of each row's question, so that the rows need not be in memory."""

import hashlib
import json
import random
import unicodedata
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from webui.data.conversation import Conversation

MAX_HELD_OUT_ROWS = 500


def _question_parts(row: Conversation) -> list[str]:
    if row.text:
        return [row.text]
    questions = [message["content"] for message in row.messages if message["role"] == "user"]
    return questions + row.images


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
    """Returns whether each row is held out.

    Rows with the same key stay on one side. Otherwise the validation loss would be too good.
    """
    row_keys = np.asarray(keys, np.int64)
    first_rows, group_sizes = np.unique(row_keys, return_index=True, return_counts=True)[1:]
    # Rows with the same key form a group. An array takes a fraction of a list's memory.
    groups = array("q", first_rows.argsort().astype(np.int64).tobytes())
    random.Random(seed).shuffle(groups)

    rows_wanted = min(round(fraction * len(keys)), MAX_HELD_OUT_ROWS, len(keys) - 1)
    held_out_keys = []
    for group in groups:
        if rows_wanted <= 0:
            break
        if group_sizes[group] <= rows_wanted:
            held_out_keys.append(row_keys[first_rows[group]])
            rows_wanted -= group_sizes[group]
    return np.isin(row_keys, held_out_keys)
