"""Rows laid out as a prefix tree in one sequence, so that a prefix that they share is there once.

Rows are sorted, which puts the tree in depth-first order: each row adds one run of tokens after those before it.
A token's *place* is its index in that sequence, and its *position* is its index in its own rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from typing import NamedTuple

from webui.data.tokenize.chat_format import IGNORED, Example, common_prefix

MicroBatch = list[Example]  # the rows of one forward pass


@dataclass(frozen=True)
class Branch:
    """The tokens that one row adds. They attend to their ancestors, and to each other from left to right."""

    start: int
    length: int
    ancestors: list[int]  # places

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def path(self) -> list[int]:
        """The places of its ancestors, and then its own."""
        return [*self.ancestors, *range(self.start, self.end)]


class Target(NamedTuple):
    place: int  # whose hidden state predicts the token
    token: int


@dataclass
class PrefixTree:
    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    runs: list[Branch] = field(default_factory=list)
    targets: list[list[Target]] = field(default_factory=list)  # each row's trained tokens, for the rows as given

    @property
    def longest(self) -> int:
        """The length of its longest path."""
        return max((len(run.ancestors) + run.length for run in self.runs), default=0)


def _inputs(row: Example) -> list[int]:
    """Returns the tokens before the last trained one. No loss depends on the model reading the others."""
    for position in reversed(range(1, len(row.labels))):
        if row.labels[position] != IGNORED:
            return row.ids[:position]
    return []


def _prefix_length(one: list[int], other: list[int]) -> int:
    return len(common_prefix(one, other))


def lay_out(rows: Sequence[Example]) -> PrefixTree:
    tree = PrefixTree(targets=[[] for _ in rows])
    inputs = [_inputs(row) for row in rows]
    previous_ids: list[int] = []
    places: list[int] = []  # of the tokens of the row that was added last
    for index in sorted(range(len(rows)), key=lambda index: inputs[index]):
        ids = inputs[index]
        shared = _prefix_length(previous_ids, ids)
        places = places[:shared]
        if shared < len(ids):
            run = Branch(start=len(tree.ids), length=len(ids) - shared, ancestors=places)
            tree.runs.append(run)
            tree.ids += ids[shared:]
            tree.positions += range(shared, len(ids))
            places = run.path
        next_labels = rows[index].labels[1:]
        tree.targets[index] = [
            Target(place, label) for place, label in zip(places, next_labels, strict=False) if label != IGNORED
        ]
        previous_ids = ids
    return tree


def _added_to_tree(batch: MicroBatch, row: Example) -> int:
    """Returns how many tokens the row adds to a prefix tree of rows that sort before it."""
    ids = _inputs(row)
    if not batch:
        return len(ids)
    return len(ids) - _prefix_length(_inputs(batch[-1]), ids)


def _added_to_padded(batch: MicroBatch, row: Example) -> int:
    """Returns how many tokens the row adds to a padded batch whose first row is the longest."""
    longest = batch[0] if batch else row
    return len(longest.ids)


def token_count(rows: Sequence[Example], shares: bool) -> int:
    """Returns the size of one micro-batch, as `micro_batches` counts it."""
    if not shares:
        return len(rows) * max(len(row.ids) for row in rows)
    inputs = sorted(map(_inputs, rows))
    return sum(map(len, inputs)) - sum(starmap(_prefix_length, pairwise(inputs)))


def micro_batches(rows: Sequence[Example], max_tokens: int, max_rows: int, shares: bool = True) -> Iterator[MicroBatch]:
    """Yields micro-batches within both limits, except that a row that is too long by itself goes alone.

    Rows that will share prefixes are grouped by prefix. Rows that will be padded are grouped by length.
    """
    if shares:
        ordered = sorted(rows, key=_inputs)
        tokens_added = _added_to_tree
    else:
        ordered = sorted(rows, key=lambda row: -len(row.ids))
        tokens_added = _added_to_padded

    batch: MicroBatch = []
    tokens = 0
    for row in ordered:
        added = tokens_added(batch, row)
        if batch and (tokens + added > max_tokens or len(batch) >= max_rows):
            yield batch
            batch = []
            tokens = 0
            added = tokens_added(batch, row)
        batch.append(row)
        tokens += added
    if batch:
        yield batch
