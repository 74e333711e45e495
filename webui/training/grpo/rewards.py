"""What `--reward` takes: [WEIGHT*]NAME, regex:PATTERN, length:TOKENS, judge, or FILE.py[:FUNCTION]."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from webui.core.problems import ProblemError, error
from webui.data.scorers.registry import scorers

_WEIGHTED = re.compile(r"(?P<weight>-?\d{1,6}(?:\.\d+)?)\s*\*\s*(?P<rest>.+)", re.DOTALL)
_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<function>\w+))?", re.DOTALL)
_QUOTED_CHARACTERS = 200


class Reward(BaseModel):
    sort: Literal["scorer", "regex", "length", "judge", "file"]
    argument: str = ""  # the scorer's name, the pattern, the tokens or the path
    function: str | None = None  # of a file. By default each one that takes `completions`.
    weight: float = 1

    @property
    def name(self) -> str:
        return self.argument if self.sort == "scorer" else self.sort

    def written(self) -> str:
        """Returns it as `parse_reward` takes it."""
        has_no_prefix = self.sort in ("scorer", "judge", "file")
        text = (self.argument or self.sort) if has_no_prefix else f"{self.sort}:{self.argument}"
        if self.function:
            text += f":{self.function}"
        return text if self.weight == 1 else f"{self.weight:f}*{text}"


def parse_reward(entry: str) -> Reward:
    text = entry.strip()
    weight = 1.0
    if weighted := _WEIGHTED.fullmatch(text):
        weight = float(weighted["weight"])
        text = weighted["rest"]
    sort, _, argument = text.partition(":")
    if text in scorers():
        return Reward(sort="scorer", argument=text, weight=weight)
    if text == "judge":
        return Reward(sort="judge", weight=weight)
    if sort == "length" and re.fullmatch(r"[1-9]\d{0,6}", argument):
        return Reward(sort="length", argument=argument, weight=weight)
    if sort == "regex" and argument:
        try:
            re.compile(argument)
        except (re.error, OverflowError, RecursionError) as cause:
            raise error("invalid_option.regex", pattern=argument[:_QUOTED_CHARACTERS], cause=cause) from cause
        return Reward(sort="regex", argument=argument, weight=weight)
    if file := _FILE.fullmatch(text):
        return Reward(sort="file", argument=file["path"], function=file["function"], weight=weight)
    raise _unknown(entry)


def _unknown(entry: str) -> ProblemError:
    return error("invalid_option.reward", value=entry[:_QUOTED_CHARACTERS], known=list(scorers()))


def with_absolute_path(entry: str) -> str:
    """Returns the entry in a form that holds in any folder, and raises if its file is missing."""
    reward = parse_reward(entry)
    if reward.sort != "file":
        return entry
    path = Path(reward.argument).expanduser().absolute()
    if not path.is_file():
        raise error("missing_file.reward", path=path)
    return reward.model_copy(update={"argument": str(path)}).written()
