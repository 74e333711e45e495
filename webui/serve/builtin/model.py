"""A loaded model that generates and scores. It sees token ids, and knows nothing of HTTP."""

from concurrent.futures import Future, ThreadPoolExecutor

import torch

from webui.data.tokens import ChatFormat
from webui.models.folder import context_length
from webui.models.precision import stored_precision
from webui.models.tokenizer import declared_stop_ids, load_tokenizer
from webui.problems import error
from webui.serve.builtin.generation import Generation, Sampler
from webui.serve.builtin.runners import OnnxRunner, TorchRunner
from webui.serve.builtin.schema import Schemas
from webui.serve.builtin.text import TextStream
from webui.serve.launch import Launch
from webui.serve.requests import ChatRequest, CompletionRequest, ScoreRequest


class ServedModel:
    def __init__(self, launch: Launch) -> None:
        self.names, self.tokenizer = list(launch.served), load_tokenizer(launch.settings)
        # As declared, not as the template implies: other engines go by the files, and the check must see what they see.
        self._stop_ids = declared_stop_ids(launch.settings, self.tokenizer)
        self.chat, self._schemas = ChatFormat(self.tokenizer, self._stop_ids), Schemas(self.tokenizer, self._stop_ids)
        self._defaults, longest = launch.sampling, context_length(launch.source.weights)
        self._runner = (OnnxRunner if launch.source.format == "onnx" else TorchRunner)(launch)
        self._thread = ThreadPoolExecutor(1)
        # Padded embeddings have rows that are no token, and some tokenizers have tokens that the model lacks.
        self.vocabulary = min(len(self.tokenizer), self._runner.rows)
        self.context = min(launch.context or longest, longest)
        self.facts = {
            "context": self.context,
            "precisions": list(filter(None, (self._runner.precision, stored_precision(launch.settings)))),
            "stop_ids": self._stop_ids,
            "spare_tokens": len(self.tokenizer) - self.vocabulary,
            "takes_tools": launch.takes_tools,
        }

    def score(self, asked: ScoreRequest) -> Future[list[list[float]]]:
        def work() -> list[list[float]]:
            logprobs = self._runner.reply_logprobs(asked.model, asked.prompt_ids, asked.reply_ids)
            if not (scores := logprobs.gather(1, torch.tensor(asked.candidates))).isfinite().all():
                raise error("not_finite.output", precision=self._runner.precision)
            return scores.tolist()

        return self._thread.submit(work)

    def generation(
        self, prompt: list[int], asked: ChatRequest | CompletionRequest, index: int, keeps_special: bool = False
    ) -> Generation:
        is_chat, schema = isinstance(asked, ChatRequest), asked.schema_to_follow()
        return Generation(
            model=asked.model,
            prompt=prompt,
            max_tokens=min(asked.limit or self.context, self.context - len(prompt)),
            top=asked.rivals,
            sampler=Sampler(asked, self._defaults, index),
            stream=TextStream(self.tokenizer, asked.stops, [] if is_chat else prompt[-4:], keeps_special),
            constraint=self._schemas.constraint(*schema) if schema else None,
            stop_ids=self._stop_ids,
            vocabulary=self.vocabulary,
            precision=self._runner.precision,
        )

    def start(self, generation: Generation) -> None:
        def work() -> None:
            try:
                if not generation.is_over:
                    self._runner.run(generation)
                if not generation.is_over:
                    raise RuntimeError("The model ended without finishing its reply.")
            except Exception as crash:
                generation.fail(crash)

        self._thread.submit(work)
