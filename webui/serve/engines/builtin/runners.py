"""The weights at work: in torch, with any number of adapters, or as a static graph in ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from webui.data.tokens import Inputs
from webui.forward import attention
from webui.forward.logprobs import Slices, reply_logprobs
from webui.models import load
from webui.models.folder import ONNX, odd_layers, tunes_experts
from webui.serve.engines.builtin.generation import Generation
from webui.serve.launch import Launch
from webui.system import programs


class TorchRunner:
    def __init__(self, launch: Launch) -> None:
        self.precision = load.serving_precision(launch.settings)
        base = launch.settings.model_copy(update={"adapter": None, "weights": launch.source.weights})
        self.model = load.load_model(base, self.precision, with_adapter=bool(launch.settings.adapter))
        self._sees = base.vision
        self._tunes_experts = any(each.adapter and tunes_experts(each.adapter) for each in launch.served.values())
        self._adapters = {name: f"adapter{at}" for at, (name, each) in enumerate(launch.served.items()) if each.adapter}
        for name, key in self._adapters.items():
            self.model = load.add_adapter(self.model, launch.served[name], key).eval()
        self.rows = len(self.model.get_input_embeddings().weight)

    @contextmanager
    def speaking_as(self, name: str) -> Iterator[None]:
        """One adapter at a time: quantised layers can't mix them in a batch."""
        if name in self._adapters and self.model.active_adapter != self._adapters[name]:
            self.model.set_adapter(self._adapters[name], inference_mode=True)
        if self._adapters and name not in self._adapters:
            with self.model.disable_adapter():
                yield
        else:
            yield

    def batching_obstacle(self, models: int) -> str | None:
        if others := odd_layers(self.model.config.get_text_config().to_dict()):
            return min(others)
        if self._sees:
            return "images"
        if self._tunes_experts:
            return "experts"  # PEFT swaps their weights during each pass, so no two passes may be under way
        if (kind := self.model.config.get_text_config()._attn_implementation) not in attention.LIKE_SDPA:
            return kind  # the batcher would switch it to one that scoring can't use
        if len({each.device for each in self.model.parameters()}) > 1:
            return "device_map"
        return "adapters" if models > 1 else None  # a batch has one adapter, and its cache knows only tokens

    def reply_logprobs(self, name: str, prompt: list[int], reply: list[int], images: Inputs | None = None) -> Slices:
        with self.speaking_as(name):
            yield from reply_logprobs(self.model, prompt, reply, images)

    @torch.no_grad()
    def run(self, generation: Generation) -> None:
        def next_token(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            if generation.is_over:  # on some devices generate runs one step ahead of its stopping criteria
                return scores
            token = torch.tensor([generation.advance(scores[0])], device=scores.device)
            return torch.zeros_like(scores).index_fill(1, token, 1)

        def should_stop(ids: torch.Tensor, _: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([generation.is_over], device=ids.device)

        ids = torch.tensor([generation.prompt + generation.reply], device=self.model.device)
        with self.speaking_as(generation.model):
            self.model.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=generation.max_tokens - len(generation.reply),
                do_sample=False,  # the sampler has chosen; greedy search only follows it
                use_cache=True,
                logits_processor=LogitsProcessorList([next_token]),
                stopping_criteria=StoppingCriteriaList([should_stop]),
                **load.image_inputs(self.model, generation.images, ids.shape[1]),
            )


class OnnxRunner:
    precision = "float32"

    def __init__(self, launch: Launch) -> None:
        programs.require_module("onnxruntime")
        from webui.models.run_onnx import Graph

        self._graph = Graph(launch.source.weights / ONNX)
        self.rows = self._graph.vocabulary

    def reply_logprobs(self, name: str, prompt: list[int], reply: list[int], images: Inputs | None = None) -> Slices:
        """In two passes, so that the check covers the cache."""
        logits, cache = self._graph.step([prompt], None)
        rows = [logits[0, -1:], *([self._graph.step([reply[:-1]], cache)[0][0]] if reply[:-1] else [])]
        return (torch.from_numpy(each).log_softmax(-1) for each in rows)

    def run(self, generation: Generation) -> None:
        ids, cache = generation.prompt, None
        while not generation.is_over:
            logits, cache = self._graph.step([ids], cache)
            ids = [generation.advance(torch.from_numpy(logits[0, -1]))]
