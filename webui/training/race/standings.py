"""How far a race has come, as it is stored and shown."""

import math
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import BaseModel

from webui.core.i18n import Translator
from webui.core.workspace import read_json, write_json
from webui.evaluation.comparison import Comparison
from webui.evaluation.summary import short_name
from webui.training.config import TrainSpec

Changes = dict[str, str | int | float]  # to the request, by option

_HEAT_FILE = "heat.json"
# Before so much of its training, a candidate that is clearly behind may only be a slow starter.
_TELLING_SHARE = 0.25


class Heat(BaseModel):
    """One candidate's part in one round."""

    ratings: list[float]  # of each row that is set aside for choosing
    step_seconds: float  # the median
    steps_seconds: float  # of all its steps

    def save(self, folder: Path) -> None:
        write_json(folder / _HEAT_FILE, self.model_dump())

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / _HEAT_FILE))


def round_shares(candidates: int) -> list[float]:
    """Returns the share of its training at which each round ends. Half go on each time, and the last ends halfway."""
    rounds = math.ceil(math.log2(candidates))
    return [2.0 ** (number - rounds) for number in range(rounds)]


class Candidate(BaseModel):
    changes: Changes
    ratings: list[float] = []  # its mean after each round that it ran
    row_ratings: list[float] = []  # after the last of those
    is_out: bool = False
    has_failed: bool = False  # it diverged, or ran out of memory

    def title(self, words: Translator) -> str:
        parts = []
        for option, value in self.changes.items():
            label, _ = words.field(TrainSpec, option)
            parts.append(short_name(value) if isinstance(value, str) else f"{label} {value:g}")
        return " · ".join(parts) or words("ui.race.defaults")

    def beside(self, other: "Candidate") -> Comparison | None:
        """Returns None if they were rated on different rows, as when some are too long for one base."""
        if len(self.row_ratings) != len(other.row_ratings):
            return None
        return Comparison(self.row_ratings, other.row_ratings)


class Race(BaseModel):
    candidates: list[Candidate]
    round: int = 0  # that is under way, from 0
    is_close: bool = False  # the winner's lead in its last round could be chance
    # These two are measured where there is a time budget.
    row_seconds: dict[str, float] = {}  # of training on one row, by base
    load_seconds: float = 0  # of a heat apart from its steps, with the loading of its model

    @property
    def shares(self) -> list[float]:
        return round_shares(len(self.candidates))

    @property
    def running(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.is_out]

    @property
    def winner(self) -> Candidate | None:
        return self.running[0] if len(self.running) == 1 else None

    def end_round(self) -> None:
        """Stops the worse half, and later in the training also any that is clearly worse than the leader."""
        ranked = sorted(self.running, key=lambda candidate: -fmean(candidate.row_ratings))
        leader, *others = ranked
        places = math.ceil(len(self.candidates) / 2 ** (self.round + 1))
        for place, candidate in enumerate(others, 2):
            comparison = candidate.beside(leader)
            is_clearly_worse = comparison is not None and comparison.is_worse
            candidate.is_out = place > places or (is_clearly_worse and self.shares[self.round] >= _TELLING_SHARE)
            if place == 2:
                self.is_close = not is_clearly_worse
        self.round += 1

    def outcome(self, words: Translator) -> str:
        if self.winner is None:
            return words("ui.race.running", round=self.round + 1, rounds=len(self.shares), count=len(self.running))
        if len(self.candidates) == 1:
            return words("ui.race.alone", settings=self.winner.title(words))
        rows = max(len(candidate.row_ratings) for candidate in self.candidates)
        key = "ui.race.close" if self.is_close else "ui.race.won"
        return words(key, settings=self.winner.title(words), count=len(self.candidates), rows=rows)

    def lines(self, words: Translator) -> list[str]:
        lines = [self.outcome(words)]
        for candidate in self.candidates if len(self.candidates) > 1 else ():
            ratings = [f"{rating:.3g}" for rating in candidate.ratings]
            ending = [words("ui.race.failed")] if candidate.has_failed else []
            lines.append(f"  {candidate.title(words)}: {' → '.join(ratings + ending)}")
        return lines
