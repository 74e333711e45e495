"""Talking to a running vLLM, and reading why it ended."""

import re
from typing import ClassVar

from webui.models.precision import stored_precision
from webui.models.prompting.tool_template import lacks_tools, with_tools
from webui.serve.engines.vllm import hardware
from webui.serve.external.upstream import Upstream
from webui.serve.protocol import call_formats
from webui.serve.protocol.facts import LIKELIEST, EngineFacts
from webui.serve.protocol.requests import JSON_SPACING, Json
from webui.system.devices import held_cards

_SCORED_POSITIONS = 24  # in one request, which may name at most 128 candidate tokens
_FP8_FLAG = re.compile(r"(?:^| )(?:-q|--quantization|--kv-cache-dtype)[ =]fp8")
_FAILURE_PATTERNS = {
    r"estimated maximum model length is (?P<fits>\d+)": "out_of_memory.context",
    r"No available memory for the cache|CUDA out of memory|Cannot auto-fit": "out_of_memory.engine",
    r"Free memory on device .* is less than|Available memory on node .* is less than": "out_of_memory.taken",
    r"Model architectures (?P<what>\[.*?\]) (are not supported|failed to be inspected)": "engine_unsupported.model",
    r"error: (?P<cause>(unrecognized arguments|argument )[^\n]*)": "invalid_option.engine",
    r"(?P<cause>Total number of attention heads[^\n]*|LoRA rank \d+ is greater[^\n]*)": "engine_unsupported.refused",
    r"(?P<cause>[^\n:]*(Minimum capability|compute capability|vLLM (does not|only) )[^\n]*)": (
        "engine_unsupported.refused"
    ),
    r"(?P<cause>[^\n:]*(driver on your system is too old|no kernel image|libcuda\.so)[^\n]*)": "cuda_mismatch.error",
    r"(?P<cause>Failed to infer device type)": "cuda_mismatch.error",
    r"(?P<cause>NCCL error[^\n]*)": "cuda_mismatch.nccl",
}


class Vllm(Upstream):
    title = "vLLM"
    unsupported: ClassVar = {"best_of": (1,), "suffix": ("",), "functions": ([],)}
    failure_patterns = _FAILURE_PATTERNS

    async def describe(self) -> EngineFacts:
        listing = await self.ask("/v1/models")
        precisions = [hardware.precision(self.launch, held_cards())]
        if stored := stored_precision(self.launch.source):
            precisions.append(stored)
        if _FP8_FLAG.search(" ".join(self.launch.flags)):
            precisions.append("fp8")
        return EngineFacts(
            context=next(model["max_model_len"] for model in listing["data"] if model.get("max_model_len")),
            precisions=precisions,
            takes_tools=self.launch.takes_tools,
            takes_images=self.launch.settings.vision,
        )

    def unparsed_call_format(self) -> Json | None:
        # vLLM's parser for Phi-4-mini belongs to a template of its own, and streams nothing.
        template = self.launch.template
        return call_formats.by_sign(with_tools(template)) if lacks_tools(template) else None

    def translate(self, body: Json) -> Json:
        body = dict(body)
        if "response_format" in body:
            body["response_format"] = _with_json_spacing(body["response_format"])
        if body.get("messages"):
            body["messages"] = [_with_reasoning(message) for message in body["messages"]]
        return body

    def one_of(self, labels: list[str]) -> Json:
        return {"structured_outputs": {"choice": labels}}

    async def prompt_ids(self, prompt: Json) -> list[int]:
        answer = await self.ask("/tokenize", self.translate(prompt) | {"add_generation_prompt": True})
        return answer["tokens"]

    async def encode(self, text: str) -> list[int]:
        answer = await self.ask("/tokenize", {"prompt": text, "add_special_tokens": False})
        return answer["tokens"]

    async def decode(self, ids: list[int]) -> str:
        answer = await self.ask("/detokenize", {"tokens": ids})
        return answer["prompt"]

    async def score(self, model: str, prefixes: list[list[int]], candidates: list[list[int]]) -> list[list[float]]:
        scores = []
        for start in range(0, len(prefixes), _SCORED_POSITIONS):
            end = start + _SCORED_POSITIONS
            scores += await self._score_batch(model, prefixes[start:end], candidates[start:end])
        return scores

    async def _score_batch(
        self, model: str, prefixes: list[list[int]], candidates: list[list[int]]
    ) -> list[list[float]]:
        # Not prompt_logprobs, which holds a whole prompt's logits at once and can run the engine out of memory.
        body = {
            "model": model,
            "prompt": prefixes,
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": 1,
            "logprob_token_ids": sorted({token for tokens in candidates for token in tokens} - {LIKELIEST}),
            "return_tokens_as_token_ids": True,
        }
        answer = await self.ask("/v1/completions", body)
        scores = []
        for choice, tokens in zip(answer["choices"], candidates, strict=True):
            logprobs = choice["logprobs"]["top_logprobs"][0]
            logprobs[f"token_id:{LIKELIEST}"] = choice["logprobs"]["token_logprobs"][0]  # that of the greedy choice
            scores.append([logprobs[f"token_id:{token}"] for token in tokens])
        return scores


def _with_json_spacing(response_format: Json) -> Json:
    """Returns the response format with the built-in engine's separators. vLLM's own have no spaces."""
    if response_format["type"] == "text":
        return response_format
    json_schema = response_format.get("json_schema") or {"name": "reply", "schema": {"type": "object"}}
    spaced_schema = {"x-guidance": JSON_SPACING} | json_schema["schema"]
    return {"type": "json_schema", "json_schema": json_schema | {"schema": spaced_schema}}


def _with_reasoning(message: Json) -> Json:
    """Returns the message with its reasoning also under the name that vLLM reads."""
    if "reasoning_content" not in message:
        return message
    return message | {"reasoning": message["reasoning_content"]}
