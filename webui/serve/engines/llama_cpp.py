"""llama-server: its command line, talking to it, and reading why it ended."""

from typing import Any, ClassVar

from webui.models import gguf_file
from webui.serve.engine import Container
from webui.serve.external.program import ProgramEngine
from webui.serve.external.upstream import SOCKET, Upstream
from webui.serve.facts import EngineFacts
from webui.serve.launch import Launch, with_flags
from webui.system import programs

_MOST_CONTEXT = 32_768  # unless more is asked for: its cache is taken whole at the start
_SAMPLING = {"temperature": "--temp", "top_p": "--top-p", "top_k": "--top-k", "min_p": "--min-p"}
_SAMPLING |= {"repetition_penalty": "--repeat-penalty"}
_SIGNS = (
    (r"unknown (model architecture|pre-tokenizer type): (?P<what>[^\n]*)", "engine_unsupported.old_llama_cpp"),
    (r"error(: | while handling )(?P<cause>(invalid )?argument[^\n]*)", "invalid_option.engine"),
    (r"failed to allocate|out of memory", "out_of_memory.engine"),
    (r"error loading model: (?P<cause>[^\n]*)", "damaged_file.gguf"),
)


def arguments(launch: Launch, listen: dict[str, list[str]]) -> list[str]:
    assert launch.source.gguf
    context = launch.context or min(
        _MOST_CONTEXT, gguf_file.read_settings(launch.source.gguf).get("context_length", 4096)
    )
    flags = {"--model": [str(launch.source.gguf)], **listen, "--alias": [launch.name], "--ctx-size": [str(context)]}
    flags |= {name: [] for name in ("--jinja", "--no-prefill-assistant", "--no-webui", "--offline")}
    flags |= {flag: [str(launch.sampling[name])] for name, flag in _SAMPLING.items()}
    flags["--repeat-last-n"] = [str(context)]  # all of it, as on the other engines. Newer builds refuse -1.
    return with_flags(flags, launch.flags)


class LlamaCpp(Upstream):
    title = "llama.cpp"
    unsupported: ClassVar = {"best_of": (1,), "echo": (False,), "suffix": ("",), "functions": ([],)}
    most_choices = 1  # it takes as many as it has slots, but counts the tokens of one alone
    signs = _SIGNS

    async def describe(self) -> EngineFacts:
        assert self.launch.source.gguf
        properties = await self.ask("/props")
        return EngineFacts(
            context=properties["default_generation_settings"]["n_ctx"],
            precisions=[gguf_file.precision(self.launch.source.gguf)],
            takes_tools=self.launch.takes_tools,
        )

    def translate(self, body: dict[str, Any]) -> dict[str, Any]:
        body = {"repeat_penalty" if name == "repetition_penalty" else name: value for name, value in body.items()}
        # Asked for no rivals, it gives no log-probabilities at all.
        if "messages" in body and body.get("logprobs"):
            body["top_logprobs"] = body.get("top_logprobs") or 1
        elif "prompt" in body and body.get("logprobs") == 0:
            body["logprobs"] = 1
        if body.get("response_format") == {"type": "json_object"}:
            body["response_format"] = {"type": "json_object", "schema": {"type": "object"}}
        return body | ({"seed": body["seed"] % (2**32 - 1)} if "seed" in body else {})

    async def prompt_ids(self, prompt: dict[str, Any]) -> list[int]:
        text = (await self.ask("/apply-template", prompt))["prompt"]
        return (await self.ask("/tokenize", {"content": text, "add_special": True}))["tokens"]

    async def encode(self, text: str) -> list[int]:
        return (await self.ask("/tokenize", {"content": text}))["tokens"]

    async def decode(self, ids: list[int]) -> str:
        return (await self.ask("/detokenize", {"tokens": ids}))["content"]

    async def score(self, model: str, prefixes: list[list[int]], candidates: list[list[int]]) -> list[list[float]]:
        """It lists only its likeliest tokens. One that is not even among thousands gets the score of the last."""
        scores = []
        for prefix, row in zip(prefixes, candidates, strict=True):
            for listed in (40, 4000):
                # Half a character would make it hold the token, and its list, back. The list is from before the bias.
                body = {"prompt": prefix, "n_predict": 1, "n_probs": listed, "temperature": 0}
                answer = await self.ask("/completion", body | {"logit_bias": [["a", 1000]]})
                known = {each["id"]: each["logprob"] for each in answer["completion_probabilities"][0]["top_logprobs"]}
                if known.keys() >= {*row}:
                    break
            scores.append([max(-100.0, known.get(id_, min(known.values()))) for id_ in row])
        return scores


class LlamaCppEngine(ProgramEngine):
    name = "llama.cpp"
    title = "llama.cpp"
    order = 2
    formats = ("gguf",)
    program = "llama-server"
    upstream = LlamaCpp
    container = Container(image="ghcr.io/ggml-org/llama.cpp:server", entrypoint_words=1)

    def command(self, launch: Launch) -> list[str]:
        return [programs.require(self.program), *arguments(launch, {"--host": [SOCKET]})]

    def public_command(self, launch: Launch, host: str, port: int) -> list[str]:
        return [self.program, *arguments(launch, {"--host": [host], "--port": [str(port)]})]


ENGINE = LlamaCppEngine()
