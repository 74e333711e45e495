"""Greedy replies from a model in memory."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList

from webui.data.tokens import ChatFormat
from webui.forward.logits import image_inputs
from webui.forward.passes import Passes
from webui.forward.sampling import sample
from webui.verify.probes import Question

# A batch of prompts is split if padding takes it beyond this size, or beyond this multiple of its real tokens.
_MOST_BATCH_TOKENS = 2048
_MOST_PADDED_FACTOR = 2


@dataclass
class Reply:
    """A greedy reply, as it was generated."""

    ids: list[int]
    logprobs: list[float]  # of those tokens
    max_tokens: int  # that it was allowed


def greedy_replies(passes: Passes, chat: ChatFormat, questions: list[Question], max_tokens: int) -> list[Reply]:
    """Returns each question's greedy reply."""
    if not passes.fused or any(question.images for question in questions):
        return generated_replies(passes.model, chat, questions, max_tokens)
    prompts = [question.ids for question in questions]
    groups = sample(passes, prompts, 1, max_tokens, chat.stop_ids, greedy=True, vocabulary_size=len(chat.tokenizer))
    return [Reply(reply.ids, reply.logprobs, max_tokens) for [reply] in groups]


def generated_replies(model: Any, chat: ChatFormat, questions: list[Question], max_tokens: int) -> list[Reply]:
    """Returns the same by transformers' `generate`, in batches of a bounded size."""
    split = _where_to_split(questions)
    if split is None:
        return _greedy_batch(model, chat, questions, max_tokens)
    first_replies = generated_replies(model, chat, questions[:split], max_tokens)
    return first_replies + generated_replies(model, chat, questions[split:], max_tokens)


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
def _greedy_batch(model: Any, chat: ChatFormat, questions: list[Question], max_tokens: int) -> list[Reply]:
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
        replies.append(Reply(ids[:length], logprobs[:length], max_tokens))
    return replies
