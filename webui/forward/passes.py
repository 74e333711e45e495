"""Run rows through a model: as a prefix tree where that is exact, and else as a padded batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from webui.core.problems import Problem, warning
from webui.data.tokens import IGNORED, Example, Inputs
from webui.forward import attention, logprobs, tree_attention
from webui.forward.head import Head
from webui.forward.tree import in_passes, lay_out
from webui.models import load
from webui.models.folder import odd_layers

_PROOF_TOKENS = 16  # on each side of the place where two rows part
_MISFITS = (
    RuntimeError,
    TypeError,
    ValueError,
    AttributeError,
    LookupError,
)  # where a fast path doesn't suit
# The root mean square between the two paths' losses that rounding explains.
_MOST_DIFFERENCE = {torch.float32: 2e-3, torch.float16: 0.03, torch.bfloat16: 0.2}


def collate(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)

    # Padding is told by position, never by id: many models pad with their end-of-turn token.
    return {
        "input_ids": padded([each.ids for each in examples], 0),
        "attention_mask": padded([[1] * len(each.ids) for each in examples], 0),
        "labels": padded([each.labels for each in examples], IGNORED),
    }


def padded_losses(
    model: Any, rows: Sequence[Example], device: torch.device, images: Inputs | None = None
) -> torch.Tensor:
    """Of each trained token, from the model's own logits. The faster paths are held to this one."""
    batch = {name: values.to(device) for name, values in collate(rows).items()}
    targets = batch["labels"][:, 1:]
    positions = (targets != IGNORED).any(dim=0).nonzero().squeeze(1)
    logits = load.logits_at(model, batch["input_ids"], positions, batch["attention_mask"], images)
    targets = targets[:, positions]
    return cross_entropy(logits[targets != IGNORED].float(), targets[targets != IGNORED], reduction="none")


def _leave_states(_decoder: Any, _given: Any, named: dict[str, Any], output: Any) -> None:
    """With the pass's own layout, as two passes may be under way."""
    if layout := named.get("tree"):
        layout.states[:] = [output[0]]


class Passes:
    def __init__(
        self,
        model: Any,
        most_tokens: int = 1024,
        most_rows: int = 2**30,
        pictures: Callable[[str, list[str]], Inputs] | None = None,
    ) -> None:
        self.model, self.most_tokens, self.most_rows = model, most_tokens, most_rows
        attention.use_where_needed(model)
        self._pictures = pictures
        self.shares = False  # rows go through as a prefix tree
        self.slices = False  # the loss is computed a slice of the vocabulary at a time, also for padded batches
        self.in_halves = False  # see train/halves.py
        self.one_by_one = False  # for images, which processors stack in ways of their own
        self._config, self._head = model.config.get_text_config(), Head(model)

    @torch.no_grad()
    def slice_if_exact(self, first_batch: Sequence[Example]) -> Problem | None:
        """Turns the sliced loss on for padded batches, unless it differs from the model's own. Returns why not."""
        # An image's tokens mean nothing without it, so the proof takes the answers.
        rows = _telling([_answer_alone(row) if row.pictured else row for row in first_batch])
        if not load.can_skip_logits(self.model):
            return warning("slow_path.logits", cause="logits_to_keep")
        plain = padded_losses(self.model.eval(), rows, self.model.device)
        try:
            difference = _difference(self._head.losses(*self._padded_hidden(self.model, rows)), plain)
        except _MISFITS as cause:
            return warning("slow_path.logits", cause=f"{type(cause).__name__}: {cause}"[:200])
        self.slices = difference <= _MOST_DIFFERENCE[self.model.dtype]
        return None if self.slices else warning("slow_path.logits", cause=f"Δ {difference:.2g}")

    def share_if_exact(self, first_batch: Sequence[Example], longest: int) -> Problem | None:
        """Turns the tree on, unless it gives other losses than the padded batch. Returns why not."""
        if others := odd_layers(self._config.to_dict()):
            return warning("slow_path.layers", layer=min(others))
        if (kind := self._config._attn_implementation) not in attention.LIKE_SDPA:
            return warning("slow_path.attention", kind=kind)
        self.model.set_attn_implementation(attention.NAME)
        self.model.get_decoder().register_forward_hook(_leave_states, with_kwargs=True)
        try:
            found = self._prove(_telling(first_batch), longest)
        except _MISFITS as cause:
            found = warning("slow_path.error", cause=f"{type(cause).__name__}: {cause}"[:200])
        if found:
            self.model.set_attn_implementation(kind)
        self.shares = self.slices = found is None
        return found

    @torch.no_grad()
    def _prove(self, rows: list[Example], longest: int) -> Problem | None:
        plain = padded_losses(self.model.eval(), rows, self.model.device)
        hidden, tokens, layout = self._hidden(self.model, rows)
        window = getattr(self._config, "sliding_window", None)
        slides = "sliding_attention" in (getattr(self._config, "layer_types", None) or ["sliding_attention"])
        if slides and window and window < longest and not any(layout.windows_seen):
            return warning("slow_path.layers", layer="sliding_attention")  # its window is in its mask alone
        difference = _difference(self._head.losses(hidden, tokens), plain)
        if difference > _MOST_DIFFERENCE[self.model.dtype] or not layout.windows_seen:
            return warning("slow_path.differs", difference=difference)
        return None

    def split(self, rows: Sequence[Example]) -> list[list[Example]]:
        return list(in_passes([row for row in rows if row.has_loss], self.most_tokens, self.most_rows, self.shares))

    def _hidden(self, model: Any, rows: Sequence[Example]) -> tuple[torch.Tensor, torch.Tensor, tree_attention.Layout]:
        """The last hidden state before each trained token, and those tokens."""
        tree, device = lay_out(rows), self.model.device
        layout = tree_attention.Layout(tree, device)
        # The whole model is called, for whatever wraps it, but for the logits of no position.
        model(
            input_ids=torch.tensor([tree.ids], device=device),
            position_ids=torch.tensor([tree.positions], device=device),
            attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=device),  # a ready one, so none is built
            tree=layout,
            use_cache=False,
            logits_to_keep=torch.tensor([], dtype=torch.long, device=device),
        )
        places, tokens = torch.tensor([each for row in tree.targets for each in row], device=device).unbind(1)
        return layout.states.pop()[0].index_select(0, places), tokens, layout

    def _padded_hidden(
        self, model: Any, rows: Sequence[Example], images: Inputs | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The same for a padded batch."""
        device, states = self.model.device, list[torch.Tensor]()
        batch = {name: values.to(device) for name, values in collate(rows).items()}
        no_position = torch.tensor([], dtype=torch.long, device=device)
        with self.model.get_decoder().register_forward_hook(lambda _, __, output: states.append(output[0])):
            load.logits_at(model, batch["input_ids"], no_position, batch["attention_mask"], images)
        targets = batch["labels"][:, 1:]
        is_trained = targets != IGNORED
        return states.pop()[:, :-1][is_trained], targets[is_trained]

    def _padded_losses(self, model: Any, rows: Sequence[Example], images: Inputs | None = None) -> torch.Tensor:
        if self.slices:
            return self._head.losses(*self._padded_hidden(model, rows, images))
        return padded_losses(model, rows, self.model.device, images)

    def row_losses(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        """Each row's summed loss, in one pass."""
        if self.one_by_one:
            shown = (
                self._pictures(each.text, each.images) if (each := row.pictured) and self._pictures else None
                for row in rows
            )
            losses = torch.cat([self._padded_losses(model, [row], next(shown)) for row in rows])
        elif not self.shares:
            losses = self._padded_losses(model, rows)
        else:
            losses = self._head.losses(*self._hidden(model, rows)[:2])
        counts = [sum(label != IGNORED for label in row.labels[1:]) for row in rows]
        return torch.stack([each.sum() for each in losses.split(counts)])

    def summed_loss(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        """Of one pass. `model` may be wrapped, as for several processes."""
        return self.row_losses(model, rows).sum()

    @torch.no_grad()
    def reply_logprobs(
        self, pairs: Sequence[tuple[list[int], list[int]]], images: Sequence[Inputs | None]
    ) -> list[logprobs.Slices]:
        """For each prompt and reply. They are computed as they are read, by the model as it is then."""
        if not self.shares or any(images):
            return [logprobs.reply_logprobs(self.model, *pair, each) for pair, each in zip(pairs, images, strict=True)]
        rows = [Example(prompt + reply, [IGNORED] * len(prompt) + reply) for prompt, reply in pairs]
        states = dict[int, torch.Tensor]()
        for part in self.split(rows):
            counts = [sum(label != IGNORED for label in row.labels) for row in part]
            states.update(zip(map(id, part), self._hidden(self.model, part)[0].split(counts), strict=True))
        return [self._logprobs_from(states[id(row)]) for row in rows]

    @torch.no_grad()
    def _logprobs_from(self, states: torch.Tensor) -> Iterator[torch.Tensor]:
        for part in states.split(logprobs.positions_at_once(self.model)):
            yield self._head.logits(part).log_softmax(-1).cpu()


def _difference(losses: torch.Tensor, plain: torch.Tensor) -> float:
    return float((losses - plain).square().mean().sqrt())


def _answer_alone(row: Example) -> Example:
    ids = [label for label in row.labels if label != IGNORED]
    return Example(ids, ids)


def _telling(rows: Sequence[Example]) -> list[Example]:
    """A few short pieces of these rows, every token trained, that share, branch and start apart as whole rows do."""
    first, other = rows[0].ids, rows[-1].ids
    fork = next((at for at, (a, b) in enumerate(zip(first, other, strict=False)) if a != b), len(first) // 2)
    start, end = max(0, fork - _PROOF_TOKENS), fork + _PROOF_TOKENS
    pieces = [first[start:end], first[start:fork] + other[-_PROOF_TOKENS:][::-1], other[-_PROOF_TOKENS:]]
    return [Example(each, [IGNORED, *each[1:]]) for each in pieces if len(each) > 1]
