"""The log-probabilities of given replies, on the model's thread.

Requests that wait together are run as a prefix tree, so that an evaluation's rows share their passes and their system
prompt. A request that comes by itself, as a check's does, gets the model's plain pass.
"""

from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from queue import SimpleQueue

import torch

from webui.core.problems import error
from webui.data.tokenize.chat_format import Inputs
from webui.forward.logprobs import Slices, gather_logprobs
from webui.serve.engines.builtin.runners import Runner, TorchRunner
from webui.serve.engines.builtin.turns import Turns
from webui.serve.protocol.requests import ScoreRequest

Scores = list[list[float]]  # of each position's candidates


@dataclass
class _Waiting:
    request: ScoreRequest
    images: Inputs | None
    result: Future[Scores] = field(default_factory=Future)

    @property
    def length(self) -> int:
        return len(self.request.prompt_ids) + len(self.request.reply_ids)


def _of_candidates(logprobs: Slices, request: ScoreRequest) -> torch.Tensor:
    # With the highest value as a last column, LIKELIEST is its index from the end.
    with_highest = (torch.cat([rows, rows.amax(1, keepdim=True)], 1) for rows in logprobs)
    return gather_logprobs(with_highest, request.candidates)


class Scoring:
    def __init__(self, runner: Runner, turns: Turns, thread: Executor) -> None:
        self._runner = runner
        self._turns = turns
        self._thread = thread
        self._arrivals = SimpleQueue[_Waiting]()

    def start(self, request: ScoreRequest, images: Inputs | None) -> Future[Scores]:
        waiting = _Waiting(request, images)
        self._arrivals.put(waiting)
        self._thread.submit(self._turn)
        return waiting.result

    def _turn(self) -> None:
        by_model: dict[str, list[_Waiting]] = {}
        alone = []
        for _ in range(self._arrivals.qsize()):
            waiting = self._arrivals.get()
            if not waiting.result.set_running_or_notify_cancel():
                continue
            if not waiting.images and waiting.length <= self._runner.max_shared_length:
                by_model.setdefault(waiting.request.model, []).append(waiting)
            else:
                alone.append([waiting])
        for group in (*by_model.values(), *alone):
            self._answer(group)

    def _answer(self, group: list[_Waiting]) -> None:
        try:
            with self._turns.room_for(max(waiting.length for waiting in group)):
                all_scores = self._scores(group)
        except Exception as crash:
            for waiting in group:
                waiting.result.set_exception(crash)
            return
        for waiting, scores in zip(group, all_scores, strict=True):
            if scores.isfinite().all():
                waiting.result.set_result(scores.tolist())
            else:
                waiting.result.set_exception(error("not_finite.output", precision=self._runner.precision))

    def _scores(self, group: list[_Waiting]) -> list[torch.Tensor]:
        requests = [waiting.request for waiting in group]
        first = requests[0]
        if len(group) == 1:
            logprobs = self._runner.reply_logprobs(first.model, first.prompt_ids, first.reply_ids, group[0].images)
            return [_of_candidates(logprobs, first)]
        assert isinstance(self._runner, TorchRunner)
        pairs = [(request.prompt_ids, request.reply_ids) for request in requests]
        with self._runner.shared_logprobs(first.model, pairs) as of_each:
            return list(map(_of_candidates, of_each, requests))
