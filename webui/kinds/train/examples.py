"""Tokenised examples in a file, so that a data set of any size takes a few bytes of memory for each row."""

import os
import tempfile
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webui.data.tokens import IGNORED, Example, Pictured

_TRAINED = 2**31  # added to the id of a token that carries a loss


class Examples(Sequence[Example]):
    def __init__(self, store: "ExampleStore", starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> None:
        self._store, self._starts, self.lengths = store, starts, lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        return self._store.read(int(self._starts[index]), int(self.lengths[index]))


class ExampleStore:
    def __init__(self, folder: Path) -> None:
        # Not in the system's temporary folder, which is often memory. It lasts as long as the store.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._ends = array("q", [0])
        self.pictured: dict[int, Pictured] = {}  # by start
        self._bad: set[int] = set()

    def add(self, example: Example) -> None:
        marked = [id_ + _TRAINED * (label != IGNORED) for id_, label in zip(example.ids, example.labels, strict=True)]
        self._file.write(array("I", marked))
        self.pictured |= {self._ends[-1]: example.pictured} if example.pictured else {}
        self._bad.update([self._ends[-1]] * example.is_bad)
        self._ends.append(self._ends[-1] + len(marked))

    def read(self, start: int, length: int) -> Example:
        marked = array("I", os.pread(self._file.fileno(), 4 * length, 4 * start))
        labels = [each - _TRAINED if each >= _TRAINED else IGNORED for each in marked]
        return Example([each % _TRAINED for each in marked], labels, self.pictured.get(start), start in self._bad)

    def select(self, mask: NDArray[np.bool_]) -> Examples:
        self._file.flush()
        ends = np.asarray(self._ends)
        return Examples(self, ends[:-1][mask], np.diff(ends)[mask])
