"""A loaded model that generates and scores. It sees token ids, and knows nothing of HTTP."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from random import Random
from typing import Any

from webui.core.log import log
from webui.core.problems import error
from webui.data.tokenize.chat_format import Inputs
from webui.generation.batch import ContinuousBatch
from webui.models.precision import stored_precision
from webui.models.prompting.tokenizer import declared_stop_ids, load_format
from webui.models.size.memory import WANTED_CACHE_TOKENS
from webui.models.size.sizes import sizes_of
from webui.serve.engines.builtin.generation import Generation, sampling_params
from webui.serve.engines.builtin.runners import TorchRunner, load_runner
from webui.serve.engines.builtin.schema import Constraint, ConstraintCompiler
from webui.serve.engines.builtin.scoring import Scores, Scoring
from webui.serve.engines.builtin.text import TextStream
from webui.serve.engines.builtin.turns import Turns
from webui.serve.launch import Launch
from webui.serve.protocol import call_formats
from webui.serve.protocol.facts import EngineFacts
from webui.serve.protocol.requests import ChatRequest, GenerationRequest, ScoreRequest

_DECODING_CONTEXT_TOKENS = 4  # a completion's text continues the prompt's, so it is decoded after its last tokens
_TRIAL_QUESTIONS = ("Hi", "Count to three, please.")  # on which the fast paths are proved


class ServedModel:
    def __init__(self, launch: Launch) -> None:
        self.names = list(launch.served)
        self.image_hosts = launch.image_hosts
        self.chat = load_format(launch.settings)
        self.tokenizer = self.chat.tokenizer
        # As declared, not as the template implies: other engines go by the files, and the check must see what they see.
        self._stop_ids = declared_stop_ids(launch.settings, self.tokenizer)
        self._constraints = ConstraintCompiler(self.chat, self._stop_ids)
        self._default_sampling = launch.sampling
        max_context = sizes_of(launch.source.weights).context
        self.context = min(launch.context or max_context, max_context)

        # All of torch's work is done on this thread. A second would get OpenMP threads of its own, and with more of
        # those than cores, they sleep between operations. That makes a token on a CPU a third slower.
        self._thread = ThreadPoolExecutor(1)
        self._runner = self._thread.submit(load_runner, launch, len(self.tokenizer)).result()
        self._turns = Turns(self._runner, self._thread, favours_short=not launch.is_bulk)
        self._scoring = Scoring(self._runner, self._turns, self._thread)
        self.vocabulary_size = self._runner.vocabulary_size
        not_batching = self._thread.submit(self._start_batching, launch).result() if launch.batches else None
        self.max_choices = launch.max_choices if self._turns.batch is not None else 1
        self.facts = self._describe(launch)
        self.facts.not_batching = not_batching
        self.facts.batches_in_bulk = launch.is_bulk and self._turns.batch is not None

    def _describe(self, launch: Launch) -> EngineFacts:
        precisions = (self._runner.precision, stored_precision(launch.settings))
        takes_images = self.chat.processor is not None
        return EngineFacts(
            context=self.context,
            precisions=[precision for precision in precisions if precision],
            stop_ids=self._stop_ids,
            spare_tokens=len(self.tokenizer) - self.vocabulary_size,
            takes_tools=launch.takes_tools,
            systems=launch.systems,
            reply_forms=launch.reply_forms,
            thinks=launch.thinks,
            takes_images=takes_images,
            scores_images=takes_images,
        )

    @cached_property
    def call_format(self) -> dict[str, Any] | None:
        return call_formats.response_template(self.tokenizer)

    def score(self, request: ScoreRequest, images: Inputs | None = None) -> Future[Scores]:
        return self._scoring.start(request, images)

    def generation(
        self, prompt: list[int], request: GenerationRequest, choice_index: int, images: Inputs | None = None
    ) -> Generation:
        """Returns one reply to the request, not yet started."""
        is_chat = isinstance(request, ChatRequest)
        preceding_ids = [] if is_chat else prompt[-_DECODING_CONTEXT_TOKENS:]
        return Generation(
            model=request.model,
            prompt=prompt,
            max_tokens=min(request.token_limit or self.context, self.context - len(prompt)),
            top_logprobs=request.top_logprob_count if request.wants_logprobs else None,
            sampling=sampling_params(request, self._default_sampling),
            random=Random(None if request.seed is None else f"{request.seed} {choice_index}"),
            stream=TextStream(self.tokenizer, request.stop_strings, preceding_ids, keeps_special=is_chat),
            grammar=self._constraint(prompt, request),
            stop_ids=self._stop_ids,
            images=images,
        )

    def may_think(self, request: GenerationRequest) -> bool:
        """Returns whether the reply may begin with reasoning. One that is forced to be a call may not."""
        if request.schema_to_follow() is None and not request.labels_to_follow:
            return True
        has_marks = self._constraints.reasoning_tokens is not None
        return has_marks and isinstance(request, ChatRequest) and not request.forced_functions

    def _constraint(self, prompt: list[int], request: GenerationRequest) -> Constraint | None:
        form = request.schema_to_follow() or request.labels_to_follow
        return self._constraints.constraint(form, prompt, self.may_think(request)) if form else None

    def start(self, generation: Generation) -> None:
        self._turns.start(generation)

    def _start_batching(self, launch: Launch) -> str | None:
        """Fits the context to the free memory, and starts the batch. Returns why there is none, if there is none."""
        if not isinstance(self._runner, TorchRunner):
            return "ONNX"
        prompts = [self.chat.prompt_ids([{"role": "user", "content": question}]) for question in _TRIAL_QUESTIONS]
        not_batching = self._runner.use_fast_paths(prompts, self.context)
        engine = self._runner.engine
        capacity = engine.capacity(max(WANTED_CACHE_TOKENS, self.context))
        if launch.context and capacity.tokens < self.context:
            raise error("out_of_memory.context", fits=capacity.tokens)
        self.context = min(self.context, capacity.tokens)
        log("cache", tokens=capacity.tokens)
        if not_batching is None:
            step_tokens = engine.passes.backend.profile.serving_step_tokens
            self._turns.batch = ContinuousBatch(engine.runner, capacity, step_tokens, self._turns.start_outside)
        else:
            self._turns.group_tokens = capacity.tokens
        return not_batching
