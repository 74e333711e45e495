"""A loaded model that generates and scores. It sees token ids, and knows nothing of HTTP."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import cycle, islice
from queue import SimpleQueue
from typing import Any

import torch

from webui.core.problems import error
from webui.data.tokens import Example, Inputs
from webui.forward import attention
from webui.forward.logprobs import gather_logprobs
from webui.forward.passes import Passes
from webui.models.precision import stored_precision
from webui.models.sizes import sizes_of
from webui.models.tokenizer import declared_stop_ids, load_format
from webui.serve import call_formats
from webui.serve.engines.builtin.batching import Batcher
from webui.serve.engines.builtin.generation import Generation, Sampler, Step
from webui.serve.engines.builtin.runners import TorchRunner, load_runner
from webui.serve.engines.builtin.schema import Constraint, ConstraintAfterReasoning, SchemaCompiler, reasoning_tokens
from webui.serve.engines.builtin.steps import StepRunner
from webui.serve.engines.builtin.text import TextStream
from webui.serve.engines.builtin.turns import Turns
from webui.serve.facts import EngineFacts
from webui.serve.launch import Launch
from webui.serve.requests import ChatRequest, CompletionRequest, GenerationRequest, ScoreRequest

_DECODING_CONTEXT_TOKENS = 4  # a completion's text continues the prompt's, so it is decoded after its last tokens
# Continuous batching is tried on these, and compared with a plain forward pass.
_TRIAL_QUESTIONS = ("Hi", "Count to three, please.")
_TRIAL_TOKENS = 3
_MAX_LOGPROB_DIFFERENCE = {"float32": 0.005, "float16": 0.1, "bfloat16": 0.5}


class ServedModel:
    def __init__(self, launch: Launch) -> None:
        self.names = list(launch.served)
        self.image_hosts = launch.image_hosts
        self.chat = load_format(launch.settings)
        self.tokenizer = self.chat.tokenizer
        # As declared, not as the template implies: other engines go by the files, and the check must see what they see.
        self._stop_ids = declared_stop_ids(launch.settings, self.tokenizer)
        self._schemas = SchemaCompiler(self.tokenizer, self._stop_ids)
        self._reasoning_tokens = reasoning_tokens(self.chat, self._stop_ids)
        self._default_sampling = launch.sampling
        max_context = sizes_of(launch.source.weights).context
        self.context = min(launch.context or max_context, max_context)

        # All of torch's work is done on this thread. A second would get OpenMP threads of its own, and with more of
        # those than cores, they sleep between operations. That makes a token on a CPU a third slower.
        self._thread = ThreadPoolExecutor(1)
        self._runner = self._thread.submit(load_runner, launch).result()
        self._turns = Turns(self._runner.run, self._thread)
        # Padded embeddings have rows that are no token, and some tokenizers have tokens that the model lacks.
        self.vocabulary_size = min(len(self.tokenizer), self._runner.embedding_rows)
        self.facts = self._describe(launch)

        self._batcher: Batcher | None = None
        if launch.batches:
            self.facts.not_batching = self._start_batching(launch)
        self.max_choices = launch.max_choices if self._batcher else 1
        if isinstance(self._runner, TorchRunner) and self._batcher is None:
            attention.use_where_needed(self._runner.model)

    def _describe(self, launch: Launch) -> EngineFacts:
        precisions = (self._runner.precision, stored_precision(launch.settings))
        takes_images = self.chat.processor is not None
        return EngineFacts(
            context=self.context,
            precisions=[precision for precision in precisions if precision],
            stop_ids=self._stop_ids,
            spare_tokens=len(self.tokenizer) - self.vocabulary_size,
            takes_tools=launch.takes_tools,
            thinks=launch.thinks,
            takes_images=takes_images,
            scores_images=takes_images,
        )

    @cached_property
    def call_format(self) -> dict[str, Any] | None:
        return call_formats.response_template(self.tokenizer)

    def score(self, request: ScoreRequest, images: Inputs | None = None) -> Future[list[list[float]]]:
        return self._thread.submit(self._score, request, images)

    def _score(self, request: ScoreRequest, images: Inputs | None) -> list[list[float]]:
        logprobs = self._runner.reply_logprobs(request.model, request.prompt_ids, request.reply_ids, images)
        # With the highest value as a last column, LIKELIEST is its index from the end.
        with_highest = (torch.cat([rows, rows.amax(1, keepdim=True)], 1) for rows in logprobs)
        scores = gather_logprobs(with_highest, request.candidates)
        if not scores.isfinite().all():
            raise error("not_finite.output", precision=self._runner.precision)
        return scores.tolist()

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
            top_logprob_count=request.top_logprob_count,
            sampler=Sampler(request, self._default_sampling, choice_index),
            stream=TextStream(self.tokenizer, request.stop_strings, preceding_ids, keeps_special=is_chat),
            constraint=self._constraint(prompt, request),
            stop_ids=self._stop_ids,
            vocabulary_size=self.vocabulary_size,
            precision=self._runner.precision,
            images=images,
        )

    def may_think(self, request: GenerationRequest) -> bool:
        """Returns whether the reply may begin with reasoning. One that is forced to be a call may not."""
        if request.schema_to_follow() is None:
            return True
        return self._reasoning_tokens is not None and isinstance(request, ChatRequest) and not request.forced_functions

    def _constraint(self, prompt: list[int], request: GenerationRequest) -> Constraint | None:
        schema = request.schema_to_follow()
        if schema is None:
            return None
        matcher = self._schemas.matcher(schema)
        if self._reasoning_tokens and self.may_think(request):
            return ConstraintAfterReasoning(matcher, self._reasoning_tokens, self.chat.opens_thinking(prompt))
        return Constraint(matcher)

    def start(self, generation: Generation) -> None:
        if self._batcher:
            self._batcher.start(generation)
        else:
            self._turns.start(generation)

    def _start_batching(self, launch: Launch) -> str | None:
        """Starts continuous batching, or returns why the model must answer one request at a time."""
        runner = self._runner
        if not isinstance(runner, TorchRunner):
            return "ONNX"
        if obstacle := runner.batching_obstacle():
            return obstacle

        # Each of the server's models is tried, and all in one batch.
        count = max(len(self.names), len(_TRIAL_QUESTIONS))
        pairs = islice(zip(cycle(self.names), cycle(_TRIAL_QUESTIONS)), count)
        trials = [self._trial(name, question) for name, question in pairs]
        passes = self._thread.submit(Passes, runner.model).result()
        rows = [Example(trial.prompt, trial.prompt) for trial in trials]
        if why_not := self._thread.submit(passes.use_tree_if_exact, rows, self.context).result():
            return ", ".join(map(str, why_not.params.values()))
        step_runner = self._thread.submit(StepRunner, runner, passes).result()

        kv_bytes_per_token = sizes_of(launch.source.weights).cache_values * runner.model.dtype.itemsize
        batcher = Batcher(step_runner, kv_bytes_per_token, self._thread, fall_back=_fail_trial)
        for trial, steps in zip(trials, _run_together(batcher, trials), strict=True):
            if steps is None or not self._matches_plain_pass(trial, steps):
                return "continuous batching"
        batcher.fall_back = self._turns.start
        self._turns.is_thread_wanted = lambda: batcher.is_busy
        self._batcher = batcher
        return None

    def _trial(self, name: str, question: str) -> Generation:
        prompt = self.chat.prompt_ids([{"role": "user", "content": question}])
        body = {"model": name, "prompt": "", "max_tokens": _TRIAL_TOKENS, "temperature": 0}
        return self.generation(prompt, CompletionRequest.model_validate(body), choice_index=0)

    def _matches_plain_pass(self, trial: Generation, steps: list[Step]) -> bool:
        logprobs = self._runner.reply_logprobs(trial.model, trial.prompt, trial.reply)
        plain = self._thread.submit(gather_logprobs, logprobs, [[token] for token in trial.reply]).result()[:, 0]
        batched = torch.tensor([step.logprob for step in steps])
        largest_difference = float((plain - batched).abs().max())
        return largest_difference <= _MAX_LOGPROB_DIFFERENCE[self._runner.precision]


def _fail_trial(trial: Generation) -> None:
    trial.fail(RuntimeError("The batch could not finish a trial."))


def _run_together(batcher: Batcher, trials: list[Generation]) -> list[list[Step] | None]:
    """Runs the trials to their ends in one batch. Returns the steps of each, or None for one that failed."""
    queues = []
    for trial in trials:
        queue = SimpleQueue[Step | Exception]()
        trial.emit = queue.put
        batcher.start(trial)
        queues.append(queue)
    return [_wait_for_steps(queue) for queue in queues]


def _wait_for_steps(queue: SimpleQueue[Step | Exception]) -> list[Step] | None:
    steps = []
    while True:
        step = queue.get()
        if isinstance(step, Exception):
            return None
        steps.append(step)
        if step.finish_reason:
            return steps
