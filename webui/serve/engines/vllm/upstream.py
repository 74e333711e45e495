"""Talking to a running vLLM, and reading why it ended."""

import re
from typing import Any, ClassVar

from webui.models.precision import stored_precision
from webui.models.tool_template import lacks_tools, with_tools
from webui.serve import call_formats
from webui.serve.engines.vllm import flags as vllm_flags
from webui.serve.external.upstream import Upstream
from webui.serve.facts import EngineFacts
from webui.serve.requests import JSON_SPACING
from webui.system.devices import held_cards

_POSITIONS = 24  # in one request, whose candidates may number 128
_SIGNS = (
    (r"estimated maximum model length is (?P<fits>\d+)", "out_of_memory.context"),
    (r"No available memory for the cache|CUDA out of memory|Cannot auto-fit", "out_of_memory.engine"),
    (r"Free memory on device .* is less than|Available memory on node .* is less than", "out_of_memory.taken"),
    (r"Model architectures (?P<what>\[.*?\]) (are not supported|failed to be inspected)", "engine_unsupported.model"),
    (r"error: (?P<cause>(unrecognized arguments|argument )[^\n]*)", "invalid_option.engine"),
    (r"(?P<cause>Total number of attention heads[^\n]*|LoRA rank \d+ is greater[^\n]*)", "engine_unsupported.refused"),
    (
        r"(?P<cause>[^\n:]*(Minimum capability|compute capability|vLLM (does not|only) )[^\n]*)",
        "engine_unsupported.refused",
    ),
    (r"(?P<cause>[^\n:]*(driver on your system is too old|no kernel image|libcuda\.so)[^\n]*)", "cuda_mismatch.error"),
    (r"(?P<cause>Failed to infer device type)", "cuda_mismatch.error"),
    (r"(?P<cause>NCCL error[^\n]*)", "cuda_mismatch.nccl"),
)


def _spaced(wanted: dict[str, Any]) -> dict[str, Any]:
    """A response format with the built-in engine's separators. vLLM's own have no spaces."""
    if wanted["type"] == "text":
        return wanted
    named = wanted.get("json_schema") or {"name": "reply", "schema": {"type": "object"}}
    return {"type": "json_schema", "json_schema": named | {"schema": {"x-guidance": JSON_SPACING} | named["schema"]}}


class Vllm(Upstream):
    title = "vLLM"
    unsupported: ClassVar = {"best_of": (1,), "suffix": ("",), "functions": ([],)}
    most_choices = 128
    signs = _SIGNS

    async def describe(self) -> EngineFacts:
        models = (await self.ask("/v1/models"))["data"]
        precisions = [vllm_flags.precision(self.launch, held_cards()), stored_precision(self.launch.source)]
        on_the_fly = re.search(r"(?:^| )(?:-q|--quantization|--kv-cache-dtype)[ =]fp8", " ".join(self.launch.flags))
        return EngineFacts(
            context=next(model["max_model_len"] for model in models if model.get("max_model_len")),
            precisions=list(filter(None, [*precisions, "fp8" if on_the_fly else None])),
            takes_tools=self.launch.takes_tools,
            takes_images=self.launch.settings.vision,
        )

    def unread_calls(self) -> dict[str, Any] | None:
        """Its parser for Phi-4-mini belongs to a template of its own, and streams nothing."""
        template = self.launch.template
        return call_formats.by_sign(with_tools(template)) if lacks_tools(template) else None

    def translate(self, body: dict[str, Any]) -> dict[str, Any]:
        if "response_format" in body:
            body = body | {"response_format": _spaced(body["response_format"])}
        turns = [
            each | {"reasoning": each["reasoning_content"]} if "reasoning_content" in each else each
            for each in body.get("messages", ())
        ]
        # For a missing description it would write "null" into the prompt.
        tools = [{"function": {"description": ""} | each.get("function", each)} for each in body.get("tools", ())]
        return body | {name: value for name, value in (("messages", turns), ("tools", tools)) if value}

    async def prompt_ids(self, prompt: dict[str, Any]) -> list[int]:
        return (await self.ask("/tokenize", self.translate(prompt) | {"add_generation_prompt": True}))["tokens"]

    async def encode(self, text: str) -> list[int]:
        return (await self.ask("/tokenize", {"prompt": text, "add_special_tokens": False}))["tokens"]

    async def decode(self, ids: list[int]) -> str:
        return (await self.ask("/detokenize", {"tokens": ids}))["prompt"]

    async def score(self, model: str, prefixes: list[list[int]], candidates: list[list[int]]) -> list[list[float]]:
        # Not prompt_logprobs, which holds a whole prompt's logits at once and can run the engine out of memory.
        scores = []
        for start in range(0, len(prefixes), _POSITIONS):
            wanted = candidates[start : start + _POSITIONS]
            body = {"model": model, "prompt": prefixes[start : start + _POSITIONS], "max_tokens": 1, "temperature": 0}
            ids = sorted({id_ for row in wanted for id_ in row})
            body |= {"logprobs": 1, "logprob_token_ids": ids, "return_tokens_as_token_ids": True}
            for choice, row in zip((await self.ask("/v1/completions", body))["choices"], wanted, strict=True):
                scores.append([choice["logprobs"]["top_logprobs"][0][f"token_id:{id_}"] for id_ in row])
        return scores
