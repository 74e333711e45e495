"""llama-server: its command line, talking to it, and reading why it ended."""

import json
from typing import Any, ClassVar

from webui.models.stored import gguf_file
from webui.serve.engine import Container
from webui.serve.external.program import ProgramEngine
from webui.serve.external.upstream import SOCKET, Upstream
from webui.serve.launch import Flags, Launch, with_flags
from webui.serve.protocol.facts import LIKELIEST, EngineFacts
from webui.serve.protocol.requests import Json
from webui.system import programs

_MAX_DEFAULT_CONTEXT = 32_768  # it allocates its whole KV cache at the start
_FALLBACK_CONTEXT = 4096  # for a file that states none
_SAMPLING_FLAGS = {
    "temperature": "--temp",
    "top_p": "--top-p",
    "top_k": "--top-k",
    "min_p": "--min-p",
    "repetition_penalty": "--repeat-penalty",
}
_RENAMED_FIELDS = {"repetition_penalty": "repeat_penalty"}
_SEED_LIMIT = 2**32 - 1  # its seeds have 32 bits, and this one asks for a random seed
_TOP_TOKEN_COUNTS = (40, 4000)  # scoring asks for a short list first, and for the long one if a candidate is missing
_MIN_SCORE = -100.0
_MAX_REPETITIONS = 1000  # that its grammars can count
_FAILURE_PATTERNS = {
    r"unknown (model architecture|pre-tokenizer type): (?P<what>[^\n]*)": "engine_unsupported.old_llama_cpp",
    r"error(: | while handling )(?P<cause>(invalid )?argument[^\n]*)": "invalid_option.engine",
    r"failed to allocate|out of memory": "out_of_memory.engine",
    r"error loading model: (?P<cause>[^\n]*)": "damaged_file.gguf",
}


def arguments(launch: Launch, listen_flags: Flags) -> list[str]:
    assert launch.source.gguf
    context = launch.context
    if not context:
        model_context = gguf_file.read_settings(launch.source.gguf).get("context_length", _FALLBACK_CONTEXT)
        context = min(model_context, _MAX_DEFAULT_CONTEXT)

    flags = {
        "--model": [str(launch.source.gguf)],
        **listen_flags,
        "--alias": [launch.name],
        "--ctx-size": [str(context)],
        "--jinja": [],
        "--no-prefill-assistant": [],
        "--no-webui": [],
        "--offline": [],
    }
    if launch.thinks_only_if_asked:  # llama.cpp would switch it on, and so build another prompt than training did
        flags["--chat-template-kwargs"] = [json.dumps({"enable_thinking": False})]
    sampling = launch.sampling
    for name, flag in _SAMPLING_FLAGS.items():
        flags[flag] = [str(sampling[name])]
    # The repetition penalty covers the whole context, as on the other engines. Newer builds refuse -1 for that.
    flags["--repeat-last-n"] = [str(context)]
    return with_flags(flags, launch.flags)


def _without_long_limits(schema: Any) -> Any:
    """Drops the limits that llama.cpp can't compile, as pydantic's URLs have. It would ignore the whole schema."""
    if isinstance(schema, list):
        return [_without_long_limits(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for keyword, value in schema.items():
        is_long_limit = keyword in ("maxLength", "maxItems") and isinstance(value, int) and value > _MAX_REPETITIONS
        if not is_long_limit:
            kept[keyword] = _without_long_limits(value)
    return kept


def _without_root_ref(response_format: Json) -> Json:
    """Moves a `$ref` at the schema's root, as a recursive pydantic model has, into an `anyOf` of one.

    llama.cpp resolves no reference that stands below such a root, and allows any value in its place.
    """
    wrapper = response_format.get("json_schema") or {}
    schema = dict(wrapper.get("schema", {}))
    if "$ref" not in schema:
        return response_format
    schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    return response_format | {"json_schema": wrapper | {"schema": schema}}


class LlamaCpp(Upstream):
    title = "llama.cpp"
    unsupported: ClassVar = {"best_of": (1,), "echo": (False,), "suffix": ("",), "functions": ([],)}
    failure_patterns = _FAILURE_PATTERNS

    async def describe(self) -> EngineFacts:
        assert self.launch.source.gguf
        properties = await self.ask("/props")
        return EngineFacts(
            context=properties["default_generation_settings"]["n_ctx"],
            precisions=[gguf_file.precision(self.launch.source.gguf)],
            takes_tools=self.launch.takes_tools,
        )

    def translate(self, body: Json) -> Json:
        body = {_RENAMED_FIELDS.get(name, name): value for name, value in body.items()}
        # Asked for no top log-probabilities, it leaves out that of the chosen token too.
        if "messages" in body and body.get("logprobs"):
            body["top_logprobs"] = body.get("top_logprobs") or 1
        elif "prompt" in body and body.get("logprobs") == 0:
            body["logprobs"] = 1
        if body.get("response_format") == {"type": "json_object"}:
            body["response_format"] = {"type": "json_object", "schema": {"type": "object"}}
        elif "response_format" in body:
            body["response_format"] = _without_root_ref(_without_long_limits(body["response_format"]))
        if "seed" in body:
            body["seed"] %= _SEED_LIMIT
        return body

    def one_of(self, labels: list[str]) -> Json:
        return {"grammar": "root ::= " + " | ".join(json.dumps(label, ensure_ascii=False) for label in labels)}

    async def prompt_ids(self, prompt: Json) -> list[int]:
        rendered = await self.ask("/apply-template", prompt)
        answer = await self.ask("/tokenize", {"content": rendered["prompt"], "add_special": True})
        return answer["tokens"]

    async def encode(self, text: str) -> list[int]:
        answer = await self.ask("/tokenize", {"content": text})
        return answer["tokens"]

    async def decode(self, ids: list[int]) -> str:
        answer = await self.ask("/detokenize", {"tokens": ids})
        return answer["content"]

    async def score(self, model: str, prefixes: list[list[int]], candidates: list[list[int]]) -> list[list[float]]:
        return [await self._score_after(prefix, tokens) for prefix, tokens in zip(prefixes, candidates, strict=True)]

    async def _score_after(self, prefix: list[int], candidates: list[int]) -> list[float]:
        """Scores the candidates. llama.cpp lists only its likeliest tokens, so any other gets the last one's score."""
        for count in _TOP_TOKEN_COUNTS:
            logprobs = await self._top_logprobs(prefix, count)
            if all(token in logprobs for token in candidates):
                break
        lowest = min(logprobs.values())
        return [max(_MIN_SCORE, logprobs.get(token, lowest)) for token in candidates]

    async def _top_logprobs(self, prefix: list[int], count: int) -> dict[int, float]:
        body = {
            "prompt": prefix,
            "n_predict": 1,
            "n_probs": count,
            "temperature": 0,
            # If it chose half a character it would hold back the token and its list, so it is made to choose a letter.
            # The list is from before the bias.
            "logit_bias": [["a", 1000]],
        }
        answer = await self.ask("/completion", body)
        entries = answer["completion_probabilities"][0]["top_logprobs"]
        logprobs = {entry["id"]: entry["logprob"] for entry in entries}
        return logprobs | {LIKELIEST: max(logprobs.values())}


class LlamaCppEngine(ProgramEngine):
    name = "llama.cpp"
    title = "llama.cpp"
    order = 2
    formats = ("gguf",)
    program = "llama-server"
    max_choices = 1  # it takes as many as it has slots, but counts the tokens of one alone
    upstream = LlamaCpp
    container = Container(image="ghcr.io/ggml-org/llama.cpp:server", entrypoint_words=1)

    def command(self, launch: Launch) -> list[str]:
        return [programs.require(self.program), *arguments(launch, {"--host": [SOCKET]})]

    def public_command(self, launch: Launch, host: str, port: int) -> list[str]:
        return [self.program, *arguments(launch, {"--host": [host], "--port": [str(port)]})]


ENGINE = LlamaCppEngine()
