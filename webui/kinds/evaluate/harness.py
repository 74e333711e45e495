"""Public benchmarks, run by lm-evaluation-harness against the same API as every other score."""

import difflib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import lm_eval
from lm_eval.api.model import LM
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.tasks import TaskManager
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from webui.core.events import Events
from webui.core.log import log
from webui.core.problems import ProblemError, error
from webui.evaluation.asking import in_parallel, is_too_long
from webui.evaluation.summary import Benchmark
from webui.kinds.evaluate.spec import EvalSpec
from webui.serve.client import Client
from webui.serve.protocol.facts import LIKELIEST, EngineFacts

_REPLY_TOKENS = 256  # the harness's default
_MAX_STOP_STRINGS = 4  # that OpenAI's API takes
_ERROR_SUFFIX = "_stderr"
_UNFILTERED = "none"


class Harness:
    def __init__(self, spec: EvalSpec, events: Events) -> None:
        """Raises for a task that the harness does not have, before any model is loaded."""
        self._events = events
        self._limit = spec.limit
        self._tasks: list[Any] = spec.task_names
        self._manager = TaskManager(include_path=spec.task_folder)
        for name in self._tasks:
            if name not in self._manager.all_tasks:
                near = difflib.get_close_matches(name, self._manager.all_tasks, n=5, cutoff=0.4)
                raise error("invalid_option.task", task=name, known=near)

    def run(self, client: Client, is_own_engine: bool) -> list[Benchmark]:
        self._events.phase("benchmarking")
        model = _ServedModel(client, is_own_engine, self._events)
        try:
            output: Any = lm_eval.simple_evaluate(
                model, tasks=self._tasks, limit=self._limit, task_manager=self._manager, log_samples=False
            )
        except (OSError, ValueError, ImportError) as cause:  # its data can't be fetched, or it would run unsafe code
            raise error("engine_failed.any", engine="lm-evaluation-harness", cause=str(cause)[:300]) from cause
        return [benchmark for task in output["results"].items() for benchmark in _benchmarks(*task)]


def _benchmarks(task: str, figures: dict[str, Any]) -> Iterator[Benchmark]:
    """The harness's keys are a metric and a filter, as in "acc,none" and "acc_stderr,none"."""
    for key, value in figures.items():
        metric, has_filter, filter_ = key.partition(",")
        if has_filter and not metric.endswith(_ERROR_SUFFIX) and isinstance(value, int | float):
            standard_error = figures.get(f"{metric}{_ERROR_SUFFIX},{filter_}")
            yield Benchmark(
                task=task,
                metric=metric if filter_ == _UNFILTERED else key,
                value=value,
                standard_error=standard_error if isinstance(standard_error, float) else None,
            )


class _ServedModel(LM):
    """Treats text as the harness's own `hf` model does by default: no chat template, and a BOS if the model has one."""

    def __init__(self, client: Client, is_own_engine: bool, events: Events) -> None:
        super().__init__()
        self._client = client
        self._facts = client.describe() if is_own_engine else None
        self._events = events

    def generate_until(self, requests: list[Any]) -> list[str]:
        def generate(request: Any) -> str:
            prompt, given_settings = request.args
            settings = normalize_gen_kwargs(given_settings, _REPLY_TOKENS)
            stops = settings["until"]
            temperature = settings.get("temperature", 1) if settings["do_sample"] else 0
            max_tokens = settings["max_gen_toks"]
            sampling = {"temperature": temperature, "max_tokens": max_tokens, "stop": stops[:_MAX_STOP_STRINGS]}
            try:
                text, _ = self._client.continuation(self._fitted(prompt, max_tokens), **sampling)
            except ProblemError as failure:
                if not is_too_long(failure):
                    raise
                log("long_prompt")
                return ""
            for stop in filter(None, stops):
                text, _, _ = text.partition(stop)
            return text

        return in_parallel(generate, requests, self._events)

    def _fitted(self, prompt: str, reply_tokens: int) -> str:
        """Returns as much of the prompt's end as leaves room for the reply. A URL does not say how much that is."""
        if self._facts is None:
            return prompt
        room = max(self._facts.context - reply_tokens, self._facts.context // 2) - len(self._bos)
        ids = self._client.encode(prompt)
        return prompt if len(ids) <= room else self._client.detokenize(ids[-room:])

    def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
        def score(request: Any) -> tuple[float, bool]:
            context, continuation = request.args
            whole = self._encode(context + continuation)
            if not context:
                return self._score([self._first_token], whole[len(self._bos) :])
            prompt = self._encode(context.rstrip())  # a space at its end belongs to the next word's token
            return self._score(prompt, whole[len(prompt) :])

        return in_parallel(score, requests, self._events)

    def loglikelihood_rolling(self, requests: list[Any]) -> list[float]:
        def score(request: Any) -> float:
            [text] = request.args
            windows = get_rolling_token_windows(self._encode(text), self._first_token, self._own_facts.context - 1, 1)
            return sum(self._score(*make_disjoint_window(window))[0] for window in windows)

        return in_parallel(score, requests, self._events)

    @property
    def _own_facts(self) -> EngineFacts:
        if self._facts is None:
            raise error("invalid_option.task_at_url")
        return self._facts

    @cached_property
    def _bos(self) -> list[int]:
        """The token that the engine puts before a plain prompt, if any. A chat's prompt begins with it too."""
        assert self._own_facts
        _, prompt_tokens = self._client.continuation("a", max_tokens=1)
        added = prompt_tokens - len(self._client.encode("a"))
        return self._client.tokenize([{"role": "user", "content": "a"}], None)[:added]

    @cached_property
    def _first_token(self) -> int:
        """What a text without a context is predicted from."""
        first, *_ = self._bos or self._own_facts.stop_ids or self._client.encode("\n")
        return first

    def _encode(self, text: str) -> list[int]:
        return self._bos + self._client.encode(text)

    def _score(self, prompt: list[int], continuation: list[int]) -> tuple[float, bool]:
        """Returns the continuation's log-probability, and whether greedy decoding would write it."""
        room = max(1, self._own_facts.context - len(continuation))
        scores = self._client.score(prompt[-room:], continuation, [[token, LIKELIEST] for token in continuation])
        return sum(own for own, _ in scores), all(own >= highest for own, highest in scores)
