"""A job's rows as the examples that the trainer sees. Rows stream through; only a few numbers for each are kept."""

import json
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webui.core.events import Events
from webui.core.problems import error, warning
from webui.data import split
from webui.data.conversation import Conversation
from webui.data.report.rejects import UNUSABLE_FILE, Reject
from webui.data.scorers.answers import expected_answer
from webui.data.snapshot import HELD_OUT_FILE, RowFile, write_rows
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.data.tokenize.tokenized import Tokenized, text_window
from webui.data.tokenize.traits import row_traits
from webui.training.config import TrainSpec
from webui.training.memory.estimation import Lengths
from webui.training.objective_traits import objective_traits
from webui.training.rows.examples import Examples, ExampleStore

_MAX_PROBE_ROWS = 400
_PROBE_ROWS_PER_TRAIT = 8
_MAX_PROBE_FILES = 20
_MAX_SYSTEM_PROMPTS = 1000
_MAX_SHARE_WITHOUT_SYSTEM = 0.1
_MAX_LABELLERS = 20
_MAX_UNANSWERED_CALLS = 256
_LENGTHS_SAMPLED = 200


class Labeller(NamedTuple):
    """A model that wrote some rows' answers, as their file says."""

    teacher: str
    job: str


@dataclass
class Prepared:
    train: Sequence[Example]
    held_out: Sequence[Example]
    probe_rows: list[Conversation]  # that the reference is recorded on, held-out rows first
    systems: Counter[str | None]  # the conversations' system prompts. "" stands for all after the first thousand.
    has_images: bool = False
    special_words: frozenset[str] = frozenset()  # the special tokens that the answers contain
    held_out_rows: Sequence[Conversation] = ()
    training_rows: Callable[[], Iterable[tuple[int, Conversation]]] = tuple  # each with its index in the job's data
    trained_keys: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # their `loose_key`s
    labellers: Counter[Labeller] = field(default_factory=Counter)
    # The first training rows that end with a tool call, and how many do. None, if any row shows a tool's result.
    unanswered_calls: Sequence[Conversation] = ()
    unanswered_call_count: int = 0

    @cached_property
    def lengths(self) -> Lengths:
        stride = max(1, len(self.train) // _LENGTHS_SAMPLED)
        sample = [self.train[index] for index in range(0, len(self.train), stride)]
        [longest] = self.longest(1)
        return Lengths.of(sample, len(longest.ids))

    @property
    def system(self) -> str | None:
        """The system prompt of most rows, unless the others teach what to do without one."""
        for system, count in self.systems.most_common(1):
            rows = self.systems.total()
            if count > rows / 2 and self.systems[None] < _MAX_SHARE_WITHOUT_SYSTEM * rows:
                return system or None
        return None

    def longest(self, count: int) -> list[Example]:
        """Returns the longest examples, whether trained on or held out, the longest first."""
        candidates: list[Example] = []
        for examples in (self.train, self.held_out):
            lengths = examples.lengths if isinstance(examples, Examples) else [len(example.ids) for example in examples]
            longest_first = np.argsort(lengths, kind="stable")[::-1]
            candidates += [examples[index] for index in longest_first[:count]]
        return sorted(candidates, key=lambda example: -len(example.ids))[:count]


def prepare(
    spec: TrainSpec,
    rows: RowFile | Collection[Conversation],
    given_held_out: list[Conversation] | None,
    chat: ChatFormat,
    limit: int,
    folder: Path,
    events: Events,
    job_folder: Path | None = None,
    may_cut: bool = True,
) -> Prepared:
    """Tokenizes the rows, and holds some out unless others are given.

    `folder` takes the lists of those not trained. Of several processes, each has one of its own beside the job's.
    """
    objective = objective_traits()[spec.objective]
    file = Path(spec.data).name
    given = given_held_out or []
    own_count = len(rows)
    total = own_count + len(given)
    split_file = (job_folder or folder) / split.SPLIT_FILE

    tokenized = Tokenized(chat, limit, file, objective.row_format, text_window(spec.max_length, limit))
    store = ExampleStore(folder)
    systems = Counter[str | None]()
    labellers = Counter[Labeller]()
    example_counts = array("I")  # of each row
    keys = array("q")  # of each usable row. Rows that ask the same have the same.
    loose_keys = array("q")
    ends_with_call = np.zeros(total, bool)
    shows_results = False
    with (folder / UNUSABLE_FILE).open("w", encoding="utf-8") as rejects:
        for number, (row, examples) in enumerate(tokenized.add_each(chain(rows, given)), 1):
            events.progress(number, total)
            if isinstance(examples, Reject):
                print(json.dumps(asdict(examples)), file=rejects)
                example_counts.append(0)
                continue
            for example in examples:
                store.add(example)
            example_counts.append(len(examples))
            keys.append(split.question_key(row))
            ends_with_call[number - 1] = bool(row.tools and not row.images and "tool_calls" in row.messages[-1])
            shows_results = shows_results or any(message["role"] == "tool" for message in row.messages)
            loose_keys.append(split.loose_key(row))
            if row.messages:
                is_counted = row.system is None or row.system in systems or len(systems) < _MAX_SYSTEM_PROMPTS
                systems[row.system if is_counted else ""] += 1
            if row.labelled_by:
                labeller = Labeller(row.labelled_by["teacher"], str(row.labelled_by.get("job")))
                if labeller in labellers or len(labellers) < _MAX_LABELLERS:
                    labellers[labeller] += 1

    if tokenized.too_long and not may_cut:
        counts = {"count": tokenized.too_long, "total": total, "longest": tokenized.longest}
        raise error("row_too_long.context", limit=limit, action=spec.changed(max_length=limit), **counts)
    is_usable = np.asarray(example_counts) > 0
    _require_something_to_learn(spec, tokenized, has_rows=bool(is_usable[:own_count].any()))
    for row_warning in tokenized.warnings():
        events.problem(row_warning)

    is_held_out = np.arange(total) >= own_count
    is_repeat = np.zeros(total, bool)  # a held-out row that asks what a training row does. It is on neither side.
    if given_held_out is None:
        is_held_out[is_usable] = split.lasting_mask(keys, spec.eval_fraction, spec.seed, split_file)
    else:
        is_repeat[is_usable] = _also_trained(np.asarray(loose_keys), is_held_out[is_usable], events)
    probe_rows = _probe_rows(chain(rows, given), is_usable, is_held_out, chat)
    held_out_rows = list(compress(chain(rows, given), is_held_out & is_usable & ~is_repeat))
    write_rows(folder / HELD_OUT_FILE, (row for row in held_out_rows if row.text or expected_answer(row)))

    is_unanswered = ends_with_call & ~is_held_out & (not shows_results)
    unanswered_count = int(is_unanswered.sum())
    unanswered = list(islice(compress(rows, is_unanswered), min(unanswered_count, _MAX_UNANSWERED_CALLS)))

    train = store.select(np.repeat(~is_held_out, example_counts))
    objective.check_examples(train, file)
    held_out = store.select(np.repeat(is_held_out & ~is_repeat, example_counts))
    return Prepared(
        train,
        held_out,
        probe_rows,
        systems,
        store.has_images,
        frozenset(tokenized.special_words),
        held_out_rows=held_out_rows,
        training_rows=lambda: compress(enumerate(rows), is_usable & ~is_held_out),
        trained_keys=np.unique(np.asarray(loose_keys)[~is_held_out[is_usable]]),
        labellers=labellers,
        unanswered_calls=unanswered,
        unanswered_call_count=unanswered_count,
    )


def _require_something_to_learn(spec: TrainSpec, tokenized: Tokenized, has_rows: bool) -> None:
    limit = tokenized.limit
    longest = tokenized.longest
    with_longer_limit = spec.changed(max_length=longest or None)
    if not has_rows:
        if any(reject.reason == "image_cut" for reject in tokenized.rejects):
            raise error("row_too_long.all_images", limit=limit, longest=longest, action=with_longer_limit)
        if longest > limit:
            raise error("no_trainable_tokens.cut", limit=limit, longest=longest, action=with_longer_limit)
        if not tokenized.rejects:
            raise error("no_rows.empty", file=Path(spec.data).name)
        raise error("no_trainable_tokens.rows", first=tokenized.rejects[0].problem())
    if not tokenized.can_stop:
        raise error("never_stops.cut", limit=limit, longest=longest, action=with_longer_limit)


def _also_trained(keys: NDArray[np.int64], is_held_out: NDArray[np.bool_], events: Events) -> NDArray[np.bool_]:
    also_trained = is_held_out & np.isin(keys, keys[~is_held_out])
    if count := int(also_trained.sum()):
        events.problem(warning("held_out_overlap.any", count=count, total=int(is_held_out.sum())))
    return also_trained


def _probe_rows(
    rows: Iterable[Conversation], is_usable: NDArray[np.bool_], is_held_out: NDArray[np.bool_], chat: ChatFormat
) -> list[Conversation]:
    """Returns the rows to record the reference on.

    The files take turns, so that the check sees each of them. The longest row and a few with each trait are added, from
    wherever in the data they are.
    """
    held_out_by_file: dict[str, list[Conversation]] = {}
    trained_by_file: dict[str, list[Conversation]] = {}
    trait_counts = Counter[str]()
    unusual: list[Conversation] = []
    longest: list[Conversation] = []
    for row, usable, held_out in zip(rows, is_usable, is_held_out, strict=True):
        if not usable:
            continue
        by_file = held_out_by_file if held_out else trained_by_file
        if row.file in by_file or len(by_file) < _MAX_PROBE_FILES:
            file_rows = by_file.setdefault(row.file, [])
            if len(file_rows) < _MAX_PROBE_ROWS:
                file_rows.append(row)
        traits = row_traits(row, chat)
        if any(trait_counts[trait] < _PROBE_ROWS_PER_TRAIT for trait in traits):
            unusual.append(row)
            trait_counts.update(traits)
        longest = [max([*longest, row], key=lambda candidate: candidate.characters)]

    files = held_out_by_file | trained_by_file
    rows_by_file = [held_out_by_file.get(file, []) + trained_by_file.get(file, []) for file in files]
    in_turns = chain.from_iterable(zip_longest(*rows_by_file))
    usual = [row for row in in_turns if row][:_MAX_PROBE_ROWS]
    return list({id(row): row for row in (*usual, *unusual, *longest)}.values())
