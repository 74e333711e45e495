"""Keep a reply to a JSON schema, a token at a time, with llguidance."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from llguidance import LLMatcher, hf

from webui.serve.errors import ApiError
from webui.serve.requests import JSON_SPACING


class Constraint:
    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def mask(self, logprobs: torch.Tensor) -> torch.Tensor:
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logprobs.masked_fill(allowed[: len(logprobs)] == 0, -torch.inf)

    def take(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            raise ApiError(400, f"The schema could not be followed: {self._matcher.get_error()[:300]}")


class Schemas:
    def __init__(self, tokenizer: Any, stop_ids: Collection[int]) -> None:
        self._tokenizer, self._stop_ids = tokenizer, stop_ids

    @cached_property
    def _vocabulary(self) -> Any:
        return hf.from_tokenizer(self._tokenizer, eos_token=list(self._stop_ids) or None)

    def constraint(self, schema: dict[str, Any], param: str) -> Constraint:
        try:
            matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_json_schema(schema, JSON_SPACING), log_level=0)
            cause = matcher.get_error()
        except (ValueError, RecursionError) as refused:
            cause = str(refused)
        if cause:
            raise ApiError(400, f"This schema can't be enforced: {cause[:300]}", "unsupported_parameter", param)
        return Constraint(matcher)
