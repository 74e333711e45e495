"""A stored tensor's values. They are memory-mapped, and count as this process's memory once they are touched."""

import math
from pathlib import Path

import torch
from safetensors import safe_open

_MAX_TOUCHED_VALUES = 2**25


def read_tensor(file: Path, name: str) -> torch.Tensor:
    """Returns a memory-mapped tensor. The file stays mapped only for as long as the tensor lives."""
    with safe_open(file, "pt") as opened:
        return opened.get_tensor(name)


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    """Returns the rows and columns of a tensor of any shape, seen as a matrix whose columns are its last axis."""
    return math.prod(shape[:-1]), math.prod(shape[-1:])


class TensorRows:
    """Reads a tensor of any size in little memory. Now and then it maps the file anew, to free the touched pages."""

    def __init__(self, file: Path, name: str) -> None:
        self._file = file
        self._name = name
        self._map()

    def _map(self) -> None:
        values = read_tensor(self._file, self._name)
        self._rows = values.view(as_matrix(tuple(values.shape)))
        self._touched = 0

    def take(self, first: int, last: int) -> torch.Tensor:
        """Returns the rows from `first` up to, but not including, `last`."""
        if self._touched > _MAX_TOUCHED_VALUES:
            self._map()
        rows = self._rows[first:last]
        self._touched += rows.numel()
        return rows
