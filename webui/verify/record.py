"""Record a reference from a model in memory. Run as a child, it records one from an adapter on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList

from webui.children import child_main
from webui.data.layouts import Conversation, Message
from webui.data.tokens import ChatFormat
from webui.models import load
from webui.models.folder import CONFIG
from webui.models.locate import Source
from webui.problems import error
from webui.verify.reference import GENERAL_QUESTIONS, REFERENCE, Probe, Reference
from webui.workspace import read_json

PROBES = 8
TOP = 5
REPLY_TOKENS = 40
LONG_REPLY_TOKENS = 320  # for one probe, when no reply is short enough to show that the model stops
_ROWS_CONSIDERED = 200
_LONGEST_PROMPT = 2048


@dataclass
class _Question:
    messages: list[Message]
    tools: list[Any] | None
    ids: list[int]
    answer: str
    answer_tokens: int


def _choose(chat: ChatFormat, rows: list[Conversation], context: int) -> list[_Question]:
    """The shortest answer, then different answers, then the longest prompt."""
    questions: dict[tuple[int, ...], _Question] = {}
    for row in rows[:_ROWS_CONSIDERED]:
        turn = next(iter(row.trained_turns()), len(row.messages))
        ids = chat.prompt_ids(row.messages[:turn], row.tools)
        answer = "".join(each["content"] for each in row.messages[turn : turn + 1])
        if len(ids) < context - 1:
            length = len(chat.encode(answer)) or LONG_REPLY_TOKENS
            questions.setdefault(tuple(ids), _Question(row.messages[:turn], row.tools, ids, answer, length))
    if not questions:
        return _choose(chat, _general_rows(), context + _LONGEST_PROMPT)
    every = list(questions.values())
    pool = [each for each in every if len(each.ids) <= _LONGEST_PROMPT] or [min(every, key=lambda q: len(q.ids))]
    different = {each.answer: each for each in reversed(pool)}
    ranked = [
        min(pool, key=lambda q: q.answer_tokens),
        *(each for each in pool if different[each.answer] is each),
        *pool,
    ]
    longest = max(pool, key=lambda q: len(q.ids))
    chosen = list({id(each): each for each in ranked}.values())[: PROBES - 1]
    return chosen + [longest] * (longest not in chosen)


def _general_rows() -> list[Conversation]:
    return [Conversation([{"role": "user", "content": question}]) for question in GENERAL_QUESTIONS]


@torch.no_grad()
def _greedy(model: Any, chat: ChatFormat, prompts: list[list[int]], tokens: int) -> list[tuple[list[int], list[float]]]:
    """Each prompt's reply with its tokens' log-probabilities, in batches of a bounded size."""
    if len(prompts) > 1 and len(prompts) * max(map(len, prompts)) > 2048:
        half = len(prompts) // 2
        return _greedy(model, chat, prompts[:half], tokens) + _greedy(model, chat, prompts[half:], tokens)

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
    )
    replies = []
    for reply, logprobs in zip(output[:, ids.shape[1] :].tolist(), torch.stack(best, 1).tolist(), strict=True):
        length = next((index + 1 for index, id_ in enumerate(reply) if id_ in chat.stop_ids), len(reply))
        replies.append((reply[:length], logprobs[:length]))
    return replies


def record(
    model: Any,
    chat: ChatFormat,
    source: Source,
    rows: list[Conversation],
    precision: str,
    origin: Literal["training", "disk"],
) -> Reference:
    model.eval()
    context = load.context_length(source)
    questions = _choose(chat, rows, context)
    prompts = [each.ids for each in questions]
    allowed = [max(1, min(REPLY_TOKENS, context - max(map(len, prompts))))] * len(prompts)
    replies = _greedy(model, chat, prompts, allowed[0])
    with model.disable_adapter():
        base_replies = _greedy(model, chat, prompts, allowed[0])
    if not any(ids[-1] in chat.stop_ids for ids, _ in replies):
        wanted = min(LONG_REPLY_TOKENS, 3 * questions[0].answer_tokens + REPLY_TOKENS)
        allowed[0] = max(1, min(wanted, context - len(prompts[0])))
        replies[0] = _greedy(model, chat, prompts[:1], allowed[0])[0]

    probes, gaps = [], []
    for question, (ids, stepwise), (base_ids, _), room in zip(questions, replies, base_replies, allowed, strict=True):
        tuned = load.reply_logprobs(model, question.ids, ids)
        top = tuned[:, : len(chat.tokenizer)].topk(TOP)
        with model.disable_adapter():
            base = load.reply_logprobs(model, question.ids, ids).gather(1, top.indices)
        if not (top.values.isfinite().all() and base.isfinite().all()):
            raise error("not_finite.output", precision=precision)
        # Token by token in a padded batch, against one pass alone: the same sums in another order.
        gaps.append(tuned[range(len(ids)), ids] - torch.tensor(stepwise))
        probes.append(
            Probe(
                messages=question.messages,
                tools=question.tools,
                prompt_ids=question.ids,
                reply_ids=ids,
                reply=chat.reply_text(ids),
                stopped=ids[-1] in chat.stop_ids,
                should_stop=2 * question.answer_tokens <= room,
                base_reply=chat.reply_text(base_ids),
                top_ids=top.indices.tolist(),
                tuned=top.values.tolist(),
                base=base.tolist(),
            )
        )
    return Reference(
        source=origin,
        base=source.base,
        precision=precision,
        noise=torch.cat(gaps).square().mean().sqrt().item(),
        end_of_turn=chat.end_of_turn,
        dated="strftime_now" in str(chat.tokenizer.chat_template),
        config=read_json(source.weights / CONFIG),
        probes=probes,
    )


def _record_from_disk(request: str, folder: Path) -> None:
    source = Source.model_validate_json(request)
    precision = load.serving_precision(source)
    model = load.load_model(source, precision)
    reference = record(model, load.load_format(source), source, _general_rows(), precision, "disk")
    (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")


if __name__ == "__main__":
    child_main(_record_from_disk)
