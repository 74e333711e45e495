"""The weights at work: in torch, with any number of adapters, or as a static graph in ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from webui.core.problems import error
from webui.core.workspace import read_json
from webui.data.tokenize.chat_format import Example, Inputs
from webui.forward import matmul, proving
from webui.forward.logprobs import Slices, reply_logprobs
from webui.forward.micro_batching import MicroBatching
from webui.forward.passes import Passes
from webui.generation import fallback
from webui.generation.batch import length_with_fixed_rotation
from webui.generation.engine import GenerationEngine
from webui.generation.request import Request
from webui.generation.sampler import advance
from webui.models import load
from webui.models.folder import ADAPTER_CONFIG, ONNX, changes_base
from webui.serve.launch import Launch
from webui.system import programs

_TOKENS_BESIDE_LONGEST = 1024  # in a pass that scores several replies


class TorchRunner:
    def __init__(self, launch: Launch, tokenizer_size: int) -> None:
        for source in launch.served.values():
            if len(launch.served) > 1 and source.adapter and changes_base(read_json(source.adapter / ADAPTER_CONFIG)):
                raise error("weights_mismatch.changes_base", adapter=source.adapter.name)
        self.precision = load.serving_precision(launch.settings)
        base = launch.settings.model_copy(update={"adapter": None, "weights": launch.source.weights})
        model = load.load_model(base, self.precision, with_adapter=bool(launch.settings.adapter))
        peft_names: dict[str, str | None] = dict.fromkeys(launch.served)
        for number, (name, source) in enumerate(launch.served.items()):
            if source.adapter:
                peft_names[name] = f"adapter{number}"
                model = load.add_adapter(model, source, f"adapter{number}").eval()
        self.engine = GenerationEngine(Passes(model.requires_grad_(False)), tokenizer_size, peft_names)
        self.vocabulary_size = self.engine.runner.vocabulary_size

    def use_fast_paths(self, prompts: list[list[int]], context: int) -> str | None:
        """Turns on those that are exact on these prompts. Returns why requests can't be batched, if they can't."""
        passes = self.engine.passes
        if why_not := proving.use_tree_if_exact(passes, [Example(ids, ids) for ids in prompts], context):
            return ", ".join(map(str, why_not.params.values()))
        has_plain_embedding = type(passes.model.get_input_embeddings()) is torch.nn.Embedding
        if has_plain_embedding and matmul.is_plain_linear(passes.model.get_output_embeddings()):
            proving.fuse_if_exact(passes)  # whose requests share the embedding and the head, whatever their adapters
        return None if self.engine.batches else "continuous batching"

    def reply_logprobs(self, name: str, prompt: list[int], reply: list[int], images: Inputs | None = None) -> Slices:
        with self.engine.runner.activated(name):
            yield from reply_logprobs(self.engine.runner.model, prompt, reply, images)

    @property
    def max_shared_length(self) -> float:
        """That of a prompt with its reply, if it is to be scored in one pass with others."""
        return length_with_fixed_rotation(self.engine.passes.model) if self.engine.batches else 0

    @contextmanager
    def shared_logprobs(self, name: str, pairs: list[tuple[list[int], list[int]]]) -> Iterator[list[Slices]]:
        """Yields those of each pair of prompt and reply. They must be read within the block, and in order."""
        passes = self.engine.passes
        longest = max(len(prompt) + len(reply) for prompt, reply in pairs)
        passes.micro_batching = MicroBatching(max_tokens=longest + _TOKENS_BESIDE_LONGEST)
        with self.engine.runner.activated(name), torch.inference_mode():
            yield passes.reply_logprobs(pairs, [None] * len(pairs))

    def groups(self, requests: list[Request], max_tokens: int) -> list[list[Request]]:
        return self.engine.padded_groups(requests, max_tokens)

    def generate(self, group: list[Request], should_pause: fallback.ShouldPause) -> None:
        fallback.generate(self.engine.runner, group, should_pause)


class OnnxRunner:
    precision = "float32"
    max_shared_length = 0

    def __init__(self, launch: Launch, tokenizer_size: int) -> None:
        programs.require_module("onnxruntime")
        from webui.models.run_onnx import Graph

        self._graph = Graph(launch.source.weights / ONNX)
        self.vocabulary_size = min(tokenizer_size, self._graph.vocabulary)

    def reply_logprobs(self, name: str, prompt: list[int], reply: list[int], images: Inputs | None = None) -> Slices:
        """Scores the reply in two passes, so that the check covers the graph's KV cache."""
        prompt_logits, kv_cache = self._graph.step([prompt], None)
        slices = [prompt_logits[0, -1:]]
        if len(reply) > 1:
            reply_logits, _ = self._graph.step([reply[:-1]], kv_cache)
            slices.append(reply_logits[0])
        return (torch.from_numpy(logits).log_softmax(-1) for logits in slices)

    def groups(self, requests: list[Request], max_tokens: int) -> list[list[Request]]:
        return [[request] for request in requests]

    def generate(self, group: list[Request], should_pause: fallback.ShouldPause) -> None:
        [request] = group
        new_ids = request.prompt + request.reply
        kv_cache = None
        while not request.is_over:
            logits, kv_cache = self._graph.step([new_ids], kv_cache)
            if advance([request], torch.from_numpy(logits[:, -1]), self.vocabulary_size):
                raise error("not_finite.output", precision=self.precision)
            new_ids = request.reply[-1:]
            if should_pause():
                return


Runner = TorchRunner | OnnxRunner


def load_runner(launch: Launch, tokenizer_size: int) -> Runner:
    runner = OnnxRunner if launch.source.format == "onnx" else TorchRunner
    return runner(launch, tokenizer_size)
