"""How a model was trained, so that it can be asked in the same way, or trained again on more rows."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from webui.core.events import read_state
from webui.core.problems import Problem, error
from webui.core.workspace import Workspace, after_move, read_json
from webui.data import dataset, split
from webui.data.conversation import Conversation
from webui.data.images import store_in
from webui.data.options import NO_COLUMN, DataOptions
from webui.data.snapshot import HELD_OUT_FILE, ROWS_FILE, job_rows
from webui.data.task_columns import OptionsT, TaskColumns, as_in_training, named_in
from webui.kinds.train.admission import FIXED_BY_ADAPTER
from webui.models.folder import is_adapter, read_card
from webui.models.provenance.lineage import ancestry, training_folder
from webui.training.analysis.review import keep_rows
from webui.training.config import TrainSpec
from webui.training.objective_traits import objective_traits
from webui.training.race.candidates import as_candidate
from webui.training.result import TrainResult

# Fewer new rows are likely to be corrections, and the user expects every one of them to be learned.
_MIN_NEW_ROWS_TO_SPLIT = 50


def _training_spec(job: Path, workspace: Workspace) -> TrainSpec | None:
    stored = read_json(job / "spec.json")
    if not stored:
        return None
    return TrainSpec.model_validate(stored).with_texts_changed("model", lambda text: after_move(text, workspace.root))


def _columns_of(model: Path, workspace: Workspace) -> TaskColumns:
    """A card that has no record of them leaves the columns that were named in the training's options."""
    card = read_card(model)
    job = None if card.columns else training_folder(model, workspace)
    spec = _training_spec(job, workspace) if job else None
    columns = named_in(spec) if spec else dict(card.columns)
    if card.system:  # which a row without one gets
        columns = {name: value for name, value in columns.items() if name != "system_column" or value == NO_COLUMN}
    return columns


def read_as_in_training(options: OptionsT, model: Path | None, workspace: Workspace) -> tuple[OptionsT, list[Problem]]:
    return as_in_training(options, _columns_of(model, workspace) if model else {})


@dataclass(frozen=True)
class Retraining:
    spec: TrainSpec
    held_out: list[Conversation]  # neither the model nor its successor is trained on these


def retraining(model: Path, options: DataOptions, name: str, workspace: Workspace, min_held_out: int = 0) -> Retraining:
    """Returns the model's training, on its own rows and these. A row that asks what an old one does takes its place.

    What was held out stays so. New rows make up for what is missing of `min_held_out`, if they are enough.
    """
    job = training_folder(model, workspace)
    spec = _training_spec(job, workspace) if job else None
    if job is None or spec is None or not (job / ROWS_FILE).exists():
        raise error("cannot_update.no_training", model=model.name)
    if spec.takes_prompts:
        raise error("cannot_update.reward", model=model.name)
    race = TrainResult.of(read_state(job)).race
    spec = as_candidate(spec, race.winner.changes if race and race.winner else {})

    with tempfile.TemporaryDirectory(dir=workspace.datasets, prefix=".writing-") as images:
        system = read_card(model).system
        reading, _ = read_as_in_training(options.changed(raw_text=spec.raw_text, system=system), model, workspace)
        merged = _Merged(_whole(reading, Path(images)), system)
        old_held_out = list(job_rows(job, HELD_OUT_FILE))
        held_out_keys = set(map(split.question_key, old_held_out))
        held_out = list(merged.replacing(old_held_out))
        trained = list(merged.replacing(row for row in job_rows(job) if split.question_key(row) not in held_out_keys))
        added = merged.unmatched()
        if not added and not merged.replaced:
            raise error("cannot_update.nothing_new", file=Path(options.data).name, model=model.name)

        is_held_out = _held_out_among(added, spec, len(held_out), min_held_out)
        held_out += compress(added, is_held_out)
        trained += (row for row, is_held in zip(added, is_held_out, strict=True) if not is_held)
        file = keep_rows(trained, f"{name}.jsonl", workspace, _columns_of(model, workspace))
        held_out_file = keep_rows(held_out, f"held-out-{name}.jsonl", workspace) if held_out else None
    again = spec.on_reviewed_data(file, held_out_file, name).changed(deploy=False)
    if objective_traits()[spec.objective].imitates_answers:  # preferences are learned against the model at the start
        again = _going_on(
            again, next(folder for folder in ancestry(model, workspace) if read_card(folder).job == job.name), workspace
        )
    return Retraining(again if held_out else again.changed(eval_fraction=0), held_out)


def _going_on(spec: TrainSpec, trained: Path, workspace: Workspace) -> TrainSpec:
    """That scores higher than starting afresh, and changes fewer replies that were right (docs/benchmarks.md)."""
    fixed = FIXED_BY_ADAPTER if is_adapter(trained) else ("add_tokens",)
    defaults = {name: TrainSpec.model_fields[name].default for name in fixed}
    return spec.changed(model=trained.name if trained.parent == workspace.models else str(trained), **defaults)


def _whole(options: DataOptions, images: Path) -> list[Conversation]:
    """The training will not see this file, so nothing could tell the user later of a row that was left out."""
    accounts = dataset.Accounts()
    rows = list(dataset.stream(options, accounts, keep=store_in(images)))
    [account] = accounts
    if account.left_out and not options.skip_bad_rows:
        counts = {"count": account.left_out, "total": account.rows + account.left_out}
        raise error("bad_row.many", file=account.file, first=account.rejects[0].problem(), **counts)
    return rows


def _question(row: Conversation, default_system: str | None) -> str:
    """Letter case and spacing may differ between a row and its correction."""
    asked = [row.text, *(message["content"] for message in row.messages if message["role"] == "user")]
    folded = [" ".join(text.casefold().split()) for text in asked]
    return json.dumps([row.system or default_system, folded, [Path(image).name for image in row.images]])


class _Merged:
    def __init__(self, new_rows: list[Conversation], system: str | None) -> None:
        self._new_rows = defaultdict[str, list[Conversation]](list)
        for row in new_rows:
            self._new_rows[_question(row, system)].append(row)
        self._system = system
        self._matched: set[str] = set()
        self.replaced = 0

    def replacing(self, old_rows: Iterable[Conversation]) -> Iterator[Conversation]:
        """Each copy of an old row is replaced, so that it keeps its weight. One that the new file has too stays."""
        for row in old_rows:
            question = _question(row, self._system)
            successors = self._new_rows.get(question)
            if successors:
                self._matched.add(question)
            if not successors or any(_answers(row) == _answers(successor) for successor in successors):
                yield row
            else:
                self.replaced += 1
                yield successors[-1]

    def unmatched(self) -> list[Conversation]:
        return [row for question, rows in self._new_rows.items() if question not in self._matched for row in rows]


def _answers(row: Conversation) -> list[object]:
    return [row.is_bad, row.rejected, *(row.messages[turn] for turn in row.trained_turns())]


def _held_out_among(added: list[Conversation], spec: TrainSpec, held_out: int, wanted: int) -> list[bool]:
    keys = list(map(split.loose_key, added))
    distinct = sorted(set(keys))  # they are hashes, so the first ones are a random draw
    share = round(spec.eval_fraction * len(distinct)) if len(distinct) >= _MIN_NEW_ROWS_TO_SPLIT else 0
    missing = wanted - held_out
    count = max(0, min(share, split.MAX_HELD_OUT_ROWS - held_out), missing if 2 * missing <= len(distinct) else 0)
    chosen = set(distinct[:count])
    return [key in chosen for key in keys]
