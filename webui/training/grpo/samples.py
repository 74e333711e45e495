"""The replies and rewards that a training by reward shows."""

from pydantic import BaseModel

from webui.data.records import Line

REWARD = "reward"  # the curve of the weighted sum, and the held-out score of rows without answers
REWARD_PREFIX = "reward/"  # before each reward's name, for its own curve
REPLY_TOKENS = "reply_tokens"
FLAT_GROUPS = "flat_groups"
HELD_OUT_SCORE = "held_out_score"


class ShownReply(BaseModel):
    text: str
    reward: float | None
    grades: dict[str, float | None]
    is_cut: bool


class ShownGroup(BaseModel):
    line: Line
    prompt: str
    replies: list[ShownReply]  # the best first
