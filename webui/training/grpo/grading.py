"""From a group of replies to their rewards. A judge is asked from here, and all else in a process of its own."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.data.conversation import text_of
from webui.data.scorers.answers import expected_answer
from webui.evaluation import judge
from webui.serve.remote import RemoteModel
from webui.system.children import child
from webui.system.server_keys import server_key
from webui.training.config import TrainSpec
from webui.training.grpo import reward_process
from webui.training.grpo.reward_process import RepliesToGrade
from webui.training.grpo.rewards import parse_reward

_POLL_SECONDS = 0.05
_LOADING_SECONDS = 600  # a reward file may load a model of its own
_QUOTED_CHARACTERS = 200

Grades = dict[str, float | None]  # one reply's, by the reward's name. None where one does not apply.


class Grader:
    def __init__(self, spec: TrainSpec, cleanup: ExitStack) -> None:
        """`cleanup` ends the process and the connection that it opens."""
        rewards = [parse_reward(entry) for entry in spec.reward]
        local = [reward.model_dump() for reward in rewards if reward.sort != "judge"]
        self._timeout = spec.reward_timeout
        self._child = cleanup.enter_context(child(reward_process.__name__, json.dumps(local)))
        self._connection = cleanup.enter_context(self._connect())
        self.weights: dict[str, float] = {}
        for name, weight in self._functions():
            self.weights[self._unused(name)] = weight
        self._local_names = list(self.weights)

        self._judge = None
        if judge_weights := [reward.weight for reward in rewards if reward.sort == "judge"]:
            key = server_key(str(spec.judge_url), judge.KEY_VARIABLE, Workspace())
            remote = RemoteModel(str(spec.judge_url), spec.judge_model, key)
            self._judge = cleanup.enter_context(remote)
            judge.try_once(self._judge)
            self._judge_name = self._unused("judge")
            self.weights[self._judge_name] = sum(judge_weights)

    def _unused(self, name: str) -> str:
        return name if name not in self.weights else f"{name} ({len(self.weights) + 1})"

    def _connect(self) -> Connection:
        while self._child.process.poll() is None:
            try:
                return Client(str(self._child.folder / reward_process.SOCKET))
            except (FileNotFoundError, ConnectionRefusedError):
                time.sleep(_POLL_SECONDS)
        raise self._child.failure()

    def _functions(self) -> list[tuple[str, float]]:
        if not self._connection.poll(_LOADING_SECONDS):
            raise error("reward_failed.slow_load", seconds=_LOADING_SECONDS)
        try:
            return json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise self._child.failure() from None

    def grades(self, group: RepliesToGrade) -> list[Grades]:
        self._connection.send_bytes(json.dumps(asdict(group)).encode())
        by_name = {name: self._receive(name, group) for name in self._local_names}
        if self._judge:
            by_name[self._judge_name] = _marks(self._judge, group)
        return [dict(zip(by_name, values, strict=True)) for values in zip(*by_name.values(), strict=True)]

    def _receive(self, name: str, group: RepliesToGrade) -> list[float | None]:
        row = group.row
        place: dict[str, Any] = {"name": name, "file": Path(row.file).name, "line": row.line}
        place["prompt"] = text_of(row.messages[-2])[:_QUOTED_CHARACTERS]
        replies = "\n".join(map(repr, group.texts))
        if not self._connection.poll(self._timeout):
            self._child.kill()
            raise error("reward_failed.hangs", seconds=self._timeout, detail=replies, **place)
        try:
            message = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            message = {"cause": f"exit status {self._child.process.wait()}", "detail": ""}
        if "rewards" not in message:
            raise error(
                "reward_failed.raised", cause=message["cause"], detail=f"{message['detail']}\n{replies}", **place
            )
        return message["rewards"]

    def total(self, grades: Grades) -> float | None:
        """Returns the weighted sum, or None if no reward applies."""
        weighted = [self.weights[name] * value for name, value in grades.items() if value is not None]
        return sum(weighted) if weighted else None


def _marks(judging_model: RemoteModel, group: RepliesToGrade) -> list[float | None]:
    def mark(answer: str) -> float | None:
        return judge.mark(judging_model, text_of(group.row.messages[-2]), expected_answer(group.row), answer)

    distinct = list(dict.fromkeys(group.answers))
    with ThreadPoolExecutor(len(distinct)) as pool:
        marks = dict(zip(distinct, pool.map(mark, distinct), strict=True))
    return [marks[answer] for answer in group.answers]
