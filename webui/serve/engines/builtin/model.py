"""A loaded model that generates and scores. It sees token ids, and knows nothing of HTTP."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from queue import SimpleQueue
from typing import Any

import torch

from webui.core.problems import error
from webui.data.tokens import Inputs
from webui.forward import attention
from webui.forward.logprobs import picked
from webui.models.precision import stored_precision
from webui.models.sizes import sizes_of
from webui.models.tokenizer import declared_stop_ids, load_format
from webui.serve import call_formats
from webui.serve.engines.builtin.batching import Batcher
from webui.serve.engines.builtin.generation import Generation, Sampler, Step
from webui.serve.engines.builtin.runners import OnnxRunner, TorchRunner
from webui.serve.engines.builtin.schema import Schemas
from webui.serve.engines.builtin.text import TextStream
from webui.serve.facts import EngineFacts
from webui.serve.launch import Launch
from webui.serve.requests import ChatRequest, CompletionRequest, ScoreRequest

_MOST_DIFFERENCE = {"float32": 0.005, "float16": 0.1, "bfloat16": 0.5}  # in log-probability


class ServedModel:
    def __init__(self, launch: Launch) -> None:
        self.names, self.image_hosts, self.chat = list(launch.served), launch.image_hosts, load_format(launch.settings)
        self.tokenizer = self.chat.tokenizer
        # As declared, not as the template implies: other engines go by the files, and the check must see what they see.
        self._stop_ids = declared_stop_ids(launch.settings, self.tokenizer)
        self._schemas = Schemas(self.tokenizer, self._stop_ids)
        self._defaults, longest = launch.sampling, sizes_of(launch.source.weights).context
        self._runner = (OnnxRunner if launch.source.format == "onnx" else TorchRunner)(launch)
        self._thread = ThreadPoolExecutor(1)
        # Padded embeddings have rows that are no token, and some tokenizers have tokens that the model lacks.
        self.vocabulary = min(len(self.tokenizer), self._runner.rows)
        self.context = min(launch.context or longest, longest)
        takes_images = self.chat.processor is not None
        self.facts = EngineFacts(
            context=self.context,
            precisions=list(filter(None, (self._runner.precision, stored_precision(launch.settings)))),
            stop_ids=self._stop_ids,
            spare_tokens=len(self.tokenizer) - self.vocabulary,
            takes_tools=launch.takes_tools,
            thinks=launch.thinks,
            takes_images=takes_images,
            scores_images=takes_images,
        )
        self._batcher: Batcher | None = None
        if launch.batches:
            self.facts.not_batching = self._start_batching(launch)
        if isinstance(self._runner, TorchRunner) and self._batcher is None:
            attention.use_where_needed(self._runner.model)

    @cached_property
    def call_format(self) -> dict[str, Any] | None:
        return call_formats.response_template(self.tokenizer)

    def _start_batching(self, launch: Launch) -> str | None:
        """Returns why not. It is kept only if a batch gives the log-probabilities that one plain pass does."""
        if not isinstance(runner := self._runner, TorchRunner):
            return "ONNX"
        if obstacle := runner.batching_obstacle(len(self.names)) or (None if self._stop_ids else "eos_token"):
            return obstacle
        token_bytes = sizes_of(launch.source.weights).cache_values * runner.model.dtype.itemsize
        prompts = [
            self.chat.prompt_ids([{"role": "user", "content": text}]) for text in ("Hi", "Count to three, please.")
        ]
        done: SimpleQueue[tuple[int, Step | Exception]] = SimpleQueue()
        runner.model.set_attn_implementation("sdpa")  # the batcher makes its paged attention from that alone
        try:
            batcher = Batcher(
                runner.model, token_bytes, self._stop_ids[0], lambda each: each.fail(RuntimeError("batch"))
            )
        except Exception as cause:
            return f"{type(cause).__name__}: {cause}"[:200]
        asked = CompletionRequest.model_validate(
            {"model": launch.name, "prompt": "", "max_tokens": 3, "temperature": 0}
        )
        trials = [self.generation(prompt, asked, 0) for prompt in prompts]
        for index, trial in enumerate(trials):
            trial.emit = lambda step, index=index: done.put((index, step))  # type: ignore[misc]
            batcher.start(trial)
        steps: list[list[Any]] = [[] for _ in trials]
        while not all(own and getattr(own[-1], "finish_reason", True) for own in steps):
            index, step = done.get()
            steps[index].append(step)
        for trial, own in zip(trials, steps, strict=True):
            if isinstance(own[-1], Step):
                logprobs = runner.reply_logprobs(launch.name, trial.prompt, trial.reply)
                plain = picked(logprobs, [[id_] for id_ in trial.reply])[:, 0]
                batched = torch.tensor([step.logprob for step in own])
                if (plain - batched).abs().max() <= _MOST_DIFFERENCE[runner.precision]:
                    continue
            batcher.stop()
            return "continuous batching"
        self._batcher, batcher.take_over = batcher, self._run_alone
        return None

    def score(self, asked: ScoreRequest, images: Inputs | None = None) -> Future[list[list[float]]]:
        def work() -> list[list[float]]:
            logprobs = self._runner.reply_logprobs(asked.model, asked.prompt_ids, asked.reply_ids, images)
            if not (scores := picked(logprobs, asked.candidates)).isfinite().all():
                raise error("not_finite.output", precision=self._runner.precision)
            return scores.tolist()

        return self._thread.submit(work)

    def generation(
        self,
        prompt: list[int],
        asked: ChatRequest | CompletionRequest,
        index: int,
        images: Inputs | None = None,
    ) -> Generation:
        is_chat, schema = isinstance(asked, ChatRequest), asked.schema_to_follow()
        return Generation(
            model=asked.model,
            prompt=prompt,
            max_tokens=min(asked.limit or self.context, self.context - len(prompt)),
            top=asked.rivals,
            sampler=Sampler(asked, self._defaults, index),
            stream=TextStream(self.tokenizer, asked.stops, [] if is_chat else prompt[-4:], keeps_special=is_chat),
            constraint=self._schemas.constraint(*schema) if schema else None,
            stop_ids=self._stop_ids,
            vocabulary=self.vocabulary,
            precision=self._runner.precision,
            images=images,
        )

    def start(self, generation: Generation) -> None:
        (self._batcher.start if self._batcher else self._run_alone)(generation)

    def _run_alone(self, generation: Generation) -> None:
        def work() -> None:
            try:
                if not generation.is_over:
                    self._runner.run(generation)
                if not generation.is_over:
                    raise RuntimeError("The model ended without finishing its reply.")
            except Exception as crash:
                generation.fail(crash)

        self._thread.submit(work)
