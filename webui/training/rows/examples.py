"""Tokenized examples in a file, so that a data set of any size takes a few bytes of memory for each row."""

import os
import tempfile
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webui.data.tokenize.chat_format import IGNORED, Example, ImagePrompt

_TOKEN_BYTES = 4
_TRAINED = 2**31  # added to the id of a token that carries a loss


class Examples(Sequence[Example]):
    """Some of a store's examples. Each is read from the file when it is asked for."""

    def __init__(self, store: "ExampleStore", starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> None:
        self._store = store
        self._starts = starts
        self.lengths = lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        return self._store.read(int(self._starts[index]), int(self.lengths[index]))


class ExampleStore:
    """An example is known by its start, which is the number of tokens stored before it."""

    def __init__(self, folder: Path) -> None:
        # Not in the system's temporary folder, which is often memory. It lasts as long as the store.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._boundaries = array("q", [0])
        self._images_by_start: dict[int, ImagePrompt] = {}
        self._starts_of_bad_answers: set[int] = set()

    @property
    def has_images(self) -> bool:
        return bool(self._images_by_start)

    def add(self, example: Example) -> None:
        start = self._boundaries[-1]
        marked_ids = np.array(example.ids, np.uint32)
        marked_ids[np.array(example.labels, np.int32) != IGNORED] += _TRAINED
        self._file.write(marked_ids.tobytes())
        self._boundaries.append(start + len(marked_ids))
        if example.image_prompt:
            self._images_by_start[start] = example.image_prompt
        if example.is_bad:
            self._starts_of_bad_answers.add(start)

    def read(self, start: int, length: int) -> Example:
        marked_ids = array("I", os.pread(self._file.fileno(), _TOKEN_BYTES * length, _TOKEN_BYTES * start))
        ids = [marked % _TRAINED for marked in marked_ids]
        labels = [marked - _TRAINED if marked >= _TRAINED else IGNORED for marked in marked_ids]
        return Example(ids, labels, self._images_by_start.get(start), start in self._starts_of_bad_answers)

    def select(self, mask: NDArray[np.bool_]) -> Examples:
        self._file.flush()
        boundaries = np.asarray(self._boundaries)
        starts = boundaries[:-1]
        lengths = np.diff(boundaries)
        return Examples(self, starts[mask], lengths[mask])
