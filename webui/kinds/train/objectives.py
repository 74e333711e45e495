"""What is minimised. Every process sees a step's whole batch, and takes its share, so that any number learn the same.

The preference losses are those of TRL's DPOTrainer and KTOTrainer, and a test holds them to these. They are computed
here so that a pair's prompt goes through the model once, and so that they share sharding, images and resuming.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import torch
from torch.nn.functional import logsigmoid

from webui.data.tokens import IGNORED, Example
from webui.forward.passes import Passes
from webui.forward.tree import in_halves
from webui.kinds.train import world

_SCORED_AT_ONCE = 64
Group = list[Example]  # rows that must go through the model together


def _answer_start(row: Example) -> int:
    return next(at for at, label in enumerate(row.labels) if label != IGNORED)


def _places(parts: Sequence[Sequence[Example]], rows: list[Example]) -> list[list[int]]:
    place = {id(each): at for at, each in enumerate(rows)}
    return [[place[id(row)] for row in part] for part in parts]


class Supervised:
    """The mean loss of the trained tokens."""

    group_size = 1

    def __init__(self, passes: Passes, examples: Sequence[Example]) -> None:
        self._passes, self._examples = passes, examples

    def __len__(self) -> int:
        return len(self._examples) // self.group_size

    def _groups(self, numbers: Sequence[int]) -> list[Group]:
        size = self.group_size
        return [[self._examples[size * number + at] for at in range(size)] for number in numbers]

    def _deal(self, groups: list[Group]) -> list[list[int]]:
        """This process's passes, as places in `groups`. Every process gets as many, if need be empty ones."""
        joined = [self._joined(each) for each in groups]
        ordered, count = sorted(joined, key=lambda each: each.ids), world.size()
        shares = [ordered[len(ordered) * each // count : len(ordered) * (each + 1) // count] for each in range(count)]
        rounds = zip_longest(*map(self._passes.split, shares), fillvalue=())
        return _places([parts[world.rank()] for parts in rounds], joined)

    def _halve(self, groups: list[Group]) -> list[list[list[int]]]:
        joined, passes = [self._joined(each) for each in groups], self._passes
        halves = in_halves([each for each in joined if each.has_loss], passes.most_tokens, passes.most_rows)
        return [_places(each, joined) for each in halves or ()]

    def _joined(self, group: Group) -> Example:
        """A row that costs what the group does."""
        first, *others = group
        ids = first.ids + [id_ for each in others for id_ in each.ids[_answer_start(each) * self._passes.shares :]]
        return Example(ids, ids) if others else first

    @torch.no_grad()
    def _row_losses(self, rows: list[Example]) -> torch.Tensor:
        model, was_training = self._passes.model, self._passes.model.training
        found = torch.zeros(len(rows), device=model.device)
        model.eval()
        for places in self._deal([[each] for each in rows]):
            losses = self._passes.row_losses(model, [rows[at] for at in places or [0]])
            found[places] = losses[: len(places)].to(found)
        model.train(was_training)
        return world.summed(found)

    def _all_losses(self, rows: Sequence[Example]) -> torch.Tensor:
        starts = range(0, len(rows), _SCORED_AT_ONCE)
        return torch.cat(
            [self._row_losses([rows[at] for at in range(len(rows))[each:][:_SCORED_AT_ONCE]]) for each in starts]
        )

    def _begin(self, numbers: Sequence[int], groups: list[Group]) -> float:
        """Returns what the step's summed loss is divided by."""
        return sum(label != IGNORED for (row,) in groups for label in row.labels[1:])

    def _loss(self, model: object, numbers: list[int], rows: list[Example]) -> torch.Tensor:
        return self._passes.summed_loss(model, rows)

    def step(self, numbers: Sequence[int]) -> list[list["Pass"]]:
        """The passes of the whole step, or those of each half if halves are to run side by side."""
        groups = self._groups(numbers)
        divisor = self._begin(numbers, groups)

        def made(places: list[int]) -> Pass:
            rows = [row for at in places or [0] for row in groups[at]]
            return Pass(self, [numbers[at] for at in places or [0]], rows, bool(places) / divisor)

        halves = self._halve(groups) if self._passes.in_halves else []
        return [list(map(made, each)) for each in halves or [self._deal(groups)]]

    def note_start(self) -> None:
        """Called while the model is still what training starts from."""

    def metrics(self) -> dict[str, float]:
        tokens = sum(label != IGNORED for at in range(len(self)) for label in self._examples[at].labels[1:])
        return {"loss": float(self._all_losses(self._examples).sum()) / tokens}


class Pass:
    """One forward pass of a step. One that only keeps a process in step with the others has a weight of 0."""

    def __init__(self, objective: Supervised, numbers: list[int], rows: list[Example], weight: float) -> None:
        self._objective, self._numbers, self._rows, self._weight = objective, numbers, rows, weight

    def loss(self, model: object) -> torch.Tensor:
        return self._objective._loss(model, self._numbers, self._rows) * self._weight


class _Preference(Supervised):
    """An answer's reward is how much likelier it has become since the start, times beta."""

    def __init__(self, passes: Passes, examples: Sequence[Example], beta: float) -> None:
        super().__init__(passes, examples)
        self._beta = beta

    def note_start(self) -> None:
        self._start = self._all_losses(self._examples).view(len(self), self.group_size)

    def _rewards(self, numbers: Sequence[int], losses: torch.Tensor) -> torch.Tensor:
        return self._beta * (self._start[list(numbers)] - losses.view(-1, self.group_size).to(self._start.device))

    def _begin(self, numbers: Sequence[int], groups: list[Group]) -> float:
        return len(groups)


class Dpo(_Preference):
    group_size = 2

    def _loss(self, model: object, numbers: list[int], rows: list[Example]) -> torch.Tensor:
        better, worse = self._rewards(numbers, self._passes.row_losses(model, rows)).unbind(1)
        return -logsigmoid(better - worse).sum()

    def metrics(self) -> dict[str, float]:
        better, worse = self._rewards(range(len(self)), self._all_losses(self._examples)).unbind(1)
        margins = better - worse
        return {
            "loss": float(-logsigmoid(margins).mean()),
            "preference_margin": float(margins.mean()),
            "preference_accuracy": float((margins > 0).float().mean()),
        }


class _Mismatched(Sequence[Example]):
    """Each prompt, with the answer to the nearest other prompt before it."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples)

    def _earlier(self, number: int) -> Iterator[Example]:
        return (self._examples[(number - back) % len(self)] for back in range(1, 9))

    def __getitem__(self, number: int) -> Example:  # type: ignore[override]
        row = self._examples[number]
        prompt = row.ids[: _answer_start(row)]
        differs = (
            each for each in self._earlier(number) if (each.ids[: len(prompt)], each.pictured) != (prompt, row.pictured)
        )
        other = next(differs, row)
        answer = other.ids[_answer_start(other) :]
        return replace(row, ids=prompt + answer, labels=[IGNORED] * len(prompt) + answer)


class Kto(_Preference):
    """A good answer's reward should lie above, and a bad one's below, that of answers to other prompts."""

    def note_start(self) -> None:
        super().note_start()
        self._mismatched = _Mismatched(self._examples)
        self._mismatched_start = self._all_losses(self._mismatched)

    def _begin(self, numbers: Sequence[int], groups: list[Group]) -> float:
        now = self._all_losses([self._mismatched[each] for each in numbers])
        self._baseline = self._beta * (self._mismatched_start[list(numbers)] - now).mean().clamp(min=0)
        return len(groups)

    def _values(self, rewards: torch.Tensor, rows: Sequence[Example]) -> torch.Tensor:
        signs = rewards.new_tensor([-1 if row.is_bad else 1 for row in rows])
        return 1 - (signs * (rewards - self._baseline)).sigmoid()

    def _loss(self, model: object, numbers: list[int], rows: list[Example]) -> torch.Tensor:
        return self._values(self._rewards(numbers, self._passes.row_losses(model, rows))[:, 0], rows).sum()

    def metrics(self) -> dict[str, float]:
        numbers, rows = range(len(self)), [self._examples[at] for at in range(len(self))]
        self._begin(numbers, [])
        rewards, bad = self._rewards(numbers, self._all_losses(rows))[:, 0], torch.tensor([row.is_bad for row in rows])
        found = {"loss": float(self._values(rewards, rows).mean())}
        if bad.any() and not bad.all():
            found["preference_margin"] = float(rewards.cpu()[~bad].mean() - rewards.cpu()[bad].mean())
        return found


def make(name: str, passes: Passes, examples: Sequence[Example], beta: float) -> Supervised:
    return Supervised(passes, examples) if name == "sft" else {"dpo": Dpo, "kto": Kto}[name](passes, examples, beta)
