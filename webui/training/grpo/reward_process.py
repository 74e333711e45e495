"""The process that computes the rewards, so that a user's function that crashes or hangs can be named and ended."""

import asyncio
import dis
import inspect
import json
import math
import re
import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Listener
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

from webui.core.problems import error
from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers
from webui.system.children import child_main
from webui.training.grpo.rewards import Reward

SOCKET = "rewards"
_MODULE_NAME = "tuneproof_rewards"


@dataclass(frozen=True)
class RepliesToGrade:
    row: Conversation
    ids: list[list[int]]
    texts: list[str]  # as they were generated
    answers: list[str]  # as a scorer takes them: without reasoning, and with the tool calls parsed
    step: int
    max_steps: int


@dataclass(frozen=True)
class RewardFunction:
    name: str
    weight: float
    compute: Callable[[RepliesToGrade], Any]


def _by_scorer(name: str, group: RepliesToGrade) -> list[float | None]:
    if not expected_answer(group.row) and scorers()[name].needs_answer:
        return [None] * len(group.answers)
    return [scorers()[name].score(answer, group.row) for answer in group.answers]


def _by_regex(pattern: str, group: RepliesToGrade) -> list[float]:
    return [float(re.search(pattern, text, re.DOTALL) is not None) for text in group.texts]


def _by_length(most_tokens: str, group: RepliesToGrade) -> list[float]:
    return [min(1, int(most_tokens) / len(ids)) for ids in group.ids]


_BUILT_IN: dict[str, Callable[[str, RepliesToGrade], Any]] = {
    "scorer": _by_scorer,
    "regex": _by_regex,
    "length": _by_length,
}


def _as_in_trl(function: Callable[..., Any], group: RepliesToGrade) -> Any:
    """TRL gives plain texts where the column "prompt" is text, and else messages."""
    columns = {"answer": expected_answer(group.row)} | (group.row.columns or {})
    prompt = columns.pop("prompt", None)
    completions: list[Any] = group.texts
    if not isinstance(prompt, str):
        prompt = group.row.messages[:-1]
        completions = [[{"role": "assistant", "content": text}] for text in group.texts]
    arguments: dict[str, Any] = {name: [value] * len(completions) for name, value in columns.items()}
    arguments |= {
        "prompts": [prompt] * len(completions),
        "completions": completions,
        "completion_ids": group.ids,
        "trainer_state": SimpleNamespace(global_step=group.step, max_steps=group.max_steps),
        "log_extra": lambda *_: None,
        "log_metric": lambda *_: None,
    }
    if not _takes_any_keyword(function):
        parameters = inspect.signature(function).parameters
        arguments = {name: value for name, value in arguments.items() if name in parameters}
    rewards = function(**arguments)
    return _event_loop().run_until_complete(rewards) if inspect.isawaitable(rewards) else rewards


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for all groups, since a function's clients and locks belong to the loop that first used them."""
    return asyncio.new_event_loop()


def _functions_in_file(reward: Reward) -> list[RewardFunction]:
    file = Path(reward.argument)
    sys.path.insert(0, str(file.parent))  # for the modules beside it
    try:
        defined = runpy.run_path(str(file), run_name=_MODULE_NAME)
    except (Exception, SystemExit) as cause:
        raise error(
            "reward_failed.load", file=file.name, cause=_described(cause), detail=traceback.format_exc()
        ) from None
    if reward.function:
        names = [reward.function] if callable(defined.get(reward.function)) else []
    else:
        names = _reward_names(defined, file)
    if not names:
        raise error("reward_failed.no_function", file=file.name, name=reward.function or "…")
    return [RewardFunction(name, reward.weight, partial(_as_in_trl, defined[name])) for name in names]


def _reward_names(defined: dict[str, Any], file: Path) -> list[str]:
    """Returns the public functions of `completions`, without those that only serve another function of the file."""
    own_functions = {name: value for name, value in defined.items() if _is_defined_there(value)}
    rewards: dict[str, Any] = {}
    for name, value in defined.items():
        if name.startswith("_") or not _takes_completions(value) or any(value is known for known in rewards.values()):
            continue
        users = [user for user, function in own_functions.items() if name in _names_in(function) and user != name]
        if users and name in own_functions and _takes_any_keyword(value):  # written as a reward, used as a helper
            raise error("reward_failed.unclear", file=file.name, name=name, user=users[0])
        is_template = any(isinstance(other, partial) and other.func is value for other in defined.values())
        if not users and not is_template:
            rewards[name] = value
    return list(rewards)


def _is_defined_there(value: Any) -> bool:
    return inspect.isfunction(value) and inspect.unwrap(value).__module__ == _MODULE_NAME


def _takes_completions(value: Any) -> bool:
    try:
        return not inspect.isclass(value) and "completions" in inspect.signature(value).parameters
    except (TypeError, ValueError):  # it can't be called, or has no signature
        return False


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _names_in(function: Any) -> set[str]:
    """Returns the global names that a function uses, also in the functions and generators within it."""

    def names_of(code: CodeType) -> set[str]:
        own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
        return own.union(*(names_of(inner) for inner in code.co_consts if isinstance(inner, CodeType)))

    return names_of(inspect.unwrap(function).__code__)


def _described(cause: BaseException) -> str:
    return f"{type(cause).__name__}: {cause}"[:300]


def _checked(rewards: Any, count: int) -> list[float | None]:
    """None, like NaN, says that the function does not apply to this reply."""
    values = [math.nan if reward is None else float(reward) for reward in rewards]
    if len(values) != count:
        raise ValueError(f"it returned {len(values)} rewards for {count} completions")
    if any(map(math.isinf, values)):
        raise ValueError("it returned an infinite reward")
    return [None if math.isnan(value) else value for value in values]


def _serve(request: str, folder: Path) -> None:
    """Sends the functions' names and weights. Then it answers each group with one message for each function."""
    with Listener(str(folder / SOCKET)) as listener, listener.accept() as parent:

        def send(message: Any) -> None:
            parent.send_bytes(json.dumps(message).encode())

        functions: list[RewardFunction] = []
        for reward in map(Reward.model_validate, json.loads(request)):
            if reward.sort == "file":
                functions += _functions_in_file(reward)
            else:
                functions.append(
                    RewardFunction(reward.name, reward.weight, partial(_BUILT_IN[reward.sort], reward.argument))
                )
        send([[function.name, function.weight] for function in functions])

        while True:
            fields = json.loads(parent.recv_bytes())
            group = RepliesToGrade(**fields | {"row": Conversation(**fields["row"])})
            for function in functions:
                try:
                    send({"rewards": _checked(function.compute(group), len(group.ids))})
                except Exception as cause:
                    send({"cause": _described(cause), "detail": traceback.format_exc()})


if __name__ == "__main__":
    child_main(_serve)
