"""A job's rows as the examples that the trainer sees. Rows stream through; only a few numbers for each are kept."""

import json
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, compress, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from webui.core.events import Events
from webui.core.problems import error, warning
from webui.data import split
from webui.data.layouts import Conversation
from webui.data.rejects import UNUSABLE_FILE, Reject
from webui.data.snapshot import SET_ASIDE, Rows, write_rows
from webui.data.tokenised import Tokenised
from webui.data.tokens import ChatFormat, Example
from webui.kinds.train.examples import Examples, ExampleStore
from webui.kinds.train.fit import Lengths
from webui.kinds.train.spec import TrainSpec

_PROBE_ROWS = 200
_MOST_SYSTEM_PROMPTS = 1000


@dataclass
class Prepared:
    train: Sequence[Example]
    held_out: Sequence[Example]
    probe_rows: list[Conversation]  # held-out rows first
    systems: Counter[str | None]  # the conversations' system prompts
    has_images: bool = False

    @cached_property
    def lengths(self) -> Lengths:
        sample = [self.train[at].ids for at in range(0, len(self.train), max(1, len(self.train) // 200))]
        return Lengths.of(sample, len(self.longest(1)[0].ids))

    @property
    def system(self) -> str | None:
        return max(self.systems, key=self.systems.__getitem__, default=None)

    def longest(self, count: int) -> list[Example]:
        found: list[Example] = []
        for part in (self.train, self.held_out):
            lengths = part.lengths if isinstance(part, Examples) else [len(each.ids) for each in part]
            found += [part[index] for index in np.argsort(lengths, kind="stable")[::-1][:count]]
        return sorted(found, key=lambda each: -len(each.ids))[:count]


def prepare(
    spec: TrainSpec,
    rows: Rows | Collection[Conversation],
    given_held_out: list[Conversation] | None,
    chat: ChatFormat,
    limit: int,
    folder: Path,
    events: Events,
) -> Prepared:
    given = given_held_out or []
    tokenised = Tokenised(chat, limit, Path(spec.data).name, spec.objective)
    store = ExampleStore(folder)
    systems = Counter[str | None]()
    keys, counts, total = array("q"), array("I"), len(rows) + len(given)
    with (folder / UNUSABLE_FILE).open("w", encoding="utf-8") as rejects:
        for number, row in enumerate(chain(rows, given), 1):
            events.progress(number, total)
            if isinstance(made := tokenised.add(row), Reject):
                print(json.dumps(asdict(made)), file=rejects)
                counts.append(0)
                continue
            for example in made:
                store.add(example)
            counts.append(len(made))
            keys.append((split.question_key if given_held_out is None else split.loose_key)(row))
            if row.messages and (row.system in systems or len(systems) < _MOST_SYSTEM_PROMPTS):
                systems[row.system] += 1
    usable = np.asarray(counts) > 0
    _require_something_to_learn(spec, tokenised, bool(usable[: total - len(given)].any()))
    for each in tokenised.warnings():
        events.problem(each)

    held_out = np.arange(total) >= total - len(given)
    if given_held_out is None:
        held_out[usable] = split.held_out_mask(keys, spec.eval_fraction, spec.seed)
    else:
        known, is_out = np.asarray(keys), held_out[usable]
        if shared := int(np.isin(known[is_out], known[~is_out]).sum()):
            events.problem(warning("held_out_overlap.any", count=shared, total=int(is_out.sum())))
    examples_out = np.repeat(held_out, counts)
    probes = _probe_rows(chain(rows, given), usable, held_out)
    write_rows(folder / SET_ASIDE, compress(chain(rows, given), held_out & usable))
    train = store.select(~examples_out)
    if spec.objective == "kto" and len({train[at].is_bad for at in range(len(train))}) < 2:
        raise error("no_rows.one_sided", file=Path(spec.data).name)
    return Prepared(train, store.select(examples_out), probes, systems, bool(store.pictured))


def _require_something_to_learn(spec: TrainSpec, tokenised: Tokenised, has_rows: bool) -> None:
    limit, longest = tokenised.limit, tokenised.longest
    longer = spec.changed(max_length=longest or None)
    if not has_rows and any(each.reason == "image_cut" for each in tokenised.rejects):
        raise error("row_too_long.all_images", limit=limit, longest=longest, action=longer)
    if not has_rows and longest > limit:
        raise error("no_trainable_tokens.cut", limit=limit, longest=longest, action=longer)
    if not has_rows:
        if not tokenised.rejects:
            raise error("no_rows.empty", file=Path(spec.data).name)
        raise error("no_trainable_tokens.rows", first=tokenised.rejects[0].problem())
    if not tokenised.can_stop:
        raise error("never_stops.cut", limit=limit, longest=longest, action=longer)


def _probe_rows(
    rows: Iterable[Conversation], usable: NDArray[np.bool_], held_out: NDArray[np.bool_]
) -> list[Conversation]:
    """Sources take turns, so that the check sees each of them."""
    sides: tuple[dict[str, list[Conversation]], ...] = ({}, {})
    for row, is_usable, is_out in zip(rows, usable, held_out, strict=True):
        side = sides[not is_out]
        if is_usable and (row.file in side or len(side) < 20) and len(side.setdefault(row.file, [])) < _PROBE_ROWS:
            side[row.file].append(row)
    by_file = {file: sides[0].get(file, []) + sides[1].get(file, []) for file in sides[0] | sides[1]}
    return [row for turn in zip_longest(*by_file.values()) for row in turn if row][:_PROBE_ROWS]
