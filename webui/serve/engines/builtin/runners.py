"""The weights at work: in torch, with any number of adapters, or as a static graph in ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from webui.data.tokens import Inputs
from webui.forward import products
from webui.forward.logits import image_inputs
from webui.forward.logprobs import Slices, reply_logprobs
from webui.models import load
from webui.models.folder import ONNX, layers_without_kv_cache
from webui.serve.engines.builtin.generation import Generation
from webui.serve.engines.builtin.turns import ShouldPause
from webui.serve.launch import Launch
from webui.system import programs


class TorchRunner:
    def __init__(self, launch: Launch) -> None:
        self.precision = load.serving_precision(launch.settings)
        base = launch.settings.model_copy(update={"adapter": None, "weights": launch.source.weights})
        self.model = load.load_model(base, self.precision, with_adapter=bool(launch.settings.adapter))
        self._takes_images = base.vision

        self.peft_names: dict[str, str] = {}  # of the adapters, by the name that requests ask for
        for number, (name, source) in enumerate(launch.served.items()):
            if source.adapter:
                self.peft_names[name] = f"adapter{number}"
                self.model = load.add_adapter(self.model, source, self.peft_names[name]).eval()
        self.model.requires_grad_(False)
        products.use_where_faster(self.model)
        self.embedding_rows = len(self.model.get_input_embeddings().weight)

    @contextmanager
    def activated(self, name: str) -> Iterator[None]:
        """Makes the model answer as `name`. One adapter is active at a time: quantised layers can't mix them."""
        peft_name = self.peft_names.get(name)
        if peft_name:
            if self.model.active_adapter != peft_name:
                self.model.set_adapter(peft_name, inference_mode=True)
            yield
        elif self.peft_names:  # the base is asked for, beside its adapters
            with self.model.disable_adapter():
                yield
        else:
            yield

    def batching_obstacle(self) -> str | None:
        """Returns the feature of the model that rules out continuous batching, if it has one."""
        config = self.model.config.get_text_config()
        if layer_types := layers_without_kv_cache(config.to_dict()):
            return min(layer_types)
        if self._takes_images:
            return "images"
        devices = {parameter.device for parameter in self.model.parameters()}
        if len(devices) > 1:
            return "device_map"
        return None

    def reply_logprobs(self, name: str, prompt: list[int], reply: list[int], images: Inputs | None = None) -> Slices:
        with self.activated(name):
            yield from reply_logprobs(self.model, prompt, reply, images)

    @torch.no_grad()
    def run(self, generation: Generation, should_pause: ShouldPause) -> None:
        """Generates more of the reply, which may have begun in a batch or in an earlier turn."""

        def force_next_token(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            if generation.is_over:  # on some devices generate runs one step ahead of its stopping criteria
                return scores
            token = torch.tensor([generation.advance(scores[0])], device=scores.device)
            return torch.zeros_like(scores).index_fill(1, token, 1)

        def should_stop(ids: torch.Tensor, _: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([generation.is_over or should_pause()], device=ids.device)

        ids = torch.tensor([generation.prompt + generation.reply], device=self.model.device)
        with self.activated(generation.model):
            self.model.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=generation.max_tokens - len(generation.reply),
                do_sample=False,  # the sampler has chosen; greedy search only follows it
                use_cache=True,
                logits_processor=LogitsProcessorList([force_next_token]),
                stopping_criteria=StoppingCriteriaList([should_stop]),
                **image_inputs(self.model, generation.images, ids.shape[1]),
            )


class OnnxRunner:
    precision = "float32"

    def __init__(self, launch: Launch) -> None:
        programs.require_module("onnxruntime")
        from webui.models.run_onnx import Graph

        self._graph = Graph(launch.source.weights / ONNX)
        self.embedding_rows = self._graph.vocabulary

    def reply_logprobs(self, name: str, prompt: list[int], reply: list[int], images: Inputs | None = None) -> Slices:
        """Scores the reply in two passes, so that the check covers the graph's KV cache."""
        prompt_logits, kv_cache = self._graph.step([prompt], None)
        slices = [prompt_logits[0, -1:]]
        if len(reply) > 1:
            reply_logits, _ = self._graph.step([reply[:-1]], kv_cache)
            slices.append(reply_logits[0])
        return (torch.from_numpy(logits).log_softmax(-1) for logits in slices)

    def run(self, generation: Generation, should_pause: ShouldPause) -> None:
        new_ids = generation.prompt + generation.reply
        kv_cache = None
        while not generation.is_over:
            logits, kv_cache = self._graph.step([new_ids], kv_cache)
            token = generation.advance(torch.from_numpy(logits[0, -1]))
            new_ids = [token]
            if should_pause():
                return


def load_runner(launch: Launch) -> TorchRunner | OnnxRunner:
    return OnnxRunner(launch) if launch.source.format == "onnx" else TorchRunner(launch)
