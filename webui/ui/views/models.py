"""What the Models tab shows: a searchable list, the ticked models side by side, and all about the chosen one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from webui.actions import library
from webui.core.i18n import Translator
from webui.core.problems import ProblemError
from webui.data.sources.opening import MixEntry
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models.folder import Card, is_adapter
from webui.models.locate import stored_cards
from webui.models.provenance.lineage import disk_bytes, parents
from webui.models.provenance.origins import as_of_now, has_lost_its_base
from webui.training.config import TrainSpec
from webui.ui.views.chart import Chart, loss_chart
from webui.ui.views.job_card import Badge, model_title, next_steps_for

_PAGE_SIZE = 30
_MAX_COMPARED = 6  # style.css has a colour for each
_DECIDE_THE_HELD_OUT_ROWS = ("data", "data_part", "data_rows", "mix", "eval_data", "eval_fraction", "seed")


def sort_of_model(card: Card, is_an_adapter: bool, words: Translator) -> str:
    if card.export:
        return card.export.upper()
    if is_an_adapter:
        return words("ui.model.adapter")
    return words("ui.model.merged" if card.adapter or card.combined else "ui.choice.full")


def data_files(training: Job) -> list[str]:
    assert isinstance(training.spec, TrainSpec)
    sources = [training.spec.data, *(MixEntry.parse(entry).data for entry in training.spec.mix)]
    return [Path(source).name for source in sources if source]


@dataclass
class ModelEntry:
    """One of the workspace's models. Only what is shown of it is looked up."""

    name: str
    stored_card: Card
    manager: Manager
    words: Translator

    @property
    def folder(self) -> Path:
        return self.manager.workspace.models / self.name

    @cached_property
    def card(self) -> Card:
        return as_of_now(self.stored_card, self.folder, self.manager.workspace)

    @cached_property
    def bytes(self) -> int:
        return disk_bytes(self.folder)

    @property
    def sort(self) -> str:
        return sort_of_model(self.stored_card, is_adapter(self.folder), self.words)

    @property
    def origins(self) -> list[str]:
        return [model_title(parent, self.manager) for parent in parents(self.stored_card)]

    @cached_property
    def has_lost_its_base(self) -> bool:
        with suppress(ProblemError):  # its card is damaged, which using it says
            return self.card.verdict is None and has_lost_its_base(self.folder, self.manager.workspace)
        return False

    @property
    def badge(self) -> Badge:
        if self.card.verdict:
            return Badge(f"ui.verdict.{self.card.verdict}", self.card.verdict)
        if self.has_lost_its_base:
            return Badge("ui.outdated.base_deleted", "warn")
        return Badge("ui.outdated.changed" if self.card.checked else "ui.models.unchecked", "idle")

    @cached_property
    def training(self) -> Job | None:
        with suppress(ProblemError):
            return library.training_of(self.folder, self.manager)
        return None

    @property
    def is_intact(self) -> bool:
        return self.card.verdict in ("pass", "warn")

    @property
    def is_scored(self) -> bool:
        """A training's score says nothing of files that have changed since, or that failed their check."""
        return self.is_intact and self.training is not None and self.training.state.metrics.get("score") is not None

    @property
    def files(self) -> list[str]:
        return data_files(self.training) if self.training else []

    @property
    def actions(self) -> list[str]:
        if self.has_lost_its_base:
            return []
        if self.card.verdict == "fail":
            return ["recheck", "chat"]
        return [*next_steps_for(self.folder, is_own=True), "publish", "recheck"]

    def has(self, term: str, may_see_data: bool) -> bool:
        def texts() -> Iterator[str]:  # the quickest first
            yield from (self.name, self.sort)
            yield from self.origins
            yield self.words(self.badge.key)
            yield from self.files if may_see_data else ()

        return any(term in text.casefold() for text in texts())


@dataclass(frozen=True)
class ModelComparison:
    models: list[ModelEntry]
    chart: Chart | None
    differing: dict[str, list[Any]]  # each setting in which their trainings differ, with its value in each
    has_same_rows: bool


def _settings(training: Job | None) -> dict[str, Any]:
    if training is None:
        return {}
    settings = training.state.resolved or training.spec.model_dump()
    # An upload's folder tells its versions apart, and the folders above that tell nothing.
    short_paths = {name: "/".join(Path(settings[name]).parts[-2:]) for name in ("data", "model")}
    return settings | short_paths


def _compare(models: list[ModelEntry]) -> ModelComparison:
    curves = {}
    for position, model in enumerate(models):
        for name, points in model.training.state.loss_curves.items() if model.training else ():
            curves[f"{position} {name}"] = points
    all_settings = [_settings(model.training) for model in models]
    differing = {}
    for name in TrainSpec.options():
        values = [settings.get(name) for settings in all_settings]
        distinct = {repr(settings.get(name)) for settings in all_settings if settings}  # a list can't be in a set
        if name != "name" and len(distinct) > 1:
            differing[name] = values
    has_same_rows = differing.keys().isdisjoint(_DECIDE_THE_HELD_OUT_ROWS)
    return ModelComparison(models, loss_chart(curves, total_steps=0), differing, has_same_rows)


def view(
    manager: Manager, words: Translator, may_act: bool, chosen: str, unfolded: set[str], query: str
) -> dict[str, Any]:
    """Returns the values for models.html. `unfolded` has what the reader switched on with a `data-toggle`."""
    models = {name: ModelEntry(name, card, manager, words) for name, card in stored_cards(manager.workspace).items()}
    terms = query.casefold().split()
    matching = (model for model in models.values() if all(model.has(term, may_act) for term in terms))
    pages = 1 + sum(toggle.startswith("more:") for toggle in unfolded)
    listed = list(islice(matching, pages * _PAGE_SIZE))
    shown = models.get(chosen) or next(iter(listed), None)
    ticked = [model for name, model in models.items() if f"pick:{name}" in unfolded]
    is_deleting = shown is not None and f"delete:{shown.name}" in unfolded
    return {
        "query": query,
        "count": len(models),
        "listed": listed,
        "next_page": pages if next(matching, None) else None,
        "comparison": _compare(ticked[:_MAX_COMPARED]),
        "model": shown,
        "family": library.lineage(shown.name, manager) if shown else None,
        "dependents": library.dependents(shown.name, manager) if shown and is_deleting else None,
        "train_spec": TrainSpec,
    }
