"""Record a reference from a model in memory. Run as a child, it records one from an adapter on disk."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList

from webui.core.problems import error
from webui.core.workspace import read_json
from webui.data.layouts import Conversation
from webui.data.tokens import ChatFormat
from webui.forward.logprobs import Slices, picked
from webui.forward.passes import Passes
from webui.models import load
from webui.models.folder import CONFIG, REFERENCE
from webui.models.locate import Source
from webui.models.precision import quantisation
from webui.models.sizes import sizes_of
from webui.models.tensors import fingerprint
from webui.models.tokenizer import load_format
from webui.system.children import child_main
from webui.verify.measure import coarsest
from webui.verify.probes import Question, choose
from webui.verify.reference import SPELLING_TEST, Probe, Reference, sampling_defaults

TOP = 5
REPLY_TOKENS = 40
_GAP_TOKENS = 4
LONG_REPLY_TOKENS = 320  # for one probe, when no reply is short enough to show that the model stops


Untuned = Callable[[], AbstractContextManager[object]]  # within it, the model is what training started from


@dataclass
class _Scored:
    """A reply's log-probabilities, with a row for each of its positions."""

    top_ids: torch.Tensor  # the tuned model's likeliest tokens
    tuned: torch.Tensor  # of those
    own: torch.Tensor  # of the reply's own token, under the tuned model


def _gaps(passes: Passes, untuned: Untuned, questions: list[Question]) -> list[float]:
    """How differently the tuned model and the base begin each question's answer."""
    pairs = [(each.ids, each.answer_ids[:_GAP_TOKENS] or [0]) for each in questions]

    def chances() -> list[torch.Tensor]:
        return [torch.cat([*slices]).exp() for slices in passes.reply_logprobs(pairs, [q.images for q in questions])]

    after = chances()
    with untuned():
        return [float((tuned - base).abs().sum(1).mean()) for tuned, base in zip(after, chances(), strict=True)]


def _likeliest(slices: Slices, reply: list[int], vocabulary: int) -> _Scored:
    ids, values, own = [], [], list[float]()
    for rows in slices:
        top = rows[:, :vocabulary].topk(TOP)
        ids.append(top.indices)
        values.append(top.values)
        own += rows[range(len(rows)), reply[len(own) : len(own) + len(rows)]].tolist()
    return _Scored(torch.cat(ids), torch.cat(values), torch.tensor(own))


def _texts(chat: ChatFormat, ids: list[int]) -> list[str | None]:
    texts = [chat.tokenizer.decode([id_], skip_special_tokens=True) for id_ in ids]
    return [text if text and "\ufffd" not in text and texts.count(text) == 1 else None for text in texts]


@torch.no_grad()
def _greedy(model: Any, chat: ChatFormat, asked: list[Question], tokens: int) -> list[tuple[list[int], list[float]]]:
    """Each prompt's reply with its tokens' log-probabilities, in batches of a bounded size."""
    prompts = [each.ids for each in asked]
    if len(asked) > 1 and any(each.images for each in asked):
        half = max(1, *(at for at, each in enumerate(asked) if each.images))
        return _greedy(model, chat, asked[:half], tokens) + _greedy(model, chat, asked[half:], tokens)
    if len(prompts) > 1 and len(prompts) * max(map(len, prompts)) > min(2048, 2 * sum(map(len, prompts))):
        half = len(prompts) - 1 if len(prompts[-1]) == max(map(len, prompts)) else len(prompts) // 2
        return _greedy(model, chat, asked[:half], tokens) + _greedy(model, chat, asked[half:], tokens)

    def padded(rows: list[list[int]]) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_side="left").to(model.device)

    best: list[torch.Tensor] = []

    def note(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        known = logits[:, : len(chat.tokenizer)]  # padded vocabularies have ids that are no token
        best.append((known.amax(-1) - logits.logsumexp(-1)).cpu())
        return known

    ids = padded(prompts)
    output = model.generate(
        input_ids=ids,
        attention_mask=padded([[1] * len(each) for each in prompts]),
        max_new_tokens=tokens,
        do_sample=False,
        use_cache=True,
        eos_token_id=chat.stop_ids,
        pad_token_id=chat.end_of_turn,
        logits_processor=LogitsProcessorList([note]),
        **load.image_inputs(model, asked[0].images, ids.shape[1]),
    )
    replies = []
    for reply, logprobs in zip(output[:, ids.shape[1] :].tolist(), torch.stack(best, 1).tolist(), strict=True):
        length = next((index + 1 for index, id_ in enumerate(reply) if id_ in chat.stop_ids), len(reply))
        replies.append((reply[:length], logprobs[:length]))
    return replies


def record(
    passes: Passes,
    untuned: Untuned,
    chat: ChatFormat,
    source: Source,
    rows: list[Conversation],
    precision: str,
    origin: Literal["training", "disk"],
    imitates: bool = True,
) -> Reference:
    """A model that learned from preferences does not imitate the rows' answers, so their length says nothing of its."""
    model = passes.model.eval()
    context = sizes_of(source.weights).context
    questions = choose(chat, rows, context, lambda candidates: _gaps(passes, untuned, candidates))
    prompts = [each.ids for each in questions]
    allowed = [max(1, min(REPLY_TOKENS, context - max(map(len, prompts))))] * len(prompts)
    replies = _greedy(model, chat, questions, allowed[0])
    with untuned():
        base_replies = _greedy(model, chat, questions, allowed[0])
    if not any(ids[-1] in chat.stop_ids for ids, _ in replies):
        taught = len(questions[0].answer_ids) if imitates else 0
        wanted = min(LONG_REPLY_TOKENS, 3 * (taught or LONG_REPLY_TOKENS) + REPLY_TOKENS)
        allowed[0] = max(1, min(wanted, context - len(prompts[0])))
        replies[0] = _greedy(model, chat, questions[:1], allowed[0])[0]

    pairs = [(question.ids, ids) for question, (ids, _) in zip(questions, replies, strict=True)]
    images = [question.images for question in questions]
    scores = [
        _likeliest(slices, reply, len(chat.tokenizer))
        for slices, (_, reply) in zip(passes.reply_logprobs(pairs, images), pairs, strict=True)
    ]
    with untuned():
        base_scores = [
            picked(slices, scored.top_ids.tolist())
            for slices, scored in zip(passes.reply_logprobs(pairs, images), scores, strict=True)
        ]

    probes, gaps = [], []
    for question, (ids, stepwise), (base_ids, _), room, scored, base in zip(
        questions, replies, base_replies, allowed, scores, base_scores, strict=True
    ):
        if not (scored.tuned.isfinite().all() and base.isfinite().all()):
            raise error("not_finite.output", precision=precision)
        # Token by token in a padded batch, against one pass: the same sums in another order.
        gaps.append(scored.own - torch.tensor(stepwise))
        probes.append(
            Probe(
                messages=question.messages,
                tools=question.tools,
                prompt_ids=question.ids,
                reply_ids=ids,
                reply=chat.reply_text(question.ids, ids),
                stopped=ids[-1] in chat.stop_ids,
                should_stop=imitates and 0 < 2 * len(question.answer_ids) <= room,
                base_reply=chat.reply_text(question.ids, base_ids),
                top_ids=scored.top_ids.tolist(),
                top_texts=[_texts(chat, row) for row in scored.top_ids.tolist()],
                tuned=scored.tuned.tolist(),
                base=base.tolist(),
            )
        )
    return Reference(
        source=origin,
        base=source.base,
        # AWQ's layers compute in 16 bits, whatever the model's type.
        precision=coarsest([precision, "float16"])
        if quantisation(source.weights).get("quant_method") == "awq"
        else precision,
        quantised=source.is_quantised,
        noise=torch.cat(gaps).square().mean().sqrt().item(),
        end_of_turn=chat.end_of_turn,
        dated=chat.is_dated,
        config=read_json(source.weights / CONFIG),
        fingerprint=fingerprint(source.weights),
        sampling=sampling_defaults(source.generation_config),
        spare_tokens=load.spare_tokens(model, chat.tokenizer),
        probes=probes,
        spelling=chat.encode(chat.tokenizer.decode([chat.end_of_turn]) + SPELLING_TEST),
    )


def _record_from_disk(request: str, folder: Path) -> None:
    asked = json.loads(request)
    source, rows = Source.model_validate(asked["source"]), [Conversation(**row) for row in asked["rows"]]
    precision = load.serving_precision(source)
    model = load.load_model(source, precision)
    reference = record(Passes(model), model.disable_adapter, load_format(source), source, rows, precision, "disk")
    (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")


if __name__ == "__main__":
    child_main(_record_from_disk)
