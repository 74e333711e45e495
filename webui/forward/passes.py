"""Run rows through a model: as a prefix tree where that is exact, and else as a padded batch.

There are two fast paths, the prefix tree and the sliced loss. Each is compared with `padded_losses` before it is used.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from webui.core.problems import Problem, warning
from webui.data.tokens import IGNORED, Example, Inputs
from webui.forward import attention, logprobs, products
from webui.forward.head import Head, Reduce
from webui.forward.logits import can_skip_logits, logits_at
from webui.forward.tree import MicroBatch, lay_out, micro_batches
from webui.forward.tree_attention import Attending, Layout
from webui.models.folder import layers_without_kv_cache

_BROKEN_LOSS = 1e4
_PROOF_TOKENS = 16  # on each side of the position where two rows part
# What a model raises when a fast path doesn't suit it.
_MISFITS = (RuntimeError, TypeError, ValueError, AttributeError, LookupError)
_CAUSE_CHARACTERS = 200
# The root mean square between the two paths' losses that rounding explains.
MOST_DIFFERENCE = {torch.float32: 2e-3, torch.float16: 0.03, torch.bfloat16: 0.2}


def collate(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)

    # Padding is told by position, never by id: many models pad with their end-of-turn token.
    return {
        "input_ids": padded([example.ids for example in examples], 0),
        "attention_mask": padded([[1] * len(example.ids) for example in examples], 0),
        "labels": padded([example.labels for example in examples], IGNORED),
    }


def _collate_on(device: torch.device, rows: Sequence[Example]) -> dict[str, torch.Tensor]:
    return {name: values.to(device) for name, values in collate(rows).items()}


def padded_losses(
    model: Any, rows: Sequence[Example], device: torch.device, images: Inputs | None = None
) -> torch.Tensor:
    """Returns the loss of each trained token, from the model's own logits. The fast paths are held to this one."""
    logits, targets = _padded_logits(model, rows, device, images)
    return cross_entropy(logits, targets, reduction="none")


def _padded_logits(
    model: Any, rows: Sequence[Example], device: torch.device, images: Inputs | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the logits that predict each trained token, and those tokens."""
    batch = _collate_on(device, rows)
    targets = batch["labels"][:, 1:]
    trained_positions = (targets != IGNORED).any(dim=0).nonzero().squeeze(1)
    logits = logits_at(model, batch["input_ids"], trained_positions, batch["attention_mask"], images)
    targets = targets[:, trained_positions]
    is_trained = targets != IGNORED
    return logits[is_trained].float(), targets[is_trained]


class Passes:
    """The forward passes of one model, each by the fastest path that has been proved exact for it."""

    def __init__(
        self,
        model: Any,
        max_tokens: int = 1024,
        max_rows: int = 2**30,
        pictures: Callable[[str, list[str]], Inputs] | None = None,
    ) -> None:
        """`max_tokens` and `max_rows` limit a micro-batch. `pictures` runs the processor on a text and its images."""
        attention.use_where_needed(model)
        products.use_where_faster(model)
        self.model = model
        self.max_tokens = max_tokens
        self.max_rows = max_rows
        self.uses_prefix_tree = False  # rows go through as a prefix tree
        self.uses_sliced_loss = False  # also for padded batches
        self.in_halves = False  # see kinds/train/halves.py
        self.one_by_one = False  # for images, which processors stack in ways of their own
        self._pictures = pictures
        self._config = model.config.get_text_config()
        self.head = Head(model)

    @torch.no_grad()
    def use_sliced_loss_if_exact(self, first_batch: Sequence[Example]) -> Problem | None:
        """Turns the sliced loss on for padded batches, unless it differs from the model's own. Returns why not."""
        # An image's tokens mean nothing without it, so the proof takes the answers.
        rows = _proof_rows([_answer_alone(row) if row.image_prompt else row for row in first_batch])
        if not can_skip_logits(self.model):
            return warning("slow_path.logits", cause="logits_to_keep")
        plain = padded_losses(self.model.eval(), rows, self.model.device)
        try:
            difference = _rms_difference(self._sliced_losses(self.model, rows), plain)
        except _MISFITS as cause:
            return warning("slow_path.logits", cause=_described(cause))
        self.uses_sliced_loss = difference <= MOST_DIFFERENCE[self.model.dtype]
        if self.uses_sliced_loss:
            return None
        return warning("slow_path.logits", cause=f"Δ {difference:.2g}")

    def use_tree_if_exact(self, first_batch: Sequence[Example], longest: int) -> Problem | None:
        """Turns the prefix tree on, unless it gives other losses than the padded batch. Returns why not."""
        if unsupported_layers := layers_without_kv_cache(self._config.to_dict()):
            return warning("slow_path.layers", layer=min(unsupported_layers))
        own_attention = attention.implementation_of(self.model)
        if own_attention not in attention.LIKE_SDPA:
            return warning("slow_path.attention", kind=own_attention)

        self.model.set_attn_implementation(attention.NAME)
        self.model.get_decoder().register_forward_hook(_keep_hidden_states, with_kwargs=True)
        try:
            obstacle = self._prove_tree(_proof_rows(first_batch), longest)
        except _MISFITS as cause:
            obstacle = warning("slow_path.error", cause=_described(cause))
        if obstacle:
            self.model.set_attn_implementation(own_attention)
        self.uses_prefix_tree = obstacle is None
        self.uses_sliced_loss = self.uses_prefix_tree
        return obstacle

    @torch.no_grad()
    def _prove_tree(self, rows: list[Example], longest: int) -> Problem | None:
        plain = padded_losses(self.model.eval(), rows, self.model.device)
        hidden, targets, windows_seen = self._tree_hidden(self.model, rows)
        # Some models put their window into the mask alone, which the tree's attention never reads.
        if self._window_matters(longest) and not any(windows_seen):
            return warning("slow_path.layers", layer="sliding_attention")
        difference = _rms_difference(self.head.losses(hidden, targets), plain)
        reached_attention = bool(windows_seen)
        if difference > MOST_DIFFERENCE[self.model.dtype] or not reached_attention:
            return warning("slow_path.differs", difference=difference)
        return None

    def _window_matters(self, longest: int) -> bool:
        """Returns whether some layer has a sliding window that is shorter than the longest row."""
        layer_types = getattr(self._config, "layer_types", None)
        if layer_types and "sliding_attention" not in layer_types:
            return False
        window = getattr(self._config, "sliding_window", None)
        return bool(window and window < longest)

    def split(self, rows: Sequence[Example]) -> list[MicroBatch]:
        """Returns the rows that have a loss, in micro-batches."""
        trained = [row for row in rows if row.has_loss]
        return list(micro_batches(trained, self.max_tokens, self.max_rows, self.uses_prefix_tree))

    def token_losses(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        """Returns each trained token's loss, for one micro-batch. `model` may be wrapped for distributed training."""
        if self.one_by_one:
            return torch.cat([self._padded_losses(model, [row], self._images_of(row)) for row in rows])
        if self.uses_prefix_tree:
            hidden, targets, _ = self._tree_hidden(model, rows)
            return self.head.losses(hidden, targets)
        return self._padded_losses(model, rows)

    def row_losses(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        return sum_by_row(self.token_losses(model, rows), rows)

    def from_logits(self, model: Any, rows: Sequence[Example], reduce: Reduce, *beside: torch.Tensor) -> torch.Tensor:
        """Runs one micro-batch without images, and returns `reduce(logits, *beside)` for its trained tokens.

        Each of `beside` has a line for each of those tokens. `reduce` may be given a few tokens at a time.
        """
        if self.uses_prefix_tree:
            hidden, _, _ = self._tree_hidden(model, rows)
        elif self.uses_sliced_loss:
            hidden, _ = self._padded_hidden(model, rows, None)
        else:
            logits, _ = _padded_logits(model, rows, self.model.device)
            return reduce(logits, *beside)
        return self.head.in_token_chunks(reduce, hidden, *beside)

    def summed_loss(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        return self.row_losses(model, rows).sum()

    def _images_of(self, row: Example) -> Inputs | None:
        if row.image_prompt and self._pictures:
            return self._pictures(row.image_prompt.text, row.image_prompt.images)
        return None

    def _padded_losses(self, model: Any, rows: Sequence[Example], images: Inputs | None = None) -> torch.Tensor:
        if self.uses_sliced_loss:
            return self._sliced_losses(model, rows, images)
        return padded_losses(model, rows, self.model.device, images)

    def _sliced_losses(self, model: Any, rows: Sequence[Example], images: Inputs | None = None) -> torch.Tensor:
        hidden, targets = self._padded_hidden(model, rows, images)
        return self.head.losses(hidden, targets)

    def _padded_hidden(
        self, model: Any, rows: Sequence[Example], images: Inputs | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Runs a padded batch. Returns the last hidden state before each trained token, and those tokens."""
        device = self.model.device
        batch = _collate_on(device, rows)
        states: list[torch.Tensor] = []

        def keep_states(_decoder: Any, _args: Any, output: Any) -> None:
            states.append(output[0])

        with self.model.get_decoder().register_forward_hook(keep_states):
            logits_at(model, batch["input_ids"], _no_positions(device), batch["attention_mask"], images)
        targets = batch["labels"][:, 1:]
        is_trained = targets != IGNORED
        return states.pop()[:, :-1][is_trained], targets[is_trained]

    def _tree_hidden(self, model: Any, rows: Sequence[Example]) -> tuple[torch.Tensor, torch.Tensor, set[int | None]]:
        """Runs a prefix tree. Returns what `_padded_hidden` does, and the sliding windows that the layers asked for."""
        device = self.model.device
        tree = lay_out(rows)
        layout = Layout(tree, device)
        hidden = self.hidden_states(model, tree.ids, tree.positions, layout)
        targets = [target for row_targets in tree.targets for target in row_targets]
        places, tokens = torch.tensor(targets, device=device).unbind(1)
        return hidden.index_select(0, places), tokens, layout.windows_seen

    def hidden_states(self, model: Any, ids: list[int], positions: list[int], layout: Attending) -> torch.Tensor:
        """Runs tokens as one sequence whose attention `layout` computes, and returns each one's last hidden state."""
        device = self.model.device
        # The whole model is called, and not just its decoder, so that whatever wraps it takes part.
        model(
            input_ids=torch.tensor([ids], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=device),  # given one in 4D, it builds none
            tree=layout,
            use_cache=False,
            logits_to_keep=_no_positions(device),
        )
        return layout.states.pop()[0]

    @torch.no_grad()
    def reply_logprobs(
        self, pairs: Sequence[tuple[list[int], list[int]]], images: Sequence[Inputs | None]
    ) -> list[logprobs.Slices]:
        """Returns the log-probabilities for each pair of prompt and reply.

        They are computed as they are read, by the model as it is then.
        """
        if not self.uses_prefix_tree or any(images):
            return [
                logprobs.reply_logprobs(self.model, prompt, reply, prompt_images)
                for (prompt, reply), prompt_images in zip(pairs, images, strict=True)
            ]
        rows = [Example(prompt + reply, [IGNORED] * len(prompt) + reply) for prompt, reply in pairs]
        hidden_by_row: dict[int, torch.Tensor] = {}  # by the row's identity, as splitting reorders the rows
        for batch in self.split(rows):
            hidden, _, _ = self._tree_hidden(self.model, batch)
            counts = [_trained_count(row.labels) for row in batch]
            for row, row_hidden in zip(batch, hidden.split(counts), strict=True):
                hidden_by_row[id(row)] = row_hidden
        return [self._logprobs_from(hidden_by_row[id(row)]) for row in rows]

    @torch.no_grad()
    def _logprobs_from(self, hidden: torch.Tensor) -> Iterator[torch.Tensor]:
        for part in hidden.split(logprobs.positions_at_once(self.model)):
            yield self.head.logits(part).log_softmax(-1).cpu()


def _keep_hidden_states(_decoder: Any, _args: Any, kwargs: dict[str, Any], output: Any) -> None:
    """Leaves the decoder's output on the layout of its own pass, as two passes may be under way at once."""
    if layout := kwargs.get("tree"):
        layout.states[:] = [output[0]]


def _no_positions(device: torch.device) -> torch.Tensor:
    return torch.tensor([], dtype=torch.long, device=device)


def sum_by_row(token_values: torch.Tensor, rows: Sequence[Example]) -> torch.Tensor:
    counts = [_trained_count(row.labels[1:]) for row in rows]
    return torch.stack([values.sum() for values in token_values.split(counts)])


def _trained_count(labels: list[int]) -> int:
    return len(labels) - labels.count(IGNORED)


def _rms_difference(losses: torch.Tensor, plain: torch.Tensor) -> float:
    """A loss that is not finite counts as a huge one. So two paths agree where both break, and differ if one does."""
    losses, plain = (values.nan_to_num(nan=_BROKEN_LOSS, posinf=_BROKEN_LOSS) for values in (losses, plain))
    return float((losses - plain).square().mean().sqrt())


def _described(cause: Exception) -> str:
    return f"{type(cause).__name__}: {cause}"[:_CAUSE_CHARACTERS]


def _answer_alone(row: Example) -> Example:
    ids = [label for label in row.labels if label != IGNORED]
    return Example(ids, ids)


def _fork_position(first: list[int], other: list[int]) -> int:
    """Returns where two rows first differ, or the middle of the first if they never do."""
    for position, (one_id, other_id) in enumerate(zip(first, other, strict=False)):
        if one_id != other_id:
            return position
    return len(first) // 2


def _proof_rows(rows: Sequence[Example]) -> list[Example]:
    """Returns short pieces of these rows, every token trained, that share, branch and start apart as whole rows do."""
    first = rows[0].ids
    last = rows[-1].ids
    fork = _fork_position(first, last)
    start = max(0, fork - _PROOF_TOKENS)
    trunk = first[start : fork + _PROOF_TOKENS]
    apart = last[-_PROOF_TOKENS:]
    branch = first[start:fork] + apart[::-1]
    return [Example(ids, [IGNORED, *ids[1:]]) for ids in (trunk, branch, apart) if len(ids) > 1]
