"""Keep a reply to a JSON schema or to some labels, a token at a time, with llguidance."""

import json
from dataclasses import dataclass
from functools import cached_property

import torch
from llguidance import LLMatcher, LLTokenizer, hf

from webui.data.tokenize.chat_format import ChatFormat
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import JSON_SPACING, ReplySchema

_MAX_CAUSE_CHARACTERS = 300
_MAX_GAP_TOKENS = 2


class Constraint:
    """Knows how far one reply has got through its schema."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def allowed(self, vocabulary_size: int) -> torch.Tensor:
        """Returns whether the schema allows each token next."""
        return torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)[:vocabulary_size] != 0

    def consume(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            cause = self._matcher.get_error()[:_MAX_CAUSE_CHARACTERS]
            raise ApiError(400, f"The schema could not be followed: {cause}")


@dataclass(frozen=True)
class ReasoningTokens:
    open: int
    close: int
    gaps: list[int]  # the line breaks that templates put between the reasoning and the answer
    stop_ids: list[int]


class ConstraintAfterReasoning(Constraint):
    """Lets the model think first if it wants to, as it was trained to. Only its answer follows the schema."""

    def __init__(self, matcher: LLMatcher, tokens: ReasoningTokens, opened_by_prompt: bool) -> None:
        super().__init__(matcher)
        self._tokens = tokens
        self._part = "thinking" if opened_by_prompt else "start"
        self._gap_tokens = 0

    def allowed(self, vocabulary_size: int) -> torch.Tensor:
        if self._part == "thinking":
            return torch.ones(vocabulary_size, dtype=torch.bool).index_fill(
                0, torch.tensor(self._tokens.stop_ids), False
            )
        allowed = super().allowed(vocabulary_size)
        allowed[{"start": [self._tokens.open], "gap": self._tokens.gaps}.get(self._part, [])] = True
        return allowed

    def consume(self, token: int) -> None:
        if self._part == "thinking":
            self._part = "gap" if token == self._tokens.close else "thinking"
        elif self._part == "start" and token == self._tokens.open:
            self._part = "thinking"
        elif self._part == "gap" and token in self._tokens.gaps:
            self._gap_tokens += 1
            self._part = "gap" if self._gap_tokens < _MAX_GAP_TOKENS else "answer"
        else:
            self._part = "answer"
            super().consume(token)


def _reasoning_tokens(chat: ChatFormat, stop_ids: list[int]) -> ReasoningTokens | None:
    """Returns None unless the template knows reasoning, and marks it with one token at each end."""
    opening = chat.encode(chat.marks.open)
    closing = chat.encode(chat.marks.close)
    if len(opening) != 1 or len(closing) != 1 or chat.marks.close not in str(chat.tokenizer.chat_template):
        return None
    gaps = [token for gap in ("\n", "\n\n") for token in chat.encode(gap) if chat.tokenizer.decode([token]).isspace()]
    return ReasoningTokens(opening[0], closing[0], gaps, stop_ids or chat.stop_ids)


class ConstraintCompiler:
    def __init__(self, chat: ChatFormat, stop_ids: list[int]) -> None:
        self._chat = chat
        self._stop_ids = stop_ids
        self.reasoning_tokens = _reasoning_tokens(chat, stop_ids)

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return hf.from_tokenizer(self._chat.tokenizer, eos_token=self._stop_ids or None)

    def constraint(self, form: ReplySchema | list[str], prompt: list[int], may_think: bool = True) -> Constraint:
        """`form` is a schema, or the labels."""
        matcher = self._matcher(form)
        if self.reasoning_tokens and may_think:
            return ConstraintAfterReasoning(matcher, self.reasoning_tokens, self._chat.opens_thinking(prompt))
        return Constraint(matcher)

    def _matcher(self, form: ReplySchema | list[str]) -> LLMatcher:
        try:
            if isinstance(form, ReplySchema):
                grammar = LLMatcher.grammar_from_json_schema(form.definition, JSON_SPACING)
            else:
                labels = " | ".join(json.dumps(label, ensure_ascii=False) for label in form)
                grammar = LLMatcher.grammar_from_lark(f"start: LABEL\nLABEL: {labels}")
            matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
            cause = matcher.get_error()
        except (ValueError, RecursionError) as refused:
            cause = str(refused)
        if cause:
            message = f"This schema can't be enforced: {cause[:_MAX_CAUSE_CHARACTERS]}"
            param = form.param if isinstance(form, ReplySchema) else "reply_labels"
            raise ApiError(400, message, "unsupported_parameter", param)
        return matcher
