"""Record a reference from a model in memory. Run as a child, it records one from an adapter on disk."""

import json
import math
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from jinja2 import TemplateError

from webui.core.problems import error
from webui.core.workspace import read_json
from webui.data.conversation import Conversation
from webui.data.tokenize import traits
from webui.data.tokenize.chat_format import ChatFormat, Inputs
from webui.forward.logprobs import ReplyScores, Slices, along_reply, gather_logprobs
from webui.forward.passes import Passes
from webui.generation.engine import GenerationEngine
from webui.generation.request import Request
from webui.models import load
from webui.models.folder import CONFIG, REFERENCE
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of
from webui.models.prompting.tokenizer import load_format
from webui.models.size.shape import quant_method
from webui.models.size.sizes import sizes_of
from webui.models.stored.tensors import fingerprint
from webui.system.children import child_main
from webui.verify.allowance import coarsest
from webui.verify.recording.greedy import greedy_replies
from webui.verify.recording.probes import (
    Question,
    TokensToScore,
    choose_passages,
    choose_probes,
    image_questions,
    text_questions,
)
from webui.verify.recording.sensitivity import measure_sensitivity
from webui.verify.reference import (
    CERTAIN_LOGPROB,
    CONVERSATION_TEST,
    SPELLING_TEST,
    Exchange,
    Passage,
    Probe,
    Reference,
    Sensitivity,
    sampling_defaults,
)

TOP = 5  # tokens at each position whose log-probabilities are recorded
REPLY_TOKENS = 40
LONG_REPLY_TOKENS = 320  # for one probe, when no reply is short enough to show that the model stops
_ANSWER_LENGTHS_ALLOWED = 3  # that reply may be so many times as long as its row's answer
_GAP_TOKENS = 4
_DECIMALS = 5  # of a recorded log-probability
_SENSITIVITY_PROMPT_TOKENS = 512  # longer probes are left out of that measurement, to save time
_EXCHANGE_TRAITS = (traits.TOOL_CALL, traits.PARALLEL_CALLS, traits.SPACED_ARGUMENT, traits.JSON)

Untuned = Callable[[], AbstractContextManager[object]]  # within it, the model is what training started from


@dataclass
class _Scored:
    tuned: ReplyScores
    base_logprobs: torch.Tensor  # of the tuned model's likeliest tokens


def record(
    engine: GenerationEngine,
    untuned: Untuned,
    chat: ChatFormat,
    source: Source,
    rows: list[Conversation],
    system: str | None,
    precision: str,
    origin: Literal["training", "disk"],
    imitates: bool = True,
) -> Reference:
    """Returns what the tuned model and its base do on these rows.

    `system` is the prompt for a question without one. `imitates` is False for a model that learned from preferences.
    The length of the rows' answers then says nothing of the length of its own.
    """
    passes = engine.passes
    model = passes.model.eval()
    context = sizes_of(source.weights).context
    pool = text_questions(chat, rows, system, context)
    with_images = image_questions(chat, rows, system, context)
    questions = choose_probes(chat, pool, with_images, context, lambda candidates: _gaps(passes, untuned, candidates))

    longest_prompt = max(len(question.ids) for question in questions)
    limits = [max(1, min(REPLY_TOKENS, context - longest_prompt))] * len(questions)
    replies = greedy_replies(engine, chat, questions, limits)
    with untuned():
        base_replies = greedy_replies(engine, chat, questions, limits)
    if not any(request.has_stopped for request in replies):
        more_tokens = _long_reply_tokens(questions[0], context, imitates)
        replies[:1] = greedy_replies(engine, chat, questions[:1], [more_tokens])

    def score(texts: list[TokensToScore]) -> list[_Scored]:
        return _score(passes, untuned, texts, len(chat.tokenizer), precision)

    replied = [
        TokensToScore(question.ids, request.reply, question.traits, question)
        for question, request in zip(questions, replies, strict=True)
    ]
    scores = score(replied)
    probes = []
    for question, text, request, base_request, scored in zip(
        questions, replied, replies, base_replies, scores, strict=True
    ):
        probe = Probe(
            **_passage(text, scored).model_dump(),
            messages=question.messages,
            tools=question.tools,
            reply=chat.reply_text(question.ids, request.reply),
            stopped=request.has_stopped,
            should_stop=imitates and 0 < 2 * len(question.answer_ids) <= request.max_tokens,
            base_reply=chat.reply_text(question.ids, base_request.reply),
            top_texts=[_token_texts(chat, ids) for ids in scored.tuned.top_ids.tolist()],
            special_words=sorted(_special_words(chat, request.reply) & _special_words(chat, question.answer_ids)),
        )
        probes.append(probe)

    answers = choose_passages(chat, pool, rows, context)
    scored_answers = list(zip(answers, score(answers), strict=True))
    return Reference(
        source=origin,
        base=source.base,
        system=system,
        precision=_computing_precision(source, precision),
        quantized=source.is_quantized,
        noise=_noise(replies, scores),
        end_of_turn=chat.end_of_turn,
        dated=chat.is_dated,
        config=read_json(source.weights / CONFIG),
        fingerprint=fingerprint(source.weights),
        sampling=sampling_defaults(source.generation_config),
        spare_tokens=load.spare_tokens(model, chat.tokenizer),
        probes=probes,
        passages=[_passage(text, scored) for text, scored in scored_answers if text not in replied],
        exchanges=_exchanges(scored_answers) if imitates else {},
        sensitivity=_sensitivity(passes, replied, scores),
        spelling=chat.encode(chat.tokenizer.decode([chat.end_of_turn]) + SPELLING_TEST),
        conversation=_conversation_ids(chat),
    )


def _conversation_ids(chat: ChatFormat) -> list[int]:
    try:
        return chat.prompt_ids(CONVERSATION_TEST)
    except (TemplateError, TypeError):
        return []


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
    gaps = [(tuned - base).abs().sum(1).mean() for tuned, base in zip(of_tuned, of_base, strict=True)]
    return torch.stack(gaps).tolist() if gaps else []


def _special_words(chat: ChatFormat, ids: list[int]) -> set[str]:
    return chat.special_words(chat.tokenizer.decode(ids))


def _long_reply_tokens(question: Question, context: int, imitates: bool) -> int:
    wanted = LONG_REPLY_TOKENS
    if imitates and question.answer_ids:
        wanted = min(wanted, _ANSWER_LENGTHS_ALLOWED * len(question.answer_ids) + REPLY_TOKENS)
    return max(1, min(wanted, context - len(question.ids)))


def _logprobs(passes: Passes, texts: list[TokensToScore]) -> list[Slices]:
    pairs = [(text.prompt_ids, text.reply_ids) for text in texts]
    images: list[Inputs | None] = [text.question.images if text.question else None for text in texts]
    return passes.reply_logprobs(pairs, images)


def _score(
    passes: Passes, untuned: Untuned, texts: list[TokensToScore], vocabulary_size: int, precision: str
) -> list[_Scored]:
    """Returns the tuned model's likeliest tokens along each text, and both models' log-probabilities of those."""
    tuned_scores = [
        along_reply(slices, text.reply_ids, vocabulary_size, TOP)
        for slices, text in zip(_logprobs(passes, texts), texts, strict=True)
    ]
    scores = []
    with untuned():
        for slices, tuned in zip(_logprobs(passes, texts), tuned_scores, strict=True):
            base_logprobs = gather_logprobs(slices, tuned.top_ids.tolist())
            if not (tuned.top_logprobs.isfinite().all() and base_logprobs.isfinite().all()):
                raise error("not_finite.output", precision=precision)
            scores.append(_Scored(tuned, base_logprobs))
    return scores


def _passage(text: TokensToScore, scored: _Scored) -> Passage:
    return Passage(
        prompt_ids=text.prompt_ids,
        reply_ids=text.reply_ids,
        top_ids=scored.tuned.top_ids.tolist(),
        tuned=scored.tuned.top_logprobs.double().round(decimals=_DECIMALS).tolist(),
        base=scored.base_logprobs.double().round(decimals=_DECIMALS).tolist(),
        traits=sorted(text.traits),
    )


def _exchanges(scored_answers: list[tuple[TokensToScore, _Scored]]) -> dict[str, Exchange | None]:
    """Returns, for each trait that a server must parse, the row that the model is surest to answer word for word."""
    exchanges: dict[str, Exchange | None] = {}
    for text, scored in sorted(scored_answers, key=lambda pair: float(pair[1].tuned.logprobs.min())):
        question = text.question
        if question is None or question.answer is None:
            continue
        is_reproduced = text.reply_ids == question.trained_ids and scored.tuned.logprobs.min() > CERTAIN_LOGPROB
        for trait in sorted(text.traits.intersection(_EXCHANGE_TRAITS)):
            exchanges.setdefault(trait, None)
            if is_reproduced:
                exchanges[trait] = Exchange(
                    messages=question.messages,
                    tools=question.tools,
                    answer=question.answer,
                    prompt_ids=text.prompt_ids,
                    reply_ids=text.reply_ids,
                )
    return exchanges


def _sensitivity(passes: Passes, texts: list[TokensToScore], scores: list[_Scored]) -> Sensitivity | None:
    """Returns None if the errors make the model overflow. The fixed allowances then apply."""
    max_prompt_tokens = max(_SENSITIVITY_PROMPT_TOKENS, statistics.median(len(text.prompt_ids) for text in texts))
    short = [index for index, text in enumerate(texts) if len(text.prompt_ids) <= max_prompt_tokens]

    def drift() -> float:
        differences = [
            gather_logprobs(slices, scores[index].tuned.top_ids.tolist()) - scores[index].tuned.top_logprobs
            for index, slices in zip(short, _logprobs(passes, [texts[index] for index in short]), strict=True)
        ]
        return _root_mean_square(differences)

    with passes.with_own_layers():
        sensitivity = measure_sensitivity(passes.model, drift)
    return sensitivity if math.isfinite(sensitivity.activations + sensitivity.weights) else None


def _root_mean_square(differences: list[torch.Tensor]) -> float:
    return torch.cat(differences).square().mean().sqrt().item()


def _token_texts(chat: ChatFormat, ids: list[int]) -> list[str | None]:
    """Returns each token's text, or None where a server that lists only texts would leave it in doubt."""
    texts = [chat.tokenizer.decode([token], skip_special_tokens=True) for token in ids]

    def names_one_token(text: str) -> bool:
        is_part_of_character = "\ufffd" in text
        return bool(text) and not is_part_of_character and texts.count(text) == 1

    return [text if names_one_token(text) else None for text in texts]


def _noise(replies: list[Request], scores: list[_Scored]) -> float:
    """Returns the root mean square between the replies' log-probabilities as generated and as scored.

    One is computed token by token in a batch, and the other in one pass: the same sums in another order.
    """
    differences = [
        scored.tuned.logprobs - torch.tensor(request.logprobs) for request, scored in zip(replies, scores, strict=True)
    ]
    return _root_mean_square(differences)


def _computing_precision(source: Source, precision: str) -> str:
    if quant_method(source.weights) == "awq":  # its layers use 16 bits, whatever the model's dtype
        return coarsest([precision, "float16"])
    return precision


def _record_from_disk(request_json: str, folder: Path) -> None:
    request = json.loads(request_json)
    source = Source.model_validate(request["source"])
    rows = [Conversation(**row) for row in request["rows"]]
    precision = load.serving_precision(source)
    model = load.load_model(source, precision)
    chat = load_format(source)
    engine = GenerationEngine(Passes(model), len(chat.tokenizer))
    reference = record(engine, model.disable_adapter, chat, source, rows, system_of(source), precision, "disk")
    (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")


if __name__ == "__main__":
    child_main(_record_from_disk)
