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
from webui.data.conversation import Conversation
from webui.data.tokens import ChatFormat
from webui.forward.logits import image_inputs
from webui.forward.logprobs import Slices, gather_logprobs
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

TOP = 5  # tokens at each position whose log-probabilities are recorded
REPLY_TOKENS = 40
LONG_REPLY_TOKENS = 320  # for one probe, when no reply is short enough to show that the model stops
_ANSWER_LENGTHS_ALLOWED = 3  # that reply may be so many times as long as its row's answer
_GAP_TOKENS = 4
# A batch of prompts is split if padding takes it beyond this size, or beyond this multiple of its real tokens.
_MOST_BATCH_TOKENS = 2048
_MOST_PADDED_FACTOR = 2

Untuned = Callable[[], AbstractContextManager[object]]  # within it, the model is what training started from


@dataclass
class _Reply:
    """A greedy reply, as it was generated."""

    ids: list[int]
    logprobs: list[float]  # of those tokens
    max_tokens: int  # that it was allowed


@dataclass
class _Scored:
    """The tuned model's log-probabilities for a reply, with a row for each of its positions."""

    top_ids: torch.Tensor  # the likeliest tokens
    top_logprobs: torch.Tensor
    reply_logprobs: torch.Tensor  # of the reply's own tokens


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
    """Returns what the tuned model and its base do on a few questions from these rows.

    `imitates` is False for a model that learned from preferences. The length of the rows' answers then says nothing of
    the length of its own.
    """
    model = passes.model.eval()
    context = sizes_of(source.weights).context
    questions = choose(chat, rows, context, lambda candidates: _gaps(passes, untuned, candidates))

    longest_prompt = max(len(question.ids) for question in questions)
    reply_tokens = max(1, min(REPLY_TOKENS, context - longest_prompt))
    replies = _greedy(model, chat, questions, reply_tokens)
    with untuned():
        base_replies = _greedy(model, chat, questions, reply_tokens)
    if not any(_has_stopped(chat, reply) for reply in replies):
        more_tokens = _long_reply_tokens(questions[0], context, imitates)
        replies[:1] = _greedy(model, chat, questions[:1], more_tokens)

    scores, base_scores = _score(passes, untuned, questions, replies, len(chat.tokenizer))
    probes = []
    for question, reply, base_reply, scored, base_logprobs in zip(
        questions, replies, base_replies, scores, base_scores, strict=True
    ):
        if not (scored.top_logprobs.isfinite().all() and base_logprobs.isfinite().all()):
            raise error("not_finite.output", precision=precision)
        probe = Probe(
            messages=question.messages,
            tools=question.tools,
            prompt_ids=question.ids,
            reply_ids=reply.ids,
            reply=chat.reply_text(question.ids, reply.ids),
            stopped=_has_stopped(chat, reply),
            should_stop=imitates and 0 < 2 * len(question.answer_ids) <= reply.max_tokens,
            base_reply=chat.reply_text(question.ids, base_reply.ids),
            top_ids=scored.top_ids.tolist(),
            top_texts=[_token_texts(chat, ids) for ids in scored.top_ids.tolist()],
            tuned=scored.top_logprobs.tolist(),
            base=base_logprobs.tolist(),
            special_words=sorted(_special_words(chat, reply.ids) & _special_words(chat, question.answer_ids)),
        )
        probes.append(probe)

    return Reference(
        source=origin,
        base=source.base,
        precision=_computing_precision(source, precision),
        quantised=source.is_quantised,
        noise=_noise(replies, scores),
        end_of_turn=chat.end_of_turn,
        dated=chat.is_dated,
        config=read_json(source.weights / CONFIG),
        fingerprint=fingerprint(source.weights),
        sampling=sampling_defaults(source.generation_config),
        spare_tokens=load.spare_tokens(model, chat.tokenizer),
        probes=probes,
        spelling=chat.encode(chat.tokenizer.decode([chat.end_of_turn]) + SPELLING_TEST),
    )


def _gaps(passes: Passes, untuned: Untuned, questions: list[Question]) -> list[float]:
    """Returns how differently the tuned model and the base begin each question's answer."""
    any_token = [0]  # for a question without an answer, as the first position doesn't depend on it
    pairs = [(question.ids, question.answer_ids[:_GAP_TOKENS] or any_token) for question in questions]
    images = [question.images for question in questions]

    def probabilities() -> list[torch.Tensor]:
        return [torch.cat(list(slices)).exp() for slices in passes.reply_logprobs(pairs, images)]

    of_tuned = probabilities()
    with untuned():
        of_base = probabilities()
    return [float((tuned - base).abs().sum(1).mean()) for tuned, base in zip(of_tuned, of_base, strict=True)]


def _special_words(chat: ChatFormat, ids: list[int]) -> set[str]:
    return chat.special_words(chat.tokenizer.decode(ids))


def _has_stopped(chat: ChatFormat, reply: _Reply) -> bool:
    return reply.ids[-1] in chat.stop_ids


def _long_reply_tokens(question: Question, context: int, imitates: bool) -> int:
    wanted = LONG_REPLY_TOKENS
    if imitates and question.answer_ids:
        wanted = min(wanted, _ANSWER_LENGTHS_ALLOWED * len(question.answer_ids) + REPLY_TOKENS)
    return max(1, min(wanted, context - len(question.ids)))


def _greedy(model: Any, chat: ChatFormat, questions: list[Question], max_tokens: int) -> list[_Reply]:
    """Returns each question's greedy reply, generated in batches of a bounded size."""
    split = _where_to_split(questions)
    if split is None:
        return _greedy_batch(model, chat, questions, max_tokens)
    return _greedy(model, chat, questions[:split], max_tokens) + _greedy(model, chat, questions[split:], max_tokens)


def _where_to_split(questions: list[Question]) -> int | None:
    """Returns None if the questions can go in one batch. One with images goes alone."""
    if len(questions) <= 1:
        return None
    with_images = [index for index, question in enumerate(questions) if question.images]
    if with_images:
        return max(1, with_images[-1])
    lengths = [len(question.ids) for question in questions]
    padded_tokens = len(lengths) * max(lengths)
    if padded_tokens <= min(_MOST_BATCH_TOKENS, _MOST_PADDED_FACTOR * sum(lengths)):
        return None
    if lengths[-1] == max(lengths):
        return len(questions) - 1
    return len(questions) // 2


@torch.no_grad()
def _greedy_batch(model: Any, chat: ChatFormat, questions: list[Question], max_tokens: int) -> list[_Reply]:
    def padded(rows: list[list[int]]) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_side="left").to(model.device)

    step_logprobs: list[torch.Tensor] = []  # of the token that each step chose, for every row

    def note_choice(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        real_logits = logits[:, : len(chat.tokenizer)]  # padded vocabularies have ids that are no token
        step_logprobs.append((real_logits.amax(-1) - logits.logsumexp(-1)).cpu())
        return real_logits

    prompts = [question.ids for question in questions]
    input_ids = padded(prompts)
    prompt_length = input_ids.shape[1]
    output = model.generate(
        input_ids=input_ids,
        attention_mask=padded([[1] * len(prompt) for prompt in prompts]),
        max_new_tokens=max_tokens,
        do_sample=False,
        use_cache=True,
        eos_token_id=chat.stop_ids,
        pad_token_id=chat.end_of_turn,
        logits_processor=LogitsProcessorList([note_choice]),
        **image_inputs(model, questions[0].images, prompt_length),
    )
    replies = []
    for ids, logprobs in zip(output[:, prompt_length:].tolist(), torch.stack(step_logprobs, 1).tolist(), strict=True):
        length = next((index + 1 for index, token in enumerate(ids) if token in chat.stop_ids), len(ids))
        replies.append(_Reply(ids[:length], logprobs[:length], max_tokens))
    return replies


def _score(
    passes: Passes, untuned: Untuned, questions: list[Question], replies: list[_Reply], vocabulary_size: int
) -> tuple[list[_Scored], list[torch.Tensor]]:
    """Returns the tuned model's likeliest tokens along each reply, and the base's log-probabilities of those."""
    pairs = [(question.ids, reply.ids) for question, reply in zip(questions, replies, strict=True)]
    images = [question.images for question in questions]
    scores = [
        _likeliest(slices, reply.ids, vocabulary_size)
        for slices, reply in zip(passes.reply_logprobs(pairs, images), replies, strict=True)
    ]
    with untuned():
        base_scores = [
            gather_logprobs(slices, scored.top_ids.tolist())
            for slices, scored in zip(passes.reply_logprobs(pairs, images), scores, strict=True)
        ]
    return scores, base_scores


def _likeliest(slices: Slices, reply_ids: list[int], vocabulary_size: int) -> _Scored:
    top_ids = []
    top_logprobs = []
    reply_logprobs: list[float] = []
    for rows in slices:
        top = rows[:, :vocabulary_size].topk(TOP)
        top_ids.append(top.indices)
        top_logprobs.append(top.values)
        first = len(reply_logprobs)
        tokens = reply_ids[first : first + len(rows)]
        reply_logprobs += rows[range(len(rows)), tokens].tolist()
    return _Scored(torch.cat(top_ids), torch.cat(top_logprobs), torch.tensor(reply_logprobs))


def _token_texts(chat: ChatFormat, ids: list[int]) -> list[str | None]:
    """Returns each token's text, or None where a server that lists only texts would leave it in doubt."""
    texts = [chat.tokenizer.decode([token], skip_special_tokens=True) for token in ids]

    def names_one_token(text: str) -> bool:
        is_part_of_character = "\ufffd" in text
        return bool(text) and not is_part_of_character and texts.count(text) == 1

    return [text if names_one_token(text) else None for text in texts]


def _noise(replies: list[_Reply], scores: list[_Scored]) -> float:
    """Returns the root mean square between the replies' log-probabilities as generated and as scored.

    One is computed token by token in a padded batch, and the other in one pass: the same sums in another order.
    """
    differences = [
        scored.reply_logprobs - torch.tensor(reply.logprobs) for reply, scored in zip(replies, scores, strict=True)
    ]
    return torch.cat(differences).square().mean().sqrt().item()


def _computing_precision(source: Source, precision: str) -> str:
    if quantisation(source.weights).get("quant_method") == "awq":  # its layers use 16 bits, whatever the model's dtype
        return coarsest([precision, "float16"])
    return precision


def _record_from_disk(request_json: str, folder: Path) -> None:
    request = json.loads(request_json)
    source = Source.model_validate(request["source"])
    rows = [Conversation(**row) for row in request["rows"]]
    precision = load.serving_precision(source)
    model = load.load_model(source, precision)
    reference = record(Passes(model), model.disable_adapter, load_format(source), source, rows, precision, "disk")
    (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")


if __name__ == "__main__":
    child_main(_record_from_disk)
