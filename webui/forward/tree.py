"""Rows laid out as a prefix tree in one sequence, so that a beginning that they share is there once.

Rows are sorted, which puts the tree in depth-first order: each row adds one run of tokens after those before it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from webui.data.tokens import IGNORED, Example, shared_start

_LONGER_HALF = 0.6  # of the whole's tokens; beyond it, halves gain nothing


@dataclass(frozen=True)
class Run:
    """The tokens that one row adds. They see their ancestors, and each other from left to right."""

    start: int
    length: int
    ancestors: list[int]  # places in the sequence


@dataclass
class Tree:
    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)  # of each token in its own rows
    runs: list[Run] = field(default_factory=list)
    # For each row as given, and each of its trained tokens: the place that predicts it, and the token.
    targets: list[list[tuple[int, int]]] = field(default_factory=list)


def _inputs(row: Example) -> list[int]:
    """A token after the last one that predicts anything need not be read."""
    return row.ids[: next((at for at in range(len(row.labels) - 1, 0, -1) if row.labels[at] != IGNORED), 0)]


def _shared(one: list[int], other: list[int]) -> int:
    return len(shared_start(one, other))


def lay_out(rows: Sequence[Example]) -> Tree:
    tree, inputs = Tree(targets=[[] for _ in rows]), [_inputs(row) for row in rows]
    previous: list[int] = []
    path: list[int] = []
    for index in sorted(range(len(rows)), key=inputs.__getitem__):
        ids, start = inputs[index], len(tree.ids)
        shared = _shared(previous, ids)
        if shared < len(ids):
            tree.runs.append(Run(start, len(ids) - shared, path[:shared]))
            tree.ids += ids[shared:]
            tree.positions += range(shared, len(ids))
        previous, path = ids, path[:shared] + list(range(start, len(tree.ids)))
        tree.targets[index] = [each for each in zip(path, rows[index].labels[1:], strict=False) if each[1] != IGNORED]
    return tree


def in_passes(
    rows: Sequence[Example], most_tokens: int, most_rows: int, shares: bool = True
) -> Iterator[list[Example]]:
    """Like rows together, within both limits. Rows that do not share are padded, and so go by length."""
    taken: list[Example] = []
    size = 0
    for row in sorted(rows, key=_inputs if shares else lambda row: [-len(row.ids)]):
        if shares:
            more = len(ids := _inputs(row)) - (_shared(_inputs(taken[-1]), ids) if taken else 0)
        else:
            more = len((taken or [row])[0].ids)
        if taken and (size + more > most_tokens or len(taken) >= most_rows):
            yield taken
            taken, size, more = [], 0, len(_inputs(row) if shares else row.ids)
        taken.append(row)
        size += more
    if taken:
        yield taken


def _size(rows: Sequence[Example]) -> int:
    return sum(len(ids) - _shared(before, ids) for before, ids in pairwise([[], *sorted(map(_inputs, rows))]))


def in_halves(rows: Sequence[Example], most_tokens: int, most_rows: int) -> list[list[list[Example]]] | None:
    """The passes of two even halves, of which any two together keep both limits. None if there are no such halves,
    as where rows are long, or share so much that each half would repeat most of the work."""
    shares: tuple[list[Example], list[Example]] = [], []
    for row in sorted(rows, key=lambda each: -len(each.ids)):
        min(shares, key=lambda share: _size([*share, row])).append(row)
    if most_rows < 2 or not all(shares):
        return None
    halves = [list(in_passes(each, most_tokens // 2, most_rows // 2)) for each in shares]
    sizes = [[_size(part) for part in each] for each in halves]
    whole = sum(map(_size, in_passes(rows, most_tokens, most_rows)))
    return halves if sum(map(max, sizes)) <= most_tokens and max(map(sum, sizes)) <= _LONGER_HALF * whole else None
