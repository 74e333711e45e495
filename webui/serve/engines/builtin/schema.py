"""Keep a reply to a JSON schema, a token at a time, with llguidance."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from llguidance import LLMatcher, hf

from webui.serve.errors import ApiError
from webui.serve.requests import JSON_SPACING, ReplySchema

_MAX_CAUSE_CHARACTERS = 300


class Constraint:
    """Knows how far one reply has got through its schema."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def mask(self, logprobs: torch.Tensor) -> torch.Tensor:
        """Returns the log-probabilities with minus infinity for each token that the schema forbids next."""
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logprobs.masked_fill(allowed[: len(logprobs)] == 0, -torch.inf)

    def consume(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            cause = self._matcher.get_error()[:_MAX_CAUSE_CHARACTERS]
            raise ApiError(400, f"The schema could not be followed: {cause}")


class SchemaCompiler:
    def __init__(self, tokenizer: Any, stop_ids: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._stop_ids = stop_ids

    @cached_property
    def _vocabulary(self) -> Any:
        return hf.from_tokenizer(self._tokenizer, eos_token=list(self._stop_ids) or None)

    def constraint(self, schema: ReplySchema) -> Constraint:
        try:
            grammar = LLMatcher.grammar_from_json_schema(schema.definition, JSON_SPACING)
            matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
            cause = matcher.get_error()
        except (ValueError, RecursionError) as refused:
            cause = str(refused)
        if cause:
            message = f"This schema can't be enforced: {cause[:_MAX_CAUSE_CHARACTERS]}"
            raise ApiError(400, message, "unsupported_parameter", schema.param)
        return Constraint(matcher)
